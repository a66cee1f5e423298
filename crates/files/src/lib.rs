#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod checks;
mod csv;
mod destination;
mod file;
mod folder;
mod identity;
mod input;
mod litter;
pub mod npy;
mod reservation;
mod text;
mod unfinished;

pub use ndarray;

pub use checks::{check_apart, check_extension, check_writable, warn_of_extension};
pub use csv::csv_row;
pub use file::{NewFile, replace_entry, write};
pub use folder::NewFolder;
pub use input::{open, read};
pub use litter::is_litter;
pub use reservation::Reservation;
pub use text::printable;
pub use unfinished::{discard_unfinished, is_unfinished};
