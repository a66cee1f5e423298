//! IDX: two zero bytes, a type byte, the number of axes, a u32 for each axis, then the values in row
//! order. All numbers are big-endian.

use std::io::Read;
use std::path::Path;

use fatwood_files::npy::{Element, Header};

use super::content::{self, Size};
use super::values;
use crate::error::in_file;
use crate::{AnyArray, Error, Result};

/// Reads an IDX file of any shape and element type, plain or gzip.
///
/// # Errors
///
/// If the file cannot be read, is not IDX, fails its gzip checksum, or holds more or fewer values than
/// its header claims.
pub fn read_idx(path: impl AsRef<Path>) -> Result<AnyArray> {
    let path = path.as_ref();
    in_file(path, || {
        let (file, len) = content::open(path)?;
        let (mut reader, size) = content::inflate(file, len)?;
        read(&mut reader, size)
    })
}

/// Reads the IDX array that is all of `reader`.
pub(crate) fn read(reader: &mut dyn Read, size: Size) -> Result<AnyArray> {
    let mut start = content::head(reader, 4)?;
    let Some((element, rank)) = magic(&start) else {
        start.extend(content::head(reader, 60).unwrap_or_default());
        return Err(match content::stand_in(&start) {
            Some(cause) => Error::invalid_data(cause),
            None => Error::invalid_data(format_args!(
                "not an IDX file: it starts with the bytes {:02x?}",
                &start[..start.len().min(4)]
            )),
        });
    };
    let mut lengths = vec![[0; 4]; rank];
    reader.read_exact(lengths.as_flattened_mut()).map_err(Error::io)?;
    let shape = lengths.into_iter().map(|len| u32::from_be_bytes(len) as usize).collect();
    values::read(&Header::new(element, shape), reader, size)
}

/// Whether content that starts with `head` is IDX.
pub(crate) fn starts(head: &[u8]) -> bool {
    magic(head).is_some()
}

/// The element type and the number of axes.
fn magic(head: &[u8]) -> Option<(Element, usize)> {
    let &[0, 0, code, rank, ..] = head else { return None };
    let element = match code {
        0x08 => ">u1",
        0x09 => ">i1",
        0x0b => ">i2",
        0x0c => ">i4",
        0x0d => ">f4",
        0x0e => ">f8",
        _ => return None,
    };
    Some((element.parse().ok()?, rank.into()))
}
