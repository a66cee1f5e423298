//! Scales are powers of two and the rest are whole numbers, so every result is exact.

use fatwood_kernels::{Activation, Cpu, Image, IntegerConv, Levels, PackedConv, Stored, StoredMut, Window};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use crate::{cpus, pick, poisoned, rng};

#[derive(Clone, Copy, Debug)]
struct Grid {
    scale: f32,
    zero: u8,
}

impl Grid {
    fn levels(self) -> Levels {
        Levels::new(self.scale, self.zero)
    }

    fn byte(self, number: f32) -> u8 {
        ((number / self.scale).round_ties_even() + f32::from(self.zero)) as u8
    }

    fn number(self, byte: u8) -> f32 {
        (f32::from(byte) - f32::from(self.zero)) * self.scale
    }
}

#[derive(Debug)]
struct Case {
    batch: usize,
    input: Image,
    output: Image,
    size: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
    grid: Grid,
    product: Option<Grid>,
    result: Option<Grid>,
    has_addend: bool,
    has_relu: bool,
}

impl Case {
    fn new(rng: &mut ChaCha8Rng) -> Self {
        let mut grid = |scale| Grid { scale, zero: pick(rng, &[0, 3, 128, 255]) };
        let [grid, product, result] = [0.5, 8.0, 4.0].map(&mut grid);
        let mut image = |channels: &[usize]| Image {
            height: rng.random_range(1..9),
            width: rng.random_range(1..12),
            channels: pick(rng, channels),
        };
        let input = image(&[1, 3, 4, 17, 64, 65, 180]);
        let output = image(&[1, 7, 8, 17, 32, 33, 70]);
        // Every fifth is pointwise, and so reads its input in place.
        let is_pointwise = rng.random_bool(0.2);
        let output = if is_pointwise { Image { channels: output.channels, ..input } } else { output };
        let mut pair = |choices: &[usize]| {
            let choices = if is_pointwise { &choices[..1] } else { choices };
            [pick(rng, choices), pick(rng, choices)]
        };
        Self {
            size: pair(&[1, 1, 2, 3]),
            stride: pair(&[1, 1, 2]),
            padding: pair(&[0, 1, 3]),
            dilation: pair(&[1, 1, 2]),
            batch: rng.random_range(1..4),
            input,
            output,
            grid,
            product: rng.random_bool(0.3).then_some(product),
            result: rng.random_bool(0.5).then_some(result),
            has_addend: rng.random(),
            has_relu: rng.random(),
        }
    }

    /// The sum for one element of the output, in counts of the input's levels.
    fn sum(&self, x: &[u8], weight: &[f32], element: usize) -> i32 {
        let Self { input, output, size, .. } = *self;
        let pixel = element / output.channels;
        let place = [pixel / output.width % output.height, pixel % output.width];
        let image = &x[pixel / (output.height * output.width) * input.size()..];
        let depth = input.channels * size[0] * size[1];
        let term = |step: usize| {
            let position = [step / size[1] % size[0], step % size[1]];
            let along = |axis: usize, len: usize| {
                let padded = place[axis] * self.stride[axis] + position[axis] * self.dilation[axis];
                padded.checked_sub(self.padding[axis]).filter(|&at| at < len)
            };
            let at = along(0, input.height)? * input.width + along(1, input.width)?;
            let count = i32::from(image[at * input.channels + step / (size[0] * size[1])])
                - i32::from(self.grid.zero);
            Some(count * weight[element % output.channels * depth + step] as i32)
        };
        (0..depth).filter_map(term).sum()
    }
}

#[test]
fn every_unit_gives_the_exact_result() {
    let rng = &mut rng(17);
    let cpus = [cpus(), vec![Cpu::with_threads(1)]].concat();
    for _ in 0..80 {
        let case = Case::new(rng);
        let Case { input, output, grid, .. } = case;
        let len = case.batch * output.size();
        let mut bytes = |len: usize| (0..len).map(|_| rng.random()).collect::<Vec<u8>>();
        let mut signed =
            |len: usize| bytes(len).into_iter().map(|byte| f32::from(byte as i8)).collect::<Vec<_>>();
        let weight = signed(output.channels * input.channels * case.size[0] * case.size[1]);
        let bias = signed(output.channels);
        let x = bytes(case.batch * input.size());
        let addend = bytes(len);
        let scale: Vec<_> = (0..output.channels).map(|channel| [0.25, 1.0 / 64.0][channel % 2]).collect();

        let round = |grid: Option<Grid>, number| grid.map_or(number, |grid| grid.number(grid.byte(number)));
        let wanted = (0..len).map(|element| {
            let channel = element % output.channels;
            let product = case.sum(&x, &weight, element) as f32 * grid.scale * scale[channel] + bias[channel];
            let sum = round(case.product, product)
                + if case.has_addend { grid.number(addend[element]) } else { 0.0 };
            round(case.result, if case.has_relu { sum.max(0.0) } else { sum })
        });
        let wanted: Vec<_> = wanted.collect();

        let window = Window::new(case.size, case.stride, case.padding);
        let conv = IntegerConv::new(input, output, window, case.dilation, grid.levels()).unwrap();
        let conv = conv.rounding(case.product.map(Grid::levels), case.result.map(Grid::levels));
        let conv = conv.activation(if case.has_relu { Activation::Relu } else { Activation::Identity });
        let [x_floats, addend_floats] =
            [&x, &addend].map(|bytes| bytes.iter().map(|&byte| grid.number(byte)).collect::<Vec<_>>());
        for cpu in &cpus {
            let mut packed = PackedConv::default();
            conv.pack(cpu, &weight, Some(&scale), Some(&bias), &mut packed);
            let mut y = poisoned(len);
            let term = case.has_addend.then_some(Stored::Floats(&addend_floats));
            conv.forward(cpu, Stored::Bytes(&x, grid.levels()), &packed, term, StoredMut::Floats(&mut y));
            assert_eq!(y, wanted, "{case:?} on {cpu:?}");
            if let Some(result) = case.result {
                let mut y = vec![77; len];
                let term = case.has_addend.then_some(Stored::Bytes(&addend, grid.levels()));
                conv.forward(cpu, Stored::Floats(&x_floats), &packed, term, StoredMut::Bytes(&mut y));
                assert!(
                    y.iter().zip(&wanted).all(|(&got, &wanted)| got == result.byte(wanted)),
                    "{case:?} on {cpu:?}"
                );
            }
        }
    }
}

#[test]
fn the_deepest_sum_of_the_largest_bytes_is_exact() {
    let pixel = |channels| Image { height: 1, width: 1, channels };
    let levels = Levels::new(1.0, 0);
    let new =
        |depth| IntegerConv::new(pixel(depth), pixel(1), Window::new([1; 2], [1; 2], [0; 2]), [1; 2], levels);
    let depth = IntegerConv::MAX_DEPTH;
    assert!(new(depth + 1).is_none());
    let conv = new(depth).unwrap();
    for cpu in cpus() {
        let mut packed = PackedConv::default();
        conv.pack(&cpu, &vec![-128.0; depth], None, None, &mut packed);
        let mut y = [0.0];
        conv.forward(
            &cpu,
            Stored::Bytes(&vec![255; depth], levels),
            &packed,
            None,
            StoredMut::Floats(&mut y),
        );
        assert_eq!(y, [-128.0 * 255.0 * depth as f32]);
    }
}

#[test]
fn ties_go_to_the_even_level_and_the_rest_saturate() {
    let x = [-9.0, -0.25, 0.25, 0.75, 1.25, 500.0, f32::INFINITY, f32::NAN];
    for cpu in cpus() {
        let mut bytes = [0; 8];
        Levels::new(0.5, 10).quantize(&cpu, &x, StoredMut::Bytes(&mut bytes));
        assert_eq!(bytes, [0, 10, 10, 12, 12, 255, 255, 0]);
        let mut floats = [0.0; 8];
        Levels::new(0.5, 10).quantize(&cpu, &x, StoredMut::Floats(&mut floats));
        assert_eq!(floats, [-5.0, 0.0, 0.0, 1.0, 1.0, 122.5, 122.5, -5.0]);
    }
}
