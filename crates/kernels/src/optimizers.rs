//! Optimizer steps, each a single pass that reads and writes every value once.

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
}

impl SgdStep {
    /// Steps `weights`. `velocity` starts as zeros; with no momentum it is not used, and may be empty.
    pub fn apply(self, cpu: &Cpu, weights: &mut [f32], gradient: &[f32], velocity: &mut [f32]) {
        assert_eq!(weights.len(), gradient.len(), "each weight needs a gradient");
        let Self { rate, momentum, nesterov, weight_decay } = self;
        if momentum == 0.0 {
            return cpu.for_rows(
                [weights],
                CHUNK,
                #[inline(always)]
                move |start, [weights]| {
                    for (w, &g) in weights.iter_mut().zip(&gradient[start..]) {
                        *w = flush(*w - rate * (g + weight_decay * *w));
                    }
                },
            );
        }
        cpu.for_rows(
            [weights, velocity],
            CHUNK,
            #[inline(always)]
            move |start, [weights, velocity]| {
                for ((w, v), &g) in weights.iter_mut().zip(velocity).zip(&gradient[start..]) {
                    let g = g + weight_decay * *w;
                    *v = flush(momentum * *v + g);
                    *w = flush(*w - rate * if nesterov { g + momentum * *v } else { *v });
                }
            },
        );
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
    /// The number of this step, from 1.
    pub step: u64,
}

impl AdamStep {
    /// Steps `weights`. The moments start as zeros.
    pub fn apply(self, cpu: &Cpu, weights: &mut [f32], gradient: &[f32], moments: [&mut [f32]; 2]) {
        assert_eq!(weights.len(), gradient.len(), "each weight needs a gradient");
        let [bias1, bias2] = self.betas.map(|beta| 1.0 - beta.powf(self.step as f64));
        let (rate, unbias, epsilon) =
            ((self.rate / bias1) as f32, bias2.sqrt().recip() as f32, self.epsilon as f32);
        let (beta2, [new1, new2]) = (self.betas[1] as f32, self.betas.map(|beta| (1.0 - beta) as f32));
        let (shrink, decay) = match self.decoupled {
            true => ((1.0 - self.rate * self.weight_decay) as f32, 0.0),
            false => (1.0, self.weight_decay as f32),
        };
        let [first, second] = moments;
        cpu.for_rows(
            [weights, first, second],
            CHUNK,
            #[inline(always)]
            move |start, [weights, first, second]| {
                for (((w, m), v), &g) in weights.iter_mut().zip(first).zip(second).zip(&gradient[start..]) {
                    let g = g + decay * *w;
                    *m = flush(*m + new1 * (g - *m));
                    *v = flush(beta2 * *v + new2 * g * g);
                    *w = flush(shrink * *w - rate * *m / (v.sqrt() * unbias + epsilon));
                }
            },
        );
    }
}
