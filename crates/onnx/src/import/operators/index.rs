//! Gathers and scatters. An index below zero counts from the end, and one out of range is an error of the run.

use fatwood_graph::ValueId;
use fatwood_graph::ops::{self, Binary, Gather};

use super::Made;
use super::pointwise::truncate;
use crate::import::builder::Builder;
use crate::import::fault::{Fault, Result, misfit, require, unsupported};
use crate::import::reader::Reader;

/// The same places along an axis of `len`, all counted from the front.
fn from_the_front(b: &mut Builder, indices: ValueId, len: usize) -> Made {
    let is_negative = b.with(Binary::Less, indices, 0.0)?;
    let shift = b.with(Binary::Mul, is_negative, len as f64)?;
    b.binary(Binary::Add, indices, shift)
}

pub(super) fn gather(b: &mut Builder, node: &Reader) -> Made {
    let x = node.input(0)?;
    let shape = b.shape(x);
    let axis = node.axis(0, shape.len())?;
    let indices = from_the_front(b, node.input(1)?, shape[axis])?;
    let gathered = [&shape[..axis], &b.shape(indices), &shape[axis + 1..]].concat();
    let y = if let Some(numbers) = b.folded(indices) {
        let places = numbers.iter().map(|&index| Gather::row(index, shape[axis]).map_err(Fault::Misfit));
        let places = places.collect::<Result<Vec<_>>>()?;
        b.pick(x, axis, places.len(), |place| places[place])?
    } else {
        let table = b.move_axis(x, axis, 0)?;
        let indices = b.reshape(indices, &[b.size(indices)])?;
        let rows = b.add(Gather, &[table, indices])?;
        b.move_axis(rows, 0, axis)?
    };
    b.reshape(y, &gathered)
}

pub(super) fn gather_elements(b: &mut Builder, node: &Reader) -> Made {
    let mut x = node.input(0)?;
    let axis = node.axis(0, b.rank(x))?;
    let indices = from_the_front(b, node.input(1)?, b.shape(x)[axis])?;
    for (other, len) in b.shape(indices).into_iter().enumerate().filter(|&(other, _)| other != axis) {
        x = b.slice(x, other, 0..len)?;
    }
    b.add(ops::Take { axis }, &[x, indices])
}

fn combination(node: &Reader) -> Result<Option<Binary>> {
    Ok(Some(match node.text("reduction", "none")? {
        "none" => return Ok(None),
        "add" => Binary::Add,
        "mul" => Binary::Mul,
        "max" => Binary::Max,
        "min" => Binary::Min,
        other => return Err(unsupported(format_args!("the reduction {other}"))),
    }))
}

pub(super) fn scatter_elements(b: &mut Builder, node: &Reader) -> Made {
    let mut corner = node.input(0)?;
    let axis = node.axis(0, b.rank(corner))?;
    let indices = from_the_front(b, node.input(1)?, b.shape(corner)[axis])?;
    // The indices may reach only a corner of the data. The rest is cut off, and joined on again.
    let mut rests = Vec::new();
    for (other, (len, whole)) in b.shape(indices).into_iter().zip(b.shape(corner)).enumerate() {
        if other != axis && len < whole {
            rests.push((other, b.slice(corner, other, len..whole)?));
            corner = b.slice(corner, other, 0..len)?;
        }
    }
    let scattered =
        b.add(ops::Scatter { axis, combine: combination(node)? }, &[corner, indices, node.input(2)?])?;
    rests.into_iter().rev().try_fold(scattered, |corner, (other, rest)| b.concat(&[corner, rest], other))
}

/// `x` as a table, and the row of it that each tuple along the last axis of `indices` names. The first `batch_axes` of
/// the two go together.
fn rows(b: &mut Builder, x: ValueId, indices: ValueId, batch_axes: usize) -> Result<[ValueId; 2]> {
    let shape = b.shape(x);
    let listed = b.shape(indices);
    let fault = || misfit(format_args!("cannot index {shape:?} by {listed:?}"));
    let (&depth, tuples) = listed.split_last().ok_or_else(fault)?;
    let indexed = shape.get(batch_axes..batch_axes.saturating_add(depth)).ok_or_else(fault)?;
    if tuples.get(..batch_axes) != Some(&shape[..batch_axes]) {
        return Err(fault());
    }
    let batch = shape[..batch_axes].iter().product();
    let indices = b.reshape(indices, &[batch, b.size(indices) / batch / depth, depth])?;
    let mut row = b.listed(&[batch, 1, 1], (0..batch).map(|sample| sample as f64))?;
    for (axis, &len) in indexed.iter().enumerate() {
        let part = b.slice(indices, 2, axis..axis + 1)?;
        let part = from_the_front(b, part, len)?;
        // Looking each index up checks it, which the sum would not.
        let places = b.listed(&[len], (0..len).map(|place| place as f64))?;
        let part = b.add(Gather, &[places, part])?;
        let scaled = b.with(Binary::Mul, row, len as f64)?;
        row = b.binary(Binary::Add, scaled, part)?;
    }
    let count = batch * indexed.iter().product::<usize>();
    Ok([b.reshape(x, &[count, b.size(x) / count])?, b.reshape(row, &[b.size(row), 1])?])
}

pub(super) fn gather_nd(b: &mut Builder, node: &Reader) -> Made {
    let x = node.input(0)?;
    let indices = node.input(1)?;
    let batch_axes = usize::try_from(node.int("batch_dims", 0)?).unwrap_or(usize::MAX);
    let [table, rows] = rows(b, x, indices, batch_axes)?;
    let y = b.add(Gather, &[table, rows])?;
    let mut shape = b.shape(indices);
    let depth = shape.pop().unwrap_or(0);
    b.reshape(y, &[&shape, &b.shape(x)[batch_axes + depth..]].concat())
}

pub(super) fn scatter_nd(b: &mut Builder, node: &Reader) -> Made {
    let x = node.input(0)?;
    let [table, rows] = rows(b, x, node.input(1)?, 0)?;
    let shape = [b.size(rows), b.shape(table)[1]];
    let inputs = [table, b.expand(rows, &shape)?, b.reshape(node.input(2)?, &shape)?];
    let y = b.add(ops::Scatter { axis: 0, combine: combination(node)? }, &inputs)?;
    b.reshape(y, &b.shape(x))
}

pub(super) fn one_hot(b: &mut Builder, node: &Reader) -> Made {
    node.gives(node.dtype(2)?);
    let depth = node.number(b, 1)?.unwrap_or(0.0) as usize;
    let values = node.input(2)?;
    require(b.shape(values) == [2], "needs two values")?;
    let indices = truncate(b, node.input(0)?)?;
    let indices = from_the_front(b, indices, depth)?;
    let mut shape = b.shape(indices);
    let axis = node.axis(-1, shape.len() + 1)?;
    shape.insert(axis, 1);
    let indices = b.reshape(indices, &shape)?;
    let places = b.listed(&[depth], (0..depth).map(|place| place as f64))?;
    let places = b.along(places, axis, shape.len())?;
    let is_hot = b.binary(Binary::Equal, indices, places)?;
    let cold = b.slice(values, 0, 0..1)?;
    let hot = b.slice(values, 0, 1..2)?;
    b.select(is_hot, hot, cold)
}
