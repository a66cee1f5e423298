//! Convolution and pooling.

use fatwood_graph::{ValueId, Window, ops};
use fatwood_kernels::{self as kernels, ConvGradient, Image};

use super::step::{Site, Step, Unfit};
use crate::call::Call;

fn image(shape: &[usize]) -> Image {
    Image { channels: shape[1], height: shape[2], width: shape[3] }
}

fn window(window: Window) -> kernels::Window {
    kernels::Window::new(window.size, window.stride, window.padding)
}

/// The graph has checked all else that a kernel's constructor does.
fn too_large(window: Window, input: &[usize]) -> Unfit {
    format!("cannot slide {window} over an image of {}x{}: it has over 2³² values", input[2], input[3])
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
fn argmax(floats: &[f32], len: usize) -> &[u16] {
    &bytemuck::cast_slice(floats)[..len]
}

/// The same, to write. If there is none, it is empty.
fn argmax_mut(floats: &mut [f32], len: usize) -> &mut [u16] {
    bytemuck::cast_slice_mut(floats).get_mut(..len).unwrap_or_default()
}

fn gradient<'a>(call: &Call<'a>, dy: ValueId, pooled: Option<ValueId>) -> ConvGradient<'a> {
    let dy = call.read(dy);
    ConvGradient::new(dy, pooled.map_or(&[], |pooled| argmax(call.read(pooled), dy.len())))
}

pub(super) fn conv(site: &Site, op: &ops::Conv) -> Result<Step, Unfit> {
    let [x, weight] = site.inputs();
    let epilogue = site.node.epilogue;
    let kernel = conv_kernel(op, site.shape(x), site.output().shape[1], epilogue.pool)?.relu(site.has_relu());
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

pub(super) fn input_gradient(site: &Site, op: &ops::ConvInputGradient) -> Result<Step, Unfit> {
    let [weight, dy] = site.inputs();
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
    let pooled = site.node.inputs.get(2).copied();
    let kernel = conv_kernel(&op.conv, site.shape(x), site.shape(dy)[1], op.pool)?;
    let step = Step::new(move |call, [dw, ..]| {
        kernel.add_weight_gradient(call.cpu(), call.read(x), &gradient(call, dy, pooled), dw, None);
    });
    Ok(step.adding(0..1))
}

fn max_kernel(pool: Window, input: &[usize]) -> Result<kernels::MaxPool, Unfit> {
    kernels::MaxPool::new(image(input), window(pool)).ok_or_else(|| too_large(pool, input))
}

pub(super) fn max_pool(site: &Site, op: &ops::MaxPool) -> Result<Step, Unfit> {
    let [x] = site.inputs();
    let kernel = max_kernel(op.window, site.shape(x))?;
    Ok(Step::new(move |call, [y, pooled, _]| {
        kernel.forward(call.cpu(), call.read(x), y, argmax_mut(pooled, y.len()));
    }))
}

pub(super) fn max_pool_gradient(site: &Site, op: &ops::MaxPoolGradient) -> Result<Step, Unfit> {
    let [dy, pooled] = site.inputs();
    let kernel = max_kernel(op.window, &op.input)?;
    Ok(Step::new(move |call, [dx, ..]| {
        let dy = call.read(dy);
        kernel.backward(call.cpu(), dy, argmax(call.read(pooled), dy.len()), dx);
    }))
}

fn average_kernel(pool: Window, input: &[usize]) -> Result<kernels::AveragePool, Unfit> {
    kernels::AveragePool::new(image(input), window(pool)).ok_or_else(|| too_large(pool, input))
}

pub(super) fn average_pool(site: &Site, op: &ops::AveragePool) -> Result<Step, Unfit> {
    let [x] = site.inputs();
    let kernel = average_kernel(op.window, site.shape(x))?;
    Ok(Step::new(move |call, [y, ..]| kernel.forward(call.cpu(), call.read(x), y)))
}

pub(super) fn average_pool_gradient(site: &Site, op: &ops::AveragePoolGradient) -> Result<Step, Unfit> {
    let [dy] = site.inputs();
    let kernel = average_kernel(op.window, &op.input)?;
    Ok(Step::new(move |call, [dx, ..]| kernel.backward(call.cpu(), call.read(dy), dx)))
}
