use std::ops::Range;

use fatwood_kernels::{AveragePool, BatchNorm, Conv, Linear, MaxPool};
use fatwood_trainer::Memory;

use super::dense::Fixed;
use super::token_steps::TokenOp;
use crate::params::{ParamSpec, Running};

/// The steps that compute a network on samples of one shape. Step `i` makes value `i + 1`, value 0 is the input,
/// and the last value is the output.
#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    pub training: bool,
    pub input_shape: Vec<usize>,
    pub output_shape: Vec<usize>,
    pub(super) steps: Vec<Step>,
    pub(super) values: Vec<Value>,
    /// In the order of the memory's rows.
    pub params: Vec<ParamSpec>,
    /// Each batch normalization's statistics at the start of training.
    pub running: Vec<Running>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Value {
    /// Floats in one sample.
    pub size: usize,
    /// Whether a parameter that trains feeds into it, so that its gradient is needed.
    pub learned: bool,
    /// Whether the backward pass reads it, so that it needs a buffer of its own.
    pub saved: bool,
    /// The last step that reads it. Going backward, that step writes its gradient and the others add to it.
    pub last_use: usize,
    /// Values that are never alive together share a slot. A gradient lives over the same steps as its value.
    pub slot: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub input: usize,
    pub op: Op,
    /// Another value, which is added to the result before any ReLU.
    pub addend: Option<usize>,
    /// Whether ReLU is fused into the end of `op`.
    pub relu: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Op {
    Linear(Linear, Affine),
    Fixed(Fixed),
    Token(TokenOp),
    /// With any batch normalization that is folded into it.
    Conv(Conv, Affine, Option<Norm>),
    Norm(Norm),
    MaxPool(MaxPool),
    AveragePool(AveragePool),
    Dropout(f32),
    /// Of a matrix with so many rows and columns in each sample.
    Transpose(usize, usize),
    /// Passes the input on; with `addend` or `relu`, a sum or a ReLU by itself.
    Copy,
}

/// Where a layer's weight and bias lie in the memory's rows. The bias follows the weight, and may be empty.
#[derive(Clone, Debug)]
pub(super) struct Affine {
    pub weight: Range<usize>,
    pub bias: Range<usize>,
}

impl Affine {
    pub(super) fn range(&self) -> Range<usize> {
        self.weight.start..self.bias.end
    }

    pub(super) fn of<'a>(&self, row: &'a [f32]) -> (&'a [f32], Option<&'a [f32]>) {
        (&row[self.weight.clone()], Some(&row[self.bias.clone()]).filter(|bias| !bias.is_empty()))
    }

    pub(super) fn of_mut<'a>(&self, row: &'a mut [f32]) -> (&'a mut [f32], Option<&'a mut [f32]>) {
        let (weight, bias) = row[self.range()].split_at_mut(self.weight.len());
        (weight, Some(bias).filter(|bias| !bias.is_empty()))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Norm {
    pub kernel: BatchNorm,
    pub params: Affine,
    /// The index of its running statistics.
    pub running: usize,
    /// `None` if the running statistics are used, and left as they are.
    pub momentum: Option<f32>,
}

impl Step {
    pub(super) fn new(input: usize, op: Op, relu: bool) -> Self {
        Self { input, op, addend: None, relu }
    }

    /// This step with `addend` and then any ReLU fused into it, if its kernel can do that.
    pub(super) fn adding(&self, addend: usize, relu: bool) -> Option<Self> {
        let op = match self.op.clone() {
            _ if self.relu || self.addend.is_some() => return None,
            Op::Conv(conv, params, folded) if conv.winners() == 0 => {
                Op::Conv(conv.relu(relu), params, folded)
            }
            Op::Norm(norm) => Op::Norm(Norm { kernel: norm.kernel.relu(relu), ..norm }),
            Op::Fixed(fixed) => Op::Fixed(fixed.adding(relu)?),
            _ => return None,
        };
        Some(Self { input: self.input, op, addend: Some(addend), relu })
    }

    /// Where its parameters lie in the rows, after those of the steps before.
    pub(super) fn weights(&self) -> Range<usize> {
        match &self.op {
            Op::Conv(_, params, Some(norm)) => params.weight.start..norm.params.bias.end,
            Op::Linear(_, params) | Op::Conv(_, params, None) | Op::Norm(Norm { params, .. }) => {
                params.range()
            }
            Op::Fixed(fixed) => fixed.weights(),
            Op::Token(op) => op.weights(),
            _ => 0..0,
        }
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = usize> {
        [self.input].into_iter().chain(self.addend)
    }
}

impl Plan {
    /// Whether this trains, and `memory` has frozen or thawed a parameter since it was made.
    pub(crate) fn is_outdated(&self, memory: &Memory) -> bool {
        self.training && self.params.iter().any(|spec| spec.frozen != memory.is_frozen(&spec.name))
    }

    /// The parameters that lie in this part of the rows.
    pub(super) fn params_in(&self, weights: Range<usize>) -> &[ParamSpec] {
        let [first, end] =
            [weights.start, weights.end].map(|at| self.params.partition_point(|spec| spec.range.start < at));
        &self.params[first..end]
    }

    /// Whether any weight in this part of the rows gets a gradient.
    pub(super) fn trains(&self, weights: Range<usize>) -> bool {
        self.params_in(weights).iter().any(|spec| !spec.frozen)
    }

    /// Appends a step, and returns its value.
    pub(super) fn push(&mut self, step: Step, size: usize) -> usize {
        let learned = self.trains(step.weights()) || step.inputs().any(|input| self.values[input].learned);
        for input in step.inputs() {
            self.values[input].last_use = self.steps.len();
            self.values[input].saved |= learned;
        }
        self.steps.push(step);
        self.values.push(Value { size, learned, saved: learned, ..Value::default() });
        self.steps.len()
    }

    /// Adds the ends of two branches that start at `shared`, inside the last step of one if that is possible.
    pub(super) fn push_sum(&mut self, values: [usize; 2], shared: usize, relu: bool) -> usize {
        let (earlier, later) = (values[0].min(values[1]), values[0].max(values[1]));
        let size = self.values[later].size;
        let last = self.steps.last().filter(|_| later == self.steps.len() && later != shared);
        // A folded normalization has no backward pass, so no gradient may come to its step.
        let last = last.filter(|_| self.values[later].learned || !self.values[earlier].learned);
        let Some(fused) = last.and_then(|last| last.adding(earlier, relu)) else {
            return self.push(Step { addend: Some(earlier), ..Step::new(later, Op::Copy, relu) }, size);
        };
        self.steps.pop();
        self.values.pop();
        self.push(fused, size)
    }

    pub(super) fn assign_slots(&mut self) {
        let (mut free, mut slots) = (Vec::new(), 0..);
        for (index, step) in self.steps.iter().enumerate() {
            self.values[index + 1].slot = free.pop().or_else(|| slots.next()).unwrap_or_default();
            for value in step.inputs().filter(|&input| input > 0).map(|input| self.values[input]) {
                if value.last_use == index && !free.contains(&value.slot) {
                    free.push(value.slot);
                }
            }
        }
    }
}
