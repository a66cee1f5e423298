//! What a product does with its result, as its node's epilogue says.

use fatwood_graph::ValueId;
use fatwood_graph::ops::Unary;
use fatwood_kernels::{Activation, Ending};

use super::step::{Site, activation};
use crate::call::Call;

/// The kernels' activation whose slope, at the value that the graph keeps for `function`, is that one's.
pub(super) fn slope(function: Unary) -> Option<Activation> {
    // A ReLU is flat at its output just where it is at its input.
    activation(Some(function)).filter(|_| function == Unary::Relu || !function.gradient_reads_output())
}

/// The values that an [`Ending`] reads and writes.
#[derive(Clone, Copy)]
pub(super) struct EndingValues {
    pub addend: Option<ValueId>,
    kept: Option<ValueId>,
    slope: Option<(Activation, ValueId)>,
}

impl EndingValues {
    pub(super) fn of(site: &Site) -> Self {
        let epilogue = site.node.epilogue;
        let known = |(function, kept)| (slope(function).expect("only what a kernel can do is fused"), kept);
        let kept = epilogue.keeps_input.then(|| site.node.outputs[1]);
        Self { addend: epilogue.addend, kept, slope: epilogue.slope.map(known) }
    }

    pub(super) fn all(self) -> impl Iterator<Item = ValueId> {
        [self.addend, self.kept, self.slope.map(|(_, inputs)| inputs)].into_iter().flatten()
    }

    /// `second` is the memory of the node's second output. The first may have taken the addend's.
    pub(super) fn ending<'a>(self, call: &Call<'a>, second: &'a mut [f32]) -> Ending<'a> {
        let mut ending = Ending::default();
        ending.addend = self.addend.and_then(|addend| call.floats_unless_output(addend));
        ending.adds_output = self.addend.is_some() && ending.addend.is_none();
        ending.kept = self.kept.map(|kept| call.output(kept, second));
        ending.slope = self.slope.map(|(function, inputs)| (function, call.floats(inputs)));
        ending
    }
}
