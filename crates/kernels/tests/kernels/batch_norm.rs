use fatwood_kernels::{BatchNorm, Cpu};

use crate::{assert_close, assert_gradient, cpus, poisoned, random, rng, wide};

const EPSILON: f32 = 0.01;

fn naive(x: &[f64], weight: &[f64], bias: &[f64]) -> Vec<f64> {
    let channels = weight.len();
    let mut y = x.to_vec();
    for channel in 0..channels {
        let column = x[channel..].iter().step_by(channels);
        let rows = (x.len() / channels) as f64;
        let mean = column.clone().sum::<f64>() / rows;
        let deviation = (column.map(|x| (x - mean).powi(2)).sum::<f64>() / rows + f64::from(EPSILON)).sqrt();
        for y in y[channel..].iter_mut().step_by(channels) {
            *y = (*y - mean) / deviation * weight[channel] + bias[channel];
        }
    }
    y
}

#[test]
fn matches_the_twin_and_finite_differences() {
    let rng = &mut rng(8);
    for (rows, channels) in [(2, 1), (7, 16), (33, 17), (100, 64), (2500, 5), (9, 130)] {
        let [x, dy, weight, bias] =
            [rows * channels, rows * channels, channels, channels].map(|len| random(rng, len));
        let want = naive(&wide(&x), &wide(&weight), &wide(&bias));
        for cpu in cpus() {
            let norm = BatchNorm::new(channels, EPSILON);
            let what = format!("{rows}x{channels} on {cpu:?}");
            let mut mean = poisoned(channels);
            let mut variance = poisoned(channels);
            let mut y = poisoned(x.len());
            norm.measure(&cpu, &x, [&mut mean, &mut variance]);
            norm.forward(&cpu, &x, [&mean, &variance], [&weight, &bias], None, &mut y);
            assert_close(&y, &want, &what);
            norm.relu(true).forward(&cpu, &x, [&mean, &variance], [&weight, &bias], Some(&dy), &mut y);
            assert_close(
                &y,
                &want.iter().zip(wide(&dy)).map(|(y, addend)| (y + addend).max(0.0)).collect::<Vec<_>>(),
                &what,
            );

            let mut dw = vec![0.0; channels];
            let mut db = vec![0.0; channels];
            let mut dx = poisoned(x.len());
            norm.backward(&cpu, [&x, &dy], [&mean, &variance], &weight, [&mut dw, &mut db, &mut dx]);
            assert_gradient(|x| naive(x, &wide(&weight), &wide(&bias)), &x, &dy, &dx, &what);
            assert_gradient(|weight| naive(&wide(&x), weight, &wide(&bias)), &weight, &dy, &dw, &what);
            assert_gradient(|bias| naive(&wide(&x), &wide(&weight), bias), &bias, &dy, &db, &what);
        }
    }
}

#[test]
fn a_large_mean_does_not_swamp_the_variance() {
    let x: Vec<f32> = (0..100_000).map(|i| if i % 2 == 0 { 9_999.0 } else { 10_001.0 }).collect();
    let mut mean = [0.0];
    let mut variance = [0.0];
    BatchNorm::new(1, EPSILON).measure(&Cpu::new(), &x, [&mut mean, &mut variance]);
    assert_close(&[mean[0] / 10_000.0, variance[0]], &[1.0, 1.0], "mean and variance");
}
