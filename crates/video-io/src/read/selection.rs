//! Which frames of a clip are wanted.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo};

use crate::{Error, ErrorKind, Result};

/// Which frames to read: a range such as `..`, `8..` or `8..24`, or a list of indices in any order and
/// with any repeats. Calls take those directly; name this type for a stride.
///
/// ```
/// let every_fifth = fatwood_video_io::Selection::from(100..).every(5);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Selection {
    frames: Frames,
    stride: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Frames {
    Range { start: usize, end: Option<usize> },
    List(Vec<usize>),
}

impl Selection {
    /// Every frame.
    pub fn all() -> Self {
        Self::range(0, None)
    }

    /// Keeps the first of the selected frames, and every `stride`-th after it.
    pub fn every(self, stride: usize) -> Self {
        Self { stride: self.stride.saturating_mul(stride), ..self }
    }

    fn range(start: usize, end: Option<usize>) -> Self {
        Self { frames: Frames::Range { start, end }, stride: 1 }
    }

    /// Whether the frames follow each other.
    pub(crate) fn is_stretch(&self) -> bool {
        self.stride == 1 && matches!(self.frames, Frames::Range { .. })
    }

    /// Whether they follow each other to the clip's end.
    pub(crate) fn is_open(&self) -> bool {
        self.stride == 1 && matches!(self.frames, Frames::Range { end: None, .. })
    }

    /// The indices that this means in a clip of `len` frames.
    pub(crate) fn resolve(self, len: usize) -> Result<Vec<usize>> {
        if self.stride == 0 {
            return Err(Error::input("the stride must be at least 1"));
        }
        match self.frames {
            Frames::Range { start, end: Some(end) } if end < start => {
                Err(Error::input(format_args!("the range {start}..{end} runs backwards")))
            }
            Frames::Range { start, end } => {
                check_index(end.map_or(start, |end| end.saturating_sub(1)), len)?;
                Ok((start..end.unwrap_or(len)).step_by(self.stride).collect())
            }
            Frames::List(indices) => {
                indices.iter().try_for_each(|&index| check_index(index, len))?;
                Ok(indices.into_iter().step_by(self.stride).collect())
            }
        }
    }
}

fn check_index(index: usize, len: usize) -> Result<()> {
    if index < len {
        return Ok(());
    }
    let cause = format_args!("frame {index} is past the end: the last frame is {}", len - 1);
    Err(Error::new(ErrorKind::OutOfRange, cause))
}

impl Default for Selection {
    fn default() -> Self {
        Self::all()
    }
}

impl From<RangeFull> for Selection {
    fn from(_: RangeFull) -> Self {
        Self::all()
    }
}

impl From<Range<usize>> for Selection {
    fn from(range: Range<usize>) -> Self {
        Self::range(range.start, Some(range.end))
    }
}

impl From<RangeFrom<usize>> for Selection {
    fn from(range: RangeFrom<usize>) -> Self {
        Self::range(range.start, None)
    }
}

impl From<RangeTo<usize>> for Selection {
    fn from(range: RangeTo<usize>) -> Self {
        Self::range(0, Some(range.end))
    }
}

impl From<RangeInclusive<usize>> for Selection {
    fn from(range: RangeInclusive<usize>) -> Self {
        Self::range(*range.start(), Some(range.end().saturating_add(1)))
    }
}

impl From<Vec<usize>> for Selection {
    fn from(indices: Vec<usize>) -> Self {
        Self { frames: Frames::List(indices), stride: 1 }
    }
}

impl From<&[usize]> for Selection {
    fn from(indices: &[usize]) -> Self {
        indices.to_vec().into()
    }
}

impl<const N: usize> From<[usize; N]> for Selection {
    fn from(indices: [usize; N]) -> Self {
        indices.to_vec().into()
    }
}
