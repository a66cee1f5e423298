//! Operators that give the same elements another shape, or repeat and join them.

use fatwood_graph::element_count;
use rten_onnx::onnx::DataType;

use super::Made;
use crate::import::builder::{Builder, Tensor};
use crate::import::fault::{Result, misfit, require, unsupported};
use crate::import::reader::{Reader, axes, lengths};

pub(super) fn reshape(b: &mut Builder, node: &Reader) -> Result<Vec<Tensor>> {
    let source = node.tensor(0)?;
    let mut target = node.required_numbers(b, "shape", 1)?;
    if !node.flag("allowzero", false)? {
        for (len, &own) in target.iter_mut().zip(&source.shape).filter(|(len, _)| **len == 0) {
            *len = own as i64;
        }
    }
    let fault = misfit(format_args!("cannot reshape {:?} to {target:?}", source.shape));
    let size = element_count(&source.shape).unwrap_or(0);
    if let Some(fixed) = node.fixed_batch {
        free_the_batch(&mut target, &source.shape, fixed);
    }
    let mut stated = target.iter().filter(|&&len| len != -1);
    let Some(stated) = stated.try_fold(1_usize, |size, &len| size.checked_mul(len.try_into().ok()?)) else {
        return Err(fault);
    };
    let rest = size.checked_div(stated).unwrap_or(0);
    let shape: Vec<_> = target.iter().map(|&len| len.try_into().unwrap_or(rest)).collect();
    let unknowns = target.iter().filter(|&&len| len == -1).count();
    if unknowns > 1 || stated * if unknowns == 1 { rest } else { 1 } != size {
        return Err(fault);
    }
    let value = source.value.map(|x| b.reshape(x, &shape)).transpose()?;
    Ok(vec![Tensor { value, shape, dtype: source.dtype }])
}

/// Makes the first length of a `target` that was written for a `fixed` batch follow a larger one. It is a guess, which
/// the caller of the import checks on numbers.
fn free_the_batch(target: &mut [i64], source: &[usize], fixed: usize) {
    let has_unknown = target.contains(&-1);
    match (target.first_mut(), source.first()) {
        (Some(first), _) if !has_unknown => *first = -1,
        (Some(first), Some(&batch)) if *first == fixed as i64 => *first = batch as i64,
        _ => {}
    }
}

pub(super) fn flatten(b: &mut Builder, node: &Reader) -> Made {
    let x = node.input(0)?;
    let shape = b.shape(x);
    let axis =
        if node.int("axis", 1)? == shape.len() as i64 { shape.len() } else { node.axis(1, shape.len())? };
    b.reshape(x, &[shape[..axis].iter().product(), shape[axis..].iter().product()])
}

pub(super) fn squeeze(b: &mut Builder, node: &Reader) -> Made {
    let x = node.input(0)?;
    let shape = b.shape(x);
    let gone = match node.whole_numbers(b, "axes", 1)?.filter(|listed| !listed.is_empty()) {
        Some(listed) => axes(&listed, shape.len())?,
        None => (0..shape.len()).filter(|&axis| shape[axis] == 1).collect(),
    };
    b.reshape(x, &without(&shape, &gone))
}

/// `shape`, less some of its axes.
pub(super) fn without(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect()
}

pub(super) fn unsqueeze(b: &mut Builder, node: &Reader) -> Made {
    let x = node.input(0)?;
    let mut shape = b.shape(x);
    let listed = node.required_numbers(b, "axes", 1)?;
    require(listed.len() <= 32, "adds too many axes")?;
    let mut added = axes(&listed, shape.len() + listed.len())?;
    added.sort_unstable();
    added.into_iter().for_each(|axis| shape.insert(axis, 1));
    b.reshape(x, &shape)
}

pub(super) fn transpose(b: &mut Builder, node: &Reader) -> Made {
    let x = node.input(0)?;
    let order = match node.ints("perm")? {
        Some(listed) => axes(&listed, b.rank(x))?,
        None => (0..b.rank(x)).rev().collect(),
    };
    b.permute(x, &order)
}

pub(super) fn expand(b: &mut Builder, node: &Reader) -> Made {
    let target = lengths(&node.required_numbers(b, "shape", 1)?)?;
    if target.contains(&0) {
        return Err(unsupported("an empty tensor"));
    }
    let x = b.with_rank(node.input(0)?, target.len())?;
    let mut shape = b.shape(x);
    for (len, &wanted) in shape.iter_mut().rev().zip(target.iter().rev()).filter(|(_, wanted)| **wanted != 1)
    {
        *len = wanted;
    }
    b.expand(x, &shape)
}

pub(super) fn tile(b: &mut Builder, node: &Reader) -> Made {
    let x = node.input(0)?;
    let repeats = lengths(&node.required_numbers(b, "repeats", 1)?)?;
    if node.opset < 6 || repeats.contains(&0) {
        return Err(unsupported("an empty tensor, or in its first form"));
    }
    let shape = b.shape(x);
    require(repeats.len() == shape.len(), format_args!("cannot repeat {shape:?} by {repeats:?}"))?;
    let spaced: Vec<_> = shape.iter().flat_map(|&len| [1, len]).collect();
    let repeated: Vec<_> = repeats.iter().zip(&shape).flat_map(|(&times, &len)| [times, len]).collect();
    let x = b.reshape(x, &spaced)?;
    let x = b.expand(x, &repeated)?;
    b.reshape(x, &repeated.chunks(2).map(|pair| pair[0] * pair[1]).collect::<Vec<_>>())
}

pub(super) fn concat(b: &mut Builder, node: &Reader) -> Result<Vec<Tensor>> {
    let first = node.tensor(0)?;
    let axis = node.axis(1, first.shape.len())?;
    let parts: Vec<_> = (0..node.input_count()).filter_map(|index| node.optional(index)).collect();
    if parts.is_empty() {
        return if first.shape[axis] == 0 {
            Ok(vec![first.clone()])
        } else {
            Err(unsupported("an empty tensor"))
        };
    }
    let whole = b.concat(&parts, axis)?;
    Ok(vec![b.tensor(whole, first.dtype)])
}

pub(super) fn dropout(b: &mut Builder, node: &Reader) -> Result<Vec<Tensor>> {
    node.ignore(&["ratio", "seed"]);
    let is_training = node.number(b, 2)?.is_some_and(|flag| flag != 0.0);
    if is_training && node.number(b, 1)? != Some(0.0) {
        return Err(unsupported("training_mode"));
    }
    let x = node.tensor(0)?;
    let mask = b.filled(&b.shape(node.input(0)?), 1.0)?;
    Ok(vec![x.clone(), b.tensor(mask, if node.opset < 10 { x.dtype } else { DataType::BOOL })])
}

/// The size of a block, and whether the channels of a block's pixel lie together.
fn blocks(node: &Reader) -> Result<(usize, bool)> {
    match node.text("mode", "DCR")? {
        mode @ ("DCR" | "CRD") => Ok((node.count("blocksize", 0)?, mode == "DCR")),
        other => Err(unsupported(format_args!("the mode {other}"))),
    }
}

pub(super) fn depth_to_space(b: &mut Builder, node: &Reader) -> Made {
    let x = node.input(0)?;
    let [batch, depth, height, width] = b.shape(x)[..] else { return Err(misfit("needs images")) };
    let (block, by_pixel) = blocks(node)?;
    let channels = depth / block / block;
    let split = if by_pixel { [block, block, channels] } else { [channels, block, block] };
    let x = b.reshape(x, &[&[batch], &split[..], &[height, width]].concat())?;
    let x = b.permute(x, if by_pixel { &[0, 3, 4, 1, 5, 2] } else { &[0, 1, 4, 2, 5, 3] })?;
    b.reshape(x, &[batch, channels, height * block, width * block])
}

pub(super) fn space_to_depth(b: &mut Builder, node: &Reader) -> Made {
    let x = node.input(0)?;
    let [batch, channels, height, width] = b.shape(x)[..] else { return Err(misfit("needs images")) };
    let (block, by_pixel) = blocks(node)?;
    let x = b.reshape(x, &[batch, channels, height / block, block, width / block, block])?;
    let x = b.permute(x, if by_pixel { &[0, 3, 5, 1, 2, 4] } else { &[0, 1, 3, 5, 2, 4] })?;
    b.reshape(x, &[batch, channels * block * block, height / block, width / block])
}
