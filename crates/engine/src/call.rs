//! What a step sees while it runs: the slices of its operands and outputs, cut from a few long rows.

use std::ops::Range;
use std::sync::Arc;

use fatwood_graph::{DType, Value, ValueId};
use fatwood_kernels::{Cpu, Floats, FloatsMut, PackedConv, PackedLinear};

/// The most outputs of a node.
pub(crate) const OUTPUTS: usize = 3;

/// A node's outputs, followed by empty slices.
pub(crate) type Outputs<'a> = [&'a mut [f32]; OUTPUTS];

/// The graph's inputs, by number.
pub(crate) trait Inputs {
    fn get(&self, index: usize) -> &[f32];
}

/// Inputs that a function looks up. They outlive it.
pub(crate) struct Lookup<'f, 'a>(pub &'f dyn Fn(usize) -> &'a [f32]);

impl Inputs for Lookup<'_, '_> {
    fn get(&self, index: usize) -> &[f32] {
        self.0(index)
    }
}

/// Where a value's floats lie.
#[derive(Clone, Debug)]
pub(crate) enum Location {
    Arena(Range<usize>),
    Gradient(Range<usize>),
    Weights(Range<usize>),
    State(Range<usize>),
    Input(usize),
    Constant(Arc<[f32]>),
    /// No node has the value.
    Nowhere,
}

/// Weights in the order that a kernel reads them. A step uses one of them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Packed {
    pub conv: PackedConv,
    pub linear: PackedLinear,
}

/// What a pass only reads.
#[derive(Clone, Copy)]
pub(crate) struct Given<'a> {
    pub cpu: &'a Cpu,
    pub weights: &'a [f32],
    pub state: &'a [f32],
    pub inputs: &'a dyn Inputs,
    pub seed: u64,
}

/// One run of a step.
pub(crate) struct Call<'a> {
    pub given: Given<'a>,
    pub values: &'a [Value],
    pub locations: &'a [Location],
    pub arena: Remainder<'a>,
    /// The step's weights, if its kernel wants them packed.
    pub packed: Option<&'a Packed>,
}

impl<'a> Call<'a> {
    pub(crate) fn cpu(&self) -> &'a Cpu {
        self.given.cpu
    }

    pub(crate) fn packed(&self) -> &'a Packed {
        self.packed.expect("a step that packs has its weights packed before it runs")
    }

    /// An operand, or `None` if the output has taken its memory.
    pub(crate) fn read_unless_output(&self, value: ValueId) -> Option<&'a [f32]> {
        match &self.locations[value.index()] {
            Location::Arena(range) => self.arena.get(range),
            Location::Weights(range) => Some(&self.given.weights[range.clone()]),
            Location::State(range) => Some(&self.given.state[range.clone()]),
            &Location::Input(index) => Some(self.given.inputs.get(index)),
            Location::Constant(numbers) => Some(numbers),
            Location::Gradient(_) | Location::Nowhere => unreachable!("no step reads such a value"),
        }
    }

    /// An operand that the step has not offered to overwrite.
    pub(crate) fn read(&self, value: ValueId) -> &'a [f32] {
        self.read_unless_output(value).expect("an operand lies apart from the outputs")
    }

    /// [`Call::read_unless_output`] for an operand that may be bf16.
    pub(crate) fn floats_unless_output(&self, value: ValueId) -> Option<Floats<'a>> {
        let memory = self.read_unless_output(value)?;
        let value = &self.values[value.index()];
        Some(match value.dtype {
            DType::Bf16 => Floats::Bf16(&bytemuck::cast_slice(memory)[..value.size()]),
            _ => Floats::F32(memory),
        })
    }

    /// [`Call::read`] for such an operand.
    pub(crate) fn floats(&self, value: ValueId) -> Floats<'a> {
        self.floats_unless_output(value).expect("an operand lies apart from the outputs")
    }

    /// The `memory` of an output that may be bf16.
    pub(crate) fn output<'b>(&self, value: ValueId, memory: &'b mut [f32]) -> FloatsMut<'b> {
        let value = &self.values[value.index()];
        match value.dtype {
            DType::Bf16 => FloatsMut::Bf16(&mut bytemuck::cast_slice_mut(memory)[..value.size()]),
            _ => FloatsMut::F32(memory),
        }
    }

    /// Makes `output` hold an operand, which costs nothing if it has taken that one's memory.
    pub(crate) fn start_from(&self, value: ValueId, output: &mut [f32]) {
        if let Some(operand) = self.read_unless_output(value) {
            fatwood_kernels::copy(self.cpu(), operand, output);
        }
    }
}

/// What is left of a row to read, once some parts have been cut out to write.
#[derive(Clone, Copy, Default)]
pub(crate) struct Remainder<'a> {
    /// Each with its start in the row.
    pieces: [(usize, &'a [f32]); OUTPUTS + 1],
}

impl<'a> Remainder<'a> {
    /// Cuts each of `parts`, which do not overlap, out of `row`, and puts it in its place in `outputs`.
    pub(crate) fn cut(
        row: &'a mut [f32],
        parts: [Option<&Range<usize>>; OUTPUTS],
        outputs: &mut Outputs<'a>,
    ) -> Self {
        let mut order: [_; OUTPUTS] = std::array::from_fn(|index| index);
        order.sort_unstable_by_key(|&index| parts[index].map(|part| part.start));
        let mut remainder = Self::default();
        let mut rest = row;
        let mut start = 0;
        for index in order {
            let Some(part) = parts[index] else { continue };
            let (before, from_part) = rest.split_at_mut(part.start - start);
            remainder.pieces[index] = (start, before);
            (outputs[index], rest) = from_part.split_at_mut(part.len());
            start = part.end;
        }
        remainder.pieces[OUTPUTS] = (start, rest);
        remainder
    }

    fn get(&self, range: &Range<usize>) -> Option<&'a [f32]> {
        let within = |&(start, piece): &(usize, &'a [f32])| {
            piece.get(range.start.checked_sub(start)?..range.end - start)
        };
        self.pieces.iter().find_map(within)
    }
}
