//! NumPy's `.npy`. `ndarray-npy` does the headers; the values are read here, because it would allocate
//! whatever a header claims.

use std::io::{self, Read, Write};

use bytemuck::Pod;
use ndarray::ArrayViewD;
use ndarray_npy::WritableElement;
use ndarray_npy::npy::header::{Header, Layout};

use super::content::{self, Size};
use super::values::{Claim, Element};
use crate::{AnyArray, Error, ErrorKind, Result};

/// NumPy's own limit.
const MAX_HEADER_BYTES: u32 = 10_000;

/// Reads the `.npy` array that is all of `reader`.
pub(crate) fn read(reader: &mut dyn Read, size: Size) -> Result<AnyArray> {
    let header = Header::from_reader(&mut header_bytes(reader)?.as_slice()).map_err(Error::invalid_data)?;
    let descriptor = header.type_descriptor.as_string().map_or("", String::as_str);
    let element = match descriptor.trim_start_matches(['<', '>', '|', '=']) {
        "u1" | "b1" => Element::U8,
        "i1" => Element::I8,
        "u2" => Element::U16,
        "i2" => Element::I16,
        "u4" => Element::U32,
        "i4" => Element::I32,
        "u8" => Element::U64,
        "i8" => Element::I64,
        "f4" => Element::F32,
        "f8" => Element::F64,
        "O" => return Err(unsupported("object arrays are pickles, which are not read")),
        _ => return Err(unsupported(&format!("the element type {descriptor:?} is not read"))),
    };
    let big_endian =
        descriptor.starts_with('>') || (cfg!(target_endian = "big") && !descriptor.starts_with('<'));
    let fortran_order = header.layout.is_fortran();
    Claim { element, shape: header.shape, big_endian, fortran_order }.read(reader, size)
}

/// The whole header, if it is safe to parse: the parser trusts the header's length, and takes
/// exponential time on nested brackets.
fn header_bytes(reader: &mut dyn Read) -> Result<Vec<u8>> {
    let mut bytes = content::head(reader, 12)?;
    let (prefix, len) = match bytes.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, _, _]) => (10, u32::from_le_bytes([a, b, 0, 0])),
        Some(&[_, _, a, b, c, d]) => (12, u32::from_le_bytes([a, b, c, d])),
        _ => return Err(Error::invalid_data("not a NumPy array")),
    };
    if len > MAX_HEADER_BYTES {
        return Err(Error::invalid_data(format_args!("the header claims to be {len} bytes long")));
    }
    bytes.extend(content::head(reader, (prefix as u64 + u64::from(len)).saturating_sub(12))?);
    // A plain array's header has one dict, and one tuple in it.
    if bytes[prefix..].iter().filter(|byte| b"{[(".contains(byte)).count() > 2 {
        return Err(unsupported("structured arrays are not read"));
    }
    Ok(bytes)
}

fn unsupported(cause: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format_args!("{cause}; save integers, float32 or float64"))
}

/// Writes `array` in row order.
pub(crate) fn write<T>(writer: &mut dyn Write, array: ArrayViewD<'_, T>) -> io::Result<()>
where
    T: WritableElement + Pod,
{
    let header = Header {
        type_descriptor: T::type_descriptor(),
        layout: Layout::Standard,
        shape: array.shape().into(),
    };
    writer.write_all(&header.to_bytes().map_err(io::Error::other)?)?;
    let array = array.as_standard_layout();
    writer.write_all(bytemuck::cast_slice(array.as_slice().unwrap_or_default()))
}
