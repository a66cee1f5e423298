//! Hand-written operations, which get their slices as arrays.

use std::panic::RefUnwindSafe;

use fatwood_graph::ops::{Custom, CustomGradient};
use ndarray::{ArrayView, ArrayViewD, ArrayViewMut, ArrayViewMutD};

use super::step::{Site, Step};

/// The inputs, and in the backward pass the output's gradient.
const MAX_OPERANDS: usize = Custom::MAX_INPUTS + 1;

pub(super) fn forward(site: &Site, op: &Custom) -> Step {
    let Custom(op) = op.clone();
    with_arrays(site, move |inputs, output| op.forward(inputs, output))
}

pub(super) fn gradient(site: &Site, op: &CustomGradient) -> Step {
    let CustomGradient { op: Custom(op), input } = op.clone();
    with_arrays(site, move |operands, gradient| {
        op.backward(input, &operands[1..], operands[0].view(), gradient)
    })
}

fn with_arrays(
    site: &Site,
    run: impl Fn(&[ArrayViewD<'_, f32>], ArrayViewMutD<'_, f32>) + Send + Sync + RefUnwindSafe + 'static,
) -> Step {
    let operands: Vec<_> =
        site.node.inputs.iter().map(|&input| (input, site.shape(input).to_vec())).collect();
    let shape = site.output().shape.clone();
    Step::new(move |call, [output, ..]| {
        // On the stack, so that a pass allocates nothing.
        let arrays: [_; MAX_OPERANDS] = std::array::from_fn(|index| match operands.get(index) {
            Some((value, shape)) => {
                ArrayView::from_shape(&shape[..], call.read(*value)).expect("it was planned so")
            }
            None => ndarray::aview1(&[]).into_dyn(),
        });
        fatwood_kernels::fill(call.cpu(), output, 0.0);
        run(
            &arrays[..operands.len()],
            ArrayViewMut::from_shape(&shape[..], output).expect("it was planned so"),
        );
    })
}
