use fatwood_kernels::{map, scalar, zip};

use crate::{cpus, poisoned, random, rng};

#[test]
fn sigmoid_and_tanh_keep_their_bounds() {
    let sweep = (-60_000..=60_000).map(|step| step as f32 * 1e-3).chain([1e-8, -3e-20]);
    for x in sweep {
        let wide = f64::from(x);
        for (got, want) in [(scalar::sigmoid(x), 1.0 / (1.0 + (-wide).exp())), (scalar::tanh(x), wide.tanh())]
        {
            assert!((f64::from(got) - want).abs() <= 1e-6 * want.abs(), "at {x}: {got}, not {want}");
        }
    }
    let ends = [f32::NEG_INFINITY, f32::INFINITY];
    assert_eq!([ends.map(scalar::sigmoid), ends.map(scalar::tanh)], [[0.0, 1.0], [-1.0, 1.0]]);
    assert!(scalar::sigmoid(f32::NAN).is_nan() && scalar::tanh(f32::NAN).is_nan());
}

#[test]
fn in_place_gives_the_same() {
    let [a, b] = [1, 2].map(|seed| random(&mut rng(seed), 20_001));
    let want: Vec<_> = a.iter().zip(&b).map(|(a, b)| 2.0 * (a - b)).collect();
    for cpu in cpus() {
        let cases = [
            (Some(&a[..]), Some(&b[..]), poisoned(a.len())),
            (None, Some(&b[..]), a.clone()),
            (Some(&a[..]), None, b.clone()),
        ];
        for (a, b, mut y) in cases {
            zip(&cpu, a, b, &mut y, |a, b| a - b);
            let mut doubled = poisoned(y.len());
            map(&cpu, Some(&y), &mut doubled, |x| 2.0 * x);
            map(&cpu, None, &mut y, |x| 2.0 * x);
            assert!(y == want && doubled == want);
        }
    }
}
