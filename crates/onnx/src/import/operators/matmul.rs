//! Products of matrices.

use fatwood_graph::ValueId;
use fatwood_graph::ops::{self, Binary};

use super::Made;
use crate::import::builder::Builder;
use crate::import::fault::require;
use crate::import::integers::{self, Product};
use crate::import::reader::Reader;
use crate::import::{attention, patterns};

/// As `numpy.matmul`. A right side that is one matrix makes it a linear layer, whose weight is packed once.
pub(in crate::import) fn multiply(b: &mut Builder, left: ValueId, right: ValueId) -> Made {
    let mut left_shape = b.shape(left);
    let mut right_shape = b.shape(right);
    let fault = format!("cannot multiply {left_shape:?} by {right_shape:?}");
    require(!left_shape.is_empty() && !right_shape.is_empty(), &fault)?;
    match right_shape[..] {
        [depth] => {
            let weight = b.reshape(right, &[1, depth])?;
            let y = b.add(ops::Linear, &[left, weight])?;
            return b.reshape(y, &left_shape[..left_shape.len() - 1]);
        }
        [_, _] => return linear(b, left, right, true),
        _ => {}
    }
    if let Some(attended) = attention::recognise(b, left, right)? {
        return Ok(attended);
    }

    let is_vector = left_shape.len() == 1;
    let rank = left_shape.len().max(right_shape.len());
    for shape in [&mut left_shape, &mut right_shape] {
        shape.splice(..0, vec![1; rank - shape.len()]);
    }
    for (left, right) in left_shape.iter_mut().zip(&mut right_shape).take(rank - 2) {
        require(left == right || *left == 1 || *right == 1, &fault)?;
        *left = (*left).max(*right);
        *right = *left;
    }
    let inputs = [b.expand(left, &left_shape)?, b.expand(right, &right_shape)?];
    let y = b.add(ops::MatMul, &inputs)?;
    let mut shape = b.shape(y);
    if is_vector {
        shape.remove(rank - 2);
    }
    b.reshape(y, &shape)
}

/// A linear layer, whose weight has its outputs last if it `is_transposed`.
fn linear(b: &mut Builder, x: ValueId, weight: ValueId, is_transposed: bool) -> Made {
    if let Some(y) = integers::product(b, Product { window: None, x, weight, is_transposed, bias: None })? {
        return Ok(y);
    }
    let weight = if is_transposed { b.transpose(weight)? } else { weight };
    b.add(ops::Linear, &[x, weight])
}

pub(super) fn gemm(b: &mut Builder, node: &Reader) -> Made {
    let bias = node.optional(2);
    let beta = node.float("beta", 1.0)?;
    let bias = bias.filter(|_| beta != 0.0).map(|bias| b.with(Binary::Mul, bias, beta)).transpose()?;
    general(b, node, [node.input(0)?, node.input(1)?], bias)
}

/// `alpha · A · B + bias`, with the node's transpositions.
pub(super) fn general(
    b: &mut Builder,
    node: &Reader,
    [x, weight]: [ValueId; 2],
    bias: Option<ValueId>,
) -> Made {
    let x = if node.flag("transA", false)? && b.rank(x) > 1 { b.transpose(x)? } else { x };
    let product = linear(b, x, weight, !node.flag("transB", false)?)?;
    let y = b.with(Binary::Mul, product, node.float("alpha", 1.0)?)?;
    let Some(bias) = bias else { return Ok(y) };
    let sum = b.binary(Binary::Add, y, bias)?;
    patterns::sum(b, sum)
}
