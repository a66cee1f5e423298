use fatwood_kernels::{AdagradStep, AdamStep, Cpu, RmsPropStep, SgdStep, scale, sum_of_squares};

use crate::{assert_close, cpus, random, rng, wide};

/// Several tasks, the last of which ends inside a vector.
const LEN: usize = 20_003;
const BOTH: [(bool, bool); 4] = [(false, false), (false, true), (true, false), (true, true)];

/// Compares every row after `step` with `twin`, which takes one element of each. `squares` are the rows above 1.
#[track_caller]
fn assert_matches<const N: usize>(
    squares: &[usize],
    step: impl Fn(&Cpu, bool, [&mut [f32]; N]),
    twin: impl Fn([f64; N]) -> [f64; N],
) {
    let mut start: [_; N] = std::array::from_fn(|row| random(&mut rng(row as u64), LEN));
    squares.iter().for_each(|&row| start[row].iter_mut().for_each(|x| *x += 2.5));
    let want: Vec<_> = (0..LEN).map(|i| twin(start.each_ref().map(|row| row[i].into()))).collect();
    for (cpu, clear) in cpus().iter().flat_map(|cpu| [(cpu, false), (cpu, true)]) {
        let mut rows = start.clone();
        step(cpu, clear, rows.each_mut().map(Vec::as_mut_slice));
        assert_eq!(rows[1], if clear { vec![0.0; LEN] } else { start[1].clone() }, "{cpu:?}");
        for row in (0..N).filter(|&row| row != 1) {
            let want: Vec<_> = want.iter().map(|element| element[row]).collect();
            assert_close(&rows[row], &want, &format!("row {row} on {cpu:?}"));
        }
    }
}

#[test]
fn sgd_matches_the_twin() {
    for (momentum, nesterov) in [(0.0, false), (0.75, false), (0.75, true)] {
        let step = |cpu: &Cpu, clear, rows: [&mut [f32]; 3]| {
            let mut step = SgdStep::default();
            (step.rate, step.weight_decay, step.clear) = (0.5, 0.25, clear);
            (step.momentum, step.nesterov) = (momentum as f32, nesterov);
            step.apply(cpu, rows);
        };
        assert_matches(&[], step, |[w, g, old]| {
            let g = g + 0.25 * w;
            let v = momentum * old + g;
            [w - 0.5 * if nesterov { g + momentum * v } else { v }, g, if momentum > 0.0 { v } else { old }]
        });
    }
}

#[test]
fn adam_matches_the_twin() {
    for (decoupled, amsgrad) in BOTH {
        let step = |cpu: &Cpu, clear, rows: [&mut [f32]; 5]| {
            let mut step = AdamStep::default();
            (step.rate, step.betas, step.epsilon, step.clear) = (0.5, [0.8, 0.9], 0.01, clear);
            (step.weight_decay, step.decoupled, step.amsgrad, step.step) = (0.25, decoupled, amsgrad, 3);
            step.apply(cpu, rows);
        };
        assert_matches(&[3, 4], step, |[w, g, m, v, largest]| {
            let (w, g) = if decoupled { (w * (1.0 - 0.5 * 0.25), g) } else { (w, g + 0.25 * w) };
            let m = 0.8 * m + 0.2 * g;
            let v = 0.9 * v + 0.1 * g * g;
            let (square, largest) = if amsgrad { (v.max(largest), v.max(largest)) } else { (v, largest) };
            let root = (square / (1.0 - 0.9_f64.powi(3))).sqrt();
            [w - 0.5 * m / (1.0 - 0.8_f64.powi(3)) / (root + 0.01), g, m, v, largest]
        });
    }
}

#[test]
fn rms_prop_matches_the_twin() {
    for (centered, moving) in BOTH {
        let step = |cpu: &Cpu, clear, rows: [&mut [f32]; 5]| {
            let mut step = RmsPropStep::default();
            (step.rate, step.alpha, step.epsilon, step.weight_decay) = (0.5, 0.9, 0.01, 0.25);
            (step.centered, step.momentum, step.clear) = (centered, if moving { 0.75 } else { 0.0 }, clear);
            step.apply(cpu, rows);
        };
        assert_matches(&[2], step, |[w, g, square, mean, v]| {
            let g = g + 0.25 * w;
            let square = 0.9 * square + 0.1 * g * g;
            let mean = if centered { 0.9 * mean + 0.1 * g } else { mean };
            let change = g / (if centered { square - mean * mean } else { square }.sqrt() + 0.01);
            let v = if moving { 0.75 * v + change } else { v };
            [w - 0.5 * if moving { v } else { change }, g, square, mean, v]
        });
    }
}

#[test]
fn adagrad_matches_the_twin() {
    let step = |cpu: &Cpu, clear, rows: [&mut [f32]; 3]| {
        let mut step = AdagradStep::default();
        (step.rate, step.epsilon, step.weight_decay, step.clear) = (0.5, 0.01, 0.25, clear);
        step.apply(cpu, rows);
    };
    assert_matches(&[2], step, |[w, g, sum]| {
        let g = g + 0.25 * w;
        [w - 0.5 * g / ((sum + g * g).sqrt() + 0.01), g, sum + g * g]
    });
}

#[test]
fn scale_and_sum_of_squares_reach_every_element() {
    for (cpu, len) in cpus().iter().flat_map(|cpu| [0, 1, 33, LEN, 530_001].map(|len| (cpu, len))) {
        let mut values = random(&mut rng(1), len);
        // The squares are beyond `f32`.
        let want: f64 = wide(&values).iter().map(|x| (x * 2_f64.powi(100)).powi(2)).sum();
        scale(cpu, &mut values, 2_f32.powi(100));
        let got = sum_of_squares(cpu, &values);
        assert!((got - want).abs() <= 1e-12 * want, "{got}, not {want}");
        assert_eq!(got, sum_of_squares(&Cpu::with_threads(1), &values));
    }
}

#[test]
fn moments_decay_to_zero_without_becoming_denormal() {
    let cpu = Cpu::with_threads(1);
    let mut adam = AdamStep::default();
    let mut sgd = SgdStep::default();
    (adam.betas, adam.epsilon, adam.step, sgd.momentum) = ([0.9, 0.9], 1e-8, 1, 0.9);
    let [mut first, mut second, mut velocity] = [[1.0_f32]; 3];
    for _ in 0..1200 {
        adam.apply(&cpu, [&mut [1.0], &mut [0.0], &mut first, &mut second, &mut []]);
        sgd.apply(&cpu, [&mut [1.0], &mut [0.0], &mut velocity]);
        assert!([first, second, velocity].iter().all(|[value]| !value.is_subnormal()));
    }
    assert_eq!([first, second, velocity], [[0.0]; 3]);
}
