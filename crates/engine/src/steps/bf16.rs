//! Convolutions, linear layers and attention in bf16.

use fatwood_graph::ops::{self, Backward, Op};
use fatwood_kernels::{Bf16Attention, Bf16Conv};

use super::conv::{image, is_plain, window};
use super::ending::EndingValues;
use super::matmul::attention_kernel;
use super::step::{Site, Step};

/// The kernel for a node that is a product with weights or a gradient of one, if bf16 was asked for and is faster.
pub(super) fn product_kernel(site: &Site) -> Option<Bf16Conv> {
    let shape = |input: usize| site.shape(site.node.inputs[input]);
    let conv = |op: &ops::Conv, input: &[usize], outputs: usize| {
        is_plain(op).then(|| Bf16Conv::new(site.isa, image(input), outputs, window(op.window))).flatten()
    };
    let linear = |weight: &[usize]| Bf16Conv::linear(site.isa, weight[1], weight[0]);
    match &site.node.op {
        Op::Conv(op) if site.node.epilogue.pool.is_none() => conv(op, shape(0), shape(1)[0]),
        Op::Linear(_) => linear(shape(1)),
        Op::Backward(op) => match op {
            Backward::ConvInputGradient(op) if op.pool.is_none() => conv(&op.conv, &op.input, shape(1)[1]),
            Backward::ConvWeightGradient(op) if op.pool.is_none() => conv(&op.conv, shape(0), shape(1)[1]),
            Backward::LinearInputGradient(_) => linear(shape(0)),
            Backward::LinearWeightGradient(_) => linear(&site.output().shape),
            _ => None,
        },
        _ => None,
    }
}

/// The step for a node that bf16 speeds up.
pub(super) fn bind(site: &Site) -> Option<Step> {
    let attention =
        |op| Bf16Attention::new(site.isa, attention_kernel(op, site.shape(site.node.inputs[0])).ok()?);
    Some(match &site.node.op {
        Op::Attention(op) => attention_forward(site, attention(op)?),
        Op::Backward(Backward::AttentionGradient(op)) => attention_gradient(site, attention(&op.0)?),
        Op::Backward(Backward::ConvInputGradient(_) | Backward::LinearInputGradient(_)) => {
            input_gradient(site, product_kernel(site)?)
        }
        Op::Backward(_) => weight_gradient(site, product_kernel(site)?),
        _ => forward(site, product_kernel(site)?),
    })
}

fn forward(site: &Site, kernel: Bf16Conv) -> Step {
    let [x, weight] = site.inputs();
    let y = site.result();
    let epilogue = site.node.epilogue;
    let values = EndingValues::of(site);
    let kernel = kernel.activation(site.activation());
    let step = Step::new(move |call, [first, second, _]| {
        let ending = values.ending(call, second);
        kernel.forward(call.cpu(), call.floats(x), &call.packed().conv, ending, call.output(y, first));
    });
    let form = if kernel.is_winograd() { "Winograd bf16" } else { "bf16" };
    step.rounding([x]).halving(values.all().chain([y])).over(values.addend).packing(
        form,
        move |call, packed| {
            let scale = epilogue.scale.map(|scale| call.read(scale));
            let bias = epilogue.bias.map(|bias| call.read(bias));
            kernel.pack(call.cpu(), call.read(weight), scale, bias, &mut packed.conv);
        },
    )
}

fn input_gradient(site: &Site, kernel: Bf16Conv) -> Step {
    let [weight, dy] = site.inputs();
    let dx = site.result();
    let values = EndingValues::of(site);
    let step = Step::new(move |call, [first, second, _]| {
        let ending = values.ending(call, second);
        kernel.input_gradient(
            call.cpu(),
            call.floats(dy),
            &call.packed().conv,
            ending,
            call.output(dx, first),
        );
    });
    let step = step.rounding([dy]).halving(values.all().chain([dx])).over(values.addend);
    let form = if kernel.is_winograd() { "flipped Winograd bf16" } else { "flipped bf16" };
    step.packing(form, move |call, packed| {
        kernel.pack_flipped(call.cpu(), call.read(weight), &mut packed.conv);
    })
}

fn weight_gradient(site: &Site, kernel: Bf16Conv) -> Step {
    let [x, dy] = site.inputs();
    let step = Step::new(move |call, [dw, ..]| {
        kernel.add_weight_gradient(call.cpu(), call.floats(x), call.floats(dy), dw)
    });
    step.rounding([x, dy]).adding(0..1)
}

fn attention_forward(site: &Site, kernel: Bf16Attention) -> Step {
    let [qkv] = site.inputs();
    let y = site.result();
    let step = Step::new(move |call, [first, ..]| {
        kernel.forward(call.cpu(), call.floats(qkv), call.output(y, first))
    });
    step.rounding([qkv]).halving([y])
}

fn attention_gradient(site: &Site, kernel: Bf16Attention) -> Step {
    let [qkv, dy] = site.inputs();
    let dx = site.result();
    let step = Step::new(move |call, [first, ..]| {
        kernel.backward(call.cpu(), call.floats(qkv), call.floats(dy), call.output(dx, first));
    });
    step.rounding([qkv, dy]).halving([dx])
}
