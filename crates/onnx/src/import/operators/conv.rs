//! Convolution, and its transposition.

use fatwood_graph::ops::{self, Binary, Op};
use fatwood_graph::{Node, ValueId};

use super::Made;
use super::sliding::{Slide, as_images, from_images, setting, spatial, window};
use crate::import::builder::Builder;
use crate::import::fault::{require, unsupported};
use crate::import::integers::{self, Product};
use crate::import::reader::Reader;

pub(super) fn convolve(
    b: &mut Builder,
    node: &Reader,
    [mut x, weight]: [ValueId; 2],
    bias: Option<ValueId>,
) -> Made {
    node.ignore(&["kernel_shape"]);
    let rank = b.rank(x);
    let mut slides = Slide::over(node, &spatial(b, weight)?, &spatial(b, x)?)?;
    // TensorFlow's uneven padding comes as an operator of its own.
    while let Some(Node { op: Op::Pad(pad), inputs, .. }) = b.producer(x) {
        if pad.axis < 2 || pad.value != 0.0 {
            break;
        }
        slides[pad.axis - 2].before += pad.before;
        slides[pad.axis - 2].after += pad.after;
        x = inputs[0];
    }
    let conv = ops::Conv { window: window(&slides)?, groups: node.count("group", 1)? };
    let product = Product { window: Some(conv.window), x, weight, is_transposed: false, bias };
    if conv.groups == 1
        && let Some(y) = integers::product(b, product)?
    {
        return Ok(y);
    }
    let inputs = [as_images(b, x)?, as_images(b, weight)?];
    let y = b.add_biased(conv, &inputs, bias)?;
    from_images(b, y, rank)
}

pub(super) fn transpose(b: &mut Builder, node: &Reader) -> Made {
    node.ignore(&["kernel_shape"]);
    let x = node.input(0)?;
    let weight = node.input(1)?;
    let image = spatial(b, x)?;
    let mut slides = Slide::listed(node, &spatial(b, weight)?)?;
    require(slides.len() == image.len(), "needs a weight with as many axes as its input")?;
    let extra = setting(node, "output_padding", image.len(), 1, 0)?;
    let stated =
        node.ints("output_shape")?.map(|_| setting(node, "output_shape", image.len(), 1, 1)).transpose()?;
    let auto_pad = node.text("auto_pad", "NOTSET")?;

    // What the windows reach, less any padding, and then zeros for the places that are asked for beyond that.
    let groups = node.count("group", 1)?;
    let mut shape = vec![b.shape(x)[0], b.shape(weight)[1].saturating_mul(groups)];
    let mut beyond = Vec::new();
    for (axis, slide) in slides.iter_mut().enumerate() {
        let reached = (image[axis] - 1).saturating_mul(slide.stride).saturating_add(slide.reach() + 1);
        let whole = reached.saturating_add(extra[axis]);
        let covering = auto_pad.starts_with("SAME").then(|| image[axis].saturating_mul(slide.stride));
        let wanted = stated.as_ref().map(|stated| stated[axis]).or(covering);
        match (wanted, auto_pad) {
            (Some(wanted), _) => slide.share(whole.saturating_sub(wanted), auto_pad == "SAME_UPPER"),
            (None, "VALID") => slide.share(0, true),
            (None, "NOTSET" | "") => {}
            (None, other) => return Err(unsupported(format_args!("the auto_pad {other}"))),
        }
        let wanted = wanted.unwrap_or(whole.saturating_sub(slide.before + slide.after));
        let len =
            wanted.min(reached.saturating_add(slide.stride - 1).saturating_sub(slide.before + slide.after));
        shape.push(len);
        beyond.push(wanted - len);
    }
    let conv = ops::Conv { window: window(&slides)?, groups };
    if shape.len() == 3 {
        shape.insert(2, 1);
    }
    if slides.iter().zip(&extra).any(|(slide, &extra)| extra >= slide.stride && slide.after > 0) {
        return Err(unsupported("an output_padding of its stride or more"));
    }
    let inputs = [as_images(b, x)?, as_images(b, weight)?];
    let y = b.add(ops::ConvTranspose { conv, shape }, &inputs)?;
    let mut y = from_images(b, y, b.rank(x))?;
    for (axis, after) in beyond.into_iter().enumerate().filter(|&(_, after)| after > 0) {
        y = b.add(ops::Pad::zeros(2 + axis, 0, after), &[y])?;
    }
    let Some(bias) = node.optional(2) else { return Ok(y) };
    let bias = b.along(bias, 1, b.rank(y))?;
    b.binary(Binary::Add, y, bias)
}
