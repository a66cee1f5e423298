//! How a value's elements lie in memory.

use std::ops::Range;

/// The axes of a value in the order of memory, the outermost first. Shapes keep PyTorch's order whatever this is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout(Vec<usize>);

/// A value seen as `outer × len × inner`, around some axes that are neighbours in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The product of the axes that lie further out.
    pub outer: usize,
    /// The product of the chosen axes.
    pub len: usize,
    /// The product of the axes that lie further in.
    pub inner: usize,
}

impl Layout {
    /// Row-major: the axes as the shape lists them.
    pub fn plain(rank: usize) -> Self {
        Self((0..rank).collect())
    }

    /// Axis 1 innermost, which makes N,C,H,W lie as N,H,W,C.
    pub fn channels_last(rank: usize) -> Self {
        Self::plain(rank).with_innermost(&[1])
    }

    /// The axes, the outermost first.
    pub fn order(&self) -> &[usize] {
        &self.0
    }

    /// The distance between neighbours along each axis of `shape`.
    pub fn strides(&self, shape: &[usize]) -> Vec<usize> {
        let mut strides = vec![0; shape.len()];
        let mut stride = 1;
        for &axis in self.0.iter().rev() {
            strides[axis] = stride;
            stride *= shape[axis];
        }
        strides
    }

    /// Whether both put each element of `shape` in the same place. Axes of length 1 make no difference.
    pub fn agrees(&self, other: &Self, shape: &[usize]) -> bool {
        self.long_axes(shape).eq(other.long_axes(shape))
    }

    /// Whether `shape` lies row-major.
    pub fn is_plain(&self, shape: &[usize]) -> bool {
        self.long_axes(shape).is_sorted()
    }

    /// `shape` around `axes`, or `None` if another long axis lies between them in memory.
    pub fn span(&self, shape: &[usize], axes: &[usize]) -> Option<Span> {
        let mut span = Span { outer: 1, len: 1, inner: 1 };
        let mut reached = false;
        for &axis in &self.0 {
            if !axes.contains(&axis) {
                *(if reached { &mut span.inner } else { &mut span.outer }) *= shape[axis];
            } else if span.inner > 1 && shape[axis] > 1 {
                return None;
            } else {
                // A short axis settles the place only if no long one follows.
                reached |= shape[axis] > 1 || axes.iter().all(|&axis| shape[axis] == 1);
                span.len *= shape[axis];
            }
        }
        Some(span)
    }

    /// The same, with `axes` moved to the inside.
    pub(crate) fn with_innermost(&self, axes: &[usize]) -> Self {
        let mut order = self.0.clone();
        order.sort_by_key(|axis| axes.contains(axis));
        Self(order)
    }

    /// The layout that the same memory has once axis `order[i]` is called `i`.
    pub(crate) fn renamed(&self, order: &[usize]) -> Self {
        let names = inverse(order);
        Self(self.0.iter().map(|&axis| names[axis]).collect())
    }

    /// The layout that the same memory has once a value of shape `from` is reshaped `to`, if there is one.
    pub(crate) fn reshaped(&self, from: &[usize], to: &[usize]) -> Option<Self> {
        // Row-major, each axis spans the elements between two counts. Neighbours in both orders make one run.
        let after = |shape: &[usize], axis: usize| shape[axis + 1..].iter().product::<usize>();
        let mut runs: Vec<Range<usize>> = Vec::new();
        for axis in self.long_axes(from) {
            let span = after(from, axis)..after(from, axis) * from[axis];
            match runs.last_mut() {
                Some(run) if run.start == span.end => run.start = span.start,
                _ => runs.push(span),
            }
        }
        // Each new axis must lie within a run. One of length 1 stays with the axis before it.
        let mut places = Vec::new();
        for (axis, &len) in to.iter().enumerate() {
            let within =
                |run: &Range<usize>| run.start <= after(to, axis) && after(to, axis) * len <= run.end;
            places.push(if len == 1 {
                places.last().copied().unwrap_or(0)
            } else {
                runs.iter().position(within)?
            });
        }
        let mut order: Vec<_> = (0..to.len()).collect();
        order.sort_by_key(|&axis| places[axis]);
        Some(Self(order))
    }

    fn long_axes<'a>(&'a self, shape: &'a [usize]) -> impl Iterator<Item = usize> + 'a {
        self.0.iter().copied().filter(|&axis| shape[axis] > 1)
    }
}

/// The permutation that undoes `order`.
pub(crate) fn inverse(order: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; order.len()];
    for (place, &axis) in order.iter().enumerate() {
        inverse[axis] = place;
    }
    inverse
}
