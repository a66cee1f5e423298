//! One tensor, in a file or in the caller's memory.

use std::fmt;
use std::sync::Arc;

use ndarray::{ArrayD, ArrayViewD, IxDyn, ShapeBuilder};
use zerocopy::IntoBytes;

use crate::layout::Layout;
use crate::source::Sink;
use crate::stored::Stored;
use crate::{DType, Element, Error, Result};

/// A borrowed tensor: one of a [`Weights`](crate::Weights), or a slice to be [saved](crate::save).
///
/// It is a handle, cheap to clone. No element is read until a method asks for it.
#[derive(Clone)]
pub struct Tensor<'a>(Origin<'a>);

#[derive(Clone)]
enum Origin<'a> {
    File { name: &'a str, stored: &'a Stored },
    Slice { layout: Arc<Layout>, bytes: &'a [u8] },
}

impl<'a> Tensor<'a> {
    /// Lends `values`, in row-major order, as a tensor. The shape `&[]` is a scalar.
    ///
    /// # Errors
    /// If `shape` does not have exactly as many elements as `values`.
    pub fn from_slice<T: Element>(shape: &[usize], values: &'a [T]) -> Result<Self> {
        let layout = Layout::contiguous(T::DTYPE, shape)?;
        if layout.len() != values.len() {
            let needed = layout.len();
            let given = values.len();
            return Err(Error::invalid(format_args!(
                "the shape {shape:?} needs {needed} values, not {given}"
            )));
        }
        Ok(Self(Origin::Slice { layout: Arc::new(layout), bytes: values.as_bytes() }))
    }

    pub(crate) fn stored(name: &'a str, stored: &'a Stored) -> Self {
        Self(Origin::File { name, stored })
    }

    /// The size of each dimension. A scalar has none.
    pub fn shape(&self) -> &[usize] {
        self.layout().shape()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.layout().dtype()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.layout().len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The device that the tensor was saved from, such as `cuda:1`; `cpu` if the format records none.
    ///
    /// It is only a report: every tensor can be read on any machine.
    pub fn device(&self) -> &str {
        match &self.0 {
            Origin::File { stored, .. } => &stored.device,
            Origin::Slice { .. } => "cpu",
        }
    }

    /// The elements where they lie, with their strides and without a copy.
    ///
    /// `None` if `T` is not the dtype, or the bytes cannot be used as they are: misaligned (common in legacy
    /// files), big-endian or lazily negated. [`to_array`](Self::to_array) reads those. Also `None` once the file has
    /// been written to.
    ///
    /// A view is not compared with the file's checksum; [`Weights::verify`](crate::Weights::verify) does that.
    pub fn view<T: Element>(&self) -> Option<ArrayViewD<'a, T>> {
        if self.dtype() != T::DTYPE {
            return None;
        }
        let values = match self.0 {
            _ if self.is_empty() => &[],
            Origin::File { stored, .. } => T::cast(stored.borrow()?)?,
            Origin::Slice { bytes, .. } => T::cast(bytes)?,
        };
        match self.layout().strides() {
            None => ArrayViewD::from_shape(self.shape(), values).ok(),
            Some(strides) => ArrayViewD::from_shape(IxDyn(self.shape()).strides(IxDyn(strides)), values).ok(),
        }
    }

    /// A row-major copy. `T` must be the dtype, except that `f32` converts from every real one.
    ///
    /// # Errors
    /// If the dtype cannot be read as `T`, the bytes fail the file's checksum, or memory runs out.
    pub fn to_array<T: Element>(&self) -> Result<ArrayD<T>> {
        let mut values = T::new_vec_zeroed(self.len())
            .map_err(|_| self.blame(Error::too_large("there is not enough memory for it")))?;
        self.read_into(&mut values)?;
        Ok(ArrayD::from_shape_vec(self.shape(), values).expect("the layout has checked the shape"))
    }

    /// Copies the elements into `out` in row-major order, converting from any real dtype.
    ///
    /// A row-major tensor is never held a second time: it passes in small pieces.
    ///
    /// # Errors
    /// If `out` is not [`len`](Self::len) long, the dtype is complex or packed, or the bytes fail the file's
    /// checksum. In the last case `out` may have been overwritten.
    pub fn read_f32_into(&self, out: &mut [f32]) -> Result<()> {
        self.read_into(out)
    }

    /// A row-major, little-endian copy of the raw elements, for dtypes that no Rust type matches.
    ///
    /// # Errors
    /// If the bytes fail the file's checksum, or memory runs out.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes
            .try_reserve_exact(self.layout().byte_len())
            .map_err(|error| self.blame(Error::too_large(error)))?;
        self.stream(&mut |chunk| {
            bytes.extend_from_slice(chunk);
            Ok(())
        })?;
        Ok(bytes)
    }

    fn read_into<T: Element>(&self, mut out: &mut [T]) -> Result<()> {
        let dtype = self.dtype();
        let Some(decode) = T::decoder(dtype) else {
            return Err(self.blame(Error::invalid(format_args!("{dtype} cannot be read as {}", T::DTYPE))));
        };
        if out.len() != self.len() {
            let shape = self.shape();
            let len = self.len();
            let room = out.len();
            let cause = format_args!("its shape {shape:?} has {len} values, but the destination has {room}");
            return Err(self.blame(Error::invalid(cause)));
        }
        self.stream(&mut |chunk| {
            let next = out.split_off_mut(..chunk.len() / dtype.size()).expect("the lengths were compared");
            decode(chunk, next);
            Ok(())
        })
    }

    /// Feeds the elements to `sink`, row-major and little-endian, never splitting one.
    pub(crate) fn stream(&self, sink: Sink<'_>) -> Result<()> {
        match self.0 {
            Origin::File { stored, .. } => stored.stream(sink).map_err(|error| self.blame(error)),
            Origin::Slice { bytes, .. } => sink(bytes),
        }
    }

    pub(crate) fn layout(&self) -> &Layout {
        match &self.0 {
            Origin::File { stored, .. } => &stored.layout,
            Origin::Slice { layout, .. } => layout,
        }
    }

    fn blame(&self, error: Error) -> Error {
        match self.0 {
            Origin::File { name, stored } => error.in_tensor(name).in_file(stored.storage.path()),
            Origin::Slice { .. } => error,
        }
    }
}

impl fmt::Debug for Tensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tensor")
            .field("dtype", &self.dtype())
            .field("shape", &self.shape())
            .field("device", &self.device())
            .finish_non_exhaustive()
    }
}
