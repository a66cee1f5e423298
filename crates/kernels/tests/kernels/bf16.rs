//! With factors that bf16 holds exactly, both precisions must agree. With others, bf16 must round them.

use fatwood_kernels::{Cpu, Isa, Linear, Precision};

use crate::{assert_close, poisoned, random, rng, wide};

/// `None` on a CPU without the instructions.
pub(crate) fn cpu(threads: usize) -> Option<Cpu> {
    Cpu::with_threads(threads).with_precision(Precision::Bf16).ok()
}

/// To the nearest bf16, and on a tie to the even one.
pub(crate) fn rounded(values: &[f32]) -> Vec<f32> {
    let round = |bits: u32| (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF_0000;
    values.iter().map(|value| f32::from_bits(round(value.to_bits()))).collect()
}

#[test]
fn a_linear_layer_multiplies_rounded_factors() {
    let (Some(fast), rng) = (cpu(3), &mut rng(9)) else { return };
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
        let got = run(&fast, &values);
        got.iter().zip(want).for_each(|(got, want)| assert_close(got, &wide(&want), &format!("{layer:?}")));
        assert_eq!(got, run(&cpu(1).unwrap(), &values));
    }
}

#[test]
fn what_the_cpu_lacks_is_refused_by_name() {
    let portable = Cpu::new().with_isa("Portable".parse().unwrap());
    assert!(portable.with_precision(Precision::Bf16).unwrap_err().to_string().contains("AVX-512 BF16"));
    assert!("sse9".parse::<Isa>().unwrap_err().to_string().contains("portable"));
    assert!("fp8".parse::<Precision>().unwrap_err().to_string().contains("bf16"));
}
