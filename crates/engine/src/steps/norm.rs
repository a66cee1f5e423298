//! Normalizations, and the sums and softmax along an axis.

use fatwood_graph::ValueId;
use fatwood_graph::ops::{self, Binary};
use fatwood_kernels::{self as kernels, Channels, Floats, NormGradients};

use super::pointwise::{larger, smaller};
use super::step::{Site, Step, activation};
use crate::call::Call;

fn batch_kernel(site: &Site, epsilon: f32) -> kernels::BatchNorm {
    kernels::BatchNorm::new(site.output().shape[1], epsilon).activation(site.activation())
}

pub(super) fn batch_norm(site: &Site, op: &ops::BatchNorm) -> Step {
    let [x, weight, bias] = site.inputs();
    let addend = site.node.epilogue.addend;
    let kernel = batch_kernel(site, op.epsilon);
    let y = site.result();
    let step = Step::new(move |call, [first, mean, variance]| {
        let addend = addend.map(|addend| call.floats(addend));
        kernel.measure_mixed(call.cpu(), call.floats(x), [mean, variance]);
        let channels = Channels { mean, variance, weight: call.read(weight), bias: call.read(bias) };
        kernel.forward_mixed(call.cpu(), call.floats(x), channels, addend, call.output(y, first));
    });
    step.halving([x, y]).halving(addend)
}

/// Reads a normalization's weight, bias, mean and variance.
fn channels<'a>(call: &Call<'a>, values: [ValueId; 4]) -> Channels<'a> {
    let [weight, bias, mean, variance] = values.map(|value| call.read(value));
    Channels { mean, variance, weight, bias }
}

pub(super) fn running_norm(site: &Site, op: &ops::RunningNorm) -> Step {
    let [x, rows @ ..] = site.inputs::<5>();
    let addend = site.node.epilogue.addend;
    let kernel = batch_kernel(site, op.epsilon);
    let y = site.result();
    let step = Step::new(move |call, [first, ..]| {
        let addend = addend.map(|addend| call.floats(addend));
        kernel.forward_mixed(call.cpu(), call.floats(x), channels(call, rows), addend, call.output(y, first));
    });
    step.halving([x, y]).halving(addend)
}

pub(super) fn batch_norm_gradient(site: &Site, op: &ops::BatchNormGradient) -> Step {
    let [x, dy, rows @ ..] = site.inputs::<6>();
    let activation = activation(op.activation).expect("only what a kernel can do is fused");
    let kernel = batch_kernel(site, op.norm.epsilon).activation(activation);
    let dx = site.result();
    let step = Step::new(move |call, [first, weight, bias]| {
        let to = NormGradients { weight, bias, input: call.output(dx, first) };
        kernel.backward_mixed(
            call.cpu(),
            call.floats(x),
            call.floats_unless_output(dy),
            channels(call, rows),
            to,
        );
    });
    step.over([dy]).adding(1..3).halving([x, dy, dx])
}

fn layer_kernel(site: &Site, op: &ops::LayerNorm) -> kernels::LayerNorm {
    kernels::LayerNorm::new(site.width(site.node.inputs[0]), op.epsilon)
}

pub(super) fn layer_norm(site: &Site, op: &ops::LayerNorm) -> Step {
    let [x, weight, bias] = site.inputs();
    let kernel = layer_kernel(site, op);
    let y = site.result();
    let step = Step::new(move |call, [first, ..]| {
        kernel.forward_mixed(
            call.cpu(),
            call.read(x),
            [call.read(weight), call.read(bias)],
            call.output(y, first),
        );
    });
    step.halving([y])
}

pub(super) fn layer_norm_input_gradient(site: &Site, op: &ops::LayerNormInputGradient) -> Step {
    let [x, dy, weight] = site.inputs();
    let kernel = layer_kernel(site, &op.0);
    let addend = site.node.epilogue.addend;
    Step::new(move |call, [dx, ..]| {
        let addend = addend.map(|addend| call.read(addend));
        kernel.input_gradient_adding(call.cpu(), call.read(x), call.read(weight), call.read(dy), addend, dx);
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
    let step = Step::new(move |call, [y, ..]| match call.floats(x) {
        Floats::F32(x) => kernels::add_sums(call.cpu(), x, span.len, span.inner, y),
        halves => kernels::add_sums_of_columns(call.cpu(), halves, y),
    });
    // That is a bias's gradient.
    step.adding(0..1).halving((span.outer == 1 && span.inner > 1).then_some(x))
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
