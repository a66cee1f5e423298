//! Steps that only move elements.

use fatwood_graph::ops::{self, Gather};
use fatwood_graph::{Span, ValueId};
use fatwood_kernels::{self as kernels, Strided};

use super::step::{Site, Step};

/// How to read `inputs`, each of the output's rank, in the order that the output lies. An axis of length 1 repeats.
pub(super) fn walk<const N: usize>(site: &Site, inputs: [ValueId; N]) -> Strided<N> {
    let output = site.output();
    let stride = |input: ValueId, axis: usize| match &site.graph[input] {
        value if value.shape[axis] == 1 => 0,
        value => value.layout.strides(&value.shape)[axis],
    };
    let axes = output.layout.order().iter();
    Strided::new(axes.map(|&axis| (output.shape[axis], inputs.map(|input| stride(input, axis)))))
}

/// The output around one axis.
pub(super) fn span(site: &Site, axis: usize) -> Span {
    site.output().layout.span(&site.output().shape, &[axis]).expect("one axis has nothing in between")
}

/// An expansion, or a change of layout.
pub(super) fn copy(site: &Site) -> Step {
    let [x] = site.inputs();
    let walk = walk(site, [x]);
    Step::new(move |call, [y, ..]| walk.copy(call.cpu(), call.read(x), y))
}

pub(super) fn slice(site: &Site, op: &ops::Slice) -> Step {
    let [x] = site.inputs();
    let walk = walk(site, [x]);
    let start = op.range.start * site.graph[x].layout.strides(site.shape(x))[op.axis];
    Step::new(move |call, [y, ..]| walk.copy(call.cpu(), &call.read(x)[start..], y))
}

pub(super) fn concat(site: &Site, op: &ops::Concat) -> Step {
    let Span { outer, len, inner } = span(site, op.axis);
    let parts = site.node.inputs.clone();
    Step::new(move |call, [y, ..]| {
        let mut first = 0;
        for &part in &parts {
            let part = call.read(part);
            kernels::place_columns(call.cpu(), part, y, len * inner, first);
            first += part.len() / outer;
        }
    })
}

pub(super) fn pad(site: &Site, op: &ops::Pad) -> Step {
    let [x] = site.inputs();
    let Span { len, inner, .. } = span(site, op.axis);
    let first = op.before * inner;
    let value = op.value;
    Step::new(move |call, [y, ..]| {
        kernels::fill(call.cpu(), y, value);
        kernels::place_columns(call.cpu(), call.read(x), y, len * inner, first);
    })
}

pub(super) fn resample(site: &Site, op: &ops::Resample) -> Step {
    let [x] = site.inputs();
    let inner = span(site, op.axis()).inner;
    let op = op.clone();
    Step::new(move |call, [y, ..]| {
        let (taps, ends) = op.taps();
        kernels::resample(call.cpu(), call.read(x), inner, taps, ends, y);
    })
}

pub(super) fn gather(site: &Site) -> Step {
    let [table, indices] = site.inputs();
    let rows = site.shape(table)[0];
    let width = site.graph[table].size() / rows;
    Step::checking(move |call, [y, ..]| {
        let table = call.read(table);
        for (y, &index) in y.chunks_mut(width).zip(call.read(indices)) {
            y.copy_from_slice(&table[Gather::row(index.into(), rows)? * width..][..width]);
        }
        Ok(())
    })
}

pub(super) fn gather_gradient(site: &Site) -> Step {
    let [indices, dy] = site.inputs();
    let rows = site.output().shape[0];
    let width = site.output().size() / rows;
    let step = Step::checking(move |call, [table, ..]| {
        for (dy, &index) in call.read(dy).chunks(width).zip(call.read(indices)) {
            let row = &mut table[Gather::row(index.into(), rows)? * width..];
            row.iter_mut().zip(dy).for_each(|(sum, dy)| *sum += dy);
        }
        Ok(())
    });
    step.adding(0..1)
}
