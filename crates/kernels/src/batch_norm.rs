use crate::Cpu;
use crate::block::{BLOCK, Block, each_block, lanes, load, store};
use crate::cpu::CHUNK;
use crate::elementwise::rectify;

/// Partial sums for each channel. Their number is fixed, so that threads cannot change the order of summation.
const PARTS: usize = 64;
/// Rows summed in registers before they join a partial sum, which keeps rounding errors small.
const RUN: usize = 32;

/// Batch normalization of a matrix with a column for each channel, such as a batch of channels-last images.
#[derive(Clone, Copy, Debug)]
pub struct BatchNorm {
    channels: usize,
    epsilon: f32,
    relu: bool,
}

impl BatchNorm {
    /// `epsilon` is added to each variance.
    pub fn new(channels: usize, epsilon: f32) -> Self {
        assert!(channels > 0, "batch normalization needs channels");
        Self { channels, epsilon, relu: false }
    }

    /// Makes [`BatchNorm::forward`] apply ReLU. Pass the output's gradient through
    /// [`relu_backward`](crate::relu_backward) before [`BatchNorm::backward`].
    #[must_use]
    pub fn relu(self, relu: bool) -> Self {
        Self { relu, ..self }
    }

    /// What a channel's deviations from its mean are multiplied by.
    pub fn scale(&self, weight: f32, variance: f32) -> f32 {
        weight / (variance + self.epsilon).sqrt()
    }

    /// Overwrites each channel's mean and population variance.
    pub fn measure(&self, cpu: &Cpu, x: &[f32], [mean, variance]: [&mut [f32]; 2]) {
        let rows = self.rows(x, &[mean, variance]) as f64;
        let value = |at, _, len| [load(x, at, len)];
        self.sum_columns(cpu, x.len(), value, |channel, [sum]| mean[channel] = (sum / rows) as f32);
        let square = |at, channel, len| {
            let (x, mean) = (load(x, at, len), load(mean, channel, len));
            [lanes(|i| (x[i] - mean[i]) * (x[i] - mean[i]))]
        };
        self.sum_columns(cpu, x.len(), square, |channel, [sum]| variance[channel] = (sum / rows) as f32);
    }

    /// Overwrites `y`, normalizing by the given mean and variance.
    pub fn forward(
        &self,
        cpu: &Cpu,
        x: &[f32],
        [mean, variance]: [&[f32]; 2],
        [weight, bias]: [&[f32]; 2],
        y: &mut [f32],
    ) {
        self.rows(x, &[mean, variance, weight, bias]);
        assert_eq!(x.len(), y.len(), "slices differ in length");
        self.map_columns(
            cpu,
            y,
            #[inline(always)]
            |channel, len| {
                let [mean, variance, weight, bias] =
                    [mean, variance, weight, bias].map(|row| load(row, channel, len));
                let (scale, relu) = (lanes(|i| self.scale(weight[i], variance[i])), self.relu);
                move |at| {
                    let x = load(x, at, len);
                    let y = lanes(|i| (x[i] - mean[i]) * scale[i] + bias[i]);
                    if relu { lanes(|i| rectify(y[i])) } else { y }
                }
            },
        );
    }

    /// Adds to the gradients of the weight and bias, and overwrites `dx`. The mean and variance are those that
    /// [`BatchNorm::measure`] gave for `x`.
    pub fn backward(
        &self,
        cpu: &Cpu,
        [x, dy]: [&[f32]; 2],
        [mean, variance]: [&[f32]; 2],
        weight: &[f32],
        [dw, db, dx]: [&mut [f32]; 3],
    ) {
        let rows = self.rows(x, &[mean, variance, weight, dw, db]) as f64;
        assert!(x.len() == dy.len() && x.len() == dx.len(), "slices differ in length");
        let mut workspace = cpu.workspace();
        let (shifts, rest) = workspace.first((2 + 2 * PARTS) * self.channels).split_at_mut(self.channels);
        let (slopes, partials) = rest.split_at_mut(self.channels);
        let terms = |at, channel, len| {
            let (x, dy, mean) = (load(x, at, len), load(dy, at, len), load(mean, channel, len));
            [dy, lanes(|i| dy[i] * (x[i] - mean[i]))]
        };
        self.sum_columns_in(cpu, partials, x.len(), terms, |channel, [sum, moment]| {
            let unit = f64::from(self.scale(1.0, variance[channel]));
            db[channel] += sum as f32;
            dw[channel] += (moment * unit) as f32;
            (shifts[channel], slopes[channel]) = ((sum / rows) as f32, (moment * unit * unit / rows) as f32);
        });
        let columns = [mean, variance, weight, shifts, slopes];
        self.map_columns(
            cpu,
            dx,
            #[inline(always)]
            |channel, len| {
                let [mean, variance, weight, shift, slope] = columns.map(|row| load(row, channel, len));
                let scale = lanes(|i| self.scale(weight[i], variance[i]));
                move |at| {
                    let (x, dy) = (load(x, at, len), load(dy, at, len));
                    lanes(|i| (dy[i] - shift[i] - (x[i] - mean[i]) * slope[i]) * scale[i])
                }
            },
        );
    }

    fn rows(&self, x: &[f32], columns: &[&[f32]]) -> usize {
        let fits =
            x.len().is_multiple_of(self.channels) && columns.iter().all(|row| row.len() == self.channels);
        assert!(fits, "the slices do not fit {self:?}");
        x.len() / self.channels
    }

    /// Fills each block of columns of `y` with the function that `for_block(channel, len)` returns, which is given
    /// an offset in `y`.
    fn map_columns<F: Fn(usize) -> Block>(
        &self,
        cpu: &Cpu,
        y: &mut [f32],
        for_block: impl Fn(usize, usize) -> F + Sync,
    ) {
        cpu.for_chunks(
            y,
            CHUNK.next_multiple_of(self.channels),
            #[inline(always)]
            |start, y| {
                each_block(
                    self.channels,
                    #[inline(always)]
                    |channel, len| {
                        let value = for_block(channel, len);
                        for at in (channel..y.len()).step_by(self.channels) {
                            store(y, at, len, value(start + at));
                        }
                    },
                );
            },
        );
    }

    fn sum_columns<const N: usize>(
        &self,
        cpu: &Cpu,
        len: usize,
        terms: impl Fn(usize, usize, usize) -> [Block; N] + Sync,
        total: impl FnMut(usize, [f64; N]),
    ) {
        self.sum_columns_in(cpu, cpu.workspace().first(N * PARTS * self.channels), len, terms, total);
    }

    /// Sums `terms(offset, channel, len)` down each block of columns, and shows `total` each channel's sums.
    fn sum_columns_in<const N: usize>(
        &self,
        cpu: &Cpu,
        partials: &mut [f32],
        len: usize,
        terms: impl Fn(usize, usize, usize) -> [Block; N] + Sync,
        mut total: impl FnMut(usize, [f64; N]),
    ) {
        let (channels, rows) = (self.channels, len / self.channels);
        let share = rows.div_ceil(PARTS).max(RUN);
        let partials = &mut partials[..rows.div_ceil(share) * N * channels];
        cpu.for_chunks(
            partials,
            N * channels,
            #[inline(always)]
            |start, partial| {
                partial.fill(0.0);
                let first = start / (N * channels) * share;
                let end = rows.min(first + share);
                for top in (first..end).step_by(RUN) {
                    each_block(
                        channels,
                        #[inline(always)]
                        |channel, len| {
                            let mut sums = [[0.0; BLOCK]; N];
                            for row in top..end.min(top + RUN) {
                                let terms = terms(row * channels + channel, channel, len);
                                for n in 0..N {
                                    sums[n] = lanes(|i| sums[n][i] + terms[n][i]);
                                }
                            }
                            for (n, sum) in sums.iter().enumerate() {
                                let before = load(partial, n * channels + channel, len);
                                store(partial, n * channels + channel, len, lanes(|i| before[i] + sum[i]));
                            }
                        },
                    );
                }
            },
        );
        for channel in 0..channels {
            let sum =
                |n| partials.chunks(N * channels).map(|part| f64::from(part[n * channels + channel])).sum();
            total(channel, std::array::from_fn(sum));
        }
    }
}
