//! Quantized operators, through floats: the inputs are scaled back, and the result is rounded to its steps again.
//! [`integers`] is told of both, and lets the products that can run on the bytes.
//!
//! Those of the domain `com.microsoft` are what ONNX Runtime's quantizer writes beside the standard's.

use fatwood_graph::ValueId;
use fatwood_graph::ops::{Binary, Unary};
use rten_onnx::onnx::DataType;

use super::{Made, Operator, conv, matmul, pool, reduce};
use crate::file::range_of;
use crate::import::builder::{Builder, Tensor};
use crate::import::fault::{Result, unsupported};
use crate::import::integers::{self, Coding};
use crate::import::quantized::Weight;
use crate::import::reader::Reader;

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(Operator::Single(match name {
        "ConvInteger" => conv_integer,
        "DequantizeLinear" | "com.microsoft.DequantizeLinear" => dequantize_linear,
        "DynamicQuantizeLinear" => return Some(Operator::General(dynamic)),
        "MatMulInteger" => matmul_integer,
        "QLinearConv" => convolution,
        "QLinearMatMul" => product,
        "QuantizeLinear" | "com.microsoft.QuantizeLinear" => quantize_linear,
        "com.microsoft.QGemm" => gemm,
        "com.microsoft.QLinearAdd" | "com.microsoft.QLinearMul" => binary,
        "com.microsoft.QLinearConcat" => concat,
        "com.microsoft.QLinearAveragePool"
        | "com.microsoft.QLinearGlobalAveragePool"
        | "com.microsoft.QLinearLeakyRelu"
        | "com.microsoft.QLinearSigmoid"
        | "com.microsoft.QLinearSoftmax" => single,
        _ => return None,
    }))
}

/// Shapes a scale or a zero point so that it broadcasts over `x`: there is one for all, or one for each place of `axis`.
fn spread(b: &mut Builder, numbers: ValueId, x: ValueId, axis: i64) -> Made {
    match b.shape(numbers)[..] {
        _ if b.size(numbers) == 1 => b.reshape(numbers, &[]),
        [_] => b.along(numbers, crate::import::reader::axis(axis, b.rank(x))?, b.rank(x)),
        _ => Err(unsupported("scales for blocks")),
    }
}

/// Input `index`, less the zero point that is input `zero`.
fn centred(b: &mut Builder, node: &Reader, index: usize, zero: usize, axis: i64) -> Made {
    node.allow_rounding();
    let x = node.input(index)?;
    let Some(zero) = node.optional(zero).filter(|&zero| b.uniform(zero) != Some(0.0)) else { return Ok(x) };
    let zero = spread(b, zero, x, axis)?;
    b.binary(Binary::Sub, x, zero)
}

/// The real numbers of input `index`. Its scale and its zero point are the next two.
fn real(b: &mut Builder, node: &Reader, index: usize, axis: i64) -> Made {
    let steps = centred(b, node, index, index + 2, axis)?;
    let scale = spread(b, node.input(index + 1)?, steps, axis)?;
    let real = b.binary(Binary::Mul, steps, scale)?;
    let coding = Coding { dtype: node.dtype(index)?, scale, zero: node.optional(index + 2) };
    integers::restored(b, node.input(index)?, real, Weight { counts: steps, scale }, coding)
}

/// `y` in the steps of the scale that is input `index`, from the zero point after that.
fn quantized(b: &mut Builder, node: &Reader, y: ValueId, index: usize, axis: i64, default: DataType) -> Made {
    let dtype = node.dtype(index + 1).unwrap_or(default);
    node.gives(dtype);
    let scale = spread(b, node.input(index)?, y, axis)?;
    let zero = node.optional(index + 1).map(|zero| spread(b, zero, y, axis)).transpose()?;
    let bytes = steps(b, y, scale, zero, dtype)?;
    integers::note_rounding(b, y, bytes, Coding { dtype, scale, zero });
    Ok(bytes)
}

fn steps(b: &mut Builder, y: ValueId, scale: ValueId, zero: Option<ValueId>, dtype: DataType) -> Made {
    let range = range_of(dtype).ok_or_else(|| unsupported(format_args!("the type {dtype}")))?;
    let scaled = b.binary(Binary::Div, y, scale)?;
    b.round_to(scaled, DataType::FLOAT);
    let rounded = b.unary(Unary::Round, scaled)?;
    let moved = zero.map_or(Ok(rounded), |zero| b.binary(Binary::Add, rounded, zero))?;
    b.unary(Unary::Clip(*range.start() as f32, *range.end() as f32), moved)
}

fn quantize_linear(b: &mut Builder, node: &Reader) -> Made {
    node.ignore(&["saturate", "precision", "block_size"]);
    let stated = Some(DataType(node.int("output_dtype", 0)? as i32)).filter(|dtype| dtype.0 != 0);
    quantized(b, node, node.input(0)?, 1, node.int("axis", 1)?, stated.unwrap_or(DataType::UINT8))
}

fn dequantize_linear(b: &mut Builder, node: &Reader) -> Made {
    node.ignore(&["output_dtype", "block_size"]);
    node.gives(node.dtype(1)?);
    real(b, node, 0, node.int("axis", 1)?)
}

fn dynamic(b: &mut Builder, node: &Reader) -> Result<Vec<Tensor>> {
    let x = node.input(0)?;
    let axes: Vec<_> = (0..b.rank(x)).collect();
    let mut end = |op: Binary| {
        let extreme = b.reduce(op, x, &axes)?;
        let with_zero = b.with(op, extreme, 0.0)?;
        b.reshape(with_zero, &[])
    };
    let lowest = end(Binary::Min)?;
    let highest = end(Binary::Max)?;
    let span = b.binary(Binary::Sub, highest, lowest)?;
    let step = b.with(Binary::Div, span, u8::MAX.into())?;
    // As in ONNX Runtime, zeros alone have a scale of 1.
    let is_flat = b.with(Binary::Equal, span, 0.0)?;
    let scale = b.binary(Binary::Add, step, is_flat)?;
    let depth = b.with(Binary::Mul, lowest, -1.0)?;
    let zero = steps(b, depth, scale, None, DataType::UINT8)?;
    let y = steps(b, x, scale, Some(zero), DataType::UINT8)?;
    Ok(vec![b.tensor(y, DataType::UINT8), b.tensor(scale, DataType::FLOAT), b.tensor(zero, DataType::UINT8)])
}

fn conv_integer(b: &mut Builder, node: &Reader) -> Made {
    node.gives(DataType::INT32);
    let inputs = [centred(b, node, 0, 2, 1)?, centred(b, node, 1, 3, 0)?];
    conv::convolve(b, node, inputs, None)
}

fn matmul_integer(b: &mut Builder, node: &Reader) -> Made {
    node.gives(DataType::INT32);
    let left = centred(b, node, 0, 2, -2)?;
    let right = centred(b, node, 1, 3, -1)?;
    matmul::multiply(b, left, right)
}

/// The bias that is input `index`. It is in steps of both factors' scales, which are inputs 1 and 4.
fn bias(b: &mut Builder, node: &Reader, index: usize) -> Result<Option<ValueId>> {
    let Some(steps) = node.optional(index) else { return Ok(None) };
    let scale = b.binary(Binary::Mul, node.input(1)?, node.input(4)?)?;
    b.binary(Binary::Mul, steps, scale).map(Some)
}

fn convolution(b: &mut Builder, node: &Reader) -> Made {
    let inputs = [real(b, node, 0, 1)?, real(b, node, 3, 0)?];
    let bias = bias(b, node, 8)?;
    let y = conv::convolve(b, node, inputs, bias)?;
    quantized(b, node, y, 6, 1, node.dtype(0)?)
}

fn product(b: &mut Builder, node: &Reader) -> Made {
    let left = real(b, node, 0, -2)?;
    let right = real(b, node, 3, -1)?;
    let y = matmul::multiply(b, left, right)?;
    quantized(b, node, y, 6, -1, node.dtype(0)?)
}

fn gemm(b: &mut Builder, node: &Reader) -> Made {
    let inputs = [real(b, node, 0, 0)?, real(b, node, 3, if node.flag("transB", false)? { 0 } else { 1 })?];
    let alpha = node.float("alpha", 1.0)?;
    let bias = bias(b, node, 6)?.map(|bias| b.with(Binary::Mul, bias, alpha)).transpose()?;
    let y = matmul::general(b, node, inputs, bias)?;
    node.gives(DataType::FLOAT);
    if node.optional(7).is_some() { quantized(b, node, y, 7, -1, node.dtype(0)?) } else { Ok(y) }
}

fn binary(b: &mut Builder, node: &Reader) -> Made {
    let left = real(b, node, 0, 1)?;
    let right = real(b, node, 3, 1)?;
    let y =
        b.binary(if node.operator().ends_with("Add") { Binary::Add } else { Binary::Mul }, left, right)?;
    quantized(b, node, y, 6, 1, node.dtype(0)?)
}

fn concat(b: &mut Builder, node: &Reader) -> Made {
    let parts = (2..node.input_count().max(3)).step_by(3).map(|index| real(b, node, index, 1));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let y = b.concat(&parts, node.axis(1, b.rank(parts[0]))?)?;
    quantized(b, node, y, 0, 1, node.dtype(2)?)
}

/// The operators with one operand.
fn single(b: &mut Builder, node: &Reader) -> Made {
    if node.flag("channels_last", false)? {
        return Err(unsupported("channels_last"));
    }
    let x = real(b, node, 0, 1)?;
    let y = match node.operator().trim_start_matches("com.microsoft.QLinear") {
        "AveragePool" => pool::average(b, node, x)?,
        "GlobalAveragePool" => pool::global_average(b, x)?,
        "LeakyRelu" => b.unary(Unary::LeakyRelu(node.float("alpha", 0.01)? as f32), x)?,
        "Sigmoid" => b.unary(Unary::Sigmoid, x)?,
        _ => reduce::normalize(b, node, x, node.int("opset", node.opset)?)?,
    };
    quantized(b, node, y, 3, 1, node.dtype(0)?)
}
