//! The layers of transformers.

use fatwood_graph::{ValueId, element_count, ops};
use fatwood_kernels::{self as kernels, Cpu, Image};

use super::layers::{affine, features, images};
use crate::error::Error;
use crate::params::{Fill, Init, join};
use crate::scope::Scope;
use crate::transformer::{Attention, LayerNorm, LayerScale, TokenPool, Tokens};

/// The first class token and positions, as in timm and transformers.
const EMBEDDING: Fill = Fill::Normal { deviation: 0.02 };

/// The batch, the number of tokens, and the features in each.
fn token_shape(g: &Scope, x: ValueId) -> Result<[usize; 3], Error> {
    let shape = g.shape(x);
    shape[..]
        .try_into()
        .map_err(|_| g.error(format!("needs tokens (T,D), but gets samples of {:?}", &shape[1..])))
}

pub(super) fn layer_norm(g: &mut Scope, layer: &LayerNorm, x: ValueId) -> Result<ValueId, Error> {
    let [weight, bias] = affine(g, features(g, x)?)?;
    g.node(ops::LayerNorm { epsilon: layer.epsilon }, &[x, weight, bias])
}

pub(super) fn layer_scale(g: &mut Scope, layer: &LayerScale, x: ValueId) -> Result<ValueId, Error> {
    let weight = g.param(&layer.key, &[features(g, x)?], Fill::Constant(layer.start))?;
    g.mul(x, weight)
}

pub(super) fn attention(g: &mut Scope, layer: &Attention, x: ValueId) -> Result<ValueId, Error> {
    let [.., width] = token_shape(g, x)?;
    if !width.is_multiple_of(layer.heads) {
        return Err(g.error(format!("cannot share {width} features among {} heads", layer.heads)));
    }
    // All weights come before all biases, so that three projections lie in the row just as one does. Joining them
    // then costs nothing.
    let outputs = width.saturating_mul(3 / layer.projections.len());
    let mut joined = |tensor: &str, shape: &[usize]| {
        let fill = Fill::new(Init::Uniform, width, outputs);
        let parts = layer.projections.iter().map(|name| g.param(&join(name, tensor), shape, fill));
        match parts.collect::<Result<Vec<_>, _>>()?[..] {
            [whole] => Ok(whole),
            ref parts => g.concat(parts, 0),
        }
    };
    let weight = joined("weight", &[outputs, width])?;
    let bias = layer.bias.then(|| joined("bias", &[outputs])).transpose()?;
    let qkv = g.linear(x, weight, bias)?;
    g.node(ops::Attention { heads: layer.heads }, &[qkv])
}

pub(super) fn tokens(g: &mut Scope, layer: &Tokens, x: ValueId) -> Result<ValueId, Error> {
    let (x, [batch, width, down, across]) = images(g, x)?;
    let grid = layer.grid.unwrap_or([down, across]);
    let cells = element_count(&grid).ok_or_else(|| g.error(format!("cannot have a grid of {grid:?}")))?;
    let mut param = |key: &str, unbatched: &[usize], batched: [usize; 3]| match layer.is_batched {
        true => g.param(key, &batched, EMBEDDING),
        false => g.param(key, unbatched, EMBEDDING).and_then(|value| g.reshape(value, &batched)),
    };
    let class = layer.has_class_token.then(|| param(&layer.keys[0], &[width], [1, 1, width])).transpose()?;
    let rows = usize::from(layer.has_class_token) + cells;
    let mut positions = param(&layer.keys[1], &[rows, width], [1, rows, width])?;
    if grid != [down, across] {
        positions = resample(g, positions, grid, [down, across])?;
    }
    let pixels = g.permute(x, &[0, 2, 3, 1])?;
    let patches = g.reshape(pixels, &[batch, down * across, width])?;
    let Some(class) = class else { return g.add(patches, positions) };
    let class = g.expand(class, &[batch, 1, width])?;
    let tokens = g.concat(&[class, patches], 1)?;
    g.add(tokens, positions)
}

/// Resamples the positions of the patches, one axis after the other. That of any class token stays.
fn resample(g: &mut Scope, positions: ValueId, from: [usize; 2], to: [usize; 2]) -> Result<ValueId, Error> {
    let [_, rows, width] = token_shape(g, positions)?;
    let first = rows - from[0] * from[1];
    let class = (first > 0).then(|| g.slice(positions, 1, 0..1)).transpose()?;
    let cells = g.slice(positions, 1, first..rows)?;
    let down = bicubic_matrix(g, from[0], to[0])?;
    let across = bicubic_matrix(g, from[1], to[1])?;

    let cells = g.reshape(cells, &[from[0], from[1] * width])?;
    let cells = g.matmul(down, cells)?;
    let cells = g.reshape(cells, &[to[0], from[1], width])?;
    let cells = g.matmul(across, cells)?;
    let cells = g.reshape(cells, &[1, to[0] * to[1], width])?;
    class.map_or(Ok(cells), |class| g.concat(&[class, cells], 1))
}

/// The matrix that resamples a column of `from` values to one of `to`: what that makes of the identity.
fn bicubic_matrix(g: &mut Scope, from: usize, to: usize) -> Result<ValueId, Error> {
    const MAX_SIDE: usize = 1 << 12;
    if from.max(to) > MAX_SIDE {
        return Err(
            g.error(format!("cannot resample positions for more than {MAX_SIDE} patches along a side"))
        );
    }
    let mut identity = vec![0.0; (1 + from) * from];
    identity[from..].iter_mut().step_by(from + 1).for_each(|diagonal| *diagonal = 1.0);
    let matrix = resampled_positions(&identity, [from, 1], [to, 1]);
    Ok(g.nodes().constant(&[to, from], &matrix[from..])?)
}

/// A table of positions, with the class token's first, for another grid of patches.
pub(crate) fn resampled_positions(table: &[f32], from: [usize; 2], [height, width]: [usize; 2]) -> Vec<f32> {
    let image = Image { height, width, channels: table.len() / (1 + from[0] * from[1]) };
    let zeros = vec![0.0; image.size()];
    let mut resampled = vec![0.0; image.channels + image.size()];
    let weights = [&zeros[..image.channels], table];
    kernels::Tokens::new(image, from).forward(&Cpu::with_threads(1), &zeros, weights, &mut resampled);
    resampled
}

pub(super) fn token_pool(g: &mut Scope, layer: TokenPool, x: ValueId) -> Result<ValueId, Error> {
    let [batch, tokens, width] = token_shape(g, x)?;
    let class = g.slice(x, 1, 0..1)?;
    match layer {
        TokenPool::Class => g.reshape(class, &[batch, width]),
        TokenPool::ClassAndMean if tokens < 2 => {
            Err(g.error("needs more tokens than the first, to take their mean"))
        }
        TokenPool::ClassAndMean => {
            let patches = g.slice(x, 1, 1..tokens)?;
            let mean = g.mean(patches, &[1])?;
            let both = g.concat(&[class, mean], 1)?;
            g.reshape(both, &[batch, 2 * width])
        }
    }
}
