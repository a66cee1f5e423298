use std::mem::take;
use std::time::Instant;

use fatwood_kernels as kernels;

use super::plan::{Norm, Op};
use super::{Context, Engine, Kept};
use crate::error::Cause;

/// The seed of one step's randomness, from that of the whole pass.
pub(super) fn step_seed(seed: u64, step: usize) -> u64 {
    seed ^ (step as u64).rotate_right(16)
}

/// The first `len` winners, growing the list if it is shorter.
fn first(winners: &mut Vec<u16>, len: usize) -> &mut [u16] {
    winners.resize(len.max(winners.len()), 0);
    &mut winners[..len]
}

impl Engine {
    /// Computes the outputs of whole samples.
    pub(crate) fn forward(
        &mut self,
        context: &mut Context,
        inputs: &[f32],
        seed: u64,
    ) -> Result<&[f32], Cause> {
        let batch = inputs.len() / self.plan.values[0].size;
        self.last = None;
        self.check_statistics(context, batch)?;
        self.reserve(batch)?;
        if self.packed != Some(context.version) {
            self.pack(context);
        }
        for index in 0..self.plan.steps.len() {
            let began = Instant::now();
            let (home, len) = (self.home(index + 1), batch * self.plan.values[index + 1].size);
            let (mut y, mut kept) = (take(&mut self.activations[home]), take(&mut self.kept[index]));
            let read = |value| self.read(value, batch, inputs);
            let (step, cpu) = (&self.plan.steps[index], &context.cpu);
            let (x, addend, output) = (read(step.input), step.addend.map(read), &mut y[..len]);
            match &step.op {
                Op::Linear(linear, params) => {
                    let (weight, bias) = params.of(context.memory.weights());
                    linear.forward(cpu, x, weight, bias, output);
                }
                Op::Fixed(fixed) => fixed.forward(cpu, x, &kept.linear, addend, output),
                Op::Token(op) => op.forward(cpu, x, context.memory.weights(), output),
                Op::Conv(conv, ..) if let Some(addend) = addend => {
                    conv.forward_adding(cpu, x, &kept.packed, addend, output)
                }
                Op::Conv(conv, ..) => conv.forward(
                    cpu,
                    x,
                    &kept.packed,
                    output,
                    first(&mut kept.winners, batch * conv.winners()),
                ),
                Op::Norm(norm) => self.normalize(context, norm, &mut kept, x, addend, output),
                Op::MaxPool(pool) => pool.forward(cpu, x, output, first(&mut kept.winners, len)),
                Op::AveragePool(pool) => pool.forward(cpu, x, output),
                &Op::Dropout(probability) => {
                    kernels::dropout(cpu, probability, step_seed(seed, index), x, output)
                }
                &Op::Transpose(rows, columns) => kernels::transpose(cpu, rows, columns, x, output),
                Op::Copy if let Some(addend) = addend => kernels::sum(cpu, [x, addend], step.relu, output),
                Op::Copy if step.relu => kernels::relu(cpu, x, output),
                Op::Copy => output.copy_from_slice(x),
            }
            kept.spent.forward += began.elapsed();
            (self.activations[home], self.kept[index]) = (y, kept);
        }
        self.samples[0] += batch as u64;
        self.last = Some((batch, seed));
        Ok(self.read(self.plan.steps.len(), batch, &[]))
    }

    /// Refuses a training batch that has no variance to measure.
    fn check_statistics(&self, context: &Context, batch: usize) -> Result<(), Cause> {
        for step in &self.plan.steps {
            if let Op::Norm(norm) = &step.op
                && norm.momentum.is_some()
                && batch * self.plan.values[step.input].size < 2 * norm.params.weight.len()
            {
                let fault = format!(
                    "needs more than one value for each channel, so it cannot train on a batch of {batch}"
                );
                return Err(Cause::Layer { name: context.running[norm.running].name.clone(), fault });
            }
        }
        Ok(())
    }

    fn normalize(
        &self,
        context: &mut Context,
        norm: &Norm,
        kept: &mut Kept,
        x: &[f32],
        addend: Option<&[f32]>,
        y: &mut [f32],
    ) {
        let running = &mut context.running[norm.running];
        let statistics = if let Some(momentum) = norm.momentum {
            let [mean, variance] = &mut kept.channels;
            mean.resize(running.mean.len(), 0.0);
            variance.resize(running.mean.len(), 0.0);
            norm.kernel.measure(&context.cpu, x, [mean, variance]);
            running.update([mean, variance], x.len() / mean.len(), momentum);
            context.version += 1;
            [&mean[..], variance]
        } else {
            kept.channels[0].resize(running.mean.len(), 0.0);
            [&running.mean[..], &running.variance]
        };
        let (weight, bias) = norm.params.of(context.memory.weights());
        norm.kernel.forward(&context.cpu, x, statistics, [weight, bias.unwrap_or_default()], addend, y);
    }
}
