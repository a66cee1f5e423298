//! Arrays whose element type only their header tells.

use std::io::{self, Read};

use fatwood_files::npy::{Header, Kind};

use super::content::{Size, head};
use crate::{AnyArray, Error, ErrorKind, Result};

/// Reads the `.npy` array that is all of `reader`.
pub(crate) fn read_npy(reader: &mut dyn Read, size: Size) -> Result<AnyArray> {
    let header = Header::read(reader).map_err(fault)?;
    read(&header, reader, size)
}

/// Reads the array that `header` claims, which must be all that is left of `reader`.
pub(super) fn read(header: &Header, reader: &mut dyn Read, size: Size) -> Result<AnyArray> {
    let bytes = header.check_fits(size.at_most).map_err(fault)?;
    let array = read_any(header, reader, size.credible).map_err(fault)?;
    // Reaching the end is also what makes a decompressor compare its checksum.
    let extra = head(reader, 1).map_err(|error| error.at("after the last value"))?;
    if !extra.is_empty() {
        let shape = &header.shape;
        return Err(Error::invalid_data(format_args!(
            "there are trailing bytes after the {bytes} bytes of shape {shape:?}"
        )));
    }
    Ok(array)
}

fn read_any(header: &Header, reader: &mut dyn Read, credible: u64) -> io::Result<AnyArray> {
    let element = header.element;
    Ok(match (element.kind(), element.bytes()) {
        (Kind::Bool | Kind::Unsigned, 1) => AnyArray::U8(header.read_array(reader, credible)?),
        (Kind::Unsigned, 2) => AnyArray::U16(header.read_array(reader, credible)?),
        (Kind::Unsigned, 4) => AnyArray::U32(header.read_array(reader, credible)?),
        (Kind::Unsigned, 8) => AnyArray::U64(header.read_array(reader, credible)?),
        (Kind::Signed, 1) => AnyArray::I8(header.read_array(reader, credible)?),
        (Kind::Signed, 2) => AnyArray::I16(header.read_array(reader, credible)?),
        (Kind::Signed, 4) => AnyArray::I32(header.read_array(reader, credible)?),
        (Kind::Signed, 8) => AnyArray::I64(header.read_array(reader, credible)?),
        (Kind::Float, 4) => AnyArray::F32(header.read_array(reader, credible)?),
        (Kind::Float, 8) => AnyArray::F64(header.read_array(reader, credible)?),
        _ => {
            let cause = format!("the element type {element} is not read; save integers, float32 or float64");
            return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
        }
    })
}

fn fault(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::Unsupported => Error::new(ErrorKind::Unsupported, error),
        io::ErrorKind::InvalidData => Error::invalid_data(error),
        _ => Error::io(error),
    }
}
