//! With factors that bf16 holds exactly, both precisions must agree. With others, bf16 must round them.

use fatwood_kernels::{Cpu, Isa, Linear, Precision};

use crate::{assert_close, poisoned, random, rng, wide};

/// The twin of AMX's tiles, and this CPU's own instructions if it has any.
pub(crate) fn cpus(threads: usize) -> Vec<Cpu> {
    let cpu = Cpu::with_threads(threads);
    let own =
        (cpu.isa().bf16_instructions() != "f32 kernels").then(|| cpu.clone().with_precision(Precision::Bf16));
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
            let (mut y, mut dx, mut dw) = (poisoned(dy.len()), poisoned(x.len()), vec![1.0; weight.len()]);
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
