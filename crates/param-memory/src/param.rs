use std::ops::Range;

use ndarray::{Dimension, IxDyn};

/// A parameter's place and shape in the [`Memory`](crate::Memory) that made it, or in a clone of that.
///
/// Using it with another memory is a bug, and panics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Param<D = IxDyn> {
    pub(crate) owner: Owner,
    pub(crate) start: usize,
    pub(crate) shape: D,
}

impl<D: Dimension> Param<D> {
    /// The parameter's place in both flat rows.
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.shape.size()
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.shape.slice()
    }

    /// The same handle, without the number of axes in its type.
    pub fn into_dyn(self) -> Param {
        Param { owner: self.owner, start: self.start, shape: self.shape.into_dyn() }
    }
}

/// Tells one memory's handles from another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Owner(u64);

impl Owner {
    pub(crate) fn new() -> Self {
        use std::hash::{BuildHasher, RandomState};
        Self(RandomState::new().hash_one(()))
    }

    #[track_caller]
    pub(crate) fn check(self, other: Self) {
        assert!(self == other, "the parameter belongs to another Memory");
    }
}

/// Turns handles of a memory that was [merged](crate::Memory::merge) into handles of the result.
#[derive(Clone, Copy, Debug)]
pub struct Remap {
    pub(crate) from: Owner,
    pub(crate) to: Owner,
    pub(crate) offset: usize,
}

impl Remap {
    /// The handle of the same parameter in the merged memory.
    #[track_caller]
    pub fn apply<D>(&self, param: Param<D>) -> Param<D> {
        self.from.check(param.owner);
        Param { owner: self.to, start: param.start + self.offset, shape: param.shape }
    }
}
