//! Each step's clock. It always runs, since reading it costs far less than any step.

use std::time::Duration;

use super::Engine;
use super::plan::{Op, Step};
use crate::{Profile, StepProfile};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Spent {
    pub forward: Duration,
    pub backward: Duration,
    pub update: Duration,
}

impl Engine {
    pub(crate) fn profile(&self) -> Profile {
        let (plan, [forward, backward]) = (&self.plan, self.samples.map(|samples| samples as f64));
        let steps = plan.steps.iter().zip(&self.kept).map(|(step, kept)| {
            let key = plan.params_in(step.weights()).first().map_or("", |spec| &spec.name);
            let (kind, operations) = step.work(plan.values[step.input].size);
            let fused = [(step.addend.is_some(), "+add"), (step.relu, "+relu")]
                .map(|(has, word)| if has { word } else { "" });
            let gradients = u8::from(plan.trains(step.weights())) + u8::from(plan.values[step.input].learned);
            // Without weights, both sides of each product come from the input.
            let gradients = if step.weights().is_empty() { 2 * gradients } else { gradients };
            StepProfile {
                name: key.rsplit_once('.').map_or("", |(layer, _)| layer).into(),
                kind: format!("{kind}{}", fused.concat()),
                forward: kept.spent.forward,
                backward: kept.spent.backward,
                update: kept.spent.update,
                forward_operations: operations as f64 * forward,
                backward_operations: operations as f64 * backward * f64::from(gradients),
            }
        });
        Profile { samples: self.samples[0], steps: steps.collect() }
    }
}

impl Step {
    /// What it is called, and the operations in its products for one sample of so many `inputs`.
    fn work(&self, inputs: usize) -> (&'static str, usize) {
        match &self.op {
            Op::Linear(linear, _) => ("linear", linear.operations(inputs)),
            Op::Fixed(fixed) => {
                (if fixed.gelu { "linear+gelu" } else { "linear" }, fixed.kernel.operations(inputs))
            }
            Op::Token(op) => op.work(),
            Op::Conv(conv, ..) => (if conv.winners() > 0 { "conv+pool" } else { "conv" }, conv.operations()),
            Op::Norm(_) => ("batch norm", 0),
            Op::MaxPool(_) => ("max pool", 0),
            Op::AveragePool(_) => ("average pool", 0),
            Op::Dropout(_) => ("dropout", 0),
            Op::Transpose(..) => ("transpose", 0),
            Op::Copy => ("copy", 0),
        }
    }
}
