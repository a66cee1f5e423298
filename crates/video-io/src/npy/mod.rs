//! NumPy's `.npy`. `ndarray-npy` does the headers. Values are read here, so that any numeric type can be
//! converted and a clip need not be held whole.

mod clip;
mod element;

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use bytemuck::Pod;
use ndarray::{ArrayD, IxDyn, ShapeBuilder};
use ndarray_npy::WritableElement;
use ndarray_npy::npy::header::{Header, Layout};

pub(crate) use self::clip::ArrayClip;
use self::element::Element;
pub use self::element::Number;
use crate::{Error, Result, memory};

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's own limit.
const MAX_HEADER_BYTES: usize = 10_000;

const VALUES_PER_READ: usize = 1 << 16;

/// An open file that is as long as its header says.
pub(crate) struct NpyFile {
    file: File,
    element: Element,
    shape: Vec<usize>,
    fortran_order: bool,
    values_offset: u64,
}

impl NpyFile {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let mut file = File::open(path).map_err(Error::io)?;
        let mut head = Vec::new();
        (&mut file).take(MAX_HEADER_BYTES as u64).read_to_end(&mut head).map_err(Error::io)?;
        let mut head = header_bytes(&head)?;
        let values_offset = head.len() as u64;
        let header = Header::from_reader(&mut head).map_err(Error::data)?;
        let element = Element::parse(header.type_descriptor.as_string().map_or("", String::as_str))?;

        let shape = header.shape;
        let held = file.metadata().map_err(Error::io)?.len().saturating_sub(values_offset);
        let needed = shape.iter().try_fold(element.bytes(), |bytes, &len| bytes.checked_mul(len));
        if needed.is_none_or(|needed| needed as u64 > held) {
            return Err(Error::data(format_args!(
                "the file is cut off: {held} bytes are too few for an array of shape {shape:?}"
            )));
        }
        Ok(Self { file, element, shape, fortran_order: header.layout.is_fortran(), values_offset })
    }

    pub(crate) fn read_all<T: Number>(&mut self) -> Result<ArrayD<T>> {
        let mut values = memory::zeroed(&self.shape)?;
        self.read(0, &mut values)?;
        ArrayD::from_shape_vec(IxDyn(&self.shape).set_f(self.fortran_order), values).map_err(Error::data)
    }

    /// Fills `values`, from value number `first` on, in the file's order.
    fn read<T: Number>(&mut self, first: usize, values: &mut [T]) -> Result<()> {
        let width = self.element.bytes();
        self.file.seek(SeekFrom::Start(self.values_offset + (first * width) as u64)).map_err(Error::io)?;
        if self.element.is::<T>() {
            return self.file.read_exact(bytemuck::cast_slice_mut(values)).map_err(Error::io);
        }
        let mut bytes = vec![0; values.len().min(VALUES_PER_READ) * width];
        for values in values.chunks_mut(VALUES_PER_READ) {
            let bytes = &mut bytes[..values.len() * width];
            self.file.read_exact(bytes).map_err(Error::io)?;
            self.element.convert(bytes, values)?;
        }
        Ok(())
    }
}

/// The header at the start of `head`, if it is safe to parse: the parser allocates whatever length a
/// header claims, and is very slow on nested brackets.
fn header_bytes(head: &[u8]) -> Result<&[u8]> {
    let (start, len) = match head.strip_prefix(MAGIC) {
        Some(&[1, _, a, b, ..]) => (10, u32::from_le_bytes([a, b, 0, 0])),
        Some(&[_, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d])),
        _ => return Err(Error::data("not a NumPy .npy array")),
    };
    let text =
        head[start..].get(..len as usize).ok_or_else(|| Error::data("the header is cut off or too long"))?;
    if text.iter().filter(|byte| b"{[(".contains(byte)).count() > 2 {
        return Err(Error::unsupported("structured arrays are not read; save plain numbers"));
    }
    Ok(&head[..start + text.len()])
}

/// Starts a file whose values follow in row order.
pub(crate) fn write_header<T: WritableElement>(writer: &mut impl Write, shape: &[usize]) -> Result<()> {
    let header =
        Header { type_descriptor: T::type_descriptor(), layout: Layout::Standard, shape: shape.into() };
    writer.write_all(&header.to_bytes().map_err(Error::input)?).map_err(Error::io)
}

pub(crate) fn write_values<T: Pod>(writer: &mut impl Write, values: &[T]) -> Result<()> {
    writer.write_all(bytemuck::cast_slice(values)).map_err(Error::io)
}
