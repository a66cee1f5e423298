//! Convolution, as a product of patches and weights for each group.
//!
//! Weights lie as in PyTorch, with their taps innermost, and are first rearranged to lie as the patches do. A depthwise
//! convolution has no product to speak of, and a thread computes each of its outputs.

use fatwood_graph::{Span, ops};

use super::Site;
use super::copy::arranged;
use super::product::{Factor, Output, Patches, Product, Runs, Size, Spacing, measure};
use super::reduce::{Combine, Reduction};
use crate::code::Builder;
use crate::kernel::{Element, Kernel};
use crate::slot::Slot;

/// A convolution from images of one shape to those of another.
struct Geometry<'a> {
    op: &'a ops::Conv,
    input: &'a [usize],
    output: &'a [usize],
}

impl Geometry<'_> {
    /// The input's channels in a group.
    fn inputs(&self) -> usize {
        self.input[1] / self.op.groups
    }

    fn outputs(&self) -> usize {
        self.output[1] / self.op.groups
    }

    fn taps(&self) -> usize {
        self.op.window.size[0] * self.op.window.size[1]
    }

    /// Of the output, in all samples.
    fn pixels(&self) -> usize {
        self.output[0] * self.output[2] * self.output[3]
    }

    fn is_depthwise(&self) -> bool {
        self.op.groups > 1 && self.inputs() == 1 && self.outputs() == 1
    }

    /// Those of the input.
    fn patches(&self) -> Patches {
        let window = self.op.window;
        Patches {
            image: [self.input[2], self.input[3]],
            channels: self.input[1],
            group: self.inputs(),
            places: [self.output[2], self.output[3]],
            stride: window.stride,
            taps: window.size,
            origin: window.padding.map(|padding| -(padding as i64)),
            spacing: window.dilation.map(|dilation| dilation as i64),
        }
    }
}

pub(super) fn forward(builder: &mut Builder, site: &Site<'_>, op: &ops::Conv) {
    let [x, weight] = site.inputs();
    let [y] = site.outputs();
    let conv = Geometry { op, input: &site.input(0).shape, output: &site.output().shape };
    let taps = conv.taps();
    let depth = taps * conv.inputs();
    let size = Size { batches: op.groups, rows: conv.pixels(), columns: conv.outputs(), depth };
    let output = Output::new(y, Spacing::even(conv.output[1]), Spacing::even(1), size.columns).ending(site);
    if conv.is_depthwise() {
        let weight = arranged(builder, weight, &[(taps, 1), (op.groups, taps)]);
        return depthwise(builder, [x, weight], conv.patches(), size, output);
    }
    let weight = arranged(builder, weight, &[(conv.output[1], depth), (taps, 1), (conv.inputs(), taps)]);
    // The gradient of a transposed convolution is a convolution.
    let a = Factor::patches(x, Runs::Depth, conv.patches()).measured(measure(builder, site, 0));
    let b = Factor::matrix(weight, Runs::Depth, depth).every(size.columns * depth);
    Product { size, a, b, output }.launch(builder);
}

/// The weights have the channels of one tap after those of another.
fn depthwise(builder: &mut Builder, [x, weight]: [Slot; 2], patches: Patches, size: Size, output: Output) {
    let kernel = output.putting(Kernel::new(), size, Element::Float).reads("weight", weight);
    let kernel =
        Factor::patches(x, Runs::Depth, patches).addressing(kernel, "a", [size.rows, 1], Element::Float);
    let kernel =
        kernel.int("channels", size.batches).pair("taps", patches.taps).pair("spacing", patches.spacing);
    let body = "
        let pixel = i / p.channels;
        let channel = i % p.channels;
        let corner = a_line(pixel, channel);
        var sum = 0.0;
        for (var row = 0; row < p.taps_y; row++) {
            for (var column = 0; column < p.taps_x; column++) {
                let down = row * p.spacing_y;
                let across = column * p.spacing_x;
                let tap = vec3i((down * p.width + across) * p.channels, down, across);
                sum = fma(a_take(corner + tap), weight((row * p.taps_x + column) * p.channels + channel), sum);
            }
        }
        put_one(channel, pixel, 0, sum);";
    let kernel = kernel.int("width", patches.image[1]).turning(3 * size.depth);
    builder.launch(kernel.for_each(size.rows * size.batches, body));
}

/// Along one axis, the input's places that leave one remainder by the stride. All get their gradient through the same
/// taps, so a stride wastes no work on the others.
#[derive(Clone, Copy)]
struct Phase {
    /// The first of them, and how many there are.
    first: usize,
    places: usize,
    /// The first of their taps, how many there are, and the step from one to the next.
    tap: usize,
    taps: usize,
    step: usize,
    /// The output that the first tap joins to the first place, and how far each further tap moves that.
    origin: i64,
    spacing: i64,
}

fn phases(conv: &Geometry<'_>, axis: usize) -> Vec<Phase> {
    let window = conv.op.window;
    let len = conv.input[2 + axis];
    let [stride, dilation, padding] =
        [window.stride, window.dilation, window.padding].map(|pair| pair[axis] as i64);
    let phase = |first: usize| {
        let reach = |tap: usize| first as i64 + padding - tap as i64 * dilation;
        let taps: Vec<_> = (0..window.size[axis]).filter(|&tap| reach(tap) % stride == 0).collect();
        let tap = taps.first().copied().unwrap_or(0);
        let step = taps.get(1).map_or(0, |second| second - tap);
        Phase {
            first,
            places: (len - first).div_ceil(window.stride[axis]),
            tap,
            taps: taps.len(),
            step,
            origin: reach(tap) / stride,
            spacing: -(step as i64) * dilation / stride,
        }
    };
    (0..len.min(window.stride[axis])).map(phase).collect()
}

/// Sends each element of `dy` back through the weights to the inputs under its window. `inputs` has the numbers of the
/// weights and of `dy` among the node's inputs.
pub(super) fn spread(builder: &mut Builder, site: &Site<'_>, op: &ops::Conv, inputs: [usize; 2]) {
    let [weight, dy] = inputs.map(|number| site.slot(site.node.inputs[number]));
    let [dx] = site.outputs();
    let conv = Geometry { op, input: &site.output().shape, output: &site.input(inputs[1]).shape };
    let &[samples, channels, height, width] = conv.input else { unreachable!("the shape rule has checked") };
    let largest = if conv.is_depthwise() { None } else { measure(builder, site, inputs[1]) };
    let across = phases(&conv, 1);
    for (y, x) in phases(&conv, 0).into_iter().flat_map(|y| across.iter().map(move |&x| (y, x))) {
        let patches = Patches {
            image: [conv.output[2], conv.output[3]],
            channels: conv.output[1],
            group: conv.outputs(),
            places: [y.places, x.places],
            stride: [1, 1],
            taps: [y.taps, x.taps],
            origin: [y.origin, x.origin],
            spacing: [y.spacing, x.spacing],
        };
        let depth = y.taps * x.taps * conv.outputs();
        let size =
            Size { batches: op.groups, rows: samples * y.places * x.places, columns: conv.inputs(), depth };
        let [down, right] = op.window.stride;
        let strides =
            [height * width, down.min(height) * width, right.min(width)].map(|pixels| pixels * channels);
        let rows = match op.window.stride {
            [1, 1] => Spacing::even(channels),
            _ => Spacing { lens: patches.places, strides },
        };
        let output = Output::new(dx, rows, Spacing::even(1), size.columns).ending(site);
        let output = output.at((y.first * width + x.first) * channels);

        let filter = conv.inputs() * conv.taps();
        let groups = (op.groups, conv.outputs() * filter);
        let taps = [(y.taps, y.step * op.window.size[1]), (x.taps, x.step)];
        let axes = match conv.is_depthwise() {
            true => vec![taps[0], taps[1], groups],
            false => vec![groups, taps[0], taps[1], (conv.outputs(), filter), (conv.inputs(), conv.taps())],
        };
        let first = weight.at(y.tap * op.window.size[1] + x.tap);
        // A stride beyond the window leaves some places with no tap.
        let weight = if depth == 0 { weight } else { arranged(builder, first, &axes) };
        if conv.is_depthwise() {
            depthwise(builder, [dy, weight], patches, size, output);
        } else {
            let a = Factor::patches(dy, Runs::Depth, patches).measured(largest);
            let b = Factor::matrix(weight, Runs::Outer, size.columns).every(depth * size.columns);
            Product { size, a, b, output }.launch(builder);
        }
    }
}

pub(super) fn weight_gradient(builder: &mut Builder, site: &Site<'_>, op: &ops::Conv) {
    let [x, dy] = site.inputs();
    let [dw] = site.outputs();
    let conv = Geometry { op, input: &site.input(0).shape, output: &site.input(1).shape };
    let taps = conv.taps();
    let patches = Factor::patches(x, Runs::Outer, conv.patches());
    if conv.is_depthwise() {
        let kernel = patches.addressing(Kernel::new(), "a", [conv.pixels(), taps], Element::Float);
        let span = Span { outer: taps, len: conv.pixels(), inner: op.groups };
        let term =
            "return vec4f(dy(along * p.channels + inner) * a_take(a_line(along, inner) + a_run(outer)));";
        let finish = "give_dw(column % p.channels * p.a_len + column / p.channels, total.x);";
        return Reduction { span, combine: Combine::Sum, term, finish }
            .launch(builder, kernel.reads("dy", dy).gives("dw", dw).int("channels", op.groups));
    }
    let filter = taps * conv.inputs();
    let size = Size { batches: op.groups, rows: conv.outputs(), columns: filter, depth: conv.pixels() };
    let columns = if taps == 1 {
        Spacing::even(1)
    } else {
        Spacing { lens: [1, conv.inputs()], strides: [1, 0, taps] }
    };
    let output = Output::new(dw, Spacing::even(filter), columns, size.rows * filter);
    let a =
        Factor::matrix(dy, Runs::Outer, conv.output[1]).every(size.rows).measured(measure(builder, site, 1));
    let b = patches.measured(measure(builder, site, 0));
    Product { size, a, b, output }.launch(builder);
}
