use fatwood_kernels::{Cpu, Linear, PackedLinear};

use crate::{assert_close, assert_gradient, cpus, pick, poisoned, random, rng, wide};

fn naive(x: &[f64], weight: &[f64], bias: &[f64]) -> Vec<f64> {
    let inputs = weight.len() / bias.len();
    let unit =
        |x: &[f64], o: usize| bias[o] + x.iter().zip(&weight[o * inputs..]).map(|(x, w)| x * w).sum::<f64>();
    x.chunks(inputs).flat_map(|x| (0..bias.len()).map(move |o| unit(x, o))).collect()
}

#[test]
fn matches_the_twin_around_every_tile_edge() {
    let rng = &mut rng(1);
    let cpus = cpus();
    for case in 0..80 {
        let batch = pick(rng, &[0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 25, 50]);
        let inputs = pick(rng, &[1, 7, 8, 9, 16, 33, 64, 65, 97, 200, 400]);
        let outputs = pick(rng, &[1, 3, 8, 15, 16, 17, 32, 40, 48, 63, 64, 65, 130]);
        // Enough rows for several bands, for packed weights and for groups of sums; and several parts of outputs.
        let large =
            [(530, 9, 20), (3, 20, 530), (1100, 70, 24), (2100, 16, 40), (4200, 33, 7), (100, 40, 410)];
        let (batch, inputs, outputs) = large.get(case).copied().unwrap_or((batch, inputs, outputs));
        let [x, weight, bias, dy] =
            [batch * inputs, outputs * inputs, outputs, batch * outputs].map(|n| random(rng, n));
        let x64 = wide(&x);
        let weight64 = wide(&weight);
        let bias64 = wide(&bias);

        let want = naive(&x64, &weight64, &bias64);
        let mut want_dx = vec![0.0; x.len()];
        let mut want_dw = vec![1.0; weight.len()];
        let mut want_db = vec![1.0; outputs];
        for (index, &dy) in wide(&dy).iter().enumerate() {
            let n = index / outputs;
            let o = index % outputs;
            want_db[o] += dy;
            for i in 0..inputs {
                want_dx[n * inputs + i] += dy * weight64[o * inputs + i];
                want_dw[o * inputs + i] += dy * x64[n * inputs + i];
            }
        }

        for cpu in &cpus {
            let layer = Linear::new(inputs, outputs);
            let what = format!("{batch}x{inputs}x{outputs} on {cpu:?}");
            let mut y = poisoned(want.len());
            layer.forward(cpu, &x, &weight, Some(&bias), &mut y);
            assert_close(&y, &want, &what);
            layer.relu(true).forward(cpu, &x, &weight, Some(&bias), &mut y);
            assert_close(&y, &want.iter().map(|y| y.max(0.0)).collect::<Vec<_>>(), &what);

            let mut dx = poisoned(x.len());
            let mut dw = vec![1.0; weight.len()];
            let mut db = vec![1.0; outputs];
            layer.input_gradient(cpu, &weight, &dy, &mut dx);
            layer.add_weight_gradient(cpu, &x, &dy, &mut dw, Some(&mut db));
            assert_close(&dx, &want_dx, &what);
            assert_close(&dw, &want_dw, &what);
            assert_close(&db, &want_db, &what);
        }
    }
}

#[test]
fn packed_weights_match_the_twin_with_everything_fused() {
    let rng = &mut rng(3);
    let cpus = cpus();
    let mut packed = PackedLinear::default();
    for case in 0..48 {
        let batch = if case == 0 { 530 } else { pick(rng, &[0, 1, 5, 6, 7, 50]) };
        let inputs = pick(rng, &[1, 9, 64, 300]);
        let outputs = pick(rng, &[1, 16, 17, 64, 65, 130]);
        let [x, weight, bias, scale, addend] =
            [batch * inputs, outputs * inputs, outputs, outputs, batch * outputs].map(|n| random(rng, n));
        let [scaled, added, relu, gelu] = [1, 2, 4, 8].map(|bit| case & bit != 0);
        let mut want = naive(&wide(&x), &wide(&weight), &wide(&bias));
        for (index, y) in want.iter_mut().enumerate() {
            *y *= if scaled { scale[index % outputs].into() } else { 1.0 };
            *y += if added { addend[index].into() } else { 0.0 };
            *y = if relu { y.max(0.0) } else { *y };
            *y = if gelu { crate::gelu::naive(*y) } else { *y };
        }
        for cpu in &cpus {
            let layer = Linear::new(inputs, outputs).relu(relu);
            let mut y = poisoned(want.len());
            layer.pack(cpu, &weight, Some(&bias), scaled.then_some(&scale), &mut packed);
            layer.forward_packed(cpu, &x, &packed, added.then_some(&addend), gelu, &mut y);
            assert_close(&y, &want, &format!("case {case}, {batch}x{inputs}x{outputs} on {cpu:?}"));
        }
    }
}

#[test]
fn gradients_match_finite_differences() {
    let rng = &mut rng(2);
    let cpu = Cpu::new();
    let layer = Linear::new(37, 21);
    let [x, weight, bias, dy] = [5 * 37, 21 * 37, 21, 5 * 21].map(|len| random(rng, len));
    let mut dx = poisoned(x.len());
    let mut dw = vec![0.0; weight.len()];
    let mut db = vec![0.0; 21];
    layer.input_gradient(&cpu, &weight, &dy, &mut dx);
    layer.add_weight_gradient(&cpu, &x, &dy, &mut dw, Some(&mut db));
    assert_gradient(|x| naive(x, &wide(&weight), &wide(&bias)), &x, &dy, &dx, "input");
    assert_gradient(|weight| naive(&wide(&x), weight, &wide(&bias)), &weight, &dy, &dw, "weight");
    assert_gradient(|bias| naive(&wide(&x), &wide(&weight), bias), &bias, &dy, &db, "bias");
}

#[test]
fn fused_relu_keeps_a_nan() {
    for cpu in cpus() {
        let mut y = [0.0];
        Linear::new(1, 1).relu(true).forward(&cpu, &[f32::NAN], &[1.0], None, &mut y);
        assert!(y[0].is_nan(), "{cpu:?}");
    }
}
