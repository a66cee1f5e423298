use std::ops::Range;

use crate::activation::Normalized;
use crate::block::{each_block, lanes, load, load_each, store};
use crate::cpu::CHUNK;
use crate::elementwise::add_into;
use crate::shared::Shared;
use crate::{Activation, Cpu, columns, scalar};

/// About so many rows give the first guess at a mean.
const GUESS_ROWS: usize = 32;

/// Batch normalization of a matrix with a column for each channel, such as a batch of channels-last images.
#[derive(Clone, Copy, Debug)]
pub struct BatchNorm {
    channels: usize,
    epsilon: f32,
    activation: Activation,
}

impl BatchNorm {
    /// `epsilon` is added to each variance.
    pub fn new(channels: usize, epsilon: f32) -> Self {
        assert!(channels > 0, "batch normalization needs channels");
        Self { channels, epsilon, activation: Activation::Identity }
    }

    /// Makes [`BatchNorm::forward`] apply ReLU. Pass the output's gradient through
    /// [`relu_backward`](crate::relu_backward) before [`BatchNorm::backward`].
    #[must_use]
    pub fn relu(self, relu: bool) -> Self {
        self.activation(Activation::relu_if(relu))
    }

    /// Makes [`BatchNorm::forward`] end with `activation`. [`BatchNorm::backward_through_activation`] undoes both.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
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
            [x],
            |_| (),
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
        let mut workspace = cpu.workspace();
        let scale = self.scales(weight, variance, workspace.first(self.channels));
        cpu.for_chunks(y, CHUNK.next_multiple_of(self.channels), |start, y| {
            let chunk = start..start + y.len();
            let input = Normalized { x: &x[chunk.clone()], mean, scale, bias };
            self.activation.apply_to_normalized(cpu.isa(), input, addend.map(|addend| &addend[chunk]), y);
        });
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
        // With no activation, the bias is not read.
        let plain = self.activation(Activation::Identity);
        plain.backward_through_activation(cpu, x, Some(dy), [mean, variance], [weight, weight], [dw, db, dx]);
    }

    /// [`BatchNorm::backward`] for the gradient of the activation's output. The activation's input is computed again, so
    /// it need not have been kept; there must have been no addend. Without `dy`, the gradient is what `dx` holds.
    pub fn backward_through_activation(
        &self,
        cpu: &Cpu,
        x: &[f32],
        dy: Option<&[f32]>,
        [mean, variance]: [&[f32]; 2],
        [weight, bias]: [&[f32]; 2],
        [dw, db, dx]: [&mut [f32]; 3],
    ) {
        let rows = self.rows(x, &[mean, variance, weight, bias, dw, db]);
        assert!(x.len() == dx.len() && dy.is_none_or(|dy| dy.len() == x.len()), "slices differ in length");
        let mut workspace = cpu.workspace();
        let mut scratch = workspace.first((3 + 2 * columns::SCRATCH) * self.channels);
        let [scale, shifts, slopes] =
            [(); 3].map(|()| scratch.split_off_mut(..self.channels).expect("the scratch memory has room"));
        let scale = self.scales(weight, variance, scale);
        let total = |channel: usize, [sum, moment]: [f64; 2]| {
            let unit = f64::from(self.scale(1.0, variance[channel]));
            db[channel] += sum as f32;
            dw[channel] += (moment * unit) as f32;
            shifts[channel] = (sum / rows as f64) as f32;
            slopes[channel] = (moment * unit * unit / rows as f64) as f32;
        };

        // The first pass leaves the gradient from before the activation in `dx`, unless that is `dy` as it is.
        let changes = self.activation != Activation::Identity;
        let untouched = dy.filter(|_| !changes);
        let shared = Shared::new(dx);
        let undo = |run: Range<usize>| {
            if changes {
                let input = Normalized { x: &x[run.clone()], mean, scale, bias };
                // SAFETY: each run has its own task.
                let own = unsafe { shared.part(run.start, run.len()) };
                self.activation.undo(cpu.isa(), input, dy.map(|dy| &dy[run]), own);
            }
        };
        columns::sum(
            cpu,
            scratch,
            [rows, self.channels],
            [x, untouched.unwrap_or(x)],
            undo,
            #[inline(always)]
            |at, channel, len| {
                let inner = match untouched {
                    Some(dy) => load(dy, at, len),
                    // SAFETY: as above.
                    None => load(unsafe { shared.part(at, len) }, 0, len),
                };
                let x = load(x, at, len);
                let mean = load(mean, channel, len);
                [inner, lanes(|i| inner[i] * (x[i] - mean[i]))]
            },
            total,
        );

        let rows = [mean, scale, shifts, slopes];
        cpu.for_chunks(
            dx,
            CHUNK.next_multiple_of(self.channels),
            #[inline(always)]
            |start, dx| {
                self.each_block(
                    dx.len(),
                    #[inline(always)]
                    |at, channel, len| {
                        let [mean, scale, shift, slope] = load_each(rows, channel, len);
                        let x = load(x, start + at, len);
                        let inner = load(untouched.map_or(&*dx, |dy| &dy[start..]), at, len);
                        let outer = lanes(|i| (inner[i] - shift[i] - (x[i] - mean[i]) * slope[i]) * scale[i]);
                        store(dx, at, len, outer);
                    },
                );
            },
        );
    }

    fn rows(&self, x: &[f32], columns: &[&[f32]]) -> usize {
        let fits =
            x.len().is_multiple_of(self.channels) && columns.iter().all(|row| row.len() == self.channels);
        assert!(fits, "the slices do not fit {self:?}");
        x.len() / self.channels
    }

    /// The [scale](BatchNorm::scale) of each channel, in `scratch`.
    fn scales<'a>(&self, weight: &[f32], variance: &[f32], scratch: &'a mut [f32]) -> &'a [f32] {
        for ((scale, &weight), &variance) in scratch.iter_mut().zip(weight).zip(variance) {
            *scale = self.scale(weight, variance);
        }
        scratch
    }

    /// Calls `visit(offset, channel, len)` for each block of each row in so many `values`, in the order of memory.
    #[inline(always)]
    fn each_block(&self, values: usize, mut visit: impl FnMut(usize, usize, usize)) {
        for row in (0..values).step_by(self.channels) {
            each_block(
                self.channels,
                #[inline(always)]
                |channel, len| visit(row + channel, channel, len),
            );
        }
    }
}
