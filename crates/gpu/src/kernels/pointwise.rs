//! Kernels that compute each element by itself.

use fatwood_graph::ops::{self, Binary, Unary};

use super::copy::Walk;
use super::functions::{self, with_activation, with_settings};
use super::{Site, index};
use crate::code::Builder;
use crate::kernel::{Element, Kernel};

pub(super) fn unary(builder: &mut Builder, site: &Site<'_>, op: Unary) {
    let [x] = site.inputs();
    let [y] = site.outputs();
    let [function, _] = functions::unary(op);
    let mut kernel = with_settings(Kernel::new().reads("input", x).writes("y", y), Some(op));
    let mut body = format!("let x = input(i); set_y(i, {function});");
    if op == Unary::Exact {
        kernel = index::checking(kernel, builder, site);
        body += "if is_nan(x) || abs(x) >= 16777216.0 { report(x); }";
    }
    builder.launch(kernel.for_each(site.output().size(), &body));
}

pub(super) fn unary_gradient(builder: &mut Builder, site: &Site<'_>, op: Unary) {
    let [kept, dy] = site.inputs();
    let [dx] = site.outputs();
    let [_, gradient] = functions::unary(op);
    let kernel =
        with_settings(Kernel::new().reads("kept", kept).reads("gradient", dy).writes("dx", dx), Some(op));
    let body = format!("let x = kept(i); let dy = gradient(i); set_dx(i, {gradient});");
    builder.launch(kernel.for_each(site.output().size(), &body));
}

pub(super) fn binary(builder: &mut Builder, site: &Site<'_>, op: Binary) {
    let [a, b] = site.inputs();
    let [y] = site.outputs();
    let kernel = Kernel::new().reads("first", a).reads("second", b).writes("y", y);
    let function = functions::binary(op);
    let (kernel, result) = match site.node.epilogue.activation {
        None => (with_settings(kernel, None), function.into()),
        activation => (with_activation(kernel, activation), format!("activate({function})")),
    };
    let body = format!("let a = first(at.x); let b = second(at.y); set_y(i, {result});");
    builder.launch(Walk::over(site.output(), [site.input(0), site.input(1)]).run(kernel, &body));
}

/// The slot of its parameter is that in the gradient row.
pub(super) fn accumulate(builder: &mut Builder, site: &Site<'_>) {
    let [weights, gradient] = site.inputs();
    let kernel = Kernel::new().reads("term", gradient).gives("sums", weights.in_gradient());
    builder.launch(kernel.for_each(site.input(1).size(), "give_sums(i, term(i));"));
}

/// SplitMix64, with each number as its low and its high word.
const SPLIT_MIX: &str = "
fn times(a: vec2u, b: vec2u) -> vec2u {
    let low = vec2u(a.x, b.x) & vec2u(0xffffu);
    let high = vec2u(a.x, b.x) >> vec2u(16u);
    let middle = high.x * low.y + ((low.x * low.y) >> 16u);
    let carry = high.x * high.y + (middle >> 16u) + ((low.x * high.y + (middle & 0xffffu)) >> 16u);
    return vec2u(a.x * b.x, carry + a.x * b.y + a.y * b.x);
}

fn folded(z: vec2u, shift: u32) -> vec2u {
    return z ^ vec2u((z.x >> shift) | (z.y << (32u - shift)), z.y >> shift);
}

fn split_mix(start: vec2u, index: u32) -> vec2u {
    var z = start + times(vec2u(index + 1u, 0u), vec2u(0x7f4a7c15u, 0x9e3779b9u));
    z.y += select(0u, 1u, z.x < start.x);
    z = times(folded(z, 30u), vec2u(0x1ce4e5b9u, 0xbf58476du));
    z = times(folded(z, 27u), vec2u(0x133111ebu, 0x94d049bbu));
    return folded(z, 31u);
}";

/// Its masks are the CPU's, so a run that moves between devices drops the same elements.
pub(super) fn dropout(builder: &mut Builder, site: &Site<'_>, op: &ops::Dropout) {
    let [x] = site.inputs();
    let [y] = site.outputs();
    let stream = op.seed(0);
    let threshold = (f64::from(op.probability) * 2_f64.powi(64)) as u64;
    let kernel = Kernel::new()
        .reads("x", x)
        .reads_as("seed", site.seed, Element::Word)
        .writes("y", y)
        .word("stream_low", stream as u32)
        .word("stream_high", (stream >> 32) as u32)
        .word("threshold_low", threshold as u32)
        .word("threshold_high", (threshold >> 32) as u32)
        .float("scale", if op.probability < 1.0 { 1.0 / (1.0 - op.probability) } else { 0.0 })
        .with(SPLIT_MIX);
    let body = "
        let key = split_mix(vec2u(seed(0) ^ p.stream_low, seed(1) ^ p.stream_high), 0u);
        let draw = split_mix(key, u32(i));
        let drops = draw.y < p.threshold_high || (draw.y == p.threshold_high && draw.x < p.threshold_low);
        set_y(i, x(i) * select(p.scale, 0.0, drops));";
    builder.launch(kernel.for_each(site.output().size(), body));
}
