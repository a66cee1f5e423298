//! Operators that cut parts out of a value, or put a border round it.

use fatwood_graph::ValueId;
use fatwood_graph::ops::{self, Binary};

use super::Made;
use crate::import::builder::{Builder, Tensor};
use crate::import::fault::{Result, misfit, require, unsupported};
use crate::import::reader::{Reader, axes, lengths};

/// The listed axes, or else the first `count`.
fn listed_axes(listed: Option<Vec<i64>>, count: usize, rank: usize) -> Result<Vec<usize>> {
    let axes = axes(&listed.unwrap_or_else(|| (0..count as i64).collect()), rank)?;
    require(axes.len() == count, format_args!("has settings for {count} axes, but names {}", axes.len()))?;
    Ok(axes)
}

pub(super) fn slice(b: &mut Builder, node: &Reader) -> Result<Vec<Tensor>> {
    let mut y = node.tensor(0)?.clone();
    y.value = node.optional(0);
    let starts = node.required_numbers(b, "starts", 1)?;
    let ends = node.required_numbers(b, "ends", 2)?;
    let axes = listed_axes(node.whole_numbers(b, "axes", 3)?, starts.len(), y.shape.len())?;
    let steps = node.whole_numbers(b, "steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    let fits = ends.len() == starts.len() && steps.len() == starts.len() && !steps.contains(&0);
    require(fits, format_args!("cannot slice from {starts:?} to {ends:?} by {steps:?}"))?;
    for (index, axis) in axes.into_iter().enumerate() {
        let len = y.shape[axis] as i64;
        let step = steps[index];
        let counted = |place: i64| if place < 0 { place.saturating_add(len) } else { place };
        let (start, distance) = if step > 0 {
            let start = counted(starts[index]).clamp(0, len);
            (start, counted(ends[index]).clamp(0, len) - start)
        } else {
            let start = counted(starts[index]).max(0).min(len - 1);
            (start, start - counted(ends[index]).clamp(-1, len - 1))
        };
        let count = (distance.max(0) as u64).div_ceil(step.unsigned_abs()) as usize;
        y.shape[axis] = count;
        y.value = match y.value.filter(|_| count > 0) {
            Some(x) if step == 1 => Some(b.slice(x, axis, start as usize..start as usize + count)?),
            Some(x) => Some(b.pick(x, axis, count, |place| (start + place as i64 * step) as usize)?),
            None => None,
        };
    }
    Ok(vec![y])
}

pub(super) fn split(b: &mut Builder, node: &Reader) -> Result<Vec<Tensor>> {
    let whole = node.tensor(0)?;
    let axis = node.axis(0, whole.shape.len())?;
    let len = whole.shape[axis];
    node.ignore(&["num_outputs"]);
    let parts = node.output_count().max(1);
    let sizes = match node.whole_numbers(b, "split", 1)?.filter(|sizes| !sizes.is_empty()) {
        Some(sizes) => lengths(&sizes)?,
        None => (0..parts)
            .map(|part| len.saturating_sub(part * len.div_ceil(parts)).min(len.div_ceil(parts)))
            .collect(),
    };
    let total = sizes.iter().fold(0_usize, |total, &size| total.saturating_add(size));
    require(
        total == len && sizes.len() == parts,
        format_args!("cannot split {len} into {parts} of {sizes:?}"),
    )?;
    let mut start = 0;
    let mut outputs = Vec::new();
    for size in sizes {
        let mut part = whole.clone();
        part.shape[axis] = size;
        part.value = node
            .optional(0)
            .filter(|_| size > 0)
            .map(|x| b.slice(x, axis, start..start + size))
            .transpose()?;
        outputs.push(part);
        start += size;
    }
    Ok(outputs)
}

/// Adds so many places at each end of `axis`, or takes them away.
fn frame(b: &mut Builder, x: ValueId, axis: usize, ends: [i64; 2], mode: &str, value: f32) -> Made {
    let [cut_before, cut_after] = ends.map(|end| end.min(0).unsigned_abs() as usize);
    let [before, after] = ends.map(|end| end.max(0) as usize);
    let kept = cut_before..b.shape(x)[axis].saturating_sub(cut_after);
    if kept.is_empty() {
        return Err(unsupported("an empty tensor"));
    }
    let x = b.slice(x, axis, kept)?;
    if [before, after] == [0, 0] {
        return Ok(x);
    }
    let len = b.shape(x)[axis] as i64;
    let source: fn(i64, i64) -> i64 = match mode {
        "constant" => return b.add(ops::Pad { axis, before, after, value }, &[x]),
        "edge" => |place, len| place.clamp(0, len - 1),
        "reflect" => |place, len| len - 1 - (place.rem_euclid((2 * len - 2).max(1)) - (len - 1)).abs(),
        "wrap" => i64::rem_euclid,
        other => return Err(unsupported(format_args!("the mode {other}"))),
    };
    let outputs = before.saturating_add(after).saturating_add(len as usize);
    b.pick(x, axis, outputs, |place| source(place as i64 - before as i64, len) as usize)
}

pub(super) fn pad(b: &mut Builder, node: &Reader) -> Made {
    let mut y = node.input(0)?;
    let pads = node.required_numbers(b, "pads", 1)?;
    let value = node.number(b, 2)?.unwrap_or(node.float("value", 0.0)?);
    let mode = node.text("mode", "constant")?;
    let (before, after) = pads.split_at(pads.len() / 2);
    let listed = node.whole_numbers(b, "axes", 3)?;
    let fits = before.len() == after.len() && (listed.is_some() || before.len() == b.rank(y));
    require(fits, format_args!("cannot pad {:?} by {pads:?}", b.shape(y)))?;
    for (index, axis) in listed_axes(listed, before.len(), b.rank(y))?.into_iter().enumerate() {
        y = frame(b, y, axis, [before[index], after[index]], mode, value as f32)?;
    }
    Ok(y)
}

pub(super) fn center_crop(b: &mut Builder, node: &Reader) -> Made {
    let mut y = node.input(0)?;
    let target = lengths(&node.required_numbers(b, "shape", 1)?)?;
    for (axis, len) in listed_axes(node.ints("axes")?, target.len(), b.rank(y))?.into_iter().zip(target) {
        let change = len as i64 - b.shape(y)[axis] as i64;
        y = frame(b, y, axis, [change / 2, change - change / 2], "constant", 0.0)?;
    }
    Ok(y)
}

pub(super) fn triangle(b: &mut Builder, node: &Reader) -> Made {
    let x = node.input(0)?;
    let [.., rows, columns] = b.shape(x)[..] else { return Err(misfit("needs matrices")) };
    let offset = node.number(b, 1)?.unwrap_or(0.0);
    let edges = b.listed(&[rows, 1], (0..rows).map(|row| row as f64 + offset))?;
    let places = b.listed(&[columns], (0..columns).map(|column| column as f64))?;
    let is_outside = match node.flag("upper", true)? {
        true => b.binary(Binary::Less, places, edges)?,
        false => b.binary(Binary::Less, edges, places)?,
    };
    let is_inside = b.onto(Binary::Sub, 1.0, is_outside)?;
    b.binary(Binary::Mask, x, is_inside)
}
