//! Normalizations, and the sums and softmax along an axis.

use fatwood_graph::ops::{self, Binary};
use fatwood_kernels as kernels;

use super::pointwise::{larger, smaller};
use super::step::{Site, Step, activation};

fn batch_kernel(site: &Site, epsilon: f32) -> kernels::BatchNorm {
    kernels::BatchNorm::new(site.output().shape[1], epsilon).activation(site.activation())
}

pub(super) fn batch_norm(site: &Site, op: &ops::BatchNorm) -> Step {
    let [x, weight, bias] = site.inputs();
    let addend = site.node.epilogue.addend;
    let kernel = batch_kernel(site, op.epsilon);
    Step::new(move |call, [y, mean, variance]| {
        let x = call.read(x);
        let addend = addend.map(|addend| call.read(addend));
        kernel.measure(call.cpu(), x, [mean, variance]);
        kernel.forward(call.cpu(), x, [mean, variance], [call.read(weight), call.read(bias)], addend, y);
    })
}

pub(super) fn running_norm(site: &Site, op: &ops::RunningNorm) -> Step {
    let inputs = site.inputs();
    let addend = site.node.epilogue.addend;
    let kernel = batch_kernel(site, op.epsilon);
    Step::new(move |call, [y, ..]| {
        let [x, weight, bias, mean, variance] = inputs.map(|input| call.read(input));
        let addend = addend.map(|addend| call.read(addend));
        kernel.forward(call.cpu(), x, [mean, variance], [weight, bias], addend, y);
    })
}

pub(super) fn batch_norm_gradient(site: &Site, op: &ops::BatchNormGradient) -> Step {
    let [x, dy, weight, bias, mean, variance] = site.inputs();
    let activation = activation(op.activation).expect("only what a kernel can do is fused");
    let kernel = batch_kernel(site, op.norm.epsilon).activation(activation);
    let step = Step::new(move |call, [dx, dw, db]| {
        let [x, weight, bias, mean, variance] =
            [x, weight, bias, mean, variance].map(|input| call.read(input));
        let dy = call.read_unless_output(dy);
        kernel.backward_through_activation(call.cpu(), x, dy, [mean, variance], [weight, bias], [dw, db, dx]);
    });
    step.over([dy]).adding(1..3)
}

fn layer_kernel(site: &Site, op: &ops::LayerNorm) -> kernels::LayerNorm {
    kernels::LayerNorm::new(site.width(site.node.inputs[0]), op.epsilon)
}

pub(super) fn layer_norm(site: &Site, op: &ops::LayerNorm) -> Step {
    let [x, weight, bias] = site.inputs();
    let kernel = layer_kernel(site, op);
    Step::new(move |call, [y, ..]| {
        kernel.forward(call.cpu(), call.read(x), [call.read(weight), call.read(bias)], y);
    })
}

pub(super) fn layer_norm_input_gradient(site: &Site, op: &ops::LayerNormInputGradient) -> Step {
    let [x, dy, weight] = site.inputs();
    let kernel = layer_kernel(site, &op.0);
    Step::new(move |call, [dx, ..]| {
        kernel.input_gradient(call.cpu(), call.read(x), call.read(weight), call.read(dy), dx);
    })
}

pub(super) fn layer_norm_weight_gradient(site: &Site, op: &ops::LayerNormWeightGradient) -> Step {
    let [x, dy] = site.inputs();
    let kernel = layer_kernel(site, &op.0);
    Step::new(move |call, [dw, db, _]| {
        kernel.add_weight_gradient(call.cpu(), call.read(x), call.read(dy), [dw, db])
    })
    .adding(0..2)
}

pub(super) fn sum(site: &Site, op: &ops::Sum) -> Step {
    let [x] = site.inputs();
    let span = site.output().layout.span(site.shape(x), &op.axes).expect("the layout has the axes together");
    Step::new(move |call, [y, ..]| kernels::add_sums(call.cpu(), call.read(x), span.len, span.inner, y))
        .adding(0..1)
}

pub(super) fn sum_of_products(site: &Site, op: &ops::SumOfProducts) -> Step {
    let [a, b] = site.inputs();
    let span =
        site.output().layout.span(site.shape(a), &op.0.axes).expect("the layout has the axes together");
    let step = Step::new(move |call, [y, ..]| {
        kernels::add_sums_of_products(call.cpu(), call.read(a), call.read(b), span.len, span.inner, y);
    });
    step.adding(0..1)
}

pub(super) fn reduce(site: &Site, op: &ops::Reduce) -> Step {
    let [x] = site.inputs();
    let span = site.output().layout.span(site.shape(x), &op.axes).expect("the layout has the axes together");
    let combine = op.combine;
    Step::new(move |call, [y, ..]| {
        let x = call.read(x);
        match combine {
            Binary::Max => kernels::fold_axis(call.cpu(), x, span.len, span.inner, y, larger),
            Binary::Min => kernels::fold_axis(call.cpu(), x, span.len, span.inner, y, smaller),
            _ => kernels::fold_axis(call.cpu(), x, span.len, span.inner, y, |a, b| a * b),
        }
    })
}

/// The layout has its axis innermost.
pub(super) fn softmax(site: &Site, op: &ops::Softmax) -> Step {
    let [x] = site.inputs();
    let width = site.shape(x)[op.axis];
    let step = Step::new(move |call, [y, ..]| {
        call.start_from(x, y);
        kernels::softmax(call.cpu(), width, y);
    });
    step.over([x])
}
