//! Steps with an index for each element.

use fatwood_graph::Span;
use fatwood_graph::ops::{self, Binary, Gather};
use fatwood_kernels as kernels;

use super::index::span;
use super::pointwise::{larger, smaller};
use super::step::{Site, Step, Unfit};

/// The layout has its axis innermost.
pub(super) fn top_indices(site: &Site, op: &ops::TopIndices) -> Step {
    let [x] = site.inputs();
    let width = site.shape(x)[op.axis];
    Step::new(move |call, [y, ..]| kernels::top_indices(call.cpu(), call.read(x), width, y))
}

/// Calls `visit` with the offset of each index, and that of the element which it names in a value that spans `indexed`.
fn each_index(indices: &[f32], indexed: Span, mut visit: impl FnMut(usize, usize)) -> Result<(), Unfit> {
    let Span { outer, len, inner } = indexed;
    let mut offset = 0;
    for (matrix, rows) in indices.chunks(indices.len() / outer).enumerate() {
        for (&index, column) in rows.iter().zip((0..inner).cycle()) {
            visit(offset, (matrix * len + Gather::row(index.into(), len)?) * inner + column);
            offset += 1;
        }
    }
    Ok(())
}

pub(super) fn take(site: &Site, op: &ops::Take) -> Step {
    let [x, indices] = site.inputs();
    let indexed = Span { len: site.shape(x)[op.axis], ..span(site, op.axis) };
    Step::checking(move |call, [y, ..]| {
        let x = call.read(x);
        each_index(call.read(indices), indexed, |to, from| y[to] = x[from])
    })
}

pub(super) fn scatter(site: &Site, op: &ops::Scatter) -> Step {
    let [x, indices, updates] = site.inputs();
    let indexed = span(site, op.axis);
    let combine: fn(f32, f32) -> f32 = match op.combine {
        None => |_, update| update,
        Some(Binary::Max) => larger,
        Some(Binary::Min) => smaller,
        Some(Binary::Mul) => |a, b| a * b,
        Some(_) => |a, b| a + b,
    };
    let step = Step::checking(move |call, [y, ..]| {
        call.start_from(x, y);
        let updates = call.read(updates);
        each_index(call.read(indices), indexed, |from, to| y[to] = combine(y[to], updates[from]))
    });
    step.over([x])
}
