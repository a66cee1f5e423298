use std::ops::Range;

use fatwood_kernels::{AveragePool, BatchNorm, Conv, Linear, MaxPool};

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
    /// Whether a parameter feeds into it, so that its gradient is needed.
    pub learned: bool,
    /// The last step that reads it. Going backward, that step writes its gradient and the others add to it.
    pub last_use: usize,
    /// Values that are never alive together share a slot. A gradient lives over the same steps as its value.
    pub slot: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub input: usize,
    pub op: Op,
    /// Whether ReLU is fused into the end of `op`.
    pub relu: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Op {
    Linear(Linear, Affine),
    /// With any batch normalization that is folded into it.
    Conv(Conv, Affine, Option<Norm>),
    Norm(Norm),
    MaxPool(MaxPool),
    AveragePool(AveragePool),
    Dropout(f32),
    /// Of a matrix with so many rows and columns in each sample.
    Transpose(usize, usize),
    /// Adds this other value.
    Sum(usize),
    /// Passes the input on; with `relu`, a ReLU by itself.
    Copy,
}

/// Where a layer's weight and bias lie in the memory's rows. The bias follows the weight, and may be empty.
#[derive(Clone, Debug)]
pub(super) struct Affine {
    pub weight: Range<usize>,
    pub bias: Range<usize>,
}

impl Affine {
    pub(super) fn of<'a>(&self, row: &'a [f32]) -> (&'a [f32], Option<&'a [f32]>) {
        (&row[self.weight.clone()], Some(&row[self.bias.clone()]).filter(|bias| !bias.is_empty()))
    }

    pub(super) fn of_mut<'a>(&self, row: &'a mut [f32]) -> (&'a mut [f32], Option<&'a mut [f32]>) {
        let (weight, bias) = row[self.weight.start..self.bias.end].split_at_mut(self.weight.len());
        (weight, Some(bias).filter(|bias| !bias.is_empty()))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Norm {
    pub kernel: BatchNorm,
    pub params: Affine,
    /// The index of its running statistics.
    pub running: usize,
    pub momentum: f32,
}

impl Step {
    /// Where its parameters lie in the rows of a training plan. Each step's follow those of the step before.
    pub(super) fn weights(&self) -> Option<Range<usize>> {
        match &self.op {
            Op::Linear(_, params) | Op::Conv(_, params, _) | Op::Norm(Norm { params, .. }) => {
                Some(params.weight.start..params.bias.end)
            }
            _ => None,
        }
    }

    pub(super) fn inputs(&self) -> impl Iterator<Item = usize> {
        let other = if let Op::Sum(other) = self.op { Some(other) } else { None };
        [self.input].into_iter().chain(other)
    }
}

impl Plan {
    /// Appends a step, and returns its value.
    pub(super) fn push(&mut self, step: Step, size: usize) -> usize {
        let mut learned = matches!(step.op, Op::Linear(..) | Op::Conv(..) | Op::Norm(_));
        for input in step.inputs() {
            learned |= self.values[input].learned;
            self.values[input].last_use = self.steps.len();
        }
        self.steps.push(step);
        self.values.push(Value { size, learned, ..Value::default() });
        self.steps.len()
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
