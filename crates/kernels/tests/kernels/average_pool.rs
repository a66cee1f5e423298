use fatwood_kernels::{AveragePool, Window};

use crate::max_pool::{random_pooling, windows};
use crate::{assert_close, assert_gradient, cpus, poisoned, random, rng, wide};

#[test]
fn matches_the_twin_and_finite_differences() {
    let rng = &mut rng(7);
    let cpus = cpus();
    for _ in 0..40 {
        let (input, slide) = random_pooling(rng);
        let pool = AveragePool::new(input, Window::new(slide[0], slide[1], slide[2])).unwrap();
        let naive = |x: &[f64]| {
            let mut y = Vec::new();
            for window in windows(2, input, slide) {
                let sum = |channel| {
                    window.iter().map(|(_, pixel)| x[pixel * input.channels + channel]).sum::<f64>()
                };
                y.extend(
                    (0..input.channels).map(|channel| sum(channel) / (slide[0][0] * slide[0][1]) as f64),
                );
            }
            y
        };
        let x = random(rng, 2 * input.size());
        let dy = random(rng, 2 * pool.output().size());
        for cpu in &cpus {
            let mut y = poisoned(dy.len());
            let mut dx = poisoned(x.len());
            let what = format!("{pool:?} on {cpu:?}");
            pool.forward(cpu, &x, &mut y);
            pool.backward(cpu, &dy, &mut dx);
            assert_close(&y, &naive(&wide(&x)), &what);
            assert_gradient(naive, &x, &dy, &dx, &what);
        }
    }
}
