use fatwood_kernels::{LayerNorm, add_scale_gradient, scale_columns};

use crate::{assert_close, assert_gradient, cpus, poisoned, random, rng, wide};

const EPSILON: f32 = 0.01;
/// Rows and columns.
const SIZES: [(usize, usize); 7] = [(0, 4), (3, 1), (1, 15), (2, 16), (5, 17), (70, 130), (1100, 33)];

fn naive(x: &[f64], weight: &[f64], bias: &[f64]) -> Vec<f64> {
    let width = weight.len();
    let row = |x: &[f64]| {
        let mean = x.iter().sum::<f64>() / width as f64;
        let variance = x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / width as f64;
        let deviation = (variance + f64::from(EPSILON)).sqrt();
        (0..width).map(|i| (x[i] - mean) / deviation * weight[i] + bias[i]).collect::<Vec<_>>()
    };
    x.chunks(width).flat_map(row).collect()
}

#[test]
fn matches_the_twin_and_finite_differences() {
    let rng = &mut rng(1);
    for (rows, width) in SIZES {
        let [x, dy, weight, bias] = [rows * width, rows * width, width, width].map(|len| random(rng, len));
        // A mean far from zero would spoil a variance that came from the mean of the squares.
        let x: Vec<f32> = x.iter().map(|x| x + 20.0).collect();
        let layer = LayerNorm::new(width, EPSILON);
        let [x64, weight64, bias64] = [&x, &weight, &bias].map(|v| wide(v));
        for cpu in cpus() {
            let what = format!("{rows}x{width} on {cpu:?}");
            let [mut y, mut dx] = [x.len(); 2].map(poisoned);
            layer.forward(&cpu, &x, [&weight, &bias], &mut y);
            assert_close(&y, &naive(&x64, &weight64, &bias64), &what);

            let [mut dw, mut db] = [width; 2].map(|len| vec![0.0; len]);
            layer.input_gradient(&cpu, &x, &weight, &dy, &mut dx);
            for _ in 0..2 {
                layer.add_weight_gradient(
                    &cpu,
                    &x,
                    &dy.iter().map(|dy| dy / 2.0).collect::<Vec<_>>(),
                    [&mut dw, &mut db],
                );
            }
            assert_gradient(|x| naive(x, &weight64, &bias64), &x, &dy, &dx, &what);
            assert_gradient(|weight| naive(&x64, weight, &bias64), &weight, &dy, &dw, &what);
            assert_gradient(|bias| naive(&x64, &weight64, bias), &bias, &dy, &db, &what);
        }
    }
}

#[test]
fn scaling_matches_the_twin_and_finite_differences() {
    let rng = &mut rng(2);
    for (rows, width) in SIZES {
        let [x, dy, weight] = [rows * width, rows * width, width].map(|len| random(rng, len));
        let naive = |weight: &[f64]| {
            wide(&x).iter().zip(weight.iter().cycle()).map(|(x, w)| x * w).collect::<Vec<_>>()
        };
        for cpu in cpus() {
            let what = format!("{rows}x{width} on {cpu:?}");
            let mut y = poisoned(x.len());
            let mut dw = vec![0.0; width];
            scale_columns(&cpu, &x, &weight, &mut y);
            assert_close(&y, &naive(&wide(&weight)), &what);
            add_scale_gradient(&cpu, &x, &dy, &mut dw);
            assert_gradient(naive, &weight, &dy, &dw, &what);
        }
    }
}
