//! Where a tensor lies on the device.

/// The long rows of a model, which outlive its programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RowId {
    Weights,
    Gradient,
    /// One of the optimizer's.
    Array(usize),
}

impl RowId {
    pub(crate) const COUNT: usize = 2 + ARRAYS;

    pub(crate) fn index(self) -> usize {
        match self {
            Self::Weights => 0,
            Self::Gradient => 1,
            Self::Array(number) => 2 + number,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Area {
    /// By its index in [`Builder::tensors`].
    Tensor(usize),
    /// `changes` is whether training writes this part of it.
    Row { row: RowId, page: usize, changes: bool },
    /// Stands for an operand that a kernel does without.
    Nothing,
}

/// Where some floats start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub area: Area,
    pub start: usize,
}

impl Slot {
    pub(crate) const NOTHING: Self = Self { area: Area::Nothing, start: 0 };

    /// The slot that starts so many floats later.
    pub(crate) fn at(self, offset: usize) -> Self {
        Self { start: self.start + offset, ..self }
    }

    /// Whether it can be read as vectors of four.
    pub(crate) fn is_aligned(self) -> bool {
        self.start.is_multiple_of(4)
    }

    /// The same place of the weight row in the gradient row.
    pub(crate) fn in_gradient(self) -> Self {
        let Area::Row { page, .. } = self.area else { unreachable!("only parameters have a gradient row") };
        Self { area: Area::Row { row: RowId::Gradient, page, changes: true }, ..self }
    }

    pub(crate) fn tensor(self) -> Option<usize> {
        match self.area {
            Area::Tensor(tensor) => Some(tensor),
            Area::Row { .. } | Area::Nothing => None,
        }
    }

    pub(crate) fn is_gradient(self) -> bool {
        matches!(self.area, Area::Row { row: RowId::Gradient, .. })
    }
}

/// The most arrays that an optimizer keeps.
pub(crate) const ARRAYS: usize = 3;
