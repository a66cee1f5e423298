//! The operations. Each has its shape rule, its meaning in `f64`, the layouts that it wants and its gradient rule in
//! one place.
//!
//! [`Op`] is exhaustive, so that the compiler shows a back end each operation that it lacks.

mod attention;
mod batch_norm;
mod binary;
mod conv;
mod custom;
mod dropout;
mod index;
mod integer;
mod layer_norm;
mod matmul;
mod pool;
mod reduce;
mod resample;
pub(crate) mod rules;
mod shape;
mod take;
mod unary;

pub use self::attention::{Attention, AttentionGradient};
pub use self::batch_norm::{BatchNorm, BatchNormGradient, RunningNorm};
pub use self::binary::Binary;
pub use self::conv::{Conv, ConvInputGradient, ConvTranspose, ConvWeightGradient};
pub use self::custom::{Custom, CustomGradient, CustomOp, OnnxAttribute, OnnxOperator};
pub use self::dropout::Dropout;
pub use self::index::{Concat, Gather, GatherGradient, Pad, Slice};
pub use self::integer::{IntegerProduct, Quantize};
pub use self::layer_norm::{LayerNorm, LayerNormInputGradient, LayerNormWeightGradient};
pub use self::matmul::{Linear, LinearInputGradient, LinearWeightGradient, MatMul};
pub use self::pool::{AveragePool, AveragePoolGradient, MaxPool, MaxPoolGradient};
pub use self::reduce::{Reduce, Softmax, Sum, SumOfProducts};
pub use self::resample::Resample;
pub use self::rules::Accumulate;
use self::rules::{Differentiable, Rules};
pub use self::shape::{Expand, Permute, Reorder, Reshape};
pub use self::take::{Scatter, Take, TopIndices};
pub use self::unary::{Unary, UnaryGradient};
pub use crate::levels::Levels;

macro_rules! operations {
    (forward: $($forward:ident),*; backward: $($backward:ident),*;) => {
        /// What a node computes.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Op {
            $(#[doc = concat!("See [`", stringify!($forward), "`].")] $forward($forward),)*
            /// An operation that only gradient rules add.
            Backward(Backward),
        }

        /// An operation of the backward pass. It has no gradient of its own.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Backward {
            $(#[doc = concat!("See [`", stringify!($backward), "`].")] $backward($backward),)*
        }

        impl Op {
            pub(crate) fn rules(&self) -> &dyn Rules {
                match self {
                    $(Self::$forward(op) => op,)*
                    $(Self::Backward(Backward::$backward(op)) => op,)*
                }
            }

            pub(crate) fn differentiable(&self) -> Option<&dyn Differentiable> {
                match self {
                    $(Self::$forward(op) => Some(op),)*
                    Self::Backward(_) => None,
                }
            }
        }

        $(impl From<$forward> for Op {
            fn from(op: $forward) -> Self {
                Self::$forward(op)
            }
        })*

        $(impl From<$backward> for Op {
            fn from(op: $backward) -> Self {
                Self::Backward(Backward::$backward(op))
            }
        })*
    };
}

operations! {
    forward:
        Attention, AveragePool, BatchNorm, Binary, Concat, Conv, ConvTranspose, Custom, Dropout, Expand, Gather,
        IntegerProduct, LayerNorm, Linear, MatMul, MaxPool, Pad, Permute, Quantize, Reduce, Reorder, Resample, Reshape,
        RunningNorm, Scatter, Slice, Softmax, Sum, Take, TopIndices, Unary;
    backward:
        Accumulate, AttentionGradient, AveragePoolGradient, BatchNormGradient, ConvInputGradient, ConvWeightGradient,
        CustomGradient, GatherGradient, LayerNormInputGradient, LayerNormWeightGradient, LinearInputGradient,
        LinearWeightGradient, MaxPoolGradient, SumOfProducts, UnaryGradient;
}

impl Op {
    /// What it is called, in words for people.
    pub fn name(&self) -> &str {
        self.rules().name()
    }

    /// Whether its output is its input's memory under another shape, so that nothing has to run.
    pub fn is_view(&self) -> bool {
        matches!(self, Self::Reshape(_) | Self::Permute(_))
    }
}
