//! Weights in the form that the kernels want, made again only when they have changed.

use std::time::Instant;

use fatwood_kernels::fingerprint;

use super::plan::{Op, Step};
use super::{Context, Engine, Kept};

impl Engine {
    pub(super) fn pack(&mut self, context: &Context) {
        for (step, kept) in self.plan.steps.iter().zip(&mut self.kept) {
            if !matches!(step.op, Op::Conv(..) | Op::Fixed(_)) {
                continue;
            }
            let began = Instant::now();
            // Every training step borrows the whole memory, so the version cannot vouch for frozen weights.
            let frozen = self.plan.training && !self.plan.trains(step.weights());
            let fingerprint = frozen.then(|| step.fingerprint(context));
            if !frozen || fingerprint != kept.fingerprint {
                step.pack(context, kept);
                kept.fingerprint = fingerprint;
            }
            kept.spent.forward += began.elapsed();
        }
        self.packed = Some(context.version);
    }
}

impl Step {
    /// Of everything that [`Step::pack`] reads.
    fn fingerprint(&self, Context { cpu, memory, running, .. }: &Context) -> [u64; 3] {
        let [mean, variance]: [&[f32]; 2] = match &self.op {
            Op::Conv(.., Some(norm)) => [&running[norm.running].mean, &running[norm.running].variance],
            _ => [&[], &[]],
        };
        [&memory.weights()[self.weights()], mean, variance].map(|values| fingerprint(cpu, values))
    }

    fn pack(&self, context: &Context, kept: &mut Kept) {
        let weights = context.memory.weights();
        if let Op::Fixed(fixed) = &self.op {
            return fixed.pack(&context.cpu, weights, &mut kept.linear);
        }
        let Op::Conv(conv, params, folded) = &self.op else { return };
        let (weight, bias) = params.of(weights);
        let Some(norm) = folded else {
            return conv.pack(&context.cpu, weight, None, bias, &mut kept.packed);
        };
        let (running, [scales, shifts]) = (&context.running[norm.running], &mut kept.channels);
        scales.clear();
        shifts.clear();
        for (channel, (gain, offset)) in norm.params.weight.clone().zip(norm.params.bias.clone()).enumerate()
        {
            let scale = norm.kernel.scale(weights[gain], running.variance[channel]);
            scales.push(scale);
            shifts.push(
                (bias.map_or(0.0, |bias| bias[channel]) - running.mean[channel]) * scale + weights[offset],
            );
        }
        conv.pack(&context.cpu, weight, Some(scales), Some(shifts), &mut kept.packed);
    }
}
