use std::ops::Range;

use crate::activation::Normalized;
use crate::block::{Block, each_block, lanes, load, load_each, store};
use crate::convert::Converter;
use crate::cpu::CHUNK;
use crate::floats::{SharedFloats, in_f32};
use crate::{Activation, Cpu, Floats, FloatsMut, columns, scalar};

/// About so many rows give the first guess at a mean.
const GUESS_ROWS: usize = 32;

/// Batch normalization of a matrix with a column for each channel, such as a batch of channels-last images.
#[derive(Clone, Copy, Debug)]
pub struct BatchNorm {
    channels: usize,
    epsilon: f32,
    activation: Activation,
}

/// What a [`BatchNorm`] has for each channel.
#[derive(Clone, Copy, Debug)]
pub struct Channels<'a> {
    /// Of the input.
    pub mean: &'a [f32],
    /// Of the input.
    pub variance: &'a [f32],
    /// Multiplies the normalized input.
    pub weight: &'a [f32],
    /// Added to that.
    pub bias: &'a [f32],
}

/// Where a normalization's gradients go.
#[derive(Debug)]
pub struct NormGradients<'a> {
    /// Added to.
    pub weight: &'a mut [f32],
    /// Added to.
    pub bias: &'a mut [f32],
    /// Overwritten.
    pub input: FloatsMut<'a>,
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

    /// Makes [`BatchNorm::forward`] end with `activation`. [`BatchNorm::backward_mixed`] undoes both.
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
    pub fn measure(&self, cpu: &Cpu, x: &[f32], statistics: [&mut [f32]; 2]) {
        self.measure_mixed(cpu, Floats::F32(x), statistics);
    }

    /// The same for an input of either precision.
    pub fn measure_mixed(&self, cpu: &Cpu, x: Floats, [mean, variance]: [&mut [f32]; 2]) {
        let rows = self.rows(x, &[mean, variance]);
        let mut workspace = cpu.workspace();
        let (guess, scratch) =
            workspace.first((1 + 2 * columns::SCRATCH) * self.channels).split_at_mut(self.channels);
        // One pass is enough if deviations are taken from a guess near the mean: that of rows from all over the batch.
        let picks = (0..rows).step_by((rows / GUESS_ROWS) | 1);
        let count = picks.len() as f32;
        guess.fill(0.0);
        cpu.isa().run_converting(
            #[inline(always)]
            |converter| {
                for row in picks {
                    each_block(
                        self.channels,
                        #[inline(always)]
                        |channel, len| {
                            let sums = load(guess, channel, len);
                            let terms = x.load(converter, row * self.channels + channel, len);
                            store(guess, channel, len, lanes(|i| sums[i] + terms[i]));
                        },
                    );
                }
            },
        );
        guess.iter_mut().for_each(|sum| *sum /= count);
        let guess = &*guess;
        columns::sum(
            cpu,
            scratch,
            [rows, self.channels],
            [x],
            |_| (),
            #[inline(always)]
            move |converter, at, channel, len| {
                let x = x.load(converter, at, len);
                let guess = load(guess, channel, len);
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
        let channels = Channels { mean, variance, weight, bias };
        self.forward_mixed(cpu, Floats::F32(x), channels, addend.map(Floats::F32), FloatsMut::F32(y));
    }

    /// The same for tensors of either precision.
    pub fn forward_mixed(
        &self,
        cpu: &Cpu,
        x: Floats,
        channels: Channels,
        addend: Option<Floats>,
        y: FloatsMut,
    ) {
        let Channels { mean, variance, weight, bias } = channels;
        self.rows(x, &[mean, variance, weight, bias]);
        let mut workspace = cpu.workspace();
        let scale = self.scales(weight, variance, workspace.first(self.channels));
        in_f32(cpu, self.channels, [Some(x), addend], y, false, &|[x, addend], y| {
            let input = Normalized { x: x.unwrap_or_default(), mean, scale, bias };
            self.activation.apply_to_normalized(cpu.isa(), input, addend, y);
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
        // With no activation, the bias makes no difference.
        let channels = Channels { mean, variance, weight, bias: weight };
        let gradients = NormGradients { weight: dw, bias: db, input: FloatsMut::F32(dx) };
        let plain = self.activation(Activation::Identity);
        plain.backward_mixed(cpu, Floats::F32(x), Some(Floats::F32(dy)), channels, gradients);
    }

    /// [`BatchNorm::backward`] for tensors of either precision, and for the gradient of the activation's output. The
    /// activation's input is computed again, so it need not have been kept; there must have been no addend. Without `dy`,
    /// the gradient is what that of the input holds.
    pub fn backward_mixed(
        &self,
        cpu: &Cpu,
        x: Floats,
        dy: Option<Floats>,
        channels: Channels,
        to: NormGradients,
    ) {
        let Channels { mean, variance, weight, bias } = channels;
        let NormGradients { weight: dw, bias: db, input: mut dx } = to;
        let rows = self.rows(x, &[mean, variance, weight, bias, dw, db]);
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

        // Both passes undo a ReLU as they read. Any other activation is undone once, into `dx`: in `f32` on the way of
        // the first pass, and else before it.
        let is_costly = self.activation.after_product() != Activation::Identity;
        let undo = |x: &[f32], dy: Option<&[f32]>, dx: &mut [f32]| {
            self.activation.undo(cpu.isa(), Normalized { x, mean, scale, bias }, dy, dx);
        };
        let on_the_way = match (x, dy, &dx) {
            (Floats::F32(x), None, FloatsMut::F32(_)) if is_costly => Some((x, None)),
            (Floats::F32(x), Some(Floats::F32(dy)), FloatsMut::F32(_)) if is_costly => Some((x, Some(dy))),
            _ => None,
        };
        if is_costly && on_the_way.is_none() {
            let work = |[x, dy]: [Option<&[f32]>; 2], dx: &mut [f32]| undo(x.unwrap_or_default(), dy, dx);
            in_f32(cpu, self.channels, [Some(x), dy], dx.reborrow(), dy.is_none(), &work);
        }
        let dx = dx.shared();
        assert!(x.len() == dx.len() && dy.is_none_or(|dy| dy.len() == x.len()), "slices differ in length");
        let floor = if self.activation == Activation::Relu { 0.0 } else { f32::NAN };
        let inner = Inner { x, dy: dy.filter(|_| !is_costly), dx: &dx, rows: [mean, scale, bias], floor };
        let prepare = |run: Range<usize>| {
            // SAFETY: each run has its own task.
            let dx = unsafe { dx.part(run.start, run.len()) };
            if let (Some((x, dy)), FloatsMut::F32(dx)) = (on_the_way, dx) {
                undo(&x[run.clone()], dy.map(|dy| &dy[run]), dx);
            }
        };
        columns::sum(
            cpu,
            scratch,
            [rows, self.channels],
            [x, dy.unwrap_or(x)],
            prepare,
            #[inline(always)]
            move |converter, at, channel, len| {
                // SAFETY: as above.
                let [deviation, gradient] = unsafe { inner.load(converter, at, channel, len) };
                [gradient, lanes(|i| gradient[i] * deviation[i])]
            },
            total,
        );

        let factors = [scale, &*shifts, &*slopes];
        let chunk = CHUNK.next_multiple_of(self.channels);
        cpu.run(x.len().div_ceil(chunk), 0, |task, _| {
            cpu.isa().run_converting(
                #[inline(always)]
                move |converter| {
                    self.each_block(
                        task * chunk..x.len().min((task + 1) * chunk),
                        #[inline(always)]
                        |at, channel, len| {
                            let [scale, shift, slope] = load_each(factors, channel, len);
                            // SAFETY: each task has its own chunk.
                            unsafe {
                                let [deviation, gradient] = inner.load(converter, at, channel, len);
                                let outer =
                                    lanes(|i| (gradient[i] - shift[i] - deviation[i] * slope[i]) * scale[i]);
                                inner.dx.part(at, len).store(converter, 0, len, outer);
                            }
                        },
                    );
                },
            );
        });
    }

    fn rows(&self, x: Floats, columns: &[&[f32]]) -> usize {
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

    /// Calls `visit(offset, channel, len)` for each block of each row among these `values`, in the order of memory.
    #[inline(always)]
    fn each_block(&self, values: Range<usize>, mut visit: impl FnMut(usize, usize, usize)) {
        for row in values.step_by(self.channels) {
            each_block(
                self.channels,
                #[inline(always)]
                |channel, len| visit(row + channel, channel, len),
            );
        }
    }
}

/// The gradient of a normalization's own output, from before its activation.
#[derive(Clone, Copy)]
struct Inner<'a> {
    x: Floats<'a>,
    /// Without this, the gradient is in `dx`.
    dy: Option<Floats<'a>>,
    dx: &'a SharedFloats<'a>,
    /// Each channel's mean, scale and bias.
    rows: [&'a [f32]; 3],
    /// No gradient passes where the output was this or less. A NaN lets all pass.
    floor: f32,
}

impl Inner<'_> {
    /// A block of the input's deviations from the mean, and one of the gradient.
    ///
    /// # Safety
    /// Nothing else may touch that block of `dx` meanwhile.
    #[inline(always)]
    unsafe fn load(self, converter: Converter, at: usize, channel: usize, len: usize) -> [Block; 2] {
        let [mean, scale, bias] = load_each(self.rows, channel, len);
        let x = self.x.load(converter, at, len);
        let dy = match self.dy {
            Some(dy) => dy.load(converter, at, len),
            // SAFETY: the caller's promise.
            None => unsafe { self.dx.read(at, len) }.load(converter, 0, len),
        };
        let deviation = lanes(|i| x[i] - mean[i]);
        [deviation, lanes(|i| if deviation[i] * scale[i] + bias[i] <= self.floor { 0.0 } else { dy[i] })]
    }
}
