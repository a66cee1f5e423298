//! Convolution.

use fatwood_graph::{ValueId, Window, ops};
use fatwood_kernels::{self as kernels, ConvGradient, GroupedConv, Image};

use super::step::{Site, Step, Unfit};
use crate::call::Call;

pub(super) fn image(shape: &[usize]) -> Image {
    Image { channels: shape[1], height: shape[2], width: shape[3] }
}

pub(super) fn window(window: Window) -> kernels::Window {
    kernels::Window::new(window.size, window.stride, window.padding)
}

/// The graph has checked all else that a kernel's constructor does.
pub(super) fn too_large(window: Window, input: &[usize]) -> Unfit {
    format!("cannot slide {window} over an image of {}x{}: it has over 2³² values", input[2], input[3])
}

/// Whether the fastest kernel can do it.
pub(super) fn is_plain(op: &ops::Conv) -> bool {
    op.groups == 1 && op.window.is_plain()
}

fn grouped_kernel(op: &ops::Conv, input: &[usize], output: &[usize]) -> Result<GroupedConv, Unfit> {
    GroupedConv::new(image(input), image(output), op.groups, window(op.window), op.window.dilation)
        .ok_or_else(|| too_large(op.window, input))
}

fn conv_kernel(
    op: &ops::Conv,
    input: &[usize],
    outputs: usize,
    pool: Option<Window>,
) -> Result<kernels::Conv, Unfit> {
    let conv = kernels::Conv::new(image(input), outputs, window(op.window));
    let pooled = conv.and_then(|conv| match pool {
        Some(pool) => conv.with_pool(&kernels::MaxPool::new(conv.output(), window(pool))?),
        None => Some(conv),
    });
    pooled.ok_or_else(|| too_large(op.window, input))
}

/// An argmax of `len` elements, in the floats that hold it.
pub(super) fn argmax(floats: &[f32], len: usize) -> &[u16] {
    &bytemuck::cast_slice(floats)[..len]
}

/// The same, to write. If there is none, it is empty.
pub(super) fn argmax_mut(floats: &mut [f32], len: usize) -> &mut [u16] {
    bytemuck::cast_slice_mut(floats).get_mut(..len).unwrap_or_default()
}

fn gradient<'a>(call: &Call<'a>, dy: ValueId, pooled: Option<ValueId>) -> ConvGradient<'a> {
    let dy = call.read(dy);
    ConvGradient::new(dy, pooled.map_or(&[], |pooled| argmax(call.read(pooled), dy.len())))
}

pub(super) fn conv(site: &Site, op: &ops::Conv) -> Result<Step, Unfit> {
    let [x, weight] = site.inputs();
    let epilogue = site.node.epilogue;
    if !is_plain(op) {
        return grouped(site, op);
    }
    let kernel = conv_kernel(op, site.shape(x), site.output().shape[1], epilogue.pool)?;
    let kernel = kernel.activation(site.activation());
    let step = Step::new(move |call, [y, pooled, _]| {
        let packed = &call.packed().conv;
        match epilogue.addend {
            Some(addend) => kernel.forward_adding(call.cpu(), call.read(x), packed, call.read(addend), y),
            None => kernel.forward(call.cpu(), call.read(x), packed, y, argmax_mut(pooled, y.len())),
        }
    });
    let form = if kernel.is_winograd() { "Winograd" } else { "direct" };
    Ok(step.packing(form, move |call, packed| {
        let scale = epilogue.scale.map(|scale| call.read(scale));
        let bias = epilogue.bias.map(|bias| call.read(bias));
        kernel.pack(call.cpu(), call.read(weight), scale, bias, &mut packed.conv);
    }))
}

fn grouped(site: &Site, op: &ops::Conv) -> Result<Step, Unfit> {
    let [x, weight] = site.inputs();
    let epilogue = site.node.epilogue;
    let kernel = grouped_kernel(op, site.shape(x), &site.output().shape)?.activation(site.activation());
    let step =
        Step::new(move |call, [y, ..]| kernel.forward(call.cpu(), call.read(x), &call.packed().conv, y));
    Ok(step.packing(format!("{} groups", op.groups), move |call, packed| {
        let scale = epilogue.scale.map(|scale| call.read(scale));
        let bias = epilogue.bias.map(|bias| call.read(bias));
        kernel.pack(call.cpu(), call.read(weight), scale, bias, &mut packed.conv);
    }))
}

pub(super) fn transpose(site: &Site, op: &ops::ConvTranspose) -> Result<Step, Unfit> {
    let [x, weight] = site.inputs();
    spread(site, &op.as_gradient(), weight, x)
}

pub(super) fn input_gradient(site: &Site, op: &ops::ConvInputGradient) -> Result<Step, Unfit> {
    let [weight, dy] = site.inputs();
    spread(site, op, weight, dy)
}

/// Sends each element of `dy` back through the weights to the inputs under its window.
fn spread(site: &Site, op: &ops::ConvInputGradient, weight: ValueId, dy: ValueId) -> Result<Step, Unfit> {
    if !is_plain(&op.conv) {
        let kernel = grouped_kernel(&op.conv, &op.input, site.shape(dy))?;
        return Ok(Step::new(move |call, [dx, ..]| {
            kernel.input_gradient(call.cpu(), call.read(weight), call.read(dy), dx);
        }));
    }
    let pooled = site.node.inputs.get(2).copied();
    let addend = site.node.epilogue.addend;
    let kernel = conv_kernel(&op.conv, &op.input, site.shape(dy)[1], op.pool)?;
    let step = Step::new(move |call, [dx, ..]| {
        if let Some(addend) = addend {
            call.start_from(addend, dx);
        }
        kernel.input_gradient(
            call.cpu(),
            call.read(weight),
            &gradient(call, dy, pooled),
            dx,
            addend.is_some(),
        );
    });
    Ok(step.over(addend))
}

pub(super) fn weight_gradient(site: &Site, op: &ops::ConvWeightGradient) -> Result<Step, Unfit> {
    let [x, dy] = site.inputs();
    if !is_plain(&op.conv) {
        let kernel = grouped_kernel(&op.conv, site.shape(x), site.shape(dy))?;
        let step = Step::new(move |call, [dw, ..]| {
            kernel.add_weight_gradient(call.cpu(), call.read(x), call.read(dy), dw)
        });
        return Ok(step.adding(0..1));
    }
    let pooled = site.node.inputs.get(2).copied();
    let kernel = conv_kernel(&op.conv, site.shape(x), site.shape(dy)[1], op.pool)?;
    let step = Step::new(move |call, [dw, ..]| {
        kernel.add_weight_gradient(call.cpu(), call.read(x), &gradient(call, dy, pooled), dw, None);
    });
    Ok(step.adding(0..1))
}
