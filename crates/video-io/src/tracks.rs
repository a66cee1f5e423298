//! Point tracks as `.npy` files.

use std::path::Path;

use ndarray::{ArrayD, ArrayRef, Dimension};

use crate::error::about;
use crate::npy::{self, NpyFile};
use crate::{Number, Result, staged};

/// Reads a `.npy` array of any shape, in either memory order and byte order.
///
/// The file may hold booleans, integers, or floats of 16 to 64 bits. They are converted to `T`: rounded
/// if that is a float, and exactly if it is an integer.
///
/// # Errors
/// If the file is cut off, holds anything else, or has a value that the integer `T` cannot hold.
pub fn read_tracks<T: Number>(path: impl AsRef<Path>) -> Result<ArrayD<T>> {
    about(path.as_ref(), || NpyFile::open(path.as_ref())?.read_all())
}

/// Writes an array of any shape as `.npy`, to exactly `path`. Parent folders are created.
///
/// # Errors
/// If the file cannot be written. A file that was there is then unchanged.
pub fn write_tracks<T: Number, D: Dimension>(path: impl AsRef<Path>, tracks: &ArrayRef<T, D>) -> Result<()> {
    staged::write_file(path.as_ref(), |file| {
        npy::write_header::<T>(file, tracks.shape())?;
        match tracks.as_slice() {
            Some(values) => npy::write_values(file, values),
            None => tracks.iter().try_for_each(|&value| npy::write_values(file, &[value])),
        }
    })
}
