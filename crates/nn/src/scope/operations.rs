//! The operations that a module is made of. Each has its gradient, and is named as in PyTorch.

use std::ops::Range;
use std::sync::Arc;

use fatwood_graph::ops::{self, Binary, CustomOp, Op, Unary};
use fatwood_graph::{ValueId, Window};
use ndarray::{ArrayView, Dimension};

use super::Scope;
use crate::error::Error;
use crate::layers::Pair;

macro_rules! unary {
    ($($method:ident: $op:ident, $doc:literal;)*) => {$(
        #[doc = $doc]
        pub fn $method(&mut self, x: ValueId) -> Result<ValueId, Error> {
            self.node(Unary::$op, &[x])
        }
    )*};
}

macro_rules! binary {
    ($($method:ident: $op:ident, $doc:literal;)*) => {$(
        #[doc = concat!($doc, " for each element. The two broadcast as in PyTorch.")]
        pub fn $method(&mut self, a: ValueId, b: ValueId) -> Result<ValueId, Error> {
            Ok(self.nodes().binary(Binary::$op, a, b)?)
        }
    )*};
}

impl Scope {
    unary! {
        abs: Abs, "`|x|`.";
        cos: Cos, "The cosine.";
        erf: Erf, "The error function.";
        exp: Exp, "`eˣ`.";
        gelu: Gelu, "`x · Φ(x)`, with `erf`.";
        gelu_tanh: GeluTanh, "Its approximation with `tanh`.";
        hardsigmoid: HardSigmoid, "`clamp(x / 6 + 1/2, 0, 1)`.";
        hardswish: HardSwish, "`x · hardsigmoid(x)`.";
        log: Log, "The natural logarithm.";
        relu: Relu, "`max(x, 0)`.";
        sigmoid: Sigmoid, "`1 / (1 + e⁻ˣ)`.";
        silu: Silu, "`x · sigmoid(x)`.";
        sin: Sin, "The sine.";
        softplus: Softplus, "`ln(1 + eˣ)`.";
        sqrt: Sqrt, "The square root.";
        tanh: Tanh, "The hyperbolic tangent.";
    }

    binary! {
        add: Add, "`a + b`";
        sub: Sub, "`a - b`";
        mul: Mul, "`a · b`";
        div: Div, "`a / b`";
        pow: Pow, "`aᵇ`";
        maximum: Max, "The larger of `a` and `b`";
        minimum: Min, "The smaller of `a` and `b`";
    }

    /// `x`, held between two bounds.
    pub fn clamp(&mut self, x: ValueId, min: f32, max: f32) -> Result<ValueId, Error> {
        self.node(Unary::Clip(min, max), &[x])
    }

    /// `x`, times `slope` where it is negative.
    pub fn leaky_relu(&mut self, x: ValueId, slope: f32) -> Result<ValueId, Error> {
        self.node(Unary::LeakyRelu(slope), &[x])
    }

    /// Numbers that never change. They are part of the recording, and not of the saved weights.
    pub fn constant<D: Dimension>(&mut self, values: ArrayView<'_, f32, D>) -> Result<ValueId, Error> {
        Ok(self.nodes().constant(values.shape(), values.iter().copied().collect::<Arc<[f32]>>())?)
    }

    /// One number, which broadcasts to any shape.
    pub fn scalar(&mut self, value: f32) -> Result<ValueId, Error> {
        Ok(self.nodes().constant(&[], [value])?)
    }

    /// `x · weightᵀ + bias` over the last axis, as `torch.nn.functional.linear`.
    pub fn linear(&mut self, x: ValueId, weight: ValueId, bias: Option<ValueId>) -> Result<ValueId, Error> {
        Ok(self.nodes().add_biased(ops::Linear, &[x, weight], bias)?)
    }

    /// A convolution with a weight of your own, as `torch.nn.functional.conv2d`.
    pub fn conv2d(
        &mut self,
        x: ValueId,
        weight: ValueId,
        bias: Option<ValueId>,
        stride: impl Into<Pair>,
        padding: impl Into<Pair>,
    ) -> Result<ValueId, Error> {
        let size = self.shape(weight).last_chunk().copied().unwrap_or([1, 1]);
        let window = Window::new(size, stride.into().0, padding.into().0);
        Ok(self.nodes().add_biased(ops::Conv::new(window), &[x, weight], bias)?)
    }

    /// The products of the matrices in the last two axes. The other axes broadcast, as in `torch.matmul`.
    pub fn matmul(&mut self, a: ValueId, b: ValueId) -> Result<ValueId, Error> {
        let left = self.shape(a);
        let right = self.shape(b);
        let misfit = self.error(format!("cannot multiply matrices of {left:?} by {right:?}"));
        let (Some((stack, &[rows, depth])), Some((other_stack, &[height, columns]))) =
            (left.split_last_chunk(), right.split_last_chunk())
        else {
            return Err(misfit);
        };
        let Some(stack) = broadcast(stack, other_stack).filter(|_| depth == height) else {
            return Err(misfit);
        };
        let matrices = |rows, columns| [&stack[..], &[rows, columns]].concat();
        let graph = self.nodes();
        if other_stack.is_empty() {
            // One tall product is faster than many small ones.
            let tall = graph.reshape(a, &[graph[a].size() / depth, depth])?;
            let product = graph.add(ops::MatMul, &[tall, b])?;
            return Ok(graph.reshape(product, &matrices(rows, columns))?);
        }
        let inputs = [graph.expand(a, &matrices(rows, depth))?, graph.expand(b, &matrices(depth, columns))?];
        Ok(graph.add(ops::MatMul, &inputs)?)
    }

    /// `softmax(q · kᵀ / √depth) · v` for each of so many `heads`, from N,T,3·D to N,T,D. The last axis has each token's
    /// query, key and value.
    pub fn attention(&mut self, qkv: ValueId, heads: usize) -> Result<ValueId, Error> {
        self.node(ops::Attention { heads }, &[qkv])
    }

    /// The sum over `axes`, which stay with a length of 1 (`keepdim=True`).
    pub fn sum(&mut self, x: ValueId, axes: &[usize]) -> Result<ValueId, Error> {
        self.node(ops::Sum { axes: axes.into() }, &[x])
    }

    /// The mean over `axes`, which stay with a length of 1 (`keepdim=True`).
    pub fn mean(&mut self, x: ValueId, axes: &[usize]) -> Result<ValueId, Error> {
        let sum = self.sum(x, axes)?;
        let count = self.graph[x].size() / self.graph[sum].size();
        Ok(self.graph.binary_scalar(Binary::Div, sum, count as f32)?)
    }

    /// The largest element over `axes`, which stay with a length of 1 (`keepdim=True`).
    pub fn amax(&mut self, x: ValueId, axes: &[usize]) -> Result<ValueId, Error> {
        self.node(ops::Reduce { axes: axes.into(), combine: Binary::Max }, &[x])
    }

    /// `eˣ`, divided by its sum along `axis`.
    pub fn softmax(&mut self, x: ValueId, axis: usize) -> Result<ValueId, Error> {
        self.node(ops::Softmax { axis }, &[x])
    }

    /// The same elements in another shape, which includes the batch.
    pub fn reshape(&mut self, x: ValueId, shape: &[usize]) -> Result<ValueId, Error> {
        Ok(self.nodes().reshape(x, shape)?)
    }

    /// The axes in this order. It moves no data unless a later operation needs that, so `[0, 2, 3, 1]` between a
    /// convolution and a linear layer is free.
    pub fn permute(&mut self, x: ValueId, order: &[usize]) -> Result<ValueId, Error> {
        self.node(ops::Permute { order: order.into() }, &[x])
    }

    /// Broadcasts `x` to `shape`.
    pub fn expand(&mut self, x: ValueId, shape: &[usize]) -> Result<ValueId, Error> {
        Ok(self.nodes().expand(x, shape)?)
    }

    /// The values one after another along `axis`, as `torch.cat`.
    pub fn concat(&mut self, values: &[ValueId], axis: usize) -> Result<ValueId, Error> {
        self.node(ops::Concat { axis }, values)
    }

    /// A range of one axis.
    pub fn slice(&mut self, x: ValueId, axis: usize, range: Range<usize>) -> Result<ValueId, Error> {
        Ok(self.nodes().slice(x, axis, range)?)
    }

    /// So many zeros before and after `axis`.
    pub fn pad(&mut self, x: ValueId, axis: usize, before: usize, after: usize) -> Result<ValueId, Error> {
        self.node(ops::Pad::zeros(axis, before, after), &[x])
    }

    /// `table[indices]`: a row of the table for each index. Indices are whole numbers in floats.
    pub fn gather(&mut self, table: ValueId, indices: ValueId) -> Result<ValueId, Error> {
        self.node(ops::Gather, &[table, indices])
    }

    /// An operation with a hand-written forward and backward pass. To give it weights, pass it [parameters](Self::param).
    pub fn custom(&mut self, op: impl CustomOp, inputs: &[ValueId]) -> Result<ValueId, Error> {
        self.node(ops::Custom(Arc::new(op)), inputs)
    }

    pub(crate) fn node(&mut self, op: impl Into<Op>, inputs: &[ValueId]) -> Result<ValueId, Error> {
        Ok(self.nodes().add(op, inputs)?)
    }
}

/// The shape that both broadcast to, if there is one.
fn broadcast(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut shape = long.to_vec();
    for (len, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        *len = (*len == other || *len == 1 || other == 1).then_some(other.max(*len))?;
    }
    Some(shape)
}
