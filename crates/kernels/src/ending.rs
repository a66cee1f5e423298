use crate::{Activation, Floats, FloatsMut};

/// What a product does with its result while that is in cache, in this order. Each tensor is shaped like the output.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Ending<'a> {
    /// Added to it.
    pub addend: Option<Floats<'a>>,
    /// Whether to add what the output holds.
    pub adds_output: bool,
    /// Gets it before the activation, for a backward pass.
    pub kept: Option<FloatsMut<'a>>,
    /// Multiplies it by the derivative of this activation at these inputs.
    pub slope: Option<(Activation, Floats<'a>)>,
}
