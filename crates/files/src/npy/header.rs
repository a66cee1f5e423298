//! What stands before the values. `ndarray-npy` parses it, once it is known to be safe to.

use std::io::{self, Read, Write};

use ndarray_npy::npy::header::{Header as Parsed, Layout};

use super::{Element, MAGIC, Number, invalid, unsupported};

/// NumPy's own limit.
const MAX_HEADER_BYTES: u32 = 10_000;

/// What a file claims about its values.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// Their type.
    pub element: Element,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// Whether the first axis changes fastest.
    pub fortran_order: bool,
}

impl Header {
    /// For values in row order behind another format's header.
    pub fn new(element: Element, shape: Vec<usize>) -> Self {
        Self { element, shape, fortran_order: false }
    }

    /// Reads up to the first value.
    ///
    /// # Errors
    /// `InvalidData` if it is no header, and `Unsupported` if the array is not of plain numbers.
    pub fn read(reader: &mut dyn Read) -> io::Result<Self> {
        let mut start = next(reader, 10)?;
        let len = match start.strip_prefix(MAGIC) {
            Some(&[1, _, a, b]) => u32::from_le_bytes([a, b, 0, 0]),
            Some(&[_, _, a, b]) => {
                let &[c, d] = &next(reader, 2)?[..] else { return Err(invalid("the header is cut off")) };
                start.extend([c, d]);
                u32::from_le_bytes([a, b, c, d])
            }
            _ => return Err(invalid("not a NumPy array")),
        };
        // The parser allocates whatever length is claimed.
        if len > MAX_HEADER_BYTES {
            return Err(invalid(format!("the header claims to be {len} bytes long")));
        }
        let mut text = next(reader, len)?;
        if text.len() < len as usize {
            return Err(invalid("the header is cut off"));
        }
        // A plain array has one dict, and one tuple in it. The parser takes exponential time on nested brackets.
        if text.iter().filter(|byte| b"{[(".contains(byte)).count() > 2 {
            return Err(unsupported("structured arrays are not read"));
        }
        blank_long_suffixes(&mut text);
        let parsed = Parsed::from_reader(&mut start.as_slice().chain(text.as_slice()));
        let parsed = parsed.map_err(|error| invalid(error.to_string().replace(char::is_control, " ")))?;
        let element = parsed.type_descriptor.as_string().map_or("", String::as_str).parse()?;
        Ok(Self { element, shape: parsed.shape, fortran_order: parsed.layout.is_fortran() })
    }
}

/// The next `len` bytes, or all that are left.
fn next(reader: &mut dyn Read, len: u32) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(len.into()).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Python 2 wrote a shape as `(4L, 8L)`.
fn blank_long_suffixes(text: &mut [u8]) {
    for at in 1..text.len() {
        if text[at] == b'L' && text[at - 1].is_ascii_digit() {
            text[at] = b' ';
        }
    }
}

/// Starts a file whose values follow in row order.
///
/// # Errors
/// Those of `writer`.
pub fn write_header<T: Number>(writer: &mut (impl Write + ?Sized), shape: &[usize]) -> io::Result<()> {
    let header =
        Parsed { type_descriptor: T::type_descriptor(), layout: Layout::Standard, shape: shape.into() };
    writer.write_all(&header.to_bytes().map_err(io::Error::other)?)
}
