//! The way into a vision transformer, from patches to tokens, and the way out, from tokens to one row.

use crate::elementwise::add_into;
use crate::{Cpu, Image};

/// Puts a class token before an image's pixels, and adds a learned position to each of these tokens.
///
/// The positions are a row for the class token and then a row for each cell of a grid. A grid of another size than
/// the image is resampled as by PyTorch's `interpolate(mode="bicubic")`.
#[derive(Clone, Copy, Debug)]
pub struct Tokens {
    image: Image,
    grid: [usize; 2],
}

impl Tokens {
    /// For positions on a `grid` of this height and width. No size may be zero.
    pub fn new(image: Image, grid: [usize; 2]) -> Self {
        assert!(image.size() > 0 && !grid.contains(&0), "tokens need pixels and positions");
        Self { image, grid }
    }

    /// The tokens of one sample.
    pub fn count(&self) -> usize {
        1 + self.image.height * self.image.width
    }

    /// Overwrites `y`.
    pub fn forward(&self, cpu: &Cpu, x: &[f32], [class, positions]: [&[f32]; 2], y: &mut [f32]) {
        self.check_weights(class, positions);
        self.check_samples(x, y);
        let width = self.image.channels;
        let count = self.count();
        cpu.for_chunks(
            y,
            width,
            #[inline(always)]
            |start, y| {
                let sample = start / width / count;
                let token = start / width % count;
                y.copy_from_slice(if token == 0 {
                    class
                } else {
                    &x[start - (sample + 1) * width..][..width]
                });
                self.each_position(
                    token,
                    #[inline(always)]
                    |row, share| add_scaled(share, &positions[row * width..], y),
                );
            },
        );
    }

    /// Overwrites `dx` with the input's gradient.
    pub fn input_gradient(&self, cpu: &Cpu, dy: &[f32], dx: &mut [f32]) {
        self.check_samples(dx, dy);
        let width = self.image.channels;
        let size = self.image.size();
        cpu.for_chunks(dx, size, |start, dx| {
            dx.copy_from_slice(&dy[start + (start / size + 1) * width..][..size])
        });
    }

    /// Adds to the gradients of the class token and the positions.
    pub fn add_weight_gradient(&self, cpu: &Cpu, dy: &[f32], [class, positions]: [&mut [f32]; 2]) {
        self.check_weights(class, positions);
        let width = self.image.channels;
        assert!(dy.len().is_multiple_of(self.count() * width), "the gradient does not fit {self:?}");
        cpu.isa().run(
            #[inline(always)]
            || {
                for sample in dy.chunks_exact(self.count() * width) {
                    add_into(sample, class);
                    for (token, dy) in sample.chunks_exact(width).enumerate() {
                        self.each_position(
                            token,
                            #[inline(always)]
                            |row, share| add_scaled(share, dy, &mut positions[row * width..][..width]),
                        );
                    }
                }
            },
        );
    }

    /// Calls `visit(row, share)` for each row of the positions that has a share in that of `token`.
    #[inline(always)]
    fn each_position(&self, token: usize, mut visit: impl FnMut(usize, f32)) {
        let Some(pixel) = token.checked_sub(1) else { return visit(0, 1.0) };
        let Image { height, width, .. } = self.image;
        let [rows, columns] = self.grid;
        let across = cubic_taps(pixel % width, width, columns);
        for (row, vertical) in cubic_taps(pixel / width, height, rows) {
            for (column, horizontal) in across {
                if vertical * horizontal != 0.0 {
                    visit(1 + row * columns + column, vertical * horizontal);
                }
            }
        }
    }

    fn check_weights(&self, class: &[f32], positions: &[f32]) {
        let expected = [1, 1 + self.grid[0] * self.grid[1]].map(|rows| rows * self.image.channels);
        assert_eq!([class.len(), positions.len()], expected, "the weights do not fit {self:?}");
    }

    fn check_samples(&self, x: &[f32], y: &[f32]) {
        let batch = x.len() / self.image.size();
        let expected = [self.image.size(), self.count() * self.image.channels].map(|size| batch * size);
        assert_eq!([x.len(), y.len()], expected, "input and output do not fit {self:?}");
    }
}

/// The four of `cells` that make up place `index` of `count`, with their shares: Keys' cubic convolution with
/// a = -0.75, between pixels' centres, and with the edges repeated.
fn cubic_taps(index: usize, count: usize, cells: usize) -> [(usize, f32); 4] {
    const A: f64 = -0.75;
    let centre = (index as f64 + 0.5) * cells as f64 / count as f64 - 0.5;
    [-1.0, 0.0, 1.0, 2.0].map(|offset| {
        let cell = centre.floor() + offset;
        let share = match (cell - centre).abs() {
            d @ ..=1.0 => ((A + 2.0) * d - (A + 3.0)) * d * d + 1.0,
            d => A * (d - 1.0) * (d - 2.0) * (d - 2.0),
        };
        ((cell as usize).min(cells - 1), share as f32)
    })
}

#[inline(always)]
fn add_scaled(factor: f32, x: &[f32], y: &mut [f32]) {
    for (y, x) in y.iter_mut().zip(x) {
        *y += factor * x;
    }
}

/// Keeps each sample's first token and, if asked, the mean of the others after it.
#[derive(Clone, Copy, Debug)]
pub struct TokenPool {
    tokens: usize,
    width: usize,
    mean: bool,
}

impl TokenPool {
    /// For samples of `tokens` rows of `width` values. A `mean` needs at least two rows.
    pub fn new(tokens: usize, width: usize, mean: bool) -> Self {
        assert!(tokens > usize::from(mean) && width > 0, "there are too few tokens to pool");
        Self { tokens, width, mean }
    }

    /// The values that one sample gives.
    pub fn outputs(&self) -> usize {
        self.width * (1 + usize::from(self.mean))
    }

    /// Overwrites `y`.
    pub fn forward(&self, cpu: &Cpu, x: &[f32], y: &mut [f32]) {
        let (size, share) = self.check(x, y);
        cpu.for_chunks(
            y,
            self.outputs(),
            #[inline(always)]
            |start, y| {
                let (first, others) = x[start / self.outputs() * size..][..size].split_at(self.width);
                let (class, mean) = y.split_at_mut(self.width);
                class.copy_from_slice(first);
                mean.fill(0.0);
                for token in others.chunks_exact(self.width) {
                    add_scaled(share, token, mean);
                }
            },
        );
    }

    /// Overwrites `dx` with the input's gradient.
    pub fn backward(&self, cpu: &Cpu, dy: &[f32], dx: &mut [f32]) {
        let (size, share) = self.check(dx, dy);
        cpu.for_chunks(
            dx,
            size,
            #[inline(always)]
            |start, dx| {
                let (class, mean) =
                    dy[start / size * self.outputs()..][..self.outputs()].split_at(self.width);
                let (first, others) = dx.split_at_mut(self.width);
                first.copy_from_slice(class);
                others.fill(0.0);
                for token in others.chunks_exact_mut(self.width) {
                    add_scaled(share, mean, token);
                }
            },
        );
    }

    /// The size of a sample, and each token's share in the mean.
    fn check(&self, x: &[f32], y: &[f32]) -> (usize, f32) {
        let batch = y.len() / self.outputs();
        let size = self.tokens * self.width;
        assert_eq!([x.len(), y.len()], [batch * size, batch * self.outputs()], "slices do not fit {self:?}");
        (size, ((self.tokens - 1) as f32).recip())
    }
}
