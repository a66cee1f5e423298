//! The tiles of a product.

use std::fmt;

/// The part of a product that one group of threads computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tile {
    /// 128 × 128, of which each thread has 8 × 8.
    Large,
    /// 128 × 64, of which each thread has 8 × 8.
    Tall,
    /// 64 × 64, of which each thread has 4 × 4.
    Medium,
    /// 32 × 32, of which each thread has 4 × 4.
    Small,
}

impl Tile {
    /// The largest first.
    pub const ALL: [Self; 4] = [Self::Large, Self::Tall, Self::Medium, Self::Small];

    pub(crate) fn shape(self) -> [usize; 2] {
        match self {
            Self::Large => [128, 128],
            Self::Tall => [128, 64],
            Self::Medium => [64, 64],
            Self::Small => [32, 32],
        }
    }
}

/// Each number below `outer` with each below `inner`.
pub(crate) fn pairs(outer: usize, inner: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..outer * inner).map(move |index| (index / inner, index % inner))
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [rows, columns] = self.shape();
        write!(f, "{rows}x{columns}")
    }
}
