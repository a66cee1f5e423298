//! Optimizer steps, each a single pass that reads and writes every value once.
//!
//! A step's own arrays start as zeros. One that its settings do not use is not touched, and may be empty.

use crate::Cpu;
use crate::cpu::CHUNK;

/// Rounds what is far too small to matter to zero.
///
/// The moments of a unit that has stopped firing would decay into denormal numbers and stay there, and many x86 CPUs
/// take a hundred times longer over each of those. Rust forbids turning them off in the control register.
#[inline(always)]
fn flush(value: f32) -> f32 {
    if value.abs() < 1e-30 { 0.0 } else { value }
}

/// Runs `$body` for each element, with each row's name standing for its element.
macro_rules! sweep {
    ($cpu:expr, [$($row:ident),+], $body:expr) => {
        $cpu.for_rows([$($row),+], CHUNK, #[inline(always)] move |_, [$($row),+]| {
            let len = usize::MAX$(.min($row.len()))+;
            for index in 0..len {
                $(let $row = &mut $row[index];)+
                $body;
            }
        })
    };
}

/// Reads an element of the gradient, and leaves zero there if it is to be cleared.
#[inline(always)]
fn take(gradient: &mut f32, clear: bool) -> f32 {
    std::mem::replace(gradient, if clear { 0.0 } else { *gradient })
}

/// Multiplies every element by `factor`.
pub fn scale(cpu: &Cpu, values: &mut [f32], factor: f32) {
    sweep!(cpu, [values], *values *= factor);
}

/// The sum of the squares, added in an order that the number of threads does not change.
pub fn sum_of_squares(cpu: &Cpu, values: &[f32]) -> f64 {
    let mut sums = [0.0; 64];
    let size = values.len().div_ceil(sums.len()).max(CHUNK);
    cpu.for_chunks(
        &mut sums[..values.len().div_ceil(size)],
        1,
        #[inline(always)]
        |task, sum| {
            let (blocks, rest) = values[task * size..values.len().min((task + 1) * size)].as_chunks::<32>();
            let mut lanes = [0.0; 32];
            let square = |x: f32| f64::from(x) * f64::from(x);
            for block in blocks {
                for lane in 0..32 {
                    lanes[lane] += square(block[lane]);
                }
            }
            sum[0] = lanes.into_iter().chain(rest.iter().map(|&x| square(x))).sum::<f64>();
        },
    );
    sums.iter().sum()
}

/// One step of `torch.optim.SGD`, with no dampening.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct SgdStep {
    /// The learning rate.
    pub rate: f32,
    /// The share of the velocity that is kept.
    pub momentum: f32,
    /// Whether to look ahead along the velocity.
    pub nesterov: bool,
    /// This times each weight is added to its gradient.
    pub weight_decay: f32,
    /// Whether to zero the gradient on the way.
    pub clear: bool,
}

impl SgdStep {
    /// Steps the weights. The rows are the weights, the gradient and the velocity.
    pub fn apply(self, cpu: &Cpu, [w, g, v]: [&mut [f32]; 3]) {
        let Self { rate, momentum, nesterov, weight_decay, clear } = self;
        if momentum == 0.0 {
            return sweep!(cpu, [w, g], *w = flush(*w - rate * (take(g, clear) + weight_decay * *w)));
        }
        sweep!(cpu, [w, g, v], {
            let g = take(g, clear) + weight_decay * *w;
            *v = flush(momentum * *v + g);
            *w = flush(*w - rate * if nesterov { g + momentum * *v } else { *v });
        });
    }
}

/// One step of `torch.optim.Adam` or `AdamW`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct AdamStep {
    /// The learning rate.
    pub rate: f64,
    /// The shares of the first and second moments that are kept.
    pub betas: [f64; 2],
    /// Added to the denominator.
    pub epsilon: f64,
    /// The strength of weight decay.
    pub weight_decay: f64,
    /// Whether decay shrinks the weights directly (AdamW) or goes through the gradient (Adam).
    pub decoupled: bool,
    /// Whether to divide by the largest second moment so far.
    pub amsgrad: bool,
    /// The number of this step, from 1.
    pub step: u64,
    /// Whether to zero the gradient on the way.
    pub clear: bool,
}

impl AdamStep {
    /// Steps the weights. The rows are the weights, the gradient, the two moments and the largest second moment.
    pub fn apply(self, cpu: &Cpu, [w, g, m, v, largest]: [&mut [f32]; 5]) {
        let [bias1, bias2] = self.betas.map(|beta| 1.0 - beta.powf(self.step as f64));
        let rate = (self.rate / bias1) as f32;
        let unbias = bias2.sqrt().recip() as f32;
        let epsilon = self.epsilon as f32;
        let beta2 = self.betas[1] as f32;
        let [new1, new2] = self.betas.map(|beta| (1.0 - beta) as f32);
        let (shrink, decay) = match self.decoupled {
            true => ((1.0 - self.rate * self.weight_decay) as f32, 0.0),
            false => (1.0, self.weight_decay as f32),
        };
        let clear = self.clear;
        let moments =
            move |g: f32, m: f32, v: f32| (flush(m + new1 * (g - m)), flush(beta2 * v + new2 * g * g));
        let stepped =
            move |w: f32, m: f32, v: f32| flush(shrink * w - rate * m / (v.sqrt() * unbias + epsilon));
        if self.amsgrad {
            return sweep!(cpu, [w, g, m, v, largest], {
                (*m, *v) = moments(take(g, clear) + decay * *w, *m, *v);
                *largest = largest.max(*v);
                *w = stepped(*w, *m, *largest);
            });
        }
        sweep!(cpu, [w, g, m, v], {
            (*m, *v) = moments(take(g, clear) + decay * *w, *m, *v);
            *w = stepped(*w, *m, *v);
        });
    }
}

/// One step of `torch.optim.RMSprop`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct RmsPropStep {
    /// The learning rate.
    pub rate: f32,
    /// The share of the running means that is kept.
    pub alpha: f64,
    /// Added to the denominator.
    pub epsilon: f32,
    /// This times each weight is added to its gradient.
    pub weight_decay: f32,
    /// The share of the velocity that is kept.
    pub momentum: f32,
    /// Whether to divide by the gradient's deviation instead of its root mean square.
    pub centered: bool,
    /// Whether to zero the gradient on the way.
    pub clear: bool,
}

impl RmsPropStep {
    /// Steps the weights. The rows are the weights, the gradient, its mean square, its mean and the velocity.
    pub fn apply(self, cpu: &Cpu, [w, g, square, mean, v]: [&mut [f32]; 5]) {
        let Self { rate, epsilon, weight_decay, momentum, clear, .. } = self;
        let old = self.alpha as f32;
        let new = (1.0 - self.alpha) as f32;
        let step = move |w: &mut f32, g: &mut f32, square: &mut f32, mean: Option<&mut f32>, v: &mut f32| {
            let g = take(g, clear) + weight_decay * *w;
            *square = flush(old * *square + new * g * g);
            let variance = mean.map_or(*square, |mean| {
                *mean = flush(*mean + new * (g - *mean));
                // Rounding can take the difference below zero.
                (*square - *mean * *mean).max(0.0)
            });
            *v = flush(momentum * *v + g / (variance.sqrt() + epsilon));
            *w = flush(*w - rate * *v);
        };
        match (self.centered, momentum != 0.0) {
            (false, false) => sweep!(cpu, [w, g, square], step(w, g, square, None, &mut 0.0)),
            (false, true) => sweep!(cpu, [w, g, square, v], step(w, g, square, None, v)),
            (true, false) => sweep!(cpu, [w, g, square, mean], step(w, g, square, Some(mean), &mut 0.0)),
            (true, true) => sweep!(cpu, [w, g, square, mean, v], step(w, g, square, Some(mean), v)),
        }
    }
}

/// One step of `torch.optim.Adagrad`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct AdagradStep {
    /// The learning rate.
    pub rate: f32,
    /// Added to the denominator.
    pub epsilon: f32,
    /// This times each weight is added to its gradient.
    pub weight_decay: f32,
    /// Whether to zero the gradient on the way.
    pub clear: bool,
}

impl AdagradStep {
    /// Steps the weights. The rows are the weights, the gradient and the sum of its squares.
    pub fn apply(self, cpu: &Cpu, [w, g, sum]: [&mut [f32]; 3]) {
        let Self { rate, epsilon, weight_decay, clear } = self;
        sweep!(cpu, [w, g, sum], {
            let g = take(g, clear) + weight_decay * *w;
            *sum = flush(*sum + g * g);
            *w = flush(*w - rate * g / (sum.sqrt() + epsilon));
        });
    }
}
