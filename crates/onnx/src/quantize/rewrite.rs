//! The nodes of the quantized file, for any choice of layers.
//!
//! A layer's input is rounded for that layer alone. Along a trunk of convolutions, additions and poolings, results are
//! rounded for all their readers, so that a runtime can keep them as bytes.

use std::collections::{HashMap, HashSet};

use fatwood_graph::ops::Levels;
use fatwood_nn::{Cpu, OnnxAttribute};
use ndarray::{Array1, ArrayViewD, Axis};
use rten_onnx::onnx::{DataType, NodeProto};

use super::draft::{Constants, Draft, float_bytes, operator};
use super::layers::{Weights, magnitudes, scaled};
use super::ranges::Histogram;
use super::trials::Trials;
use crate::error::{Error, ErrorKind};
use crate::export::attribute;

/// The first set of operators that allows a scale for each output.
const PER_AXIS_OPSET: i64 = 13;
/// A bias must fit 32 bits, with room for the sum.
const MAX_BIAS: f32 = (1 << 30) as f32;

pub(super) struct Rewriter {
    floats: Vec<NodeProto>,
    pub layers: Vec<Layer>,
    /// For each node, the value after it and any ReLU, if a trunk may go on there.
    tails: Vec<Option<String>>,
    /// The `QuantizeLinear` and `DequantizeLinear` of each value that may be rounded.
    roundings: HashMap<String, [NodeProto; 2]>,
}

pub(super) struct Layer {
    pub name: String,
    /// For one batch.
    pub multiplications: f64,
    node: usize,
    /// The `DequantizeLinear` of its weight, and of any bias.
    restorations: Vec<NodeProto>,
}

impl Rewriter {
    /// Finds the layers and their ranges, and stores in `draft` the tensors that any choice of them needs.
    pub(super) fn calibrate(
        draft: &mut Draft,
        constants: &Constants,
        cpu: &Cpu,
        samples: ArrayViewD<'_, f32>,
    ) -> Result<Self, Error> {
        let floats = draft.graph.node.clone();
        let found = floats
            .iter()
            .enumerate()
            .filter_map(|(index, node)| Some((index, Weights::of(node, constants)?)));
        let found: Vec<_> = found.collect();
        if found.is_empty() {
            let fault = "it has no convolution or linear layer in f32 that could be quantized";
            return Err(Error::new(ErrorKind::Unsupported, fault));
        }
        let tails = tails(draft);
        let trunk = trunk(&floats, &tails, &found.iter().map(|&(index, _)| index).collect());
        let inputs = found.iter().map(|&(index, _)| &floats[index].input[0][..]);
        let mut rounded: Vec<&str> = inputs.chain(trunk.keys().copied()).collect();
        rounded.sort_unstable();
        rounded.dedup();

        // A layer's output is watched for its size alone.
        let outputs = found.iter().map(|&(index, _)| &floats[index].output[0][..]);
        let watched: Vec<_> = rounded.iter().copied().chain(outputs).collect();
        let mut histograms = vec![Histogram::new(); rounded.len()];
        let mut sizes = vec![0; found.len()];
        Trials::new(draft, cpu)?.watch(&floats, &watched, samples, |number, numbers| {
            match histograms.get_mut(number) {
                Some(histogram) => histogram.add(numbers.as_slice().unwrap_or_default().iter().copied()),
                None => sizes[number - rounded.len()] = numbers.len(),
            }
        })?;
        let own: HashMap<_, _> =
            rounded.iter().copied().zip(histograms.iter().map(Histogram::levels)).collect();
        let levels = |name: &str| own[trunk.get(name).copied().unwrap_or(name)];

        let roundings =
            rounded.iter().map(|&name| (name.into(), rounding(draft, name, levels(name)))).collect();
        let layer = |(&(index, weights), size): (&(usize, Weights), usize)| {
            let node: &NodeProto = &floats[index];
            Layer {
                name: node.input[1]
                    .trim_end_matches('_')
                    .trim_end_matches(".folded")
                    .trim_end_matches(".weight")
                    .into(),
                multiplications: (weights.weight.len() / weights.weight.len_of(Axis(weights.axis))) as f64
                    * size as f64,
                node: index,
                restorations: restorations(draft, node, weights, levels(&node.input[0])),
            }
        };
        let layers = found.iter().zip(sizes).map(layer).collect();
        Ok(Self { layers, roundings, tails, floats })
    }

    /// The part of the layers' multiplications that the `chosen` ones do.
    pub(super) fn share(&self, chosen: &[bool]) -> f64 {
        let own = self
            .layers
            .iter()
            .zip(chosen)
            .filter(|(_, is_chosen)| **is_chosen)
            .map(|(layer, _)| layer.multiplications);
        own.sum::<f64>() / self.layers.iter().map(|layer| layer.multiplications).sum::<f64>()
    }

    /// The graph's nodes, with the `chosen` layers in integers.
    pub(super) fn nodes(&self, chosen: &[bool]) -> Vec<NodeProto> {
        let chosen = self.layers.iter().zip(chosen).filter(|(_, is_chosen)| **is_chosen);
        let chosen: HashMap<_, _> = chosen.map(|(layer, _)| (layer.node, layer)).collect();
        let trunk = trunk(&self.floats, &self.tails, &chosen.keys().copied().collect());
        let mut written = HashSet::new();
        let mut nodes = Vec::new();
        for (index, original) in self.floats.iter().enumerate() {
            let mut node = original.clone();
            for (place, input) in original.input.iter().enumerate() {
                if trunk.contains_key(&input[..]) || place == 0 && chosen.contains_key(&index) {
                    let rounding = &self.roundings[input];
                    if written.insert(input) {
                        nodes.extend_from_slice(rounding);
                    }
                    node.input[place].clone_from(&rounding[1].output[0]);
                }
            }
            for (input, restoration) in node
                .input
                .iter_mut()
                .skip(1)
                .zip(chosen.get(&index).map_or(&[][..], |layer| &layer.restorations))
            {
                input.clone_from(&restoration.output[0]);
                nodes.push(restoration.clone());
            }
            nodes.push(node);
        }
        nodes
    }
}

fn tails(draft: &Draft) -> Vec<Option<String>> {
    let nodes = &draft.graph.node;
    let readers = draft.readers();
    let are_all = |readers: &[usize], names: &[&str]| {
        readers.iter().all(|&reader| names.contains(&operator(&nodes[reader])))
    };
    let tail = |node: &NodeProto| {
        let output = node.output.first()?;
        let tail = match &readers.get(output)?[..] {
            &[next] if are_all(&[next], &["Relu", "Clip"]) => nodes[next].output.first()?,
            all if are_all(all, &["Add", "Conv", "MaxPool"]) => output,
            _ => return None,
        };
        readers.contains_key(tail).then(|| tail.clone())
    };
    nodes.iter().map(tail).collect()
}

/// The values that are rounded for all their readers, if these nodes are `chosen`. Each comes with the value whose levels
/// it has: its own, unless it is pooled.
fn trunk<'a>(
    nodes: &'a [NodeProto],
    tails: &'a [Option<String>],
    chosen: &HashSet<usize>,
) -> HashMap<&'a str, &'a str> {
    let mut trunk: HashMap<&str, &str> = HashMap::new();
    for (index, (node, tail)) in nodes.iter().zip(tails).enumerate() {
        let Some(tail) = tail.as_deref() else { continue };
        let source = |input: &String| trunk.get(&input[..]).copied();
        let levels = match operator(node) {
            "Conv" if chosen.contains(&index) => Some(tail),
            "Add" if node.input.iter().all(|input| source(input).is_some()) => Some(tail),
            "MaxPool" => node.input.first().and_then(source).filter(|_| tail == node.output[0]),
            _ => None,
        };
        trunk.extend(levels.map(|levels| (tail, levels)));
    }
    trunk
}

fn node(operator: &str, input: Vec<String>, output: String) -> NodeProto {
    NodeProto {
        op_type: Some(operator.into()),
        name: Some(output.clone()),
        input,
        output: vec![output],
        ..Default::default()
    }
}

fn rounding(draft: &mut Draft, name: &str, levels: Levels) -> [NodeProto; 2] {
    let [scale, zero, bytes, rounded] =
        ["scale", "zero_point", "quantized", "dequantized"].map(|part| draft.fresh(name, part));
    let scale = draft.store(scale, &[], DataType::FLOAT, float_bytes([levels.scale]));
    let zero = draft.store(zero, &[], DataType::UINT8, vec![levels.zero]);
    [
        node("QuantizeLinear", vec![name.into(), scale.clone(), zero.clone()], bytes.clone()),
        node("DequantizeLinear", vec![bytes, scale, zero], rounded),
    ]
}

/// Stores a layer's weight in 8 bits and any bias in 32, and returns the nodes that restore them.
fn restorations(draft: &mut Draft, layer: &NodeProto, weights: Weights<'_>, input: Levels) -> Vec<NodeProto> {
    let Weights { weight, axis, bias } = weights;
    let mut scales = magnitudes(weight, axis) / f32::from(i8::MAX);
    for (scale, bias) in scales.iter_mut().zip(bias.into_iter().flatten()) {
        *scale = scale.max(bias.abs() / (input.scale * MAX_BIAS));
    }
    let is_per_axis = draft.opset >= PER_AXIS_OPSET;
    if !is_per_axis {
        let largest = scales.fold(0.0, |most, scale| scale.max(most));
        scales.fill(largest);
    }
    // An output whose weights are all zero may have any scale.
    scales.mapv_inplace(|scale| if (scale * input.scale).is_normal() { scale } else { 1.0 });

    let mut restore =
        |name: &str, shape: &[usize], dtype, bytes: Vec<u8>, scales: Array1<f32>, axis: usize| {
            let width = bytes.len() / shape.iter().product::<usize>();
            let row: &[usize] = if is_per_axis { scales.shape() } else { &[] };
            let count = row.iter().product();
            let [counts, scale, zero, restored] =
                ["quantized", "scale", "zero_point", "dequantized"].map(|part| draft.fresh(name, part));
            let inputs = vec![
                draft.store(counts, shape, dtype, bytes),
                draft.store(scale, row, DataType::FLOAT, float_bytes(scales.iter().copied().take(count))),
                draft.store(zero, row, dtype, vec![0; count * width]),
            ];
            let attribute = is_per_axis
                .then(|| attribute("axis", &OnnxAttribute::Int(axis as i64)))
                .into_iter()
                .collect();
            NodeProto { attribute, ..node("DequantizeLinear", inputs, restored) }
        };
    let bytes = scaled(weight, axis, &scales.recip())
        .iter()
        .map(|count| count.round_ties_even() as i8 as u8)
        .collect();
    let mut nodes =
        vec![restore(&layer.input[1], weight.shape(), DataType::INT8, bytes, scales.clone(), axis)];
    if let Some(bias) = bias {
        let scales = scales * input.scale;
        let counts = bias.iter().zip(&scales).map(|(bias, scale)| (bias / scale).round_ties_even() as i32);
        let bytes = counts.flat_map(i32::to_le_bytes).collect();
        nodes.push(restore(&layer.input[2], bias.shape(), DataType::INT32, bytes, scales, 0));
    }
    nodes
}
