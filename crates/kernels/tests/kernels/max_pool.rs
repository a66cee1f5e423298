use fatwood_kernels::{Image, MaxPool, Window};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use crate::{assert_close, assert_gradient, cpus, pick, poisoned, random, rng, wide};

/// A window's size, stride and padding.
pub(crate) type Slide = [[usize; 2]; 3];

/// For each output pixel of a batch, each position of its window that is not padding, and the input pixel there.
pub(crate) fn windows(
    batch: usize,
    input: Image,
    [size, stride, padding]: Slide,
) -> Vec<Vec<(usize, usize)>> {
    let places = |axis: usize, len: usize| (len + 2 * padding[axis] - size[axis]) / stride[axis] + 1;
    let rows = places(0, input.height);
    let columns = places(1, input.width);
    let window = |pixel: usize| {
        let n = pixel / (rows * columns);
        let row = pixel / columns % rows;
        let column = pixel % columns;
        let under = |tap: usize| {
            let y =
                (row * stride[0] + tap / size[1]).checked_sub(padding[0]).filter(|&y| y < input.height)?;
            let x =
                (column * stride[1] + tap % size[1]).checked_sub(padding[1]).filter(|&x| x < input.width)?;
            Some((tap, (n * input.height + y) * input.width + x))
        };
        (0..size[0] * size[1]).filter_map(under).collect()
    };
    (0..batch * rows * columns).map(window).collect()
}

/// The index in `x` of each output.
pub(crate) fn naive_sources(x: &[f64], input: Image, slide: Slide) -> Vec<usize> {
    let mut sources = Vec::new();
    for window in windows(x.len() / input.size(), input, slide) {
        for channel in 0..input.channels {
            let indices = window.iter().map(|(_, pixel)| pixel * input.channels + channel);
            sources.extend(indices.reduce(|best, next| if x[next] > x[best] { next } else { best }));
        }
    }
    sources
}

pub(crate) fn random_pooling(rng: &mut ChaCha8Rng) -> (Image, Slide) {
    let size = [0; 2].map(|_| rng.random_range(1..5));
    let slide =
        [size, [0; 2].map(|_| rng.random_range(1..4)), size.map(|size| rng.random_range(0..=size / 2))];
    let channels = pick(rng, &[1, 3, 16, 17, 40]);
    let input = Image { height: rng.random_range(4..10), width: rng.random_range(4..10), channels };
    (input, slide)
}

#[test]
fn matches_the_twin_and_finite_differences() {
    let rng = &mut rng(3);
    let cpus = cpus();
    for case in 0..60 {
        let (input, slide) = random_pooling(rng);
        let pool = MaxPool::new(input, Window::new(slide[0], slide[1], slide[2])).unwrap();
        let mut x = random(rng, 2 * input.size());
        let ties = case % 2 == 0;
        if ties {
            x.iter_mut().for_each(|x| *x = x.round() - 2.0);
        }
        let forward = |x: &[f64]| naive_sources(x, input, slide).iter().map(|&i| x[i]).collect::<Vec<_>>();
        let dy = random(rng, 2 * pool.output().size());
        let mut want_dx = vec![0.0; x.len()];
        naive_sources(&wide(&x), input, slide).iter().zip(wide(&dy)).for_each(|(&i, dy)| want_dx[i] += dy);

        for cpu in &cpus {
            let what = format!("{pool:?} on {cpu:?}");
            let mut y = poisoned(dy.len());
            let mut argmax = vec![u16::MAX; dy.len()];
            let mut dx = poisoned(x.len());
            pool.forward(cpu, &x, &mut y, &mut argmax);
            pool.backward(cpu, &dy, &argmax, &mut dx);
            assert_close(&y, &forward(&wide(&x)), &what);
            assert_close(&dx, &want_dx, &what);
            if !ties {
                assert_gradient(forward, &x, &dy, &dx, &what);
            }
        }
    }
}

#[test]
fn bytes_are_pooled_as_their_numbers() {
    let rng = &mut rng(4);
    let cpus = cpus();
    for _ in 0..40 {
        let (mut input, slide) = random_pooling(rng);
        input.channels *= 4;
        let pool = MaxPool::new(input, Window::new(slide[0], slide[1], slide[2])).unwrap();
        let x: Vec<u8> = (0..2 * input.size()).map(|_| rng.random()).collect();
        let numbers: Vec<_> = x.iter().copied().map(f64::from).collect();
        let wanted: Vec<_> = naive_sources(&numbers, input, slide).into_iter().map(|i| x[i]).collect();
        for cpu in &cpus {
            let mut y = vec![77; wanted.len()];
            pool.forward_bytes(cpu, &x, &mut y);
            assert_eq!(y, wanted, "{pool:?} on {cpu:?}");
        }
    }
}

#[test]
fn a_nan_wins() {
    let pool = MaxPool::new(Image { height: 1, width: 3, channels: 1 }, Window::new([1, 3], [1, 1], [0, 0]))
        .unwrap();
    for cpu in cpus() {
        let mut y = [0.0];
        let mut argmax = [0];
        pool.forward(&cpu, &[1.0, f32::NAN, 2.0], &mut y, &mut argmax);
        assert!(y[0].is_nan() && argmax == [1], "{cpu:?}");
    }
}

#[test]
fn impossible_windows_are_refused() {
    let input = Image { height: 4, width: 4, channels: 1 };
    let slides = [
        ([5, 1], [1, 1], [0, 0]),
        ([0, 1], [1, 1], [0, 0]),
        ([2, 2], [0, 1], [0, 0]),
        ([2, 2], [1, 1], [2, 0]),
    ];
    for (size, stride, padding) in slides {
        assert!(
            MaxPool::new(input, Window::new(size, stride, padding)).is_none(),
            "{size:?} {stride:?} {padding:?}"
        );
    }
}
