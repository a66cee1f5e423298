//! ONNX's operators, each as a function that records the graph's operations.

mod attention;
mod constant;
mod conv;
mod einsum;
mod grid;
mod index;
pub(super) mod matmul;
mod norm;
mod pointwise;
mod pool;
mod quantized;
mod reduce;
mod resize;
mod shape;
mod slice;
mod sliding;

use fatwood_graph::ValueId;
use fatwood_graph::ops::{Binary, Unary};

use super::builder::{Builder, Tensor};
use super::fault::Result;
use super::reader::Reader;

/// The one output of an operator.
type Made = Result<ValueId>;

pub(super) enum Operator {
    /// It gives one output, which is not empty. That has the first input's type unless it [says](Reader::gives) another.
    Single(fn(&mut Builder, &Reader) -> Made),
    General(fn(&mut Builder, &Reader) -> Result<Vec<Tensor>>),
}

/// The operator of this name, if the engine has it.
pub(super) fn find(name: &str) -> Option<Operator> {
    macro_rules! unary {
        ($op:ident) => {
            |b, node| b.unary(Unary::$op, node.input(0)?)
        };
    }
    macro_rules! binary {
        ($op:ident) => {
            |b, node| pointwise::arithmetic(b, node, Binary::$op)
        };
    }
    let general = |record| Some(Operator::General(record));
    Some(Operator::Single(match name {
        "Abs" => unary!(Abs),
        "Atan" => unary!(Atan),
        "Cos" => unary!(Cos),
        "Erf" => unary!(Erf),
        "Exp" => unary!(Exp),
        "Floor" => unary!(Floor),
        "HardSwish" => unary!(HardSwish),
        "Log" => unary!(Log),
        "Relu" => unary!(Relu),
        "Round" => unary!(Round),
        "Sigmoid" => unary!(Sigmoid),
        "Sign" => unary!(Sign),
        "Sin" => unary!(Sin),
        "Softplus" => unary!(Softplus),
        "Sqrt" => unary!(Sqrt),
        "Tanh" => unary!(Tanh),
        "Add" | "Sum" => binary!(Add),
        "Sub" => binary!(Sub),
        "Mul" | "And" => binary!(Mul),
        "Max" | "Or" => binary!(Max),
        "Min" => binary!(Min),
        "Cast" | "CastLike" => return general(pointwise::cast),
        "Ceil" => pointwise::ceil,
        "Celu" | "Elu" | "Selu" => pointwise::elu,
        "Clip" => pointwise::clip,
        "Div" => pointwise::divide,
        "Equal" | "Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual" | "Xor" => pointwise::compare,
        "Gelu" => pointwise::gelu,
        "HardSigmoid" => pointwise::hard_sigmoid,
        "IsInf" => pointwise::is_infinite,
        "IsNaN" => pointwise::is_nan,
        "LeakyRelu" => |b, node| b.unary(Unary::LeakyRelu(node.float("alpha", 0.01)? as f32), node.input(0)?),
        "Mean" => pointwise::mean,
        "Mish" | "Softsign" | "Swish" | "Tan" | "ThresholdedRelu" => pointwise::gated,
        "Mod" => pointwise::modulo,
        "Neg" => |b, node| b.with(Binary::Mul, pointwise::wide(node)?, -1.0),
        "Not" => |b, node| b.onto(Binary::Sub, 1.0, node.input(0)?),
        "PRelu" => pointwise::prelu,
        "Pow" => pointwise::power,
        "Reciprocal" => |b, node| b.onto(Binary::Div, 1.0, node.input(0)?),
        "Where" => pointwise::select,

        "Constant" => return general(constant::constant),
        "ConstantOfShape" => return general(constant::of_shape),
        "EyeLike" => constant::eye,
        "Range" => return general(constant::range),
        "Shape" => return general(constant::shape),
        "Size" => constant::size,

        "Concat" => return general(shape::concat),
        "DepthToSpace" => shape::depth_to_space,
        "Dropout" => return general(shape::dropout),
        "Expand" => shape::expand,
        "Flatten" => shape::flatten,
        "Identity" => return general(|_, node| Ok(vec![node.tensor(0)?.clone()])),
        "Reshape" => return general(shape::reshape),
        "SpaceToDepth" => shape::space_to_depth,
        "Squeeze" => shape::squeeze,
        "Tile" => shape::tile,
        "Transpose" => shape::transpose,
        "Unsqueeze" => shape::unsqueeze,

        "CenterCropPad" => slice::center_crop,
        "Pad" => slice::pad,
        "Slice" => return general(slice::slice),
        "Split" => return general(slice::split),
        "Trilu" => slice::triangle,

        "Gather" => index::gather,
        "GatherElements" => index::gather_elements,
        "GatherND" => index::gather_nd,
        "OneHot" => index::one_hot,
        "Scatter" | "ScatterElements" => index::scatter_elements,
        "ScatterND" => index::scatter_nd,

        "ArgMax" | "ArgMin" => reduce::arg_extreme,
        "CumSum" => reduce::cumulative_sum,
        "Hardmax" | "LogSoftmax" | "Softmax" => reduce::softmax,
        "ReduceL1" | "ReduceL2" | "ReduceLogSum" | "ReduceLogSumExp" | "ReduceMax" | "ReduceMean"
        | "ReduceMin" | "ReduceProd" | "ReduceSum" | "ReduceSumSquare" => reduce::reduce,
        "TopK" => return general(reduce::top_k),

        "Attention" => return general(attention::attention),
        "Einsum" => einsum::einsum,
        "Gemm" => matmul::gemm,
        "MatMul" => |b, node| matmul::multiply(b, node.input(0)?, node.input(1)?),
        "Conv" => |b, node| conv::convolve(b, node, [node.input(0)?, node.input(1)?], node.optional(2)),
        "ConvTranspose" => conv::transpose,
        "AveragePool" => |b, node| pool::average(b, node, node.input(0)?),
        "GlobalAveragePool" => |b, node| pool::global_average(b, node.input(0)?),
        "GlobalMaxPool" => pool::global_max,
        "MaxPool" => pool::max,
        "Resize" | "Upsample" => resize::resize,
        "AffineGrid" => grid::affine,
        "GridSample" => grid::sample,

        "BatchNormalization" => norm::batch,
        "GroupNormalization" | "InstanceNormalization" => norm::group,
        "LRN" => norm::local_response,
        "LayerNormalization" => return general(norm::layer),
        "LpNormalization" => norm::lp,
        "RMSNormalization" => norm::rms,

        _ => return quantized::find(name),
    }))
}
