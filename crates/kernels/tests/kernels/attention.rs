use fatwood_kernels::{Attention, Cpu};

use crate::{assert_close, assert_gradient, cpus, poisoned, random, rng, wide};

fn naive(x: &[f64], [tokens, heads, depth]: [usize; 3]) -> Vec<f64> {
    let mut y = Vec::new();
    for sample in x.chunks(3 * tokens * heads * depth) {
        for (token, head) in (0..tokens).flat_map(|token| (0..heads).map(move |head| (token, head))) {
            let part =
                |token: usize, part: usize| &sample[((3 * token + part) * heads + head) * depth..][..depth];
            let score = |other| part(token, 0).iter().zip(part(other, 1)).map(|(q, k)| q * k).sum::<f64>();
            let weights: Vec<f64> =
                (0..tokens).map(|other| (score(other) / (depth as f64).sqrt()).exp()).collect();
            let total: f64 = weights.iter().sum();
            y.extend(
                (0..depth).map(|i| {
                    (0..tokens).map(|other| weights[other] * part(other, 2)[i]).sum::<f64>() / total
                }),
            );
        }
    }
    y
}

#[test]
fn matches_the_twin_and_finite_differences() {
    let rng = &mut rng(1);
    let cases = [
        (0, [3, 1, 2]),
        (2, [1, 1, 1]),
        (3, [5, 2, 7]),
        (1, [16, 3, 16]),
        (2, [49, 2, 17]),
        (1, [65, 1, 80]),
    ];
    for (batch, size @ [tokens, heads, depth]) in cases.into_iter().chain([(1, [270, 1, 4])]) {
        let layer = Attention::new(tokens, heads, depth);
        let len = batch * tokens * heads * depth;
        let x = random(rng, 3 * len).iter().map(|x| 2.0 * x).collect::<Vec<_>>();
        let dy = random(rng, len);
        for cpu in cpus() {
            let what = format!("{layer:?} on {cpu:?}");
            let [mut y, mut dx] = [len, 3 * len].map(poisoned);
            layer.forward(&cpu, &x, &mut y);
            assert_close(&y, &naive(&wide(&x), size), &what);
            layer.backward(&cpu, &x, &dy, &mut dx);
            assert_gradient(|x| naive(x, size), &x, &dy, &dx, &what);

            let mut alone = poisoned(len);
            layer.forward(&Cpu::with_threads(1).with_isa(cpu.isa()), &x, &mut alone);
            assert_eq!(alone, y, "{what}");
        }
    }
}

#[test]
fn huge_scores_pick_one_token_and_a_nan_shows() {
    for cpu in cpus() {
        let mut y = [0.0; 2];
        Attention::new(2, 1, 1).forward(&cpu, &[1e4, 1e4, 3.0, -1e4, 2e4, 5.0], &mut y);
        assert_eq!(y, [5.0, 3.0], "{cpu:?}");
        Attention::new(2, 1, 1).forward(&cpu, &[1.0, f32::NAN, 3.0, 1.0, 2.0, 5.0], &mut y);
        assert!(y.iter().all(|y| y.is_nan()), "{cpu:?}");
    }
}
