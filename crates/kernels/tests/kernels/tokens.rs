use fatwood_kernels::{Image, TokenPool, Tokens};

use crate::{assert_close, assert_gradient, cpus, poisoned, random, rng, wide};

/// The share of `cell` in place `index`, when `cells` are resampled to `count`.
fn share(cell: usize, cells: usize, index: usize, count: usize) -> f64 {
    let cubic = |d: f64| match d.abs() {
        d @ ..1.0 => 1.25 * d.powi(3) - 2.25 * d * d + 1.0,
        d @ ..2.0 => -0.75 * (d.powi(3) - 5.0 * d * d + 8.0 * d - 4.0),
        _ => 0.0,
    };
    let centre = (index as f64 + 0.5) * cells as f64 / count as f64 - 0.5;
    let last = cells as i32 - 1;
    (-3..last + 4)
        .filter(|at| (*at).clamp(0, last) == cell as i32)
        .map(|at| cubic(f64::from(at) - centre))
        .sum()
}

fn naive(image: Image, [rows, columns]: [usize; 2], x: &[f64], class: &[f64], positions: &[f64]) -> Vec<f64> {
    let Image { height, width, channels } = image;
    let mut y = Vec::new();
    for sample in x.chunks(image.size()) {
        y.extend(class.iter().zip(positions).map(|(class, position)| class + position));
        for (index, x) in sample.iter().enumerate() {
            let pixel = index / channels;
            let channel = index % channels;
            let part = |cell: usize| {
                share(cell / columns, rows, pixel / width, height)
                    * share(cell % columns, columns, pixel % width, width)
                    * positions[(1 + cell) * channels + channel]
            };
            y.push(x + (0..rows * columns).map(part).sum::<f64>());
        }
    }
    y
}

#[test]
fn tokens_match_the_twin_and_finite_differences() {
    let rng = &mut rng(1);
    for ([height, width, channels], grid) in [([2, 3, 17], [2, 3]), ([5, 2, 3], [3, 6]), ([2, 2, 1], [1, 1])]
    {
        let image = Image { height, width, channels };
        let layer = Tokens::new(image, grid);
        let rows = [2 * height * width, 1, 1 + grid[0] * grid[1], 2 * layer.count()];
        let [x, class, positions, dy] = rows.map(|rows| random(rng, rows * channels));
        let [x64, class64, positions64] = [&x, &class, &positions].map(|values| wide(values));
        for cpu in cpus() {
            let what = format!("{layer:?} on {cpu:?}");
            let [mut y, mut dx] = [dy.len(), x.len()].map(poisoned);
            layer.forward(&cpu, &x, [&class, &positions], &mut y);
            assert_close(&y, &naive(image, grid, &x64, &class64, &positions64), &what);

            let [mut dc, mut dp] = [class.len(), positions.len()].map(|len| vec![0.0; len]);
            layer.input_gradient(&cpu, &dy, &mut dx);
            layer.add_weight_gradient(&cpu, &dy, [&mut dc, &mut dp]);
            assert_gradient(|x| naive(image, grid, x, &class64, &positions64), &x, &dy, &dx, &what);
            assert_gradient(|class| naive(image, grid, &x64, class, &positions64), &class, &dy, &dc, &what);
            assert_gradient(
                |positions| naive(image, grid, &x64, &class64, positions),
                &positions,
                &dy,
                &dp,
                &what,
            );
        }
    }
}

#[test]
fn pooling_matches_the_twin_and_finite_differences() {
    let rng = &mut rng(2);
    for (tokens, width, mean) in [(1, 3, false), (4, 17, false), (2, 1, true), (5, 17, true)] {
        let layer = TokenPool::new(tokens, width, mean);
        let naive = |x: &[f64]| {
            let output = |x: &[f64], i: usize| match i < width {
                true => x[i],
                false => x[i..].iter().step_by(width).sum::<f64>() / (tokens - 1) as f64,
            };
            x.chunks(tokens * width)
                .flat_map(|x| (0..layer.outputs()).map(move |i| output(x, i)))
                .collect::<Vec<_>>()
        };
        let [x, dy] = [tokens * width, layer.outputs()].map(|len| random(rng, 3 * len));
        for cpu in cpus() {
            let what = format!("{layer:?} on {cpu:?}");
            let [mut y, mut dx] = [dy.len(), x.len()].map(poisoned);
            layer.forward(&cpu, &x, &mut y);
            assert_close(&y, &naive(&wide(&x)), &what);
            layer.backward(&cpu, &dy, &mut dx);
            assert_gradient(naive, &x, &dy, &dx, &what);
        }
    }
}
