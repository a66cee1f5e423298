//! Frames one at a time.

use std::{fmt, vec};

use super::Reader;
use super::source::Source;
use crate::Result;
use crate::pixels::Picture;

/// A frame with its place in the clip.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Timed<F> {
    /// The frame's number in the clip, from 0.
    pub index: usize,
    /// When it is shown, in seconds from the clip's first frame.
    pub seconds: f64,
    /// The pixels.
    pub frame: F,
}

pub(super) type Make<F> = Box<dyn Fn(Picture<'_>) -> Result<F> + Send + Sync>;

/// The iterator of [`Reader::stream`] and [`Reader::frames`]. It holds a few frames at most.
///
/// After a bad image in a folder it goes on with the next. After an error in a file it ends.
#[must_use]
pub struct Stream<'a, F> {
    reader: &'a mut Reader,
    remaining: vec::IntoIter<usize>,
    ready: vec::IntoIter<Result<F>>,
    make: Make<F>,
}

impl<'a, F> Stream<'a, F> {
    pub(super) fn new(reader: &'a mut Reader, indices: Vec<usize>, make: Make<F>) -> Self {
        Self { reader, remaining: indices.into_iter(), ready: vec::IntoIter::default(), make }
    }
}

impl<F: Send> Iterator for Stream<'_, F> {
    type Item = Result<Timed<F>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.len() == 0 && self.remaining.len() > 0 {
            self.ready = self.reader.source.next(self.remaining.as_slice(), &self.make).into_iter();
        }
        let index = self.remaining.next()?;
        let frame = self.ready.next()?;
        if frame.is_err() && !matches!(self.reader.source, Source::Images(_)) {
            self.remaining = vec::IntoIter::default();
        }
        let seconds = self.reader.times()[index];
        Some(frame.map(|frame| Timed { index, seconds, frame }).map_err(|error| error.at(&self.reader.path)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining.len().min(1), Some(self.remaining.len()))
    }
}

impl<F> fmt::Debug for Stream<'_, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream")
            .field("reader", &self.reader)
            .field("remaining", &self.remaining.len())
            .finish()
    }
}
