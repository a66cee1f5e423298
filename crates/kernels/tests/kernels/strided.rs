use fatwood_kernels::{Strided, place_columns};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use crate::{cpus, pick, poisoned, random, rng};

/// An input for an output of `shape`, with its axes in a random order and some of them repeated.
struct Input {
    strides: Vec<usize>,
    values: Vec<f32>,
}

impl Input {
    fn new(rng: &mut ChaCha8Rng, shape: &[usize]) -> Self {
        let mut order: Vec<_> = (0..shape.len()).rev().collect();
        if rng.random() {
            order.shuffle(rng);
        }
        let mut strides = vec![0; shape.len()];
        let mut size = 1;
        for axis in order {
            if rng.random_bool(0.8) {
                strides[axis] = size;
                size *= shape[axis];
            }
        }
        Self { strides, values: random(rng, size) }
    }

    fn at(&self, shape: &[usize], mut index: usize) -> f32 {
        let mut offset = 0;
        for (len, stride) in shape.iter().zip(&self.strides).rev() {
            offset += index % len * stride;
            index /= len;
        }
        self.values[offset]
    }
}

#[test]
fn any_order_and_repetition_matches_plain_indexing() {
    let cpus = cpus();
    for seed in 0..200 {
        let rng = &mut rng(seed);
        let shape: Vec<_> = (0..rng.random_range(0..5)).map(|_| pick(rng, &[1, 2, 3, 9, 21])).collect();
        let size = shape.iter().product();
        let a = Input::new(rng, &shape);
        let b = Input::new(rng, &shape);
        let cpu = &cpus[seed as usize % cpus.len()];
        let mut y = poisoned(size);

        Strided::new((0..shape.len()).map(|axis| (shape[axis], [a.strides[axis]])))
            .copy(cpu, &a.values, &mut y);
        assert!((0..size).all(|index| y[index] == a.at(&shape, index)), "seed {seed}");
        let both =
            Strided::new((0..shape.len()).map(|axis| (shape[axis], [a.strides[axis], b.strides[axis]])));
        both.zip(cpu, &a.values, &b.values, &mut y, |a, b| a - b);
        assert!((0..size).all(|index| y[index] == a.at(&shape, index) - b.at(&shape, index)), "seed {seed}");
    }
}

#[test]
fn placed_columns_leave_the_others() {
    let x = random(&mut rng(0), 3 * 4000);
    let mut y = vec![7.0; 5 * 4000];
    place_columns(&cpus()[0], &x, &mut y, 5, 1);
    assert!(y.chunks(5).zip(x.chunks(3)).all(|(y, x)| y == [7.0, x[0], x[1], x[2], 7.0]));
}
