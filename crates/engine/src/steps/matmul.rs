//! Linear layers, matrix products and attention.

use fatwood_graph::ops;
use fatwood_kernels as kernels;

use super::ending::EndingValues;
use super::step::{Site, Step, Unfit};

/// The most values in one sample of an attention's input.
const MAX_ATTENTION_SAMPLE: usize = u32::MAX as usize;

fn linear_kernel(weight: &[usize]) -> kernels::Linear {
    kernels::Linear::new(weight[1], weight[0])
}

/// For weights that change from pass to pass, which the kernel packs a piece at a time.
pub(super) fn linear(site: &Site) -> Step {
    let [x, weight] = site.inputs();
    let bias = site.node.epilogue.bias;
    let kernel = linear_kernel(site.shape(weight)).activation(site.activation());
    let values = EndingValues::of(site);
    let step = Step::new(move |call, [y, second, _]| {
        let bias = bias.map(|bias| call.read(bias));
        kernel.forward_with(
            call.cpu(),
            call.read(x),
            call.read(weight),
            bias,
            values.ending(call, second),
            y,
        );
    });
    step.over(values.addend)
}

pub(super) fn packed_linear(site: &Site) -> Step {
    let [x, weight] = site.inputs();
    let epilogue = site.node.epilogue;
    let kernel = linear_kernel(site.shape(weight)).activation(site.activation());
    let step = Step::new(move |call, [y, ..]| {
        let addend = epilogue.addend.map(|addend| call.read(addend));
        kernel.forward_packed(call.cpu(), call.read(x), &call.packed().linear, addend, false, y);
    });
    step.packing("linear", move |call, packed| {
        let scale = epilogue.scale.map(|scale| call.read(scale));
        kernel.pack(call.cpu(), call.read(weight), None, scale, &mut packed.linear);
        if let Some(bias) = epilogue.bias {
            kernel.pack_bias(call.read(bias), &mut packed.linear);
        }
    })
}

pub(super) fn input_gradient(site: &Site) -> Step {
    let [weight, dy] = site.inputs();
    let kernel = linear_kernel(site.shape(weight));
    let values = EndingValues::of(site);
    let step = Step::new(move |call, [dx, second, _]| {
        kernel.input_gradient_with(
            call.cpu(),
            call.read(weight),
            call.read(dy),
            values.ending(call, second),
            dx,
        );
    });
    step.over(values.addend)
}

pub(super) fn weight_gradient(site: &Site) -> Step {
    let [x, dy] = site.inputs();
    let kernel = linear_kernel(&site.output().shape);
    Step::new(move |call, [dw, ..]| {
        kernel.add_weight_gradient(call.cpu(), call.read(x), call.read(dy), dw, None)
    })
    .adding(0..1)
}

pub(super) fn matmul(site: &Site) -> Step {
    let [a, b] = site.inputs();
    let depth = site.width(a);
    let columns = site.width(b);
    let rows = site.shape(a)[site.shape(a).len() - 2];
    let size = [rows, depth, columns];
    Step::new(move |call, [y, ..]| kernels::matmul(call.cpu(), size, call.read(a), call.read(b), y))
}

pub(super) fn attention_kernel(op: &ops::Attention, qkv: &[usize]) -> Result<kernels::Attention, Unfit> {
    if qkv[1] * qkv[2] > MAX_ATTENTION_SAMPLE {
        return Err(format!("cannot attend to {} tokens: a sample has over 2³² values", qkv[1]));
    }
    Ok(kernels::Attention::new(qkv[1], op.heads, qkv[2] / 3 / op.heads))
}

pub(super) fn attention(site: &Site, op: &ops::Attention) -> Result<Step, Unfit> {
    let [qkv] = site.inputs();
    let kernel = attention_kernel(op, site.shape(qkv))?;
    Ok(Step::new(move |call, [y, ..]| kernel.forward(call.cpu(), call.read(qkv), y)))
}

pub(super) fn attention_gradient(site: &Site, op: &ops::AttentionGradient) -> Result<Step, Unfit> {
    let [qkv, dy] = site.inputs();
    let kernel = attention_kernel(&op.0, site.shape(qkv))?;
    Ok(Step::new(move |call, [dx, ..]| kernel.backward(call.cpu(), call.read(qkv), call.read(dy), dx)))
}
