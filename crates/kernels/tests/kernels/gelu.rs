use std::f64::consts::PI;

use fatwood_kernels::{gelu, gelu_backward};

use crate::{assert_gradient, cpus, poisoned, random, rng};

/// By the series `Φ(x) = 1/2 + φ(x) · (x + x³/3 + x⁵/15 + …)`.
pub(crate) fn naive(x: f64) -> f64 {
    let inner = x.clamp(-9.0, 9.0);
    let mut term = x.clamp(-9.0, 9.0);
    let mut sum = 0.0;
    for odd in (3..400).step_by(2) {
        sum += term;
        term *= inner * inner / f64::from(odd);
    }
    x * (0.5 + sum * (-0.5 * inner * inner).exp() / (2.0 * PI).sqrt())
}

#[test]
fn keeps_its_bound() {
    let x: Vec<f32> = (-12_000..=12_000).map(|step| step as f32 / 1e3).chain([-3e38, 1e-20, 3e38]).collect();
    let want: Vec<f64> = x.iter().map(|&x| naive(x.into())).collect();
    for cpu in cpus() {
        let mut y = poisoned(x.len());
        gelu(&cpu, &x, &mut y);
        for ((&x, &y), want) in x.iter().zip(&y).zip(&want) {
            assert!((f64::from(y) - want).abs() <= 5e-7 * f64::from(x.abs()), "{x} gives {y}, not {want}");
        }
        gelu(&cpu, &[f32::NAN, f32::INFINITY], &mut y[..2]);
        assert!(y[0].is_nan() && y[1] == f32::INFINITY, "{cpu:?}");
    }
}

#[test]
fn gradient_matches_finite_differences() {
    let rng = &mut rng(1);
    let x = random(rng, 9001).iter().map(|x| 5.0 * x).collect::<Vec<_>>();
    let dy = random(rng, 9001);
    for cpu in cpus() {
        let mut dx = poisoned(x.len());
        gelu_backward(&cpu, &x, &dy, &mut dx);
        assert_gradient(|x| x.iter().copied().map(naive).collect(), &x, &dy, &dx, &format!("{cpu:?}"));
    }
}
