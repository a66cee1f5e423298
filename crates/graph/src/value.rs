//! The tensors of a graph.

use std::ops::Range;
use std::sync::Arc;

use crate::layout::Layout;
use crate::levels::Levels;

/// The most elements in a value, so that its bytes can be counted.
const MAX_ELEMENTS: usize = usize::MAX / 16;

/// A tensor of the graph that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(pub(crate) usize);

impl ValueId {
    /// Its place among the graph's values, for tables that have an entry for each.
    pub fn index(self) -> usize {
        self.0
    }
}

/// The type of a value's elements.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum DType {
    /// Activations, weights, gradients, and indices as whole numbers.
    F32,
    /// The upper halves of `f32`s. Only [`halve`](crate::passes::halve) chooses this.
    Bf16,
    /// Where in its window each maximum of a pooling lay.
    U16,
    /// Numbers that lie on these levels, each as its byte. Only [`narrow`](crate::passes::narrow) chooses this.
    U8(Levels),
}

/// What is known of a tensor before the graph runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Value {
    /// The type of its elements.
    pub dtype: DType,
    /// In PyTorch's order of axes, with the batch. No length is zero.
    pub shape: Vec<usize>,
    /// Plain until [`choose_layouts`](crate::passes::choose_layouts) has run.
    pub layout: Layout,
    /// Where its elements come from.
    pub origin: Origin,
}

impl Value {
    /// The number of elements.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }
}

/// Where a value's elements come from.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// The graph's input of this number.
    Input(usize),
    /// These parameters, one after another: one, until [`fold`](crate::passes::fold) joins neighbours.
    Params(Range<usize>),
    /// The state of this number.
    State(usize),
    /// These numbers, row-major.
    Constant(Arc<[f32]>),
    /// A node's output.
    Computed,
}

/// An input or output of a graph.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Port {
    /// What callers know it by.
    pub name: String,
    /// Always in the plain layout.
    pub value: ValueId,
}

/// A tensor that outlives a pass: a parameter, or state such as a running mean. Its numbers are kept elsewhere.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Variable {
    /// Its name in a `state_dict`.
    pub key: String,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// Whether it gets a gradient. State never does.
    pub trains: bool,
}

impl Variable {
    /// Where each of `variables` starts in a row that holds them all with no gaps, and then where that row ends.
    pub fn offsets(variables: &[Self]) -> Vec<usize> {
        let mut offsets = vec![0_usize];
        for (index, variable) in variables.iter().enumerate() {
            offsets.push(offsets[index].saturating_add(variable.shape.iter().product()));
        }
        offsets
    }
}

/// The number of elements in `shape`, unless a value cannot have that shape: it is empty, or too large to address.
pub fn element_count(shape: &[usize]) -> Option<usize> {
    let count = shape.iter().try_fold(1_usize, |count, &len| count.checked_mul(len))?;
    (1..=MAX_ELEMENTS).contains(&count).then_some(count)
}
