//! Sums and their like along an axis, in an order that the shapes alone decide.

use fatwood_graph::Span;
use fatwood_graph::ops::{self, Binary};

use super::Site;
use crate::code::Builder;
use crate::kernel::{Element, Kernel, THREADS};
use crate::slot::Slot;

/// So many groups keep a large GPU busy. An axis is split until there are that many.
const BUSY: usize = 512;
/// The terms that one thread takes: at least the first if the axis is split, and at most the second.
const TERMS: [usize; 2] = [32, 2048];

/// How two totals of up to four numbers become one.
#[derive(Clone, Copy)]
pub(super) enum Combine {
    Sum,
    Product,
    Largest,
    Smallest,
    /// A count, a mean and a sum of squared deviations, which lose no digits to a large mean.
    Moments,
    /// The largest `x`, the sum of `e` to each `x` less that, and a plain sum.
    Exponentials,
}

impl Combine {
    /// The first number of the total of no terms, and the body of a function of `a` and `b`.
    fn definition(self) -> (f32, &'static str) {
        match self {
            Self::Sum => (0.0, "return a + b;"),
            Self::Product => (1.0, "return a * b;"),
            Self::Largest => (f32::NEG_INFINITY, "return vec4f(larger(a.x, b.x));"),
            Self::Smallest => (f32::INFINITY, "return vec4f(smaller(a.x, b.x));"),
            Self::Moments => (
                0.0,
                "let share = b.x / max(a.x + b.x, 1.0);
                let gap = b.y - a.y;
                return vec4f(a.x + b.x, a.y + gap * share, a.z + b.z + gap * share * a.x * gap, 0.0);",
            ),
            Self::Exponentials => (
                f32::MIN,
                "let top = max(a.x, b.x);
                return vec4f(top, a.y * exp(a.x - top) + b.y * exp(b.x - top), a.z + b.z, 0.0);",
            ),
        }
    }
}

/// A total for each column, which is an outer and an inner place of the span.
pub(super) struct Reduction<'a> {
    pub span: Span,
    pub combine: Combine,
    /// Returns a `vec4f` for the place `outer`, `along`, `inner`, whose index is `i`.
    pub term: &'a str,
    /// Stores the `total` of a `column`.
    pub finish: &'a str,
}

/// The threads of a group share some columns. Each takes every so-manieth term of one, and a tree joins their totals.
const BODY: &str = "
    let width = 256 / p.lanes;
    let gap = select(width, 1, p.inner == 1);
    let lane = t / gap % p.lanes;
    let column = group % p.blocks * width + select(t % width, t / p.lanes, p.inner == 1);
    let part = group / p.blocks;
    var total = vec4f(p.identity, 0.0, 0.0, 0.0);
    if column < p.columns {
        let outer = column / p.inner;
        let inner = column % p.inner;
        let end = min(p.len, (part + 1) * p.part);
        for (var along = part * p.part + lane; along < end; along += p.lanes) {
            total = combine(total, term(outer, along, inner, (outer * p.len + along) * p.inner + inner));
        }
    }
    for (var reach = p.lanes / 2; reach > 0; reach /= 2) {
        if lane >= reach && lane < 2 * reach { totals[t] = total; }
        workgroupBarrier();
        if lane < reach { total = combine(total, totals[t + reach * gap]); }
    }
    if lane == 0 && column < p.columns { finish(part * p.columns + column, total); }";

impl Reduction<'_> {
    /// `kernel` has the operands of both texts.
    pub(super) fn launch(&self, builder: &mut Builder, kernel: Kernel) {
        let Span { outer, len, inner } = self.span;
        let columns = outer * inner;
        // Neighbours in memory go to neighbouring threads.
        let lanes = len.div_ceil(4).next_power_of_two().min(THREADS / inner.next_power_of_two().min(32));
        let blocks = columns.div_ceil(THREADS / lanes);
        let terms = len.div_ceil(lanes);
        let worth_splitting = if terms < 4 * TERMS[0] { 1 } else { terms / TERMS[0] };
        let parts = (BUSY / blocks).min(worth_splitting).max(terms.div_ceil(TERMS[1]));
        let (identity, combine) = self.combine.definition();
        let sized = |kernel: Kernel, finish: &str| {
            let functions = format!(
                "var<workgroup> totals: array<vec4f, {THREADS}>;
                fn combine(a: vec4f, b: vec4f) -> vec4f {{ {combine} }}
                fn term(outer: i32, along: i32, inner: i32, i: i32) -> vec4f {{ {} }}
                fn finish(column: i32, total: vec4f) {{ {finish} }}",
                self.term
            );
            let kernel =
                kernel.int("len", len).int("inner", inner).int("columns", columns).int("lanes", lanes);
            let kernel =
                kernel.int("blocks", blocks).int("part", len.div_ceil(parts)).float("identity", identity);
            kernel.with(&functions).in_groups(blocks * parts, THREADS, BODY)
        };
        if parts == 1 {
            return builder.launch(sized(kernel, self.finish));
        }
        let partial = builder.scratch(4 * parts * columns);
        let name = format!("partial{}", kernel.operands.len());
        let first = kernel.clone().writes_as(&name, partial, Element::Vector);
        builder.launch(sized(first, &format!("set_{name}(4 * column, total);")));
        let span = Span { outer: 1, len: parts, inner: columns };
        let second = Reduction { span, term: &format!("return {name}(4 * i);"), ..*self };
        second.launch(builder, kernel.reads_as(&name, partial, Element::Vector));
    }
}

/// A sum, a product, or the largest or smallest element.
pub(super) fn fold(builder: &mut Builder, site: &Site<'_>, axes: &[usize], op: Binary) {
    let [x] = site.inputs();
    let [y] = site.outputs();
    let kernel = Kernel::new().reads("x", x).gives("y", y);
    let combine = match op {
        Binary::Max => Combine::Largest,
        Binary::Min => Combine::Smallest,
        Binary::Mul => Combine::Product,
        _ => Combine::Sum,
    };
    over_axes(site, axes, combine, "return vec4f(x(i));").launch(builder, kernel);
}

pub(super) fn sum_of_products(builder: &mut Builder, site: &Site<'_>, axes: &[usize]) {
    let [left, right] = site.inputs();
    let [y] = site.outputs();
    let kernel = Kernel::new().reads("left", left).reads("right", right).gives("y", y);
    over_axes(site, axes, Combine::Sum, "return vec4f(left(i) * right(i));").launch(builder, kernel);
}

/// Of some axes of a node's first input, into `y`.
fn over_axes<'a>(site: &Site<'_>, axes: &[usize], combine: Combine, term: &'a str) -> Reduction<'a> {
    let span =
        site.output().layout.span(&site.input(0).shape, axes).expect("the layout has the axes together");
    Reduction { span, combine, term, finish: "give_y(column, total.x);" }
}

/// Reduces each row of `x` to a vector of four, in a new tensor. `term` may also read the operands of `kernel`.
pub(super) fn row_totals(
    builder: &mut Builder,
    kernel: Kernel,
    [rows, width]: [usize; 2],
    combine: Combine,
    term: &str,
) -> Slot {
    let totals = builder.scratch(4 * rows);
    let span = Span { outer: rows, len: width, inner: 1 };
    Reduction { span, combine, term, finish: "set_row_total(4 * column, total);" }
        .launch(builder, kernel.writes_as("row_total", totals, Element::Vector));
    totals
}

/// The layout has its axis innermost.
pub(super) fn softmax(builder: &mut Builder, site: &Site<'_>, op: &ops::Softmax) {
    let [x] = site.inputs();
    let [y] = site.outputs();
    let size = site.output().size();
    let width = site.output().shape[op.axis];
    let kernel = Kernel::new().reads("x", x);
    let term = "return vec4f(x(i), 1.0, 0.0, 0.0);";
    let totals = row_totals(builder, kernel.clone(), [size / width, width], Combine::Exponentials, term);
    let kernel = kernel.reads_as("row_total", totals, Element::Vector).writes("y", y).int("width", width);
    let body = "let total = row_total(i / p.width * 4); set_y(i, exp(x(i) - total.x) / total.y);";
    builder.launch(kernel.for_each(size, body));
}
