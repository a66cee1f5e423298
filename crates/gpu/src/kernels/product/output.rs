//! Where a product's results go, and what is done to them on the way.

use fatwood_graph::ops::Unary;

use super::Size;
use crate::kernel::{Element, Kernel};
use crate::kernels::Site;
use crate::kernels::functions::with_activation;
use crate::slot::Slot;

/// How far apart the rows or the columns lie: as the elements of an array with three axes.
#[derive(Clone, Copy)]
pub(crate) struct Spacing {
    /// Of the two inner axes.
    pub lens: [usize; 2],
    pub strides: [usize; 3],
}

impl Spacing {
    pub(crate) fn even(stride: usize) -> Self {
        Self { lens: [1, 1], strides: [stride, 0, 0] }
    }

    fn is_even(self) -> bool {
        self.lens == [1, 1]
    }

    /// Gives a kernel `name_offset(index)`.
    fn offsets(self, kernel: Kernel, name: &str) -> Kernel {
        let [outer, inner @ ..] = self.strides;
        let field = |field: &str| format!("{name}_{field}");
        let kernel = kernel.flag(&field("is_even"), self.is_even()).int(&field("outer"), outer);
        let function = "fn #_offset(index: i32) -> i32 {
            if p.#_is_even != 0 { return index * p.#_outer; }
            let rest = index / p.#_len_x;
            return rest / p.#_len_y * p.#_outer + rest % p.#_len_y * p.#_stride_y + index % p.#_len_x * p.#_stride_x;
        }";
        kernel.pair(&field("len"), self.lens).pair(&field("stride"), inner).with(&function.replace('#', name))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Output {
    slot: Slot,
    rows: Spacing,
    columns: Spacing,
    /// From one product of a batch to the next.
    batch: usize,
    /// These have a number for each column of each product.
    scale: Option<Slot>,
    bias: Option<Slot>,
    /// It lies as the output does.
    addend: Option<Slot>,
    activation: Option<Unary>,
}

impl Output {
    /// One in the gradient row is added to.
    pub(crate) fn new(slot: Slot, rows: Spacing, columns: Spacing, batch: usize) -> Self {
        let addend = slot.is_gradient().then_some(slot);
        Self { slot, rows, columns, batch, scale: None, bias: None, addend, activation: None }
    }

    /// Row-major, one after another.
    pub(crate) fn matrices(slot: Slot, size: Size) -> Self {
        Self::new(slot, Spacing::even(size.columns), Spacing::even(1), size.rows * size.columns)
    }

    /// The same, with a node's epilogue.
    pub(crate) fn ending(self, site: &Site<'_>) -> Self {
        let epilogue = site.node.epilogue;
        let [scale, bias, addend] =
            [epilogue.scale, epilogue.bias, epilogue.addend].map(|value| value.map(|value| site.slot(value)));
        Self { scale, bias, addend, activation: epilogue.activation, ..self }
    }

    /// The same, so many floats further on.
    pub(crate) fn at(self, offset: usize) -> Self {
        Self { slot: self.slot.at(offset), addend: self.addend.map(|addend| addend.at(offset)), ..self }
    }

    /// Vectors, if each four columns lie together.
    pub(super) fn element(&self, size: Size) -> Element {
        let is_aligned = self.slot.is_aligned() && self.addend.is_none_or(Slot::is_aligned);
        let is_whole =
            self.rows.strides.iter().chain([&self.batch, &size.columns]).all(|len| len.is_multiple_of(4));
        let is_dense = self.columns.is_even() && self.columns.strides[0] == 1;
        if is_aligned && is_whole && is_dense { Element::Vector } else { Element::Float }
    }

    /// Gives a kernel `put(batch, row, column, vector)`, for four columns that may lie beyond the edges. With floats it
    /// also has `put_one`, for a column within them.
    pub(crate) fn putting(&self, kernel: Kernel, size: Size, element: Element) -> Kernel {
        let kernel = kernel.writes_as("c", self.slot, element).may_read("addend", self.addend, element);
        let kernel =
            kernel.may_read("scale", self.scale, Element::Float).may_read("bias", self.bias, Element::Float);
        let kernel = kernel.int("rows", size.rows).int("columns", size.columns).int("batch", self.batch);
        let kernel = self.columns.offsets(self.rows.offsets(kernel, "row"), "column");
        with_activation(kernel, self.activation).with(if element == Element::Vector {
            VECTORS
        } else {
            FLOATS
        })
    }
}

const VECTORS: &str = "
fn put(batch: i32, row: i32, column: i32, sums: vec4f) {
    if row >= p.rows || column >= p.columns { return; }
    let at = batch * p.batch + row_offset(row) + column;
    let channel = batch * p.columns + column;
    var value = sums;
    if p.has_scale != 0 { value *= vec4f(scale(channel), scale(channel + 1), scale(channel + 2), scale(channel + 3)); }
    if p.has_bias != 0 { value += vec4f(bias(channel), bias(channel + 1), bias(channel + 2), bias(channel + 3)); }
    if p.has_addend != 0 { value += addend(at); }
    for (var place = 0; place < 4; place++) { value = vec4f(value.yzw, activate(value.x)); }
    set_c(at, value);
}";

const FLOATS: &str = "
fn put_one(batch: i32, row: i32, column: i32, sum: f32) {
    let at = batch * p.batch + row_offset(row) + column_offset(column);
    var value = sum;
    if p.has_scale != 0 { value *= scale(batch * p.columns + column); }
    if p.has_bias != 0 { value += bias(batch * p.columns + column); }
    if p.has_addend != 0 { value += addend(at); }
    set_c(at, activate(value));
}

fn put(batch: i32, row: i32, column: i32, sums: vec4f) {
    var rest = sums;
    for (var place = column; place < min(column + 4, p.columns) && row < p.rows; place++) {
        put_one(batch, row, place, rest.x);
        rest = rest.yzwx;
    }
}";
