use std::mem::{swap, take};
use std::ops::Range;
use std::time::Instant;

use fatwood_kernels::{self as kernels, ConvGradient};
use fatwood_trainer::Memory;

use super::forward::step_seed;
use super::plan::Op;
use super::{Context, Engine};

impl Engine {
    /// Adds to the memory's gradient. The arguments fit the last forward pass, which was a training pass.
    pub(crate) fn backward(
        &mut self,
        context: &mut Context,
        inputs: &[f32],
        output_gradient: &[f32],
        done: &mut dyn FnMut(&mut Memory, Range<usize>),
    ) {
        let Some((batch, seed)) = self.last else { return };
        let output = self.plan.values[self.plan.steps.len()];
        if output.learned {
            self.gradients[output.slot][..output_gradient.len()].copy_from_slice(output_gradient);
        }
        self.samples[1] += batch as u64;
        // The rows from here on have been reported.
        let mut reported = context.memory.len();

        for index in (0..self.plan.steps.len()).rev() {
            let (input, output) =
                (self.plan.values[self.plan.steps[index].input], self.plan.values[index + 1]);
            if !output.learned {
                continue;
            }
            let (mut dy_buffer, mut dx_buffer) =
                (take(&mut self.gradients[output.slot]), take(&mut self.spare));
            // The first gradient of a value goes straight to its slot, and a convolution adds a later one there. Any other passes through the spare buffer.
            let began = Instant::now();
            let direct = input.learned
                && (input.last_use == index || matches!(self.plan.steps[index].op, Op::Conv(..)));
            if direct {
                swap(&mut dx_buffer, &mut self.gradients[input.slot]);
            }
            let needed = input.learned || matches!(self.plan.steps[index].op, Op::Norm(_));
            let (dy, dx) =
                (&mut dy_buffer[..batch * output.size], needed.then(|| dx_buffer.first(batch * input.size)));
            self.step_back(context, index, [inputs, self.read(index + 1, batch, inputs)], seed, dy, dx);
            if direct {
                swap(&mut dx_buffer, &mut self.gradients[input.slot]);
            } else if input.learned {
                let len = batch * input.size;
                kernels::add(&context.cpu, &dx_buffer[..len], &mut self.gradients[input.slot][..len]);
            }

            let step = &self.plan.steps[index];
            if let Some(other) = step.addend
                && self.plan.values[other].learned
            {
                let to = &mut self.gradients[self.plan.values[other].slot][..dy.len()];
                match self.plan.values[other].last_use == index && other != step.input {
                    true => kernels::copy(&context.cpu, dy, to),
                    false => kernels::add(&context.cpu, dy, to),
                }
            }
            (self.gradients[output.slot], self.spare) = (dy_buffer, dx_buffer);
            let (weights, ended) = (step.weights(), Instant::now());
            self.kept[index].spent.backward += ended - began;
            if self.plan.trains(weights.clone()) {
                // A kernel gives all of a layer's gradients at once, even if only some are wanted.
                for spec in self.plan.params_in(weights.clone()).iter().filter(|spec| spec.frozen) {
                    kernels::fill(&context.cpu, &mut context.memory.gradient_mut()[spec.range.clone()], 0.0);
                }
                done(&mut context.memory, weights.start..reported);
                reported = weights.start;
                self.kept[index].spent.update += ended.elapsed();
            }
        }
        if reported > 0 {
            done(&mut context.memory, 0..reported);
        }
    }

    /// One step's gradients: adds those of its parameters, and overwrites `dx` if that is wanted.
    fn step_back(
        &self,
        context: &mut Context,
        index: usize,
        [inputs, y]: [&[f32]; 2],
        seed: u64,
        dy: &mut [f32],
        dx: Option<&mut [f32]>,
    ) {
        let (step, kept, cpu) = (&self.plan.steps[index], &self.kept[index], &context.cpu);
        let batch = inputs.len() / self.plan.values[0].size;
        let (x, (weights, gradient)) = (self.read(step.input, batch, inputs), context.memory.rows_mut());
        if step.relu {
            kernels::relu_backward(cpu, y, dy);
        }
        let trains = self.plan.trains(step.weights());
        match (&step.op, dx) {
            (Op::Linear(linear, params), dx) => {
                let (dw, db) = params.of_mut(gradient);
                if trains {
                    linear.add_weight_gradient(cpu, x, dy, dw, db);
                }
                if let Some(dx) = dx {
                    linear.input_gradient(cpu, params.of(weights).0, dy, dx);
                }
            }
            (Op::Conv(conv, params, _), dx) => {
                let (dw, db) = params.of_mut(gradient);
                let dy = ConvGradient::new(dy, &kept.winners[..batch * conv.winners()]);
                if trains {
                    conv.add_weight_gradient(cpu, x, &dy, dw, db);
                }
                if let Some(dx) = dx {
                    conv.input_gradient(
                        cpu,
                        params.of(weights).0,
                        &dy,
                        dx,
                        self.plan.values[step.input].last_use != index,
                    );
                }
            }
            (Op::Token(op), dx) => {
                if trains {
                    op.add_weight_gradient(cpu, x, dy, gradient);
                }
                if let Some(dx) = dx {
                    op.input_gradient(cpu, x, weights, dy, dx);
                }
            }
            (_, None) | (Op::Fixed(_), _) => {}
            // With fixed statistics, it only scales each channel.
            (Op::Norm(norm), Some(dx)) if !trains => {
                let (zeros, variance) = (&kept.channels[0], &context.running[norm.running].variance);
                norm.kernel.relu(false).forward(
                    cpu,
                    dy,
                    [zeros, variance],
                    [norm.params.of(weights).0, zeros],
                    None,
                    dx,
                );
            }
            (Op::Norm(norm), Some(dx)) => {
                let ((dw, db), [mean, variance]) = (norm.params.of_mut(gradient), &kept.channels);
                let gradients = [dw, db.unwrap_or_default(), dx];
                norm.kernel.backward(cpu, [x, dy], [mean, variance], norm.params.of(weights).0, gradients);
            }
            (Op::MaxPool(pool), Some(dx)) => pool.backward(cpu, dy, &kept.winners[..dy.len()], dx),
            (Op::AveragePool(pool), Some(dx)) => pool.backward(cpu, dy, dx),
            (&Op::Dropout(probability), Some(dx)) => {
                kernels::dropout(cpu, probability, step_seed(seed, index), dy, dx)
            }
            (&Op::Transpose(rows, columns), Some(dx)) => kernels::transpose(cpu, columns, rows, dy, dx),
            (Op::Copy, Some(dx)) => kernels::copy(cpu, dy, dx),
        }
    }
}
