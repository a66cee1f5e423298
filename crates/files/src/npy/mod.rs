//! NumPy's `.npy`: arrays of booleans, integers, and floats of 16 to 64 bits, in either memory order and byte order.

mod element;
mod header;
mod values;

use std::fs::File;
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::Path;

use ndarray::{ArrayD, ArrayRef, Dimension};

pub use self::element::{Element, Kind, Number};
pub use self::header::{Header, write_header};
use crate::{NewFile, check_extension};

/// The first bytes of every file.
pub const MAGIC: &[u8] = b"\x93NUMPY";

/// Reads an array. Its values are converted to `T`: rounded if that is a float, and exactly if it is an integer.
///
/// # Errors
/// Those of [`Reader::open`] and [`Reader::read_all`].
pub fn load<T: Number>(path: impl AsRef<Path>) -> io::Result<ArrayD<T>> {
    Reader::open(path)?.read_all()
}

/// Writes an array as a [`NewFile`].
///
/// # Errors
/// If the name [claims another format](check_extension), or the file cannot be written.
pub fn save<T: Number, D: Dimension>(path: impl AsRef<Path>, array: &ArrayRef<T, D>) -> io::Result<()> {
    check_extension(&path, &["npy"])?;
    let mut file = NewFile::create(path)?;
    write(&mut file, array)?;
    file.commit()
}

/// Writes a header, and the values in row order.
///
/// # Errors
/// Those of `writer`.
pub fn write<T: Number, D: Dimension>(
    writer: &mut (impl Write + ?Sized),
    array: &ArrayRef<T, D>,
) -> io::Result<()> {
    write_header::<T>(writer, array.shape())?;
    if let Some(values) = array.as_slice() {
        return write_values(writer, values);
    }
    let mut buffered = io::BufWriter::new(writer);
    array.iter().try_for_each(|&value| write_values(&mut buffered, &[value]))?;
    buffered.flush()
}

/// Writes some of the values that a [header](write_header) has promised.
///
/// # Errors
/// Those of `writer`.
pub fn write_values<T: Number>(writer: &mut (impl Write + ?Sized), values: &[T]) -> io::Result<()> {
    writer.write_all(bytemuck::cast_slice(values))
}

/// An open file that is as long as its header says, from which any stretch can be read.
#[derive(Debug)]
pub struct Reader {
    file: File,
    header: Header,
    first_value: u64,
}

impl Reader {
    /// Reads the header.
    ///
    /// # Errors
    /// Those of [`open`](crate::open) and [`Header::read`], and `InvalidData` if the file is cut off.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let mut file = crate::open(path)?;
        let header = Header::read(&mut file)?;
        let first_value = file.stream_position()?;
        header.check_fits(file.metadata()?.len().saturating_sub(first_value))?;
        Ok(Self { file, header, first_value })
    }

    /// The array's type and shape.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The whole array, converted as by [`load`].
    ///
    /// # Errors
    /// Those of [`Header::read_array`].
    pub fn read_all<T: Number>(&mut self) -> io::Result<ArrayD<T>> {
        self.file.seek(SeekFrom::Start(self.first_value))?;
        self.header.read_array(&mut self.file, u64::MAX)
    }

    /// Fills `values`, from value number `first` on, in the file's order.
    ///
    /// # Errors
    /// `InvalidInput` past the array's end, and those of [`Header::read_array`].
    pub fn read<T: Number>(&mut self, first: usize, values: &mut [T]) -> io::Result<()> {
        if first.saturating_add(values.len()) > self.header.count()? {
            return Err(io::Error::new(ErrorKind::InvalidInput, "the values lie past the end of the array"));
        }
        self.file.seek(SeekFrom::Start(self.first_value + (first * self.header.element.bytes()) as u64))?;
        self.header.read_values(&mut self.file, values)
    }
}

fn invalid(fault: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, fault.into())
}

fn unsupported(fault: &str) -> io::Error {
    io::Error::new(ErrorKind::Unsupported, format!("{fault}; save plain numbers"))
}
