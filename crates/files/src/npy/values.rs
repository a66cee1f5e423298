//! The values that follow a header.

use std::io::{self, ErrorKind, Read};

use ndarray::{ArrayD, IxDyn, ShapeBuilder};

use super::{Header, Number, invalid};
use crate::input::no_memory;

/// Values read at a time: few enough to stay in the CPU's cache.
const PIECE: usize = 64 << 10;

impl Header {
    /// Fails unless the values fit in `bytes`, and otherwise returns how many bytes they take.
    ///
    /// # Errors
    /// `InvalidData`.
    pub fn check_fits(&self, bytes: u64) -> io::Result<u64> {
        let needed = self.count()? as u64 * self.element.bytes() as u64;
        if needed > bytes { Err(self.cut_off()) } else { Ok(needed) }
    }

    /// Reads the array from a `reader` that is at its first value, and converts it as [`load`](super::load) does.
    ///
    /// Memory for `credible_bytes` of the file is taken at once, and more only as values arrive to fill it, so a
    /// header that lies costs nothing.
    ///
    /// # Errors
    /// `InvalidData` if values are missing or do not fit in `T`, `OutOfMemory`, and those of `reader`.
    pub fn read_array<T: Number>(&self, reader: &mut dyn Read, credible_bytes: u64) -> io::Result<ArrayD<T>> {
        let count = self.count()?;
        let credible = usize::try_from(credible_bytes).unwrap_or(usize::MAX) / self.element.bytes();
        let zeros = vec![T::zeroed(); count.min(PIECE)];
        let mut values = Vec::<T>::new();
        while values.len() < count {
            let start = values.len();
            let left = count - start;
            let piece = &zeros[..left.min(PIECE)];
            if values.capacity() - start < piece.len() {
                let more = start.max(credible).clamp(piece.len(), left);
                let bytes = (count as u64).saturating_mul(size_of::<T>() as u64);
                values.try_reserve_exact(more).map_err(|_| no_memory(bytes))?;
                fatwood_pages::prefer_huge(values.spare_capacity_mut());
            }
            values.extend_from_slice(piece);
            self.read_values(reader, &mut values[start..])?;
        }
        ArrayD::from_shape_vec(IxDyn(&self.shape).set_f(self.fortran_order), values)
            .map_err(|_| self.impossible())
    }

    /// Fills `values` with the next ones.
    pub(super) fn read_values<T: Number>(&self, reader: &mut dyn Read, values: &mut [T]) -> io::Result<()> {
        let width = self.element.bytes();
        let mut fill = |bytes: &mut [u8]| match reader.read_exact(bytes) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(self.cut_off()),
            other => other,
        };
        if self.element.is::<T>() {
            let bytes = bytemuck::cast_slice_mut(values);
            fill(bytes)?;
            if self.element.is_swapped() {
                bytes.chunks_exact_mut(size_of::<T>()).for_each(<[u8]>::reverse);
            }
            return Ok(());
        }
        let mut bytes = vec![0; values.len().min(PIECE) * width];
        for values in values.chunks_mut(PIECE) {
            let bytes = &mut bytes[..values.len() * width];
            fill(bytes)?;
            self.element.convert(bytes, values)?;
        }
        Ok(())
    }

    /// The number of values, if their bytes can be counted.
    pub(super) fn count(&self) -> io::Result<usize> {
        let width = self.element.bytes();
        let bytes = self.shape.iter().try_fold(width, |bytes, &len| bytes.checked_mul(len));
        bytes.map(|bytes| bytes / width).ok_or_else(|| self.impossible())
    }

    fn impossible(&self) -> io::Error {
        invalid(format!("the file is cut off, or its header claims an impossible shape, {:?}", self.shape))
    }

    fn cut_off(&self) -> io::Error {
        let bytes = self.count().unwrap_or_default() * self.element.bytes();
        invalid(format!(
            "the file is cut off, or its header is wrong: it holds less than the {bytes} bytes of shape {:?}",
            self.shape
        ))
    }
}
