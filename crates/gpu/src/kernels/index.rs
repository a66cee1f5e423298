//! Kernels that are steered by indices.

use fatwood_graph::ops::{self, Backward, Gather, Op};
use fatwood_graph::{Graph, Node, Span};

use super::copy::{Walk, fill};
use super::functions::{self, with_settings};
use super::{Site, status};
use crate::code::Builder;
use crate::kernel::{Element, Kernel};

/// Gives a kernel `report(number)`, which fails the pass, and `checked(index, len)`, which reports a bad index and
/// takes 0 in its place.
pub(super) fn checking(kernel: Kernel, builder: &Builder, site: &Site<'_>) -> Kernel {
    let node = builder.node.map_or(0.0, |node| (node + 1) as f32);
    kernel.writes("status", site.status).float("node", node).with(&format!(
        "fn report(number: f32) {{
            if status({0}) == 0.0 || status({0}) == p.node {{ set_status({0}, p.node); set_status({1}, number); }}
        }}
        fn checked(index: f32, len: i32) -> i32 {{
            if is_finite(index) && index >= 0.0 && index < f32(len) && fract(index) == 0.0 {{ return i32(index); }}
            report(index);
            return 0;
        }}",
        status::NODE,
        status::NUMBER
    ))
}

/// What is wrong with a `number` that a node has reported. It reads on from the layer's name.
pub(crate) fn fault(graph: &Graph, node: &Node, number: f32) -> String {
    let len = match &node.op {
        Op::Gather(_) => graph[node.inputs[0]].shape[0],
        Op::Take(ops::Take { axis }) | Op::Scatter(ops::Scatter { axis, .. }) => {
            graph[node.inputs[0]].shape[*axis]
        }
        Op::Backward(Backward::GatherGradient(op)) => op.table[0],
        _ => return format!("has the whole number {number}, and those must stay below {}", 1 << 24),
    };
    Gather::row(number.into(), len).err().unwrap_or_default()
}

fn spanning(kernel: Kernel, Span { len, inner, .. }: Span) -> Kernel {
    kernel.int("len", len).int("inner", inner)
}

pub(super) fn gather(builder: &mut Builder, site: &Site<'_>) {
    let [table, indices] = site.inputs();
    let [y] = site.outputs();
    let kernel = Kernel::new().reads("table", table).reads("indices", indices).writes("y", y);
    let kernel = checking(spanning(kernel, plain_span(&site.input(0).shape, 0)), builder, site);
    let body = "set_y(i, table(checked(indices(i / p.inner), p.len) * p.inner + i % p.inner));";
    builder.launch(kernel.for_each(site.output().size(), body));
}

/// A thread takes a column, so that rows which are named twice are added in order.
pub(super) fn gather_gradient(builder: &mut Builder, site: &Site<'_>) {
    /// The indices that one kernel takes.
    const PIECE: usize = 1 << 15;
    let [indices, dy] = site.inputs();
    let [table] = site.outputs();
    let rows = site.output().shape[0];
    let width = site.output().size() / rows;
    if !table.is_gradient() {
        fill(builder, table, rows * width, 0.0);
    }
    let count = site.input(0).size();
    for first in (0..count).step_by(PIECE) {
        let kernel = Kernel::new().reads("indices", indices.at(first)).reads("dy", dy.at(first * width));
        let kernel = kernel.writes("table", table).int("rows", rows).int("len", PIECE.min(count - first));
        let body = "for (var place = 0; place < p.len; place++) {
            let at = checked(indices(place), p.rows) * p.count + i;
            set_table(at, table(at) + dy(place * p.count + i));
        }";
        builder.launch(checking(kernel, builder, site).for_each(width, body));
    }
}

pub(super) fn take(builder: &mut Builder, site: &Site<'_>, op: &ops::Take) {
    let [x, indices] = site.inputs();
    let [y] = site.outputs();
    let kernel = Kernel::new().reads("x", x).reads("indices", indices).writes("y", y);
    let kernel = indexed(kernel, builder, site, op.axis);
    let body = "
        let outer = i / p.inner / p.indices;
        set_y(i, x((outer * p.len + checked(indices(i), p.len)) * p.inner + i % p.inner));";
    builder.launch(kernel.for_each(site.output().size(), body));
}

/// For a plain first input, with so many `p.indices` along an axis in the second.
fn indexed(kernel: Kernel, builder: &Builder, site: &Site<'_>, axis: usize) -> Kernel {
    let kernel = spanning(kernel, plain_span(&site.input(0).shape, axis));
    checking(kernel.int("indices", site.input(1).shape[axis]), builder, site)
}

fn plain_span(shape: &[usize], axis: usize) -> Span {
    Span {
        outer: shape[..axis].iter().product(),
        len: shape[axis],
        inner: shape[axis + 1..].iter().product(),
    }
}

/// A thread takes a whole lane, so that its updates go in order.
pub(super) fn scatter(builder: &mut Builder, site: &Site<'_>, op: &ops::Scatter) {
    let [x, indices, updates] = site.inputs();
    let [y] = site.outputs();
    Walk::new([(site.output().size(), [1, 1])]).copy(builder, x, y);
    let kernel = Kernel::new().reads("indices", indices).reads("updates", updates).writes("y", y);
    let kernel = with_settings(indexed(kernel, builder, site, op.axis), None);
    let body = format!(
        "for (var place = 0; place < p.indices; place++) {{
            let source = (i / p.inner * p.indices + place) * p.inner + i % p.inner;
            let at = (i / p.inner * p.len + checked(indices(source), p.len)) * p.inner + i % p.inner;
            let a = y(at);
            let b = updates(source);
            set_y(at, {});
        }}",
        op.combine.map_or("b", functions::binary)
    );
    let lanes = site.output().size() / site.output().shape[op.axis];
    builder.launch(kernel.turning(site.input(1).shape[op.axis]).for_each(lanes, &body));
}

/// The layout has its axis innermost. Each element counts those that rank before it.
pub(super) fn top_indices(builder: &mut Builder, site: &Site<'_>, op: &ops::TopIndices) {
    let [x] = site.inputs();
    let [y] = site.outputs();
    let len = site.input(0).shape[op.axis];
    let kernel = Kernel::new().reads("x", x).writes("y", y).int("len", len).int("kept", op.count).with(
        "fn key(value: f32) -> i32 {
            let size = bitcast<i32>(value) & 0x7fffffff;
            return select(select(size, -size, bitcast<i32>(value) < 0), 0x7fffffff, is_nan(value));
        }",
    );
    let body = "
        let own = key(x(i));
        let place = i % p.len;
        var rank = 0;
        for (var other = 0; other < p.len && rank < p.kept; other++) {
            let rival = key(x(i - place + other));
            rank += select(0, 1, rival > own || (rival == own && other < place));
        }
        if rank < p.kept { set_y(i / p.len * p.kept + rank, f32(place)); }";
    builder.launch(kernel.turning(len).for_each(site.input(0).size(), body));
}

pub(super) fn resample(builder: &mut Builder, site: &Site<'_>, op: &ops::Resample) {
    let [x] = site.inputs();
    let [y] = site.outputs();
    let (taps, ends) = op.taps();
    let edges: Vec<_> = [0].iter().chain(ends).map(|&edge| edge as u32).collect();
    let longest = edges.array_windows().map(|[start, end]| end - start).max().unwrap_or(0);
    let taps = taps.iter().flat_map(|&(place, weight)| [place, weight.to_bits()]);
    let table = builder.words(edges.into_iter().chain(taps));
    let output = site.output();
    let span = output.layout.span(&output.shape, &[op.axis()]).expect("one axis has nothing in between");
    let kernel = Kernel::new().reads("x", x).reads_as("table", table, Element::Word).writes("y", y);
    let kernel = spanning(kernel, span).int("inputs", site.input(0).shape[op.axis()]);
    let body = "
        let place = i / p.inner % p.len;
        let first = i / p.inner / p.len * p.inputs;
        var sum = 0.0;
        for (var tap = i32(table(place)); tap < i32(table(place + 1)); tap++) {
            let at = p.len + 1 + 2 * tap;
            sum += bitcast<f32>(table(at + 1)) * x((first + i32(table(at))) * p.inner + i % p.inner);
        }
        set_y(i, sum);";
    builder.launch(kernel.turning(longest as usize).for_each(output.size(), body));
}
