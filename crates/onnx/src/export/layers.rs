//! Each kind of layer as ONNX's operators.

use fatwood_nn::{LayerInfo, LayerKind, TokenPool, WindowInfo};

use super::builder::Attribute::{self, Float, Int, Ints};
use super::builder::{Batch, Builder};
use super::transformer;
use crate::error::{Error, ErrorKind};

pub(super) fn chain(graph: &mut Builder, input: Batch, layers: &[LayerInfo]) -> Result<Batch, Error> {
    layers.iter().try_fold(input, |batch, layer| add(graph, batch, layer))
}

fn add(graph: &mut Builder, input: Batch, layer: &LayerInfo) -> Result<Batch, Error> {
    let name = match &layer.kind {
        LayerKind::Dropout { .. } | LayerKind::Flatten => {
            return Ok(graph.reshape(input, &layer.output_shape));
        }
        LayerKind::Relu => {
            let input = graph.reshape(input, &layer.output_shape);
            graph.op("Relu", &[&input.name], &[])
        }
        LayerKind::Gelu => {
            let input = graph.reshape(input, &layer.output_shape);
            transformer::gelu(graph, &input.name)
        }
        &LayerKind::Linear { bias, .. } => linear(graph, &input, &layer.name, bias)?,
        &LayerKind::Conv2d { window, bias, .. } => {
            let image = image(graph, input);
            with_tensors(graph, "Conv", &image, &layer.name, weights(bias), &sliding(window))?
        }
        &LayerKind::MaxPool2d(window) => {
            let image = image(graph, input);
            graph.op("MaxPool", &[&image.name], &sliding(window))
        }
        &LayerKind::AvgPool2d(window) => {
            let (image, padding) = (image(graph, input), [("count_include_pad", Int(1))]);
            graph.op("AveragePool", &[&image.name], &[&sliding(window)[..], &padding].concat())
        }
        LayerKind::GlobalAvgPool => {
            let image = image(graph, input);
            graph.op("GlobalAveragePool", &[&image.name], &[])
        }
        &LayerKind::BatchNorm { epsilon, .. } => {
            let (image, tensors) = (image(graph, input), ["weight", "bias", "running_mean", "running_var"]);
            let name = with_tensors(
                graph,
                "BatchNormalization",
                &image,
                &layer.name,
                &tensors,
                &[("epsilon", Float(epsilon))],
            )?;
            return Ok(graph.reshape(Batch { name, ..image }, &layer.output_shape));
        }
        &LayerKind::LayerNorm { epsilon, .. } => {
            let epsilon = [("epsilon", Float(epsilon))];
            with_tensors(graph, "LayerNormalization", &input, &layer.name, weights(true), &epsilon)?
        }
        LayerKind::LayerScale { weight, .. } => {
            let weight = graph.weight(weight.clone())?;
            graph.op("Mul", &[&input.name, &weight], &[])
        }
        LayerKind::Attention { heads, bias, projections, .. } => {
            transformer::attention(graph, &input, *heads, *bias, projections)?
        }
        LayerKind::Tokens { table, .. } => transformer::tokens(graph, input, table, &layer.output_shape),
        &LayerKind::TokenPool(pool @ (TokenPool::Class | TokenPool::ClassAndMean)) => {
            let pooled = transformer::pool(graph, &input, pool == TokenPool::ClassAndMean);
            graph.reshape(pooled, &layer.output_shape).name
        }
        LayerKind::Residual { main, shortcut, .. } => {
            let (main, shortcut) = (chain(graph, input.clone(), main)?, chain(graph, input, shortcut)?);
            let [main, shortcut] = [main, shortcut].map(|branch| graph.reshape(branch, &layer.output_shape));
            graph.op("Add", &[&main.name, &shortcut.name], &[])
        }
        kind => {
            let fault = format!("the layer `{}` cannot be exported: {kind:?}", layer.name);
            return Err(Error::new(ErrorKind::Unsupported, fault));
        }
    };
    Ok(Batch { name, shape: layer.output_shape.clone() })
}

/// The linear layer `name`, on the last axis.
pub(super) fn linear(graph: &mut Builder, input: &Batch, name: &str, bias: bool) -> Result<String, Error> {
    if input.shape.len() == 1 {
        return with_tensors(graph, "Gemm", input, name, weights(bias), &[("transB", Int(1))]);
    }
    // Runtimes transpose a constant once, as they load the file.
    let weight = graph.weight(key(name, "weight"))?;
    let weight = graph.transpose(&weight, &[1, 0]);
    let product = graph.op("MatMul", &[&input.name, &weight], &[]);
    if !bias {
        return Ok(product);
    }
    let bias = graph.weight(key(name, "bias"))?;
    Ok(graph.op("Add", &[&product, &bias], &[]))
}

fn key(layer: &str, tensor: &str) -> String {
    if layer.is_empty() { tensor.into() } else { format!("{layer}.{tensor}") }
}

fn weights(bias: bool) -> &'static [&'static str] {
    if bias { &["weight", "bias"] } else { &["weight"] }
}

/// An operator on `input` and some of the layer's tensors.
fn with_tensors(
    graph: &mut Builder,
    op: &str,
    input: &Batch,
    layer: &str,
    tensors: &[&str],
    attributes: &[(&str, Attribute)],
) -> Result<String, Error> {
    let keys =
        tensors.iter().map(|tensor| graph.weight(key(layer, tensor))).collect::<Result<Vec<_>, _>>()?;
    let inputs: Vec<_> = [&input.name].into_iter().chain(&keys).map(String::as_str).collect();
    Ok(graph.op(op, &inputs, attributes))
}

/// Gives grey samples of H,W their channel axis.
fn image(graph: &mut Builder, input: Batch) -> Batch {
    match input.shape[..] {
        [height, width] => graph.reshape(input, &[1, height, width]),
        _ => input,
    }
}

fn sliding(window: WindowInfo) -> [(&'static str, Attribute); 3] {
    [
        ("kernel_shape", Ints(window.size.into())),
        ("strides", Ints(window.stride.into())),
        ("pads", Ints(window.padding.repeat(2))),
    ]
}
