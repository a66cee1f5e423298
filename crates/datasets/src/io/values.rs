//! The values that follow an array's header.

use std::io::{self, Read};

use bytemuck::Pod;
use ndarray::{ArrayD, IxDyn, ShapeBuilder};

use super::content::{Size, head};
use crate::{AnyArray, Error, ErrorKind, Result, pages};

/// Bytes read at a time: few enough to stay in the CPU's cache.
const PIECE: usize = 256 << 10;

/// The type of an array's elements.
#[derive(Clone, Copy, Debug)]
pub(super) enum Element {
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F32,
    F64,
}

/// What a header claims about the rest of its file.
#[derive(Debug)]
pub(super) struct Claim {
    pub(super) element: Element,
    pub(super) shape: Vec<usize>,
    pub(super) big_endian: bool,
    pub(super) fortran_order: bool,
}

impl Claim {
    /// Reads the claimed array, which must be all that is left of `reader`.
    pub(super) fn read(&self, reader: &mut dyn Read, size: Size) -> Result<AnyArray> {
        Ok(match self.element {
            Element::U8 => AnyArray::U8(self.read_as(reader, size)?),
            Element::I8 => AnyArray::I8(self.read_as(reader, size)?),
            Element::U16 => AnyArray::U16(self.read_as(reader, size)?),
            Element::I16 => AnyArray::I16(self.read_as(reader, size)?),
            Element::U32 => AnyArray::U32(self.read_as(reader, size)?),
            Element::I32 => AnyArray::I32(self.read_as(reader, size)?),
            Element::U64 => AnyArray::U64(self.read_as(reader, size)?),
            Element::I64 => AnyArray::I64(self.read_as(reader, size)?),
            Element::F32 => AnyArray::F32(self.read_as(reader, size)?),
            Element::F64 => AnyArray::F64(self.read_as(reader, size)?),
        })
    }

    fn read_as<T: Pod>(&self, reader: &mut dyn Read, size: Size) -> Result<ArrayD<T>> {
        let (shape, width) = (&self.shape, size_of::<T>());
        let too_large =
            || Error::invalid_data(format_args!("the header claims an impossible shape, {shape:?}"));
        let bytes =
            shape.iter().try_fold(width, |bytes, &len| bytes.checked_mul(len)).ok_or_else(too_large)?;
        let cut_off = || {
            Error::invalid_data(format_args!(
                "the file is cut off, or its header is wrong: it holds less than the {bytes} bytes \
                 of shape {shape:?}"
            ))
        };
        if bytes as u64 > size.at_most {
            return Err(cut_off());
        }

        // Beyond what the file's size makes credible, memory is taken only as values arrive to fill it.
        let count = bytes / width;
        let credible = usize::try_from(size.credible).unwrap_or(usize::MAX) / width;
        let zeros = vec![T::zeroed(); count.min(PIECE / width)];
        let mut values = Vec::<T>::new();
        while values.len() < count {
            let (start, left) = (values.len(), count - values.len());
            let piece = &zeros[..left.min(zeros.len())];
            if values.capacity() - start < piece.len() {
                values.try_reserve_exact(start.max(credible).clamp(piece.len(), left)).map_err(|_| {
                    Error::new(ErrorKind::Io, format_args!("not enough memory for {bytes} bytes"))
                })?;
                pages::prefer_huge(values.spare_capacity_mut());
            }
            values.extend_from_slice(piece);
            let piece: &mut [u8] = bytemuck::cast_slice_mut(&mut values[start..]);
            reader.read_exact(piece).map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => cut_off(),
                _ => Error::io(error),
            })?;
            if width > 1 && self.big_endian != cfg!(target_endian = "big") {
                piece.chunks_exact_mut(width).for_each(<[u8]>::reverse);
            }
        }

        // Reaching the end is also what makes a decompressor compare its checksum.
        let extra = head(reader, 1).map_err(|error| error.at("after the last value"))?;
        if !extra.is_empty() {
            return Err(Error::invalid_data(format_args!(
                "there are trailing bytes after the {bytes} bytes of shape {shape:?}"
            )));
        }
        ArrayD::from_shape_vec(IxDyn(shape).set_f(self.fortran_order), values).map_err(|_| too_large())
    }
}
