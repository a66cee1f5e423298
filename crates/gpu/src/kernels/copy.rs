//! Kernels that only move elements, and the walk by which any kernel reads arrays of other layouts.

use std::fmt::Write;

use fatwood_graph::{Value, ops};

use super::Site;
use crate::code::Builder;
use crate::kernel::Kernel;
use crate::slot::Slot;

/// A visit to each element of two arrays. Each axis has a length and a stride in either; the outermost comes first.
pub(super) struct Walk(Vec<(usize, [usize; 2])>);

impl Walk {
    /// Axes of length 1 are dropped, and neighbours that step alike are joined.
    pub(super) fn new(axes: impl IntoIterator<Item = (usize, [usize; 2])>) -> Self {
        let mut joined: Vec<(usize, [usize; 2])> = Vec::new();
        for (len, strides) in axes.into_iter().filter(|&(len, _)| len != 1) {
            match joined.last_mut() {
                Some(outer) if outer.1 == strides.map(|stride| stride * len) => {
                    *outer = (outer.0 * len, strides)
                }
                _ => joined.push((len, strides)),
            }
        }
        Self(if joined.is_empty() { vec![(1, [1, 1])] } else { joined })
    }

    /// Over the elements of `leader` as they lie, in two values of its rank. An axis of length 1 repeats.
    pub(super) fn over(leader: &Value, values: [&Value; 2]) -> Self {
        let strides = values.map(|value| value.layout.strides(&value.shape));
        let stride = |number: usize, axis: usize| match values[number].shape[axis] {
            1 => 0,
            _ => strides[number][axis],
        };
        let axes = leader.layout.order().iter();
        Self::new(axes.map(|&axis| (leader.shape[axis], [stride(0, axis), stride(1, axis)])))
    }

    fn len(&self) -> usize {
        self.0.iter().map(|(len, _)| len).product()
    }

    /// Runs `body` for each element `i`, whose places in the two arrays are `at.x` and `at.y`.
    pub(super) fn run(&self, mut kernel: Kernel, body: &str) -> Kernel {
        let mut code = String::from("var rest = i; var at = vec2i();");
        for (axis, &(len, strides)) in self.0.iter().enumerate().rev() {
            kernel = kernel.int(&format!("len{axis}"), len).pair(&format!("stride{axis}"), strides);
            let strides = format!("vec2i(p.stride{axis}_y, p.stride{axis}_x)");
            _ = match axis {
                0 => write!(code, "at += rest * {strides};"),
                _ => write!(code, "at += rest % p.len{axis} * {strides}; rest /= p.len{axis};"),
            };
        }
        kernel.for_each(self.len(), &(code + body))
    }

    /// Copies from the first array to the second.
    pub(super) fn copy(&self, builder: &mut Builder, from: Slot, to: Slot) {
        builder.launch(self.run(Kernel::new().reads("x", from).writes("y", to), "set_y(at.y, x(at.x));"));
    }
}

/// The elements of `from` with these axes, each a length and a stride, one after another. They are copied unless they
/// lie so already.
pub(super) fn arranged(builder: &mut Builder, from: Slot, axes: &[(usize, usize)]) -> Slot {
    let after = |axis: usize| axes[axis + 1..].iter().map(|(len, _)| len).product();
    let walk = Walk::new(axes.iter().enumerate().map(|(axis, &(len, stride))| (len, [stride, after(axis)])));
    if matches!(walk.0[..], [(_, [1, 1])]) {
        return from;
    }
    let to = builder.scratch(walk.len());
    walk.copy(builder, from, to);
    to
}

pub(super) fn fill(builder: &mut Builder, to: Slot, len: usize, value: f32) {
    builder.launch(Kernel::new().writes("y", to).float("value", value).for_each(len, "set_y(i, p.value);"));
}

fn stride(value: &Value, axis: usize) -> usize {
    value.layout.strides(&value.shape)[axis]
}

/// An expansion, or a change of layout.
pub(super) fn whole(builder: &mut Builder, site: &Site<'_>) {
    let [x] = site.inputs();
    let [y] = site.outputs();
    Walk::over(site.output(), [site.input(0), site.output()]).copy(builder, x, y);
}

pub(super) fn slice(builder: &mut Builder, site: &Site<'_>, op: &ops::Slice) {
    let [x] = site.inputs();
    let [y] = site.outputs();
    let first = x.at(op.range.start * stride(site.input(0), op.axis));
    Walk::over(site.output(), [site.input(0), site.output()]).copy(builder, first, y);
}

/// Copies an input into the output, from a place along an axis on.
fn insert(builder: &mut Builder, site: &Site<'_>, input: usize, axis: usize, place: usize) {
    let [y] = site.outputs();
    let part = site.input(input);
    let first = y.at(place * stride(site.output(), axis));
    Walk::over(part, [part, site.output()]).copy(builder, site.slot(site.node.inputs[input]), first);
}

pub(super) fn concat(builder: &mut Builder, site: &Site<'_>, op: &ops::Concat) {
    let mut place = 0;
    for input in 0..site.node.inputs.len() {
        insert(builder, site, input, op.axis, place);
        place += site.input(input).shape[op.axis];
    }
}

pub(super) fn pad(builder: &mut Builder, site: &Site<'_>, op: &ops::Pad) {
    let [y] = site.outputs();
    fill(builder, y, site.output().size(), op.value);
    insert(builder, site, 0, op.axis, op.before);
}
