//! Each operation of the graph as ONNX's operators.

use fatwood_graph::ops::{self, Binary, OnnxAttribute, Op};
use fatwood_graph::{Node, Window};
use rten_onnx::onnx::DataType;

use super::builder::{Builder, int, ints};
use super::pointwise::{binary, unary};
use super::shapes::Shapes;

/// A node with the names that its operands have in the file.
pub(super) struct Site<'a> {
    pub node: &'a Node,
    pub shapes: &'a Shapes,
    /// The inputs, and then any bias.
    pub operands: &'a [&'a str],
}

/// Adds the operators for a node, and returns the name of its first output. A fault reads on from the layer's name.
pub(super) fn add(file: &mut Builder, site: &Site) -> Result<String, String> {
    let Site { node, shapes, operands } = *site;
    let x = operands[0];
    let shape = shapes.example(node.inputs[0]);
    Ok(match &node.op {
        Op::Attention(op) => attention(file, x, shape, op),
        Op::AveragePool(op) if op.window.size == shape[2..] && op.window.padding == [0, 0] => {
            file.op("GlobalAveragePool", operands, &[])
        }
        Op::AveragePool(op) => file.op(
            "AveragePool",
            operands,
            &[&sliding(op.window)[..], &[("count_include_pad", int(1))]].concat(),
        ),
        Op::Binary(op) => binary(file, operands, *op),
        Op::Concat(op) => file.op("Concat", operands, &[("axis", int(op.axis))]),
        Op::Conv(op) => file.op("Conv", operands, &convolving(op)),
        Op::ConvTranspose(op) => {
            let extra = [0, 1].map(|axis| output_padding(op, shape, axis));
            let attributes = [&convolving(&op.conv)[..], &[("output_padding", ints(&extra))]].concat();
            file.op("ConvTranspose", operands, &attributes)
        }
        Op::Custom(op) => custom(file, operands, op)?,
        Op::Expand(_) => {
            let target = shapes.for_expand(file, node)?;
            file.op("Expand", &[x, &target], &[])
        }
        Op::Gather(_) => {
            let indices = file.cast(operands[1], DataType::INT64);
            file.op("Gather", &[x, &indices], &[])
        }
        Op::LayerNorm(op) => file.op("LayerNormalization", operands, &epsilon(op.epsilon)),
        Op::Linear(_) if shape.len() == 2 => file.op("Gemm", operands, &[("transB", int(1))]),
        Op::Linear(_) => linear(file, operands),
        Op::MatMul(_) => file.op("MatMul", operands, &[]),
        Op::MaxPool(op) => file.op("MaxPool", operands, &sliding(op.window)),
        Op::Pad(op) => {
            let mut pads = vec![0; 2 * shape.len()];
            pads[op.axis] = op.before as i64;
            pads[shape.len() + op.axis] = op.after as i64;
            let pads = file.integers(&pads);
            let value = file.floats(&[], &[op.value]);
            file.op("Pad", &[x, &pads, &value], &[])
        }
        Op::Permute(op) => file.transpose(x, &op.order),
        Op::Reduce(op) => {
            let operator = match op.combine {
                Binary::Max => "ReduceMax",
                Binary::Min => "ReduceMin",
                _ => "ReduceProd",
            };
            file.op(operator, operands, &[("axes", ints(&op.axes))])
        }
        Op::Reorder(_) => x.into(),
        Op::Resample(op) => resample(file, x, shape, op),
        Op::Reshape(_) => {
            let target = shapes.for_reshape(file, node)?;
            file.op("Reshape", &[x, &target], &[])
        }
        Op::RunningNorm(op) => file.op("BatchNormalization", operands, &epsilon(op.epsilon)),
        Op::Scatter(op) => scatter(file, operands, op)?,
        Op::Slice(op) => file.slice(x, op.axis, op.range.clone()),
        Op::Softmax(op) => file.op("Softmax", operands, &[("axis", int(op.axis))]),
        Op::Sum(op) => {
            let axes = file.integers(&op.axes.iter().map(|&axis| axis as i64).collect::<Vec<_>>());
            file.op("ReduceSum", &[x, &axes], &[])
        }
        Op::Take(op) => {
            let indices = file.cast(operands[1], DataType::INT64);
            file.op("GatherElements", &[x, &indices], &[("axis", int(op.axis))])
        }
        Op::TopIndices(op) => {
            let count = file.integers(&[op.count as i64]);
            file.op("TopK", &[x, &count], &[("axis", int(op.axis))]);
            let indices = file.second_output();
            file.cast(&indices, DataType::FLOAT)
        }
        Op::Unary(op) => unary(file, x, *op),
        Op::IntegerProduct(_) | Op::Quantize(_) => return Err("is quantized already".into()),
        Op::BatchNorm(_) | Op::Dropout(_) | Op::Backward(_) => return Err("is a part of training".into()),
    })
}

fn linear(file: &mut Builder, operands: &[&str]) -> String {
    // Runtimes transpose a constant once, as they load the file.
    let weight = file.transpose(operands[1], &[1, 0]);
    let product = file.op("MatMul", &[operands[0], &weight], &[]);
    match operands.get(2) {
        Some(bias) => file.op("Add", &[&product, bias], &[]),
        None => product,
    }
}

fn attention(file: &mut Builder, qkv: &str, shape: &[usize], op: &ops::Attention) -> String {
    let width = shape[2] / 3;
    let depth = width / op.heads;
    // A zero keeps the length that the axis has.
    let by_head = file.integers(&[0, 0, op.heads as i64, depth as i64]);
    let mut part = |part: usize, order: [usize; 4]| {
        let part = file.slice(qkv, 2, part * width..(part + 1) * width);
        let split = file.op("Reshape", &[&part, &by_head], &[]);
        file.transpose(&split, &order)
    };
    let queries = part(0, [0, 2, 1, 3]);
    let keys = part(1, [0, 2, 3, 1]);
    let values = part(2, [0, 2, 1, 3]);
    let scores = file.op("MatMul", &[&queries, &keys], &[]);
    let scale = file.floats(&[], &[(depth as f32).sqrt().recip()]);
    let scores = file.op("Mul", &[&scores, &scale], &[]);
    let shares = file.op("Softmax", &[&scores], &[("axis", OnnxAttribute::Int(-1))]);
    let mixed = file.op("MatMul", &[&shares, &values], &[]);
    let joined = file.transpose(&mixed, &[0, 2, 1, 3]);
    let tokens = file.integers(&[0, 0, width as i64]);
    file.op("Reshape", &[&joined, &tokens], &[])
}

/// As a product with the matrix of its weights.
fn resample(file: &mut Builder, x: &str, shape: &[usize], op: &ops::Resample) -> String {
    let outputs = op.taps().1.len();
    let mut matrix = vec![0.0; shape[op.axis()] * outputs];
    op.terms().for_each(|(output, input, weight)| matrix[input * outputs + output] += weight);
    let matrix = file.floats(&[shape[op.axis()], outputs], &matrix);
    let mut swapped: Vec<_> = (0..shape.len()).collect();
    swapped.swap(op.axis(), shape.len() - 1);
    let rows = file.transpose(x, &swapped);
    let product = file.op("MatMul", &[&rows, &matrix], &[]);
    file.transpose(&product, &swapped)
}

fn scatter(file: &mut Builder, operands: &[&str], op: &ops::Scatter) -> Result<String, String> {
    let reduction = match op.combine {
        None => "none",
        Some(Binary::Add) => "add",
        Some(Binary::Mul) => "mul",
        Some(_) => return Err("scatters by the larger or the smaller, which opset 17 cannot".into()),
    };
    let indices = file.cast(operands[1], DataType::INT64);
    let attributes = [("axis", int(op.axis)), ("reduction", OnnxAttribute::Text(reduction.into()))];
    Ok(file.op("ScatterElements", &[operands[0], &indices, operands[2]], &attributes))
}

/// The last rows or columns of the output, which no window reaches.
fn output_padding(op: &ops::ConvTranspose, input: &[usize], axis: usize) -> usize {
    let window = op.conv.window;
    let reached =
        (input[2 + axis] - 1) * window.stride[axis] + (window.size[axis] - 1) * window.dilation[axis] + 1;
    op.shape[2 + axis] + window.padding[axis] + window.end_padding[axis] - reached
}

fn custom(file: &mut Builder, operands: &[&str], ops::Custom(op): &ops::Custom) -> Result<String, String> {
    let operator = op.onnx().ok_or_else(|| {
        let advice = "name one in `CustomOp::onnx`, or record built-in operations if `Scope::is_exporting`";
        format!("has `{}`, for which no operator of ONNX is known: {advice}", op.name())
    })?;
    let attributes: Vec<_> =
        operator.attributes.iter().map(|(name, value)| (&name[..], value.clone())).collect();
    Ok(file.op(&operator.name, operands, &attributes))
}

fn epsilon(epsilon: f32) -> [(&'static str, OnnxAttribute); 1] {
    [("epsilon", OnnxAttribute::Float(epsilon))]
}

fn sliding(window: Window) -> [(&'static str, OnnxAttribute); 3] {
    [
        ("kernel_shape", ints(&window.size)),
        ("strides", ints(&window.stride)),
        ("pads", ints(&[window.padding, window.end_padding].concat())),
    ]
}

fn convolving(op: &ops::Conv) -> Vec<(&'static str, OnnxAttribute)> {
    [&sliding(op.window)[..], &[("dilations", ints(&op.window.dilation)), ("group", int(op.groups))]].concat()
}
