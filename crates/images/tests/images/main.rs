//! The crate through its public interface, on files that the tests make and on torchvision's results.

mod adjust;
mod boxes;
mod jpeg;
mod limits;
mod orientation;
mod simple;
mod support;
mod tiff;
mod tiff_file;
