//! Point tracks as `.npy` files.

use std::path::Path;

use fatwood_files::npy;
use fatwood_images::internal::about;
use ndarray::{ArrayD, ArrayRef, Dimension};

use crate::npy::read_all;
use crate::{Error, Number, Result};

/// Reads a `.npy` array of any shape, in either memory order and byte order.
///
/// The file may hold booleans, integers, or floats of 16 to 64 bits. They are converted to `T`: rounded
/// if that is a float, and exactly if it is an integer.
///
/// # Errors
/// If the file is cut off, holds anything else, or has a value that the integer `T` cannot hold.
pub fn read_tracks<T: Number>(path: impl AsRef<Path>) -> Result<ArrayD<T>> {
    about(path.as_ref(), || read_all(&mut npy::Reader::open(&path).map_err(Error::io)?))
}

/// Writes an array of any shape as `.npy`, to exactly `path`. Parent folders are created.
///
/// # Errors
/// If the extension is that of another format, or the file cannot be written. A file that was there is then unchanged.
pub fn write_tracks<T: Number, D: Dimension>(path: impl AsRef<Path>, tracks: &ArrayRef<T, D>) -> Result<()> {
    about(path.as_ref(), || npy::save(&path, tracks).map_err(Error::output))
}
