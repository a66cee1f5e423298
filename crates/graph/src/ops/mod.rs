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

pub use attention::{Attention, AttentionGradient};
pub use batch_norm::{BatchNorm, BatchNormGradient, RunningNorm};
pub use binary::Binary;
pub use conv::{Conv, ConvInputGradient, ConvTranspose, ConvWeightGradient};
pub use custom::{Custom, CustomGradient, CustomOp, OnnxAttribute, OnnxOperator};
pub use dropout::Dropout;
pub use index::{Concat, Gather, GatherGradient, Pad, Slice};
pub use integer::{IntegerProduct, Levels, Quantize};
pub use layer_norm::{LayerNorm, LayerNormInputGradient, LayerNormWeightGradient};
pub use matmul::{Linear, LinearInputGradient, LinearWeightGradient, MatMul};
pub use pool::{AveragePool, AveragePoolGradient, MaxPool, MaxPoolGradient};
pub use reduce::{Reduce, Softmax, Sum, SumOfProducts};
pub use resample::Resample;
pub use rules::Accumulate;
pub use shape::{Expand, Permute, Reorder, Reshape};
pub use take::{Scatter, Take, TopIndices};
pub use unary::{Unary, UnaryGradient};

use self::rules::{Differentiable, Rules};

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
