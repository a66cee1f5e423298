use fatwood_kernels::{Activation, Cpu, GroupedConv, Image, PackedConv, Window, scalar};
use rand::rngs::ChaCha8Rng;

use crate::{assert_close, cpus, pick, poisoned, random, rng};

#[derive(Debug)]
struct Case {
    batch: usize,
    input: Image,
    output: Image,
    groups: usize,
    size: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
}

impl Case {
    /// With channels and widths below, on and above the edges of registers and tiles.
    fn random(rng: &mut ChaCha8Rng) -> Self {
        let depthwise = [(1, 1, 1), (7, 1, 1), (16, 1, 1), (24, 1, 1), (37, 1, 1), (48, 1, 1)];
        let grouped = [(1, 3, 5), (1, 5, 70), (2, 70, 3), (3, 1, 2), (8, 4, 4), (3, 8, 8), (2, 24, 24)];
        let kind = pick(rng, &[&depthwise[..], &grouped[..]]);
        let (groups, inputs, outputs) = pick(rng, kind);
        let size = pick(rng, &[[3, 3], [3, 3], [5, 5], [7, 7], [1, 1], [2, 4], [3, 2]]);
        let stride = pick(rng, &[[1, 1], [1, 1], [2, 2], [2, 2], [1, 3], [3, 2]]);
        let dilation = pick(rng, &[[1, 1], [1, 1], [1, 1], [2, 2], [3, 2]]);
        let padding = size.map(|side| pick(rng, &[side / 2, side / 2, 0, side + 1]));
        let sides: [usize; 2] = [pick(rng, &[1, 4, 7, 18]), pick(rng, &[1, 6, 7, 8, 14, 17, 33])];
        // The far side gets more or less padding than the near one.
        let [height, width] = [0, 1].map(|axis| sides[axis].div_ceil(stride[axis]) + pick(rng, &[0, 0, 1]));
        let input = Image { height: sides[0], width: sides[1], channels: groups * inputs };
        let output = Image { height, width, channels: groups * outputs };
        Self { batch: pick(rng, &[1, 2]), input, output, groups, size, stride, padding, dilation }
    }

    fn kernel(&self) -> GroupedConv {
        let window = Window::new(self.size, self.stride, self.padding);
        GroupedConv::new(self.input, self.output, self.groups, window, self.dilation).unwrap()
    }

    /// The lengths of the input, the weight and the output.
    fn lens(&self) -> [usize; 3] {
        let weights = self.output.channels * self.input.channels / self.groups * self.size[0] * self.size[1];
        [self.batch * self.input.size(), weights, self.batch * self.output.size()]
    }

    /// Calls `visit` with the offsets of each product's input, weight and output.
    fn each_term(&self, mut visit: impl FnMut(usize, usize, usize)) {
        let Self { input, output, size, .. } = *self;
        let inputs = input.channels / self.groups;
        let taps = size[0] * size[1];
        for y in 0..self.lens()[2] {
            let channel = y % output.channels;
            let pixel = y % output.size() / output.channels;
            let first = channel / (output.channels / self.groups) * inputs;
            for tap in 0..taps {
                let along = |axis: usize, place: usize, tap: usize| {
                    (place * self.stride[axis] + tap * self.dilation[axis]).wrapping_sub(self.padding[axis])
                };
                let row = along(0, pixel / output.width, tap / size[1]);
                let column = along(1, pixel % output.width, tap % size[1]);
                if row < input.height && column < input.width {
                    let x = y / output.size() * input.size() + (row * input.width + column) * input.channels;
                    (0..inputs).for_each(|i| visit(x + first + i, (channel * inputs + i) * taps + tap, y));
                }
            }
        }
    }
}

#[test]
fn all_three_passes_match_plain_loops_and_have_the_same_bytes_on_one_thread() {
    let cpus = cpus();
    for seed in 0..250 {
        let rng = &mut rng(seed);
        let case = Case::random(rng);
        let [x, weight, dy] = case.lens().map(|len| random(rng, len));
        let [scale, bias] = [(); 2].map(|()| random(rng, case.output.channels));
        let [mut want_dx, mut want_dw, mut want_y] = case.lens().map(|len| vec![0.0; len]);
        want_dw.fill(0.5);
        case.each_term(|i, w, o| {
            want_y[o] += f64::from(x[i]) * f64::from(weight[w]);
            want_dx[i] += f64::from(dy[o]) * f64::from(weight[w]);
            want_dw[w] += f64::from(dy[o]) * f64::from(x[i]);
        });
        type Function = fn(f32) -> f32;
        let functions: [(_, Function); 3] = [
            (Activation::Identity, |x| x),
            (Activation::Relu, scalar::relu),
            (Activation::Silu, scalar::silu),
        ];
        let (activation, function) = pick(rng, &functions);
        for (y, channel) in want_y.iter_mut().zip((0..case.output.channels).cycle()) {
            *y = function(*y as f32 * scale[channel] + bias[channel]).into();
        }

        let kernel = case.kernel().activation(activation);
        let run = |cpu: &Cpu| {
            let [mut dx, mut dw, mut y] = case.lens().map(poisoned);
            dw.fill(0.5);
            let mut packed = PackedConv::default();
            kernel.pack(cpu, &weight, Some(&scale), Some(&bias), &mut packed);
            kernel.forward(cpu, &x, &packed, &mut y);
            kernel.input_gradient(cpu, &weight, &dy, &mut dx);
            kernel.add_weight_gradient(cpu, &x, &dy, &mut dw);
            [y, dx, dw]
        };
        for cpu in &cpus {
            let got = run(cpu);
            let wanted = [("output", &want_y), ("input gradient", &want_dx), ("weight gradient", &want_dw)];
            for (got, (what, want)) in got.iter().zip(wanted) {
                assert_close(got, want, &format!("the {what} of {case:?} on {cpu:?}"));
            }
            assert_eq!(got, run(&Cpu::with_threads(1).with_isa(cpu.isa())), "{case:?} on {cpu:?}");
        }
    }
}

#[test]
fn impossible_shapes_have_no_kernel() {
    let image = |channels| Image { height: 4, width: 4, channels };
    let window = Window::new([3, 3], [1, 1], [1, 1]);
    assert!(GroupedConv::new(image(6), image(4), 2, window, [1, 1]).is_some());
    for (groups, dilation) in [(0, 1), (3, 1), (4, 1), (2, 0), (2, 1 << 40), (2, usize::MAX)] {
        assert!(GroupedConv::new(image(6), image(4), groups, window, [dilation, 1]).is_none());
    }
}
