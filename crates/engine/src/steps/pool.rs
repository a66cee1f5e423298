//! Pooling.

use fatwood_graph::{DType, Window, ops};
use fatwood_kernels as kernels;

use super::conv::{argmax, argmax_mut, image, too_large, window};
use super::step::{Site, Step, Unfit};

fn max_kernel(pool: Window, input: &[usize]) -> Result<kernels::MaxPool, Unfit> {
    kernels::MaxPool::new(image(input), window(pool)).ok_or_else(|| too_large(pool, input))
}

pub(super) fn max_pool(site: &Site, op: &ops::MaxPool) -> Result<Step, Unfit> {
    let [x] = site.inputs();
    let kernel = max_kernel(op.window, site.shape(x))?;
    let y_len = site.output().size();
    if matches!(site.output().dtype, DType::U8(_)) {
        let x_len = site.graph[x].size();
        return Ok(Step::new(move |call, [y, ..]| {
            let x = &bytemuck::cast_slice(call.read(x))[..x_len];
            kernel.forward_bytes(call.cpu(), x, &mut bytemuck::cast_slice_mut(y)[..y_len]);
        }));
    }
    let y = site.result();
    let is_argmax_read = site.graph.nodes().iter().any(|node| node.inputs.contains(&site.node.outputs[1]));
    let step = Step::new(move |call, [first, pooled, _]| {
        let argmax = is_argmax_read.then(|| argmax_mut(pooled, y_len));
        kernel.forward_mixed(call.cpu(), call.floats(x), call.output(y, first), argmax);
    });
    Ok(step.halving([x, y]))
}

pub(super) fn max_pool_gradient(site: &Site, op: &ops::MaxPoolGradient) -> Result<Step, Unfit> {
    let [dy, pooled] = site.inputs();
    let dx = site.result();
    let len = site.graph[dy].size();
    let kernel = max_kernel(op.window, &op.input)?;
    let step = Step::new(move |call, [first, ..]| {
        let argmax = argmax(call.read(pooled), len);
        kernel.backward_mixed(call.cpu(), call.floats(dy), argmax, call.output(dx, first));
    });
    Ok(step.halving([dy, dx]))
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
