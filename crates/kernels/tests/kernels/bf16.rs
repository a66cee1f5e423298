//! With factors that bf16 holds exactly, both precisions must agree. With others, bf16 must round them.

use fatwood_kernels::{Cpu, Floats, FloatsMut, Isa, Linear, Precision};

use crate::{assert_close, poisoned, random, rng, wide};

/// The twin of AMX's tiles, and this CPU's own instructions if it has any.
pub(crate) fn cpus(threads: usize) -> Vec<Cpu> {
    let cpu = Cpu::with_threads(threads);
    let own =
        (cpu.isa().bf16_instructions() != "f32 kernels").then(|| cpu.clone().with_precision(Precision::Bf16));
    if own.is_none() {
        crate::skipped("bf16 on the CPU's own instructions, as it has none");
    }
    [cpu.with_emulated_tiles()].into_iter().chain(own.map(Result::unwrap)).collect()
}

/// To the nearest bf16, and on a tie to the even one.
pub(crate) fn rounded(values: &[f32]) -> Vec<f32> {
    let round = |bits: u32| (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF_0000;
    values.iter().map(|value| f32::from_bits(round(value.to_bits()))).collect()
}

#[test]
fn a_linear_layer_multiplies_rounded_factors() {
    let rng = &mut rng(9);
    for [batch, inputs, outputs] in [[32, 32, 32], [33, 47, 65], [255, 301, 35], [515, 37, 257]] {
        let layer = Linear::new(inputs, outputs);
        let values = [batch * inputs, outputs * inputs, batch * outputs].map(|len| random(rng, len));
        let run = |cpu: &Cpu, [x, weight, dy]: &[Vec<f32>; 3]| {
            let mut y = poisoned(dy.len());
            let mut dx = poisoned(x.len());
            let mut dw = vec![1.0; weight.len()];
            layer.forward(cpu, x, weight, None, &mut y);
            layer.input_gradient(cpu, weight, dy, &mut dx);
            layer.add_weight_gradient(cpu, x, dy, &mut dw, None);
            [y, dx, dw]
        };
        let want = run(&Cpu::new(), &values.each_ref().map(|values| rounded(values)));
        for (many, one) in cpus(3).iter().zip(&cpus(1)) {
            let got = run(many, &values);
            got.iter()
                .zip(&want)
                .for_each(|(got, want)| assert_close(got, &wide(want), &format!("{layer:?}")));
            assert_eq!(got, run(one, &values));
        }
    }
}

#[test]
fn without_faster_instructions_bf16_is_f32() {
    let portable = Cpu::new().with_isa("Portable".parse().unwrap());
    let asked = portable.clone().with_precision(Precision::Bf16).unwrap();
    assert_eq!((asked.precision(), asked.isa().bf16_instructions()), (Precision::Bf16, "f32 kernels"));
    let values = random(&mut rng(1), 64 * 64);
    let [exact, got] = [portable, asked].map(|cpu| {
        let mut y = poisoned(values.len());
        Linear::new(64, 64).forward(&cpu, &values, &values, None, &mut y);
        y
    });
    assert_eq!(got, exact);
}

#[test]
fn unknown_names_are_refused_with_the_known_ones() {
    assert!("sse9".parse::<Isa>().unwrap_err().to_string().contains("portable"));
    assert!("fp8".parse::<Precision>().unwrap_err().to_string().contains("bf16"));
}

/// A tensor whose numbers bf16 holds, in one precision or the other.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Tensor {
    F32(Vec<f32>),
    Bf16(Vec<u16>),
}

impl Tensor {
    pub(crate) fn new(values: &[f32], is_bf16: bool) -> Self {
        match is_bf16 {
            true => Self::Bf16(rounded(values).iter().map(|value| (value.to_bits() >> 16) as u16).collect()),
            false => Self::F32(values.into()),
        }
    }

    pub(crate) fn floats(&self) -> Floats<'_> {
        match self {
            Self::F32(values) => Floats::F32(values),
            Self::Bf16(values) => Floats::Bf16(values),
        }
    }

    pub(crate) fn floats_mut(&mut self) -> FloatsMut<'_> {
        match self {
            Self::F32(values) => FloatsMut::F32(values),
            Self::Bf16(values) => FloatsMut::Bf16(values),
        }
    }

    /// It must be `want` within this share of the largest value, and in bf16 within half a step more.
    #[track_caller]
    pub(crate) fn assert_close(&self, want: &[f32], tolerance: f32, what: &str) {
        let (got, half_step) = match self {
            Self::F32(values) => (values.clone(), 0.0),
            Self::Bf16(values) => {
                (values.iter().map(|&half| f32::from_bits(u32::from(half) << 16)).collect(), 1.0 / 256.0)
            }
        };
        assert_eq!(got.len(), want.len(), "{what}");
        let scale = want.iter().fold(1.0_f32, |scale, value| scale.max(value.abs()));
        for (i, (got, want)) in got.iter().zip(want).enumerate() {
            let bound = tolerance * scale + half_step * want.abs();
            assert!((got - want).abs() <= bound, "{what}: [{i}] is {got}, not {want}");
        }
    }
}
