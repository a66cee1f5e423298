//! Pooling. An argmax is a float here, as large as the output.

use fatwood_graph::{Span, Window, ops};

use super::Site;
use super::reduce::{Combine, Reduction};
use crate::code::Builder;
use crate::kernel::Kernel;

/// Each walks from one element of an image to the elements of the other that its window joins it to. The text between
/// gets the other's index as `at`, and the place in the window as `position`.
const UNDER_WINDOW: [&str; 2] = [
    "let pixel = i / p.channels;
    let top = pixel / p.places_x % p.places_y * p.stride_y - p.padding_y;
    let left = pixel % p.places_x * p.stride_x - p.padding_x;
    let sample = pixel / p.places_x / p.places_y;
    for (var row = max(top, 0); row < min(top + p.size_y, p.image_y); row++) {
        for (var column = max(left, 0); column < min(left + p.size_x, p.image_x); column++) {
            let at = ((sample * p.image_y + row) * p.image_x + column) * p.channels + i % p.channels;
            let position = f32((row - top) * p.size_x + column - left);",
    "}}",
];
const OVER_PIXEL: [&str; 2] = [
    "let pixel = i / p.channels;
    let down = pixel / p.image_x % p.image_y + p.padding_y;
    let across = pixel % p.image_x + p.padding_x;
    let sample = pixel / p.image_x / p.image_y;
    let first = max(vec2i(down - p.size_y + p.stride_y, across - p.size_x + p.stride_x), vec2i());
    for (var row = first.x / p.stride_y; row < min(down / p.stride_y + 1, p.places_y); row++) {
        for (var column = first.y / p.stride_x; column < min(across / p.stride_x + 1, p.places_x); column++) {
            let at = ((sample * p.places_y + row) * p.places_x + column) * p.channels + i % p.channels;
            let position = f32((down - row * p.stride_y) * p.size_x + across - column * p.stride_x);",
    "}}",
];

fn area(window: &Window) -> usize {
    window.size[0] * window.size[1]
}

/// A kernel for a window that takes images of the shape `input` to those of `output`.
fn sliding(window: &Window, input: &[usize], output: &[usize]) -> Kernel {
    let kernel = Kernel::new().int("channels", input[1]).pair("image", [input[2], input[3]]);
    let kernel = kernel.pair("places", [output[2], output[3]]).pair("size", window.size);
    let kernel = kernel.pair("stride", window.stride).pair("padding", window.padding);
    kernel.float("share", (area(window) as f32).recip())
}

fn forward(site: &Site<'_>, window: &Window) -> Kernel {
    let [x] = site.inputs();
    let [y] = site.outputs();
    let kernel = sliding(window, &site.input(0).shape, &site.output().shape);
    kernel.reads("x", x).writes("y", y).turning(2 * area(window))
}

fn backward(site: &Site<'_>, window: &Window) -> Kernel {
    let [dy] = site.inputs();
    let [dx] = site.outputs();
    let places = &site.input(0).shape;
    let kernel = sliding(window, &site.output().shape, places);
    kernel.reads("dy", dy).writes("dx", dx).turning(2 * area(window).min(places[2] * places[3]))
}

pub(super) fn max(builder: &mut Builder, site: &Site<'_>, op: &ops::MaxPool) {
    let [_, argmax] = site.outputs();
    let [open, close] = UNDER_WINDOW;
    let body = format!(
        "var best = 0.0;
        var winner = -1.0;
        {open}
            let value = x(at);
            if winner < 0.0 || is_nan(value) || (value > best && !is_nan(best)) {{ best = value; winner = position; }}
        {close}
        set_y(i, best);
        set_argmax(i, winner);"
    );
    builder.launch(forward(site, &op.window).writes("argmax", argmax).for_each(site.output().size(), &body));
}

pub(super) fn max_gradient(builder: &mut Builder, site: &Site<'_>, op: &ops::MaxPoolGradient) {
    let [_, argmax] = site.inputs();
    let [open, close] = OVER_PIXEL;
    let body = format!(
        "var sum = 0.0; {open} if argmax(at) == position {{ sum += dy(at); }} {close} set_dx(i, sum);"
    );
    builder.launch(backward(site, &op.window).reads("argmax", argmax).for_each(site.output().size(), &body));
}

pub(super) fn average(builder: &mut Builder, site: &Site<'_>, op: &ops::AveragePool) {
    let input = &site.input(0).shape;
    let kernel = forward(site, &op.window);
    if op.window.size == input[2..] && op.window.padding == [0, 0] {
        let span = Span { outer: input[0], len: area(&op.window), inner: input[1] };
        let finish = "set_y(column, total.x * p.share);";
        return Reduction { span, combine: Combine::Sum, term: "return vec4f(x(i));", finish }
            .launch(builder, kernel.turning(0));
    }
    let [open, close] = UNDER_WINDOW;
    let body = format!("var sum = 0.0; {open} sum += x(at); {close} set_y(i, sum * p.share);");
    builder.launch(kernel.for_each(site.output().size(), &body));
}

pub(super) fn average_gradient(builder: &mut Builder, site: &Site<'_>, op: &ops::AveragePoolGradient) {
    let [open, close] = OVER_PIXEL;
    let body = format!("var sum = 0.0; {open} sum += dy(at); {close} set_dx(i, sum * p.share);");
    builder.launch(backward(site, &op.window).for_each(site.output().size(), &body));
}
