//! Batch and layer normalization. Both see their input as rows of channels.

use fatwood_graph::{Span, ops};

use super::functions::with_activation;
use super::reduce::{Combine, Reduction, row_totals};
use super::{Site, width};
use crate::code::Builder;
use crate::kernel::{Element, Kernel};
use crate::slot::Slot;

const MOMENTS: &str = "return vec4f(1.0, x(i), 0.0, 0.0);";

/// The input as a total for each of so many `channels` sees it.
fn columns(site: &Site<'_>, channels: usize) -> Span {
    Span { outer: 1, len: site.input(0).size() / channels, inner: channels }
}

/// A kernel that has `standard(i, channel)`, and `affine(standard, channel)`.
fn normalizing(site: &Site<'_>, epsilon: f32, [x, weight, bias, mean, variance]: [Slot; 5]) -> Kernel {
    let kernel = Kernel::new().reads("x", x).reads("weight", weight).reads("bias", bias);
    let kernel = kernel.reads("mean", mean).reads("variance", variance);
    kernel.float("epsilon", epsilon).int("channels", site.output().shape[1]).with(
        "fn per_deviation(channel: i32) -> f32 { return inverseSqrt(variance(channel) + p.epsilon); }
        fn standard(i: i32, channel: i32) -> f32 { return (x(i) - mean(channel)) * per_deviation(channel); }
        fn affine(value: f32, channel: i32) -> f32 { return value * weight(channel) + bias(channel); }",
    )
}

fn normalize(builder: &mut Builder, site: &Site<'_>, epsilon: f32, operands: [Slot; 5]) {
    let [y] = site.outputs();
    let epilogue = site.node.epilogue;
    let addend = epilogue.addend.map(|addend| site.slot(addend));
    let kernel =
        normalizing(site, epsilon, operands).may_read("addend", addend, Element::Float).writes("y", y);
    let body = "
        let channel = i % p.channels;
        var value = affine(standard(i, channel), channel);
        if p.has_addend != 0 { value += addend(i); }
        set_y(i, activate(value));";
    builder.launch(with_activation(kernel, epilogue.activation).for_each(site.output().size(), body));
}

pub(super) fn running_norm(builder: &mut Builder, site: &Site<'_>, op: &ops::RunningNorm) {
    normalize(builder, site, op.epsilon, site.inputs());
}

pub(super) fn batch_norm(builder: &mut Builder, site: &Site<'_>, op: &ops::BatchNorm) {
    let [x, weight, bias] = site.inputs();
    let [_, mean, variance] = site.outputs();
    let span = columns(site, site.output().shape[1]);
    let finish = "set_mean(column, total.y); set_variance(column, total.z / total.x);";
    Reduction { span, combine: Combine::Moments, term: MOMENTS, finish }
        .launch(builder, Kernel::new().reads("x", x).writes("mean", mean).writes("variance", variance));
    normalize(builder, site, op.epsilon, [x, weight, bias, mean, variance]);
}

pub(super) fn batch_norm_gradient(builder: &mut Builder, site: &Site<'_>, op: &ops::BatchNormGradient) {
    let [x, dy, weight, bias, mean, variance] = site.inputs();
    let [dx, dw, db] = site.outputs();
    let span = columns(site, site.output().shape[1]);
    let kernel = normalizing(site, op.norm.epsilon, [x, weight, bias, mean, variance]).reads("dy", dy);
    let kernel = with_activation(kernel, op.activation).float("per_sample", (span.len as f32).recip());
    let means = builder.scratch(2 * span.inner);
    let term = "
        let value = standard(i, inner);
        let slope = through_activation(affine(value, inner), dy(i));
        return vec4f(slope, slope * value, 0.0, 0.0);";
    let finish = "
        give_db(column, total.x);
        give_dw(column, total.y);
        set_means(2 * column, total.x * p.per_sample);
        set_means(2 * column + 1, total.y * p.per_sample);";
    Reduction { span, combine: Combine::Sum, term, finish }
        .launch(builder, kernel.clone().gives("dw", dw).gives("db", db).writes("means", means));
    let body = "
        let channel = i % p.channels;
        let value = standard(i, channel);
        let slope = through_activation(affine(value, channel), dy(i));
        let centred = slope - means(2 * channel) - value * means(2 * channel + 1);
        set_dx(i, centred * weight(channel) * per_deviation(channel));";
    builder.launch(kernel.reads("means", means).writes("dx", dx).for_each(site.output().size(), body));
}

/// Measures each row of the first input. The kernel has `standard(i, row)` and `per_deviation(row)`.
fn standardizing(builder: &mut Builder, site: &Site<'_>, op: &ops::LayerNorm) -> (Kernel, [usize; 2]) {
    let [x] = site.inputs();
    let width = width(site.input(0));
    let shape = [site.input(0).size() / width, width];
    let kernel = Kernel::new().reads("x", x);
    let moments = row_totals(builder, kernel.clone(), shape, Combine::Moments, MOMENTS);
    let kernel = kernel.reads_as("moments", moments, Element::Vector).float("epsilon", op.epsilon);
    let functions = "
        fn per_deviation(row: i32) -> f32 { return inverseSqrt(moments(4 * row).z / f32(p.width) + p.epsilon); }
        fn standard(i: i32, row: i32) -> f32 { return (x(i) - moments(4 * row).y) * per_deviation(row); }";
    (kernel.int("width", width).with(functions), shape)
}

pub(super) fn layer_norm(builder: &mut Builder, site: &Site<'_>, op: &ops::LayerNorm) {
    let [_, weight, bias] = site.inputs();
    let [y] = site.outputs();
    let (kernel, _) = standardizing(builder, site, op);
    let kernel = kernel.reads("weight", weight).reads("bias", bias).writes("y", y);
    let body = "set_y(i, standard(i, i / p.width) * weight(i % p.width) + bias(i % p.width));";
    builder.launch(kernel.for_each(site.output().size(), body));
}

pub(super) fn layer_norm_input_gradient(builder: &mut Builder, site: &Site<'_>, op: &ops::LayerNorm) {
    let [_, dy, weight] = site.inputs();
    let [dx] = site.outputs();
    let (kernel, shape) = standardizing(builder, site, op);
    let kernel = kernel.reads("dy", dy).reads("weight", weight);
    let term = "return dy(i) * weight(along) * vec4f(1.0, standard(i, outer), 0.0, 0.0);";
    let sums = row_totals(builder, kernel.clone(), shape, Combine::Sum, term);
    let body = "
        let row = i / p.width;
        let means = sums(4 * row) / f32(p.width);
        set_dx(i, (dy(i) * weight(i % p.width) - means.x - standard(i, row) * means.y) * per_deviation(row));";
    let kernel = kernel.reads_as("sums", sums, Element::Vector).writes("dx", dx);
    builder.launch(kernel.for_each(site.output().size(), body));
}

pub(super) fn layer_norm_weight_gradient(builder: &mut Builder, site: &Site<'_>, op: &ops::LayerNorm) {
    let [_, dy] = site.inputs();
    let [dw, db] = site.outputs();
    let (kernel, [_, width]) = standardizing(builder, site, op);
    let term = "return dy(i) * vec4f(standard(i, along), 1.0, 0.0, 0.0);";
    let finish = "give_dw(column, total.x); give_db(column, total.y);";
    Reduction { span: columns(site, width), combine: Combine::Sum, term, finish }
        .launch(builder, kernel.reads("dy", dy).gives("dw", dw).gives("db", db));
}
