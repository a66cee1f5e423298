use crate::block::{Block, each_block, lanes, load, load_each, store};
use crate::cpu::CHUNK;
use crate::elementwise::add_into;
use crate::isa::inlined;
use crate::{Cpu, columns, scalar};

/// About so many rows give the first guess at a mean.
const GUESS_ROWS: usize = 32;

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
    #[inline(always)]
    pub fn scale(&self, weight: f32, variance: f32) -> f32 {
        weight / (variance + self.epsilon).sqrt()
    }

    /// Overwrites each channel's mean and population variance.
    pub fn measure(&self, cpu: &Cpu, x: &[f32], [mean, variance]: [&mut [f32]; 2]) {
        let (rows, mut workspace) = (self.rows(x, &[mean, variance]), cpu.workspace());
        let (guess, scratch) =
            workspace.first((1 + 2 * columns::SCRATCH) * self.channels).split_at_mut(self.channels);
        // One pass is enough if deviations are taken from a guess near the mean: that of rows from all over the batch.
        let picks = x.chunks(self.channels).step_by((rows / GUESS_ROWS) | 1);
        let count = picks.len() as f32;
        guess.fill(0.0);
        picks.for_each(|row| add_into(row, guess));
        guess.iter_mut().for_each(|sum| *sum /= count);
        let guess = &*guess;
        columns::sum(
            cpu,
            scratch,
            [rows, self.channels],
            #[inline(always)]
            |at, channel, len| {
                let (x, guess) = (load(x, at, len), load(guess, channel, len));
                [lanes(|i| x[i] - guess[i]), lanes(|i| (x[i] - guess[i]) * (x[i] - guess[i]))]
            },
            |channel, sums| {
                let [miss, square] = sums.map(|sum| sum / rows as f64);
                mean[channel] = (f64::from(guess[channel]) + miss) as f32;
                variance[channel] = scalar::relu((square - miss * miss) as f32);
            },
        );
    }

    /// Overwrites `y`, normalizing by the given mean and variance. Any `addend` comes before the ReLU.
    pub fn forward(
        &self,
        cpu: &Cpu,
        x: &[f32],
        [mean, variance]: [&[f32]; 2],
        [weight, bias]: [&[f32]; 2],
        addend: Option<&[f32]>,
        y: &mut [f32],
    ) {
        self.rows(x, &[mean, variance, weight, bias]);
        assert!(
            x.len() == y.len() && addend.is_none_or(|addend| addend.len() == y.len()),
            "slices differ in length"
        );
        self.map_columns(
            cpu,
            y,
            #[inline(always)]
            |channel, len| {
                let [mean, variance, weight, bias] = load_each([mean, variance, weight, bias], channel, len);
                let (scale, relu) = (lanes(|i| self.scale(weight[i], variance[i])), self.relu);
                inlined(
                    #[inline(always)]
                    move |at| {
                        let x = load(x, at, len);
                        let y = lanes(|i| (x[i] - mean[i]) * scale[i] + bias[i]);
                        let y = match addend {
                            Some(addend) => {
                                let addend = load(addend, at, len);
                                lanes(|i| y[i] + addend[i])
                            }
                            None => y,
                        };
                        if relu { lanes(|i| scalar::relu(y[i])) } else { y }
                    },
                )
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
        let (shifts, rest) =
            workspace.first((2 + 2 * columns::SCRATCH) * self.channels).split_at_mut(self.channels);
        let (slopes, partials) = rest.split_at_mut(self.channels);
        let terms = inlined(
            #[inline(always)]
            |at, channel, len| {
                let (x, dy, mean) = (load(x, at, len), load(dy, at, len), load(mean, channel, len));
                [dy, lanes(|i| dy[i] * (x[i] - mean[i]))]
            },
        );
        columns::sum(
            cpu,
            partials,
            [x.len() / self.channels, self.channels],
            terms,
            |channel, [sum, moment]| {
                let unit = f64::from(self.scale(1.0, variance[channel]));
                db[channel] += sum as f32;
                dw[channel] += (moment * unit) as f32;
                (shifts[channel], slopes[channel]) =
                    ((sum / rows) as f32, (moment * unit * unit / rows) as f32);
            },
        );
        let rows = [mean, variance, weight, shifts, slopes];
        self.map_columns(
            cpu,
            dx,
            #[inline(always)]
            |channel, len| {
                let [mean, variance, weight, shift, slope] = load_each(rows, channel, len);
                let scale = lanes(|i| self.scale(weight[i], variance[i]));
                inlined(
                    #[inline(always)]
                    move |at| {
                        let (x, dy) = (load(x, at, len), load(dy, at, len));
                        lanes(|i| (dy[i] - shift[i] - (x[i] - mean[i]) * slope[i]) * scale[i])
                    },
                )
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
}
