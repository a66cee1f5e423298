use fatwood_kernels::{add, dropout, fill, relu, relu_backward, sum, transpose};

use crate::{assert_close, assert_gradient, cpus, poisoned, random, rng, wide};

/// Several tasks, the last of which ends inside a vector.
const LEN: usize = 20_003;

#[test]
fn relu_matches_the_twin_and_finite_differences() {
    let naive = |x: &[f64]| x.iter().map(|x| x.max(0.0)).collect::<Vec<_>>();
    let [x, dy] = [1, 2].map(|seed| random(&mut rng(seed), LEN));
    for cpu in cpus() {
        let mut y = poisoned(LEN);
        let mut dx = dy.clone();
        relu(&cpu, &x, &mut y);
        relu_backward(&cpu, &y, &mut dx);
        assert_close(&y, &naive(&wide(&x)), "relu");
        assert_gradient(naive, &x, &dy, &dx, "relu");
    }
}

#[test]
fn fill_add_and_sum_reach_every_element() {
    let x = random(&mut rng(1), LEN);
    for cpu in cpus() {
        let mut y = poisoned(LEN);
        fill(&cpu, &mut y, 2.0);
        add(&cpu, &x, &mut y);
        assert_eq!(y, x.iter().map(|x| x + 2.0).collect::<Vec<_>>());
        for (relu, floor) in [(false, f32::MIN), (true, 0.0)] {
            sum(&cpu, [&x, &[0.5; LEN]], relu, &mut y);
            assert_eq!(y, x.iter().map(|x| floor.max(x + 0.5)).collect::<Vec<_>>());
        }
    }
}

#[test]
fn dropout_drops_its_share_and_is_its_own_backward_pass() {
    let [x, dy] = [1, 2].map(|seed| random(&mut rng(seed), LEN));
    for cpu in cpus() {
        let run = |probability, seed, x: &[f32]| {
            let mut y = poisoned(LEN);
            dropout(&cpu, probability, seed, x, &mut y);
            y
        };
        let mask = run(0.25, 7, &[1.0; LEN]);
        assert!(mask.iter().all(|&m| m == 0.0 || m == 1.0 / 0.75));
        let share = |count: usize| count as f64 / LEN as f64;
        assert!((share(mask.iter().filter(|&&m| m == 0.0).count()) - 0.25).abs() < 0.01);
        let both = mask.iter().zip(run(0.25, 8, &[1.0; LEN])).filter(|&(&a, b)| a == 0.0 && b == 0.0).count();
        assert!((share(both) - 0.0625).abs() < 0.01, "neighbouring seeds are not independent");

        let naive = |x: &[f64]| x.iter().zip(wide(&mask)).map(|(x, m)| x * m).collect::<Vec<_>>();
        assert_close(&run(0.25, 7, &x), &naive(&wide(&x)), "dropout");
        assert_gradient(naive, &x, &dy, &run(0.25, 7, &dy), "dropout");
        assert_eq!(run(0.0, 7, &x), x);
        assert_eq!(run(1.0, 7, &x), [0.0; LEN]);
    }
}

#[test]
fn transpose_matches_the_twin() {
    let sizes = [1, 3, 8, 9, 16, 24, 49];
    for cpu in cpus() {
        for (rows, columns) in
            sizes.into_iter().flat_map(|rows| sizes.map(|columns| (rows, columns))).chain([(3, 1500)])
        {
            let x = random(&mut rng(3), 9 * rows * columns);
            let size = rows * columns;
            let mut y = poisoned(x.len());
            transpose(&cpu, rows, columns, &x, &mut y);
            let want = (0..x.len()).map(|i| x[i / size * size + i % rows * columns + i % size / rows]);
            assert_eq!(y, want.collect::<Vec<_>>(), "{rows}x{columns} on {cpu:?}");
        }
    }
}
