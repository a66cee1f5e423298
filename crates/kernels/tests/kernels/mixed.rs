//! A kernel that reads or writes bf16 must give what it does in `f32`, rounded at the end.

use fatwood_kernels::{
    Activation, BatchNorm, Channels, Cpu, Image, LayerNorm, MaxPool, NormGradients, Window, add_sums,
    add_sums_of_columns, zip_mixed,
};
use rand::RngExt;

use crate::bf16::{Tensor, rounded};
use crate::{cpus, poisoned, random, rng};

const SIZES: [(usize, usize); 5] = [(2, 1), (33, 17), (100, 64), (700, 24), (9, 1300)];

#[test]
fn pointwise_functions_sums_and_layer_normalization() {
    let rng = &mut rng(2);
    for (cpu, (rows, width)) in cpus().iter().flat_map(|cpu| SIZES.map(|size| (cpu, size))) {
        let what = format!("{rows}x{width} on {cpu:?}");
        let [a, b, weight] = [rows * width, rows * width, width].map(|len| rounded(&random(rng, len)));
        let [halves_a, halves_y] = rng.random();
        let want: Vec<_> = a.iter().zip(&b).map(|(a, b)| a - 2.0 * b).collect();
        let mut y = Tensor::new(&b, halves_y);
        zip_mixed(cpu, Some(Tensor::new(&a, halves_a).floats()), None, y.floats_mut(), |a, b| a - 2.0 * b);
        assert_eq!(y, Tensor::new(&want, halves_y), "{what}");

        let mut got = weight.clone();
        let mut want = weight.clone();
        add_sums_of_columns(cpu, Tensor::new(&a, true).floats(), &mut got);
        add_sums(cpu, &a, rows, width, &mut want);
        Tensor::F32(got).assert_close(&want, 1e-5, &what);

        let norm = LayerNorm::new(width, 1e-3);
        let mut want = poisoned(a.len());
        let mut y = Tensor::new(&want, true);
        norm.forward(cpu, &a, [&weight, &weight], &mut want);
        norm.forward_mixed(cpu, &a, [&weight, &weight], y.floats_mut());
        assert_eq!(y, Tensor::new(&want, true), "{what}");
    }
}

#[test]
fn batch_normalization() {
    let rng = &mut rng(5);
    for (cpu, (rows, channels)) in cpus().iter().flat_map(|cpu| SIZES.map(|size| (cpu, size))) {
        let len = rows * channels;
        let [x, dy, weight, bias] = [len, len, channels, channels].map(|len| rounded(&random(rng, len)));
        for activation in [Activation::Identity, Activation::Relu, Activation::Silu] {
            let norm = BatchNorm::new(channels, 0.1).activation(activation);
            let run = |[halves_x, halves_dy, is_in_place]: [bool; 3]| {
                let x = Tensor::new(&x, halves_x);
                let dy = Tensor::new(&dy, halves_dy);
                let [mut mean, mut variance] = [channels; 2].map(poisoned);
                norm.measure_mixed(cpu, x.floats(), [&mut mean, &mut variance]);
                let rows = Channels { mean: &mean, variance: &variance, weight: &weight, bias: &bias };
                let mut y = Tensor::new(&poisoned(len), halves_dy);
                norm.forward_mixed(cpu, x.floats(), rows, Some(dy.floats()), y.floats_mut());
                let mut dx = if is_in_place { dy.clone() } else { Tensor::new(&poisoned(len), halves_x) };
                let [mut dw, mut db] = [(); 2].map(|()| vec![1.0; channels]);
                let to = NormGradients { weight: &mut dw, bias: &mut db, input: dx.floats_mut() };
                norm.backward_mixed(cpu, x.floats(), (!is_in_place).then(|| dy.floats()), rows, to);
                [y, dx, Tensor::F32(dw), Tensor::F32(db)]
            };
            let wanted = run([false; 3]);
            for choice in [[true, true, true], [true, true, false], [true, false, true], [false, true, false]]
            {
                // The gradient from before a SiLU is itself stored in bf16.
                let tolerance = if activation == Activation::Silu { 1e-2 } else { 1e-6 };
                for (got, want) in run(choice).iter().zip(&wanted) {
                    let Tensor::F32(want) = want else { unreachable!() };
                    got.assert_close(
                        want,
                        tolerance,
                        &format!("{norm:?}, {rows} rows, {choice:?} on {cpu:?}"),
                    );
                }
            }
        }
    }
}

#[test]
fn max_pooling() {
    let input = Image { height: 7, width: 9, channels: 21 };
    let pool = MaxPool::new(input, Window::new([3, 2], [2, 1], [1, 1])).unwrap();
    let mut x = rounded(&random(&mut rng(6), 2 * input.size()));
    x[40] = f32::NAN;
    let mut want = poisoned(2 * pool.output().size());
    let mut argmax = vec![0; want.len()];
    pool.forward(&Cpu::new(), &x, &mut want, &mut argmax);
    assert!(want.iter().any(|y| y.is_nan()));
    let dy = rounded(&random(&mut rng(7), want.len()));
    let mut want_dx = poisoned(x.len());
    pool.backward(&Cpu::new(), &dy, &argmax, &mut want_dx);
    for cpu in cpus() {
        for is_bf16 in [false, true] {
            let mut winners = vec![9; want.len()];
            for winners in [None, Some(&mut winners[..])] {
                let mut y = Tensor::new(&vec![9.0; want.len()], true);
                pool.forward_mixed(&cpu, Tensor::new(&x, is_bf16).floats(), y.floats_mut(), winners);
                assert_eq!(y, Tensor::new(&want, true), "{cpu:?}");
            }
            assert_eq!(winners, argmax, "{cpu:?}");
            let mut dx = Tensor::new(&vec![9.0; x.len()], true);
            pool.backward_mixed(&cpu, Tensor::new(&dy, is_bf16).floats(), &winners, dx.floats_mut());
            assert_eq!(dx, Tensor::new(&want_dx, true), "{cpu:?}");
        }
    }
}
