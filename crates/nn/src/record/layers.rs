//! The layers of perceptrons and convolutional networks.

use fatwood_graph::{Layout, ValueId, Window, ops};

use crate::error::Error;
use crate::layers::{AvgPool2d, BatchNorm, Conv2d, Dropout, Linear, MaxPool2d};
use crate::params::{Fill, Init};
use crate::scope::{Measured, RunningValues, Scope, Stream};

/// The streams of dropout within modules start here, far above those of a list of layers.
const MODULE_STREAMS: u64 = 1 << 32;

/// `x` as N,C,H,W. Outside a module, a sample with two axes is a grey image.
pub(super) fn images(g: &mut Scope, x: ValueId) -> Result<(ValueId, [usize; 4]), Error> {
    let shape = match g.shape(x)[..] {
        [batch, height, width] if !g.place.in_module => [batch, 1, height, width],
        [batch, channels, height, width] => [batch, channels, height, width],
        ref other => {
            let wanted = if g.place.in_module { "C,H,W" } else { "C,H,W or H,W" };
            return Err(g.error(format!("needs images ({wanted}), but gets samples of {:?}", &other[1..])));
        }
    };
    Ok((g.reshape(x, &shape)?, shape))
}

/// The length of the last axis. Outside a module, an image is refused: a missing `Flatten` is the likelier meaning.
pub(super) fn features(g: &Scope, x: ValueId) -> Result<usize, Error> {
    match &g.shape(x)[1..] {
        &[features] | &[_, features] => Ok(features),
        &[.., features] if g.place.in_module => Ok(features),
        other => {
            Err(g.error(format!("needs flat samples or tokens, but gets {other:?}; put a Flatten before it")))
        }
    }
}

/// Declares a normalization's weight and bias.
pub(super) fn affine(g: &mut Scope, channels: usize) -> Result<[ValueId; 2], Error> {
    Ok([
        g.param("weight", &[channels], Fill::Constant(1.0))?,
        g.param("bias", &[channels], Fill::Constant(0.0))?,
    ])
}

pub(super) fn linear(g: &mut Scope, layer: &Linear, x: ValueId) -> Result<ValueId, Error> {
    let inputs = features(g, x)?;
    let fill = Fill::new(Init::Uniform, inputs, layer.outputs);
    let weight = g.param("weight", &[layer.outputs, inputs], fill)?;
    let bias = layer.bias.then(|| g.param("bias", &[layer.outputs], fill)).transpose()?;
    g.linear(x, weight, bias)
}

pub(super) fn conv(g: &mut Scope, layer: &Conv2d, x: ValueId) -> Result<ValueId, Error> {
    let (x, shape) = images(g, x)?;
    let groups = layer.groups;
    if !shape[1].is_multiple_of(groups) {
        return Err(g.error(format!("cannot part {} channels into {groups} groups", shape[1])));
    }
    let inputs = shape[1] / groups;
    let [height, width] = layer.slide.size;
    let taps = height.saturating_mul(width);
    let fill = |init| Fill::new(init, taps.saturating_mul(inputs), taps.saturating_mul(layer.channels));
    let weight = g.param("weight", &[layer.channels, inputs, height, width], fill(layer.init))?;
    let bias = layer.bias.then(|| g.param("bias", &[layer.channels], fill(Init::Uniform))).transpose()?;
    Ok(g.nodes().add_biased(ops::Conv { window: layer.window(&shape), groups }, &[x, weight], bias)?)
}

pub(super) fn max_pool(g: &mut Scope, layer: &MaxPool2d, x: ValueId) -> Result<ValueId, Error> {
    let (x, _) = images(g, x)?;
    g.node(ops::MaxPool { window: layer.slide }, &[x])
}

pub(super) fn average_pool(g: &mut Scope, layer: &AvgPool2d, x: ValueId) -> Result<ValueId, Error> {
    let (x, _) = images(g, x)?;
    g.node(ops::AveragePool { window: layer.slide }, &[x])
}

pub(super) fn global_average_pool(g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
    let (x, [.., height, width]) = images(g, x)?;
    g.node(ops::AveragePool { window: Window::new([height, width], [1, 1], [0, 0]) }, &[x])
}

pub(super) fn flatten(g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
    let shape = g.shape(x);
    g.reshape(x, &[shape[0], shape[1..].iter().product()])
}

pub(super) fn batch_norm(g: &mut Scope, layer: &BatchNorm, x: ValueId) -> Result<ValueId, Error> {
    let BatchNorm { epsilon, momentum } = *layer;
    let rank = g.shape(x).len();
    let x = if rank == 2 || rank > 2 && g.place.in_module { x } else { images(g, x)?.0 };
    if !(epsilon > 0.0 && (0.0..=1.0).contains(&momentum)) {
        return Err(g.error(format!("needs an epsilon above 0 and a momentum from 0 to 1: {layer:?}")));
    }
    let channels = g.shape(x)[1];
    let trained = g.trained;
    let [weight, bias] = affine(g, channels)?;
    let running = g.running(channels)?;
    if g.trained == trained {
        return g.node(ops::RunningNorm { epsilon }, &[x, weight, bias, running.mean, running.variance]);
    }
    let [y, mean, variance] = g.nodes().add_with_outputs(ops::BatchNorm { epsilon }, &[x, weight, bias])?;
    let count = g.graph[x].size() / channels;
    g.measured.push(Measured { values: RunningValues { mean, variance, ..running }, count, momentum });
    Ok(y)
}

pub(super) fn dropout(g: &mut Scope, layer: &Dropout, x: ValueId) -> Result<ValueId, Error> {
    let Dropout { probability } = *layer;
    if !(0.0..=1.0).contains(&probability) {
        return Err(g.error(format!("needs a probability from 0 to 1, not {probability}")));
    }
    if !g.is_training() {
        return Ok(x);
    }
    let listed = if g.place.in_module { None } else { g.streams.next() };
    let Stream { number, order } = listed.unwrap_or_else(|| {
        g.dropouts += 1;
        let rank = g.shape(x).len();
        let order = if rank == 4 { Layout::channels_last(rank) } else { Layout::plain(rank) };
        Stream { number: MODULE_STREAMS + g.dropouts, order }
    });
    g.node(ops::Dropout { probability, stream: number, order }, &[x])
}
