use fatwood_kernels::{Activation, BatchNorm, Channels, Floats, FloatsMut, Linear, NormGradients, scalar};

use crate::{assert_close, cpus, poisoned, random, rng};

type Function = fn(f32) -> f32;

/// Each with its function and its slope. The scalar ones have tests of their own.
const ALL: [(Activation, Function, Function); 5] = [
    (Activation::Clip(0.0, 6.0), |x| x.clamp(0.0, 6.0), |x| f32::from(0.0 < x && x < 6.0)),
    (Activation::Gelu, scalar::gelu, scalar::gelu_slope),
    (Activation::HardSwish, |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0, scalar::hard_swish_slope),
    (Activation::Sigmoid, scalar::sigmoid, |x| scalar::sigmoid(x) * scalar::sigmoid(-x)),
    (Activation::Silu, scalar::silu, scalar::silu_slope),
];

#[test]
fn each_keeps_its_bound_also_far_out_and_keeps_a_nan() {
    let near = (-20_000..20_000).map(|step| step as f32 * 1e-3);
    let x: Vec<_> = near.chain([-1e30, -100.0, -64.0, 64.0, 100.0, 1e30, f32::NAN]).collect();
    for cpu in cpus() {
        for (activation, function, _) in ALL {
            let mut y = poisoned(x.len());
            Linear::new(1, 1).activation(activation).forward(&cpu, &x, &[1.0], None, &mut y);
            assert!(y.pop().unwrap().is_nan(), "{activation:?} on {cpu:?}");
            for (&x, y) in x.iter().zip(y) {
                let bound = 1e-6 * x.abs().clamp(1.0, function(x).abs().max(20.0));
                assert!(
                    (y - function(x)).abs() <= bound && !y.is_subnormal(),
                    "{activation:?}({x}) is {y} on {cpu:?}"
                );
            }
        }
    }
}

#[test]
fn batch_normalization_goes_back_through_each_in_place_or_not() {
    for (seed, cpu) in (0..).zip(cpus()) {
        for ((activation, _, slope), channels) in ALL.into_iter().zip([3, 16, 24, 37, 40]) {
            let rng = &mut rng(seed);
            let [x, dy] = [(); 2].map(|()| random(rng, 70 * channels));
            let [weight, bias] =
                [(); 2].map(|()| random(rng, channels).iter().map(|x| 3.0 * x).collect::<Vec<_>>());
            let plain = BatchNorm::new(channels, 1e-5);
            let [mut mean, mut variance] = [(); 2].map(|()| poisoned(channels));
            plain.measure(&cpu, &x, [&mut mean, &mut variance]);
            let statistics = [&mean[..], &variance[..]];

            let mut inner = poisoned(x.len());
            plain.forward(&cpu, &x, statistics, [&weight, &bias], None, &mut inner);
            inner.iter_mut().zip(&dy).for_each(|(inner, dy)| *inner = dy * slope(*inner));
            let mut want = [vec![0.0; channels], vec![0.0; channels], poisoned(x.len())];
            plain.backward(&cpu, [&x, &inner], statistics, &weight, want.each_mut().map(|row| &mut row[..]));
            for (given, dx) in [(Some(&dy[..]), poisoned(x.len())), (None, dy.clone())] {
                let mut got = [vec![0.0; channels], vec![0.0; channels], dx];
                let [dw, db, dx] = &mut got;
                let to = NormGradients { weight: dw, bias: db, input: FloatsMut::F32(dx) };
                let rows = Channels { mean: &mean, variance: &variance, weight: &weight, bias: &bias };
                plain.activation(activation).backward_mixed(
                    &cpu,
                    Floats::F32(&x),
                    given.map(Floats::F32),
                    rows,
                    to,
                );
                for (got, want) in got.iter().zip(&want) {
                    assert_close(got, &crate::wide(want), &format!("{activation:?} on {cpu:?}"));
                }
            }
        }
    }
}
