//! Where a tensor's elements lie among its bytes, and how to collect them in row-major order.

use crate::{DType, Error, Result, limits};

/// A shape with strides, checked so that no arithmetic on them overflows.
#[derive(Clone)]
pub(crate) struct Layout {
    dtype: DType,
    shape: Box<[usize]>,
    /// In elements. `None` if the tensor is row-major with no gaps, as every empty one is.
    strides: Option<Box<[usize]>>,
    len: usize,
    extent: usize,
}

impl Layout {
    pub(crate) fn contiguous(dtype: DType, shape: &[usize]) -> Result<Self> {
        if shape.len() > limits::RANK {
            let rank = shape.len();
            let limit = limits::RANK;
            return Err(Error::too_large(format_args!("it has {rank} dimensions, and the limit is {limit}")));
        }
        // A zero must not hide an overflow among the other sizes: ndarray refuses such a shape too.
        let bytes = shape.iter().try_fold(dtype.size(), |bytes, &size| bytes.checked_mul(size.max(1)));
        if bytes.is_none_or(|bytes| isize::try_from(bytes).is_err()) {
            return Err(Error::too_large(format_args!("its shape {shape:?} is too large for any memory")));
        }
        let len = shape.iter().product();
        Ok(Self { dtype, shape: shape.into(), strides: None, len, extent: len * dtype.size() })
    }

    pub(crate) fn strided(dtype: DType, shape: &[usize], strides: &[usize]) -> Result<Self> {
        let dense = Self::contiguous(dtype, shape)?;
        if strides.len() != shape.len() {
            return Err(Error::damaged(format_args!("{} strides for the shape {shape:?}", strides.len())));
        }
        let axes = || shape.iter().copied().zip(strides.iter().copied());
        let row_major = axes()
            .rev()
            .try_fold(1, |step, (size, stride)| (size == 1 || stride == step).then(|| step * size));
        if dense.len == 0 || row_major.is_some() {
            return Ok(dense);
        }
        let extent = axes()
            .try_fold(1_usize, |reach, (size, stride)| reach.checked_add(stride.checked_mul(size - 1)?))
            .and_then(|reach| reach.checked_mul(dtype.size()))
            .ok_or_else(|| Error::damaged(format_args!("the strides {strides:?} reach past any storage")))?;
        // An axis of one element may carry any stride, and is never stepped along.
        let strides = axes().map(|(size, stride)| if size == 1 { 0 } else { stride }).collect();
        Ok(Self { strides: Some(strides), extent, ..dense })
    }

    pub(crate) fn dtype(&self) -> DType {
        self.dtype
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(crate) fn strides(&self) -> Option<&[usize]> {
        self.strides.as_deref()
    }

    /// The number of elements.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The bytes that the elements take once they are collected.
    pub(crate) fn byte_len(&self) -> usize {
        self.len * self.dtype.size()
    }

    /// The bytes from the start of the first element to the end of the last, gaps included.
    pub(crate) fn extent(&self) -> usize {
        self.extent
    }

    /// Fills `out` with the elements from row-major position `first` on. `source` spans [`Self::extent`].
    pub(crate) fn gather(&self, source: &[u8], first: usize, out: &mut [u8]) {
        match (self.strides(), self.dtype.size()) {
            (None, size) => out.copy_from_slice(&source[first * size..][..out.len()]),
            (Some(strides), 1) => gather::<1>(&self.shape, strides, source, first, out),
            (Some(strides), 2) => gather::<2>(&self.shape, strides, source, first, out),
            (Some(strides), 4) => gather::<4>(&self.shape, strides, source, first, out),
            (Some(strides), 8) => gather::<8>(&self.shape, strides, source, first, out),
            (Some(strides), _) => gather::<16>(&self.shape, strides, source, first, out),
        }
    }
}

#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    stride: usize,
    index: usize,
}

fn gather<const N: usize>(shape: &[usize], strides: &[usize], source: &[u8], first: usize, out: &mut [u8]) {
    let source = source.as_chunks::<N>().0;
    let mut out = out.as_chunks_mut::<N>().0;
    // Innermost first, and without the axes of one element, which would only shorten the rows.
    let mut axes = Vec::new();
    let mut rest = first;
    for (&size, &stride) in shape.iter().zip(strides).rev().filter(|&(&size, _)| size > 1) {
        axes.push(Axis { size, stride, index: rest % size });
        rest /= size;
    }
    let (inner, outer) = axes.split_first_mut().expect("a strided tensor has two elements or more");
    let mut row_start: usize = outer.iter().map(|axis| axis.index * axis.stride).sum();
    while !out.is_empty() {
        let (row, later) = out.split_at_mut(out.len().min(inner.size - inner.index));
        for (column, slot) in (inner.index..).zip(row) {
            *slot = source[row_start + column * inner.stride];
        }
        (out, inner.index) = (later, 0);
        for axis in outer.iter_mut() {
            if axis.index + 1 < axis.size {
                axis.index += 1;
                row_start += axis.stride;
                break;
            }
            row_start -= std::mem::take(&mut axis.index) * axis.stride;
        }
    }
}
