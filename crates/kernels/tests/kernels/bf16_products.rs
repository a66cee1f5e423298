//! The kernels that keep bf16 in memory, against those for `f32` on numbers that bf16 holds.

use fatwood_kernels::{
    Activation, Attention, Bf16Attention, Bf16Conv, Conv, ConvGradient, Cpu, Ending, Floats, FloatsMut,
    Image, PackedConv, Window, scalar,
};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use crate::bf16::{Tensor, cpus, rounded};
use crate::{pick, poisoned, random, rng};

#[derive(Clone, Copy, Debug)]
struct Case {
    batch: usize,
    input: Image,
    outputs: usize,
    size: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
}

impl Case {
    fn random(rng: &mut ChaCha8Rng) -> Self {
        let is_pointwise = rng.random_bool(0.3);
        let mut pair = |range: std::ops::Range<usize>| {
            [(); 2].map(|()| if is_pointwise { range.start } else { rng.random_range(range.clone()) })
        };
        let size = pair(1..5);
        let stride = pair(1..4);
        let padding = pair(0..3);
        let channels = pick(rng, &[3, 16, 33, 64, 70, 131]).max(32_usize.div_ceil(size[0] * size[1]));
        let input = Image { height: rng.random_range(4..11), width: rng.random_range(4..11), channels };
        let outputs = pick(rng, &[1, 16, 20, 48, 64, 67, 130]);
        Self { batch: pick(rng, &[0, 1, 1, 2, 3]), input, outputs, size, stride, padding }
    }

    /// One that may go by Winograd's method.
    fn three_by_three(rng: &mut ChaCha8Rng) -> Self {
        let channels = pick(rng, &[32, 48, 64, 80, 144]);
        let input = Image { height: rng.random_range(3..13), width: rng.random_range(3..13), channels };
        let outputs = pick(rng, &[32, 48, 64, 112, 144]);
        let padding = [(); 2].map(|()| rng.random_range(0..3));
        Self { batch: rng.random_range(0..4), input, outputs, size: [3, 3], stride: [1, 1], padding }
    }

    /// Several bands, sweeps, groups of pixels and tiles of the weight.
    fn large() -> [Self; 6] {
        let case = |batch, [height, width, channels]: [usize; 3], outputs, side: usize, stride| Self {
            batch,
            input: Image { height, width, channels },
            outputs,
            size: [side; 2],
            stride: [stride; 2],
            padding: [side / 2; 2],
        };
        [
            case(2, [75, 61, 3], 20, 7, 2),
            case(2, [5, 6, 150], 200, 3, 1),
            case(3, [29, 31, 32], 32, 3, 1),
            case(1, [7, 8, 272], 208, 3, 1),
            case(301, [1, 1, 601], 270, 1, 1),
            case(3, [30, 31, 32], 40, 1, 1),
        ]
    }

    fn kernel(&self, cpu: &Cpu) -> Bf16Conv {
        Bf16Conv::new(cpu.isa(), self.input, self.outputs, self.window()).unwrap()
    }

    fn window(&self) -> Window {
        Window::new(self.size, self.stride, self.padding)
    }
}

/// Each as the kernel for `f32` computes it, with no ending.
struct Plain {
    y: Vec<f32>,
    dx: Vec<f32>,
    dw: Vec<f32>,
}

impl Plain {
    fn new(conv: Conv, x: &[f32], weight: &[f32], bias: &[f32], dy: &[f32]) -> Self {
        let cpu = Cpu::with_threads(1);
        let mut plain = Self { y: poisoned(dy.len()), dx: poisoned(x.len()), dw: vec![1.0; weight.len()] };
        let mut packed = PackedConv::default();
        conv.pack(&cpu, weight, None, Some(bias), &mut packed);
        conv.forward(&cpu, x, &packed, &mut plain.y, &mut []);
        let gradient = ConvGradient::new(dy, &[]);
        conv.input_gradient(&cpu, weight, &gradient, &mut plain.dx, false);
        conv.add_weight_gradient(&cpu, x, &gradient, &mut plain.dw, None);
        plain
    }
}

fn sum(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

/// For values up to 1, so coarse that bf16 also holds the sums of nine, which Winograd's transforms make.
fn in_sixteenths(values: &[f32]) -> Vec<f32> {
    values.iter().map(|value| (16.0 * value).round() / 16.0).collect()
}

#[test]
fn convolutions_are_exact_in_each_direction_with_each_ending() {
    let rng = &mut rng(16);
    let mut cases: Vec<_> = (0..60).map(|_| Case::random(rng)).chain(Case::large()).collect();
    cases.extend((0..24).map(|_| Case::three_by_three(rng)));
    // They are not cleared, so a kernel that reads what it should have written meets another case's numbers.
    let mut packed = PackedConv::default();
    let cpus: Vec<_> = cpus(3).into_iter().zip(cpus(1)).collect();
    for case in cases {
        let conv = Conv::new(case.input, case.outputs, case.window()).unwrap();
        let inputs = case.batch * case.input.size();
        let outputs = case.batch * conv.output().size();
        let weights = case.outputs * case.input.channels * case.size[0] * case.size[1];
        let is_winograd = cpus.iter().any(|(cpu, _)| case.kernel(cpu).is_winograd());
        let exact = if is_winograd { in_sixteenths } else { rounded };
        let [x, weight, bias, dy, y_addend, dx_addend] =
            [inputs, weights, case.outputs, outputs, outputs, inputs].map(|len| exact(&random(rng, len)));
        let plain = Plain::new(conv, &x, &weight, &bias, &dy);
        let [halves_x, halves_dy, halves_results, is_in_place, is_relu] = rng.random();
        let x_tensor = Tensor::new(&x, halves_x);
        let dy = Tensor::new(&dy, halves_dy);

        let run = |cpu: &Cpu, packed: &mut PackedConv| {
            let kernel = case.kernel(cpu);
            let activation = if is_relu { Activation::Relu } else { Activation::Gelu };
            let addend = Tensor::new(&y_addend, halves_x);
            let mut y = Tensor::new(&poisoned(outputs), halves_results);
            let mut kept = Tensor::new(&poisoned(outputs), halves_dy);
            let mut ending = Ending::default();
            ending.addend = Some(addend.floats());
            ending.kept = Some(kept.floats_mut());
            kernel.pack(cpu, &weight, None, Some(&bias), packed);
            kernel.activation(activation).forward(cpu, x_tensor.floats(), packed, ending, y.floats_mut());

            let addend = Tensor::new(&dx_addend, halves_results);
            let mut dx =
                if is_in_place { addend.clone() } else { Tensor::new(&poisoned(inputs), halves_results) };
            let mut ending = Ending::default();
            ending.addend = (!is_in_place).then(|| addend.floats());
            ending.adds_output = is_in_place;
            ending.slope = Some((activation, x_tensor.floats()));
            kernel.pack_flipped(cpu, &weight, packed);
            kernel.input_gradient(cpu, dy.floats(), packed, ending, dx.floats_mut());

            let mut dw = vec![1.0; weights];
            kernel.add_weight_gradient(cpu, x_tensor.floats(), dy.floats(), &mut dw);
            [kept, y, dx, Tensor::F32(dw)]
        };

        let kept = sum(&plain.y, &y_addend);
        let y = kept.iter().map(|&y| if is_relu { scalar::relu(y) } else { scalar::gelu(y) }).collect();
        let slope = |x: f32| if is_relu { f32::from(x > 0.0) } else { scalar::gelu_slope(x) };
        let dx = sum(&plain.dx, &dx_addend).iter().zip(&x).map(|(dx, &x)| dx * slope(x)).collect();
        let wanted = [("kept", kept), ("y", y), ("dx", dx), ("dw", plain.dw)];
        for (many, one) in &cpus {
            let got = run(many, &mut packed);
            for (got, (name, want)) in got.iter().zip(&wanted) {
                got.assert_close(want, 1e-5, &format!("{name} of {case:?} on {:?}", many.isa()));
            }
            assert!(got == run(one, &mut packed), "the threads change {case:?}");
        }
    }
}

#[test]
fn winograds_method_loses_about_one_bit() {
    let case = Case::large()[2];
    let cpus = cpus(2);
    let Some(own) = cpus.iter().find(|cpu| case.kernel(cpu).is_winograd()) else {
        return crate::skipped("Winograd's method in bf16, which is for AVX-512 BF16 alone");
    };
    let rng = &mut rng(5);
    let conv = Conv::new(case.input, case.outputs, case.window()).unwrap();
    let x = random(rng, case.batch * case.input.size());
    let weight = random(rng, case.outputs * case.input.channels * 9);
    let dy = random(rng, case.batch * conv.output().size());
    let plain = Plain::new(conv, &x, &weight, &vec![0.0; case.outputs], &dy);
    let errors = |cpu: &Cpu| {
        let kernel = case.kernel(cpu);
        let mut packed = PackedConv::default();
        let mut got = Plain { y: poisoned(dy.len()), dx: poisoned(x.len()), dw: vec![1.0; weight.len()] };
        kernel.pack(cpu, &weight, None, None, &mut packed);
        kernel.forward(cpu, Floats::F32(&x), &packed, Ending::default(), FloatsMut::F32(&mut got.y));
        kernel.pack_flipped(cpu, &weight, &mut packed);
        kernel.input_gradient(cpu, Floats::F32(&dy), &packed, Ending::default(), FloatsMut::F32(&mut got.dx));
        kernel.add_weight_gradient(cpu, Floats::F32(&x), Floats::F32(&dy), &mut got.dw);
        [distance(&got.y, &plain.y), distance(&got.dx, &plain.dx), distance(&got.dw, &plain.dw)]
    };
    let direct = errors(&cpus[0]);
    let winograd = errors(own);
    assert!(
        winograd.iter().zip(direct).all(|(&error, direct)| error < 2.3 * direct),
        "{winograd:?} and {direct:?}"
    );
}

fn distance(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f32>().sqrt()
}

#[test]
fn factors_in_f32_are_rounded_to_the_nearest_and_ties_to_even() {
    // 1 + 2⁻⁸ lies halfway between 1 and the next bf16, and 1 + 3·2⁻⁸ between that and the one after.
    let cases = [(1.0 + 1.0 / 256.0, 1.0), (1.0 + 3.0 / 256.0, 1.0 + 1.0 / 64.0), (1.005, 1.0 + 1.0 / 128.0)];
    for cpu in cpus(1) {
        for (number, nearest) in cases {
            let kernel = Bf16Conv::linear(cpu.isa(), 32, 1).unwrap();
            let mut packed = PackedConv::default();
            kernel.pack(&cpu, &[number; 32], None, None, &mut packed);
            let mut y = Tensor::F32(vec![0.0]);
            kernel.forward(
                &cpu,
                Tensor::F32(vec![number; 32]).floats(),
                &packed,
                Ending::default(),
                y.floats_mut(),
            );
            assert_eq!(y, Tensor::F32(vec![32.0 * nearest * nearest]));
        }
    }
}

#[test]
fn f32_and_short_sums_have_no_such_kernel() {
    assert!(Bf16Conv::linear(Cpu::new().isa(), 64, 64).is_none());
    assert!(cpus(1).iter().all(|cpu| Bf16Conv::linear(cpu.isa(), 31, 64).is_none()));
}

#[test]
fn attention_differs_only_by_the_rounding_of_its_weights() {
    let rng = &mut rng(3);
    let cpus: Vec<_> = cpus(3).into_iter().zip(cpus(1)).collect();
    let sizes = [
        [0, 3, 1, 2],
        [2, 1, 1, 1],
        [3, 5, 2, 7],
        [2, 49, 2, 17],
        [1, 65, 1, 80],
        [1, 197, 2, 64],
        [1, 9, 1, 130],
    ];
    for [batch, tokens, heads, depth] in sizes {
        let layer = Attention::new(tokens, heads, depth);
        let len = batch * tokens * heads * depth;
        let x = rounded(&random(rng, 3 * len).iter().map(|x| 2.0 * x).collect::<Vec<_>>());
        let dy = rounded(&random(rng, len));
        let mut wanted = [poisoned(len), poisoned(3 * len)];
        layer.forward(&Cpu::new(), &x, &mut wanted[0]);
        layer.backward(&Cpu::new(), &x, &dy, &mut wanted[1]);
        for (is_bf16, (many, one)) in
            [false, true].into_iter().flat_map(|half| cpus.iter().map(move |cpu| (half, cpu)))
        {
            let run = |cpu: &Cpu| {
                let kernel = Bf16Attention::new(cpu.isa(), layer).unwrap();
                let [x, dy, mut y, mut dx] =
                    [&x, &dy, &poisoned(len), &poisoned(3 * len)].map(|values| Tensor::new(values, is_bf16));
                kernel.forward(cpu, x.floats(), y.floats_mut());
                kernel.backward(cpu, x.floats(), dy.floats(), dx.floats_mut());
                [y, dx]
            };
            let got = run(many);
            got.iter()
                .zip(&wanted)
                .for_each(|(got, want)| got.assert_close(want, 6e-3, &format!("{layer:?}")));
            assert!(got == run(one), "the threads change {layer:?}");
        }
    }
}
