//! A walk through the containers in which pickles and raw numbers take turns.

use std::ops::Range;
use std::sync::Arc;

use crate::pickle::{Input, Pickle};
use crate::source::Source;
use crate::storage::Storage;
use crate::{DType, Error, Result};

/// Most pickles are shorter.
const FIRST_TRY: usize = 256;

pub(super) struct Scanner<'a> {
    source: &'a Arc<Source>,
    /// What has not been passed yet.
    rest: Range<usize>,
}

/// The bytes of one pickle.
pub(super) struct Pickled(Vec<u8>);

impl Pickled {
    pub(super) fn parse(&self) -> Result<Pickle<'_>> {
        Pickle::read(&mut Input::new(&self.0))
    }
}

impl<'a> Scanner<'a> {
    /// Starts at the `len` bytes from `start` on.
    pub(super) fn new(source: &'a Arc<Source>, start: usize, len: usize) -> Result<Self> {
        Self { source, rest: 0..source.len() }.part(start, len)
    }

    fn part(mut self, start: usize, len: usize) -> Result<Self> {
        self.pass(start)?;
        Ok(Self { source: self.source, rest: self.pass(len)? })
    }

    /// The next pickle. Only running it tells where it ends, so it is tried on more and more of the file.
    pub(super) fn pickle(&mut self) -> Result<Pickled> {
        let mut len = FIRST_TRY;
        loop {
            let mut bytes = self.source.copy(self.ahead(len.min(self.rest.len()))?)?;
            let mut input = Input::new(&bytes);
            match (Pickle::read(&mut input).map(drop), input.missed()) {
                (Ok(()), _) => {
                    bytes.truncate(self.pass(input.position())?.len());
                    return Ok(Pickled(bytes));
                }
                (Err(_), Some(needed)) => len = self.ahead(needed)?.len().max(len.saturating_mul(4)),
                (Err(error), None) => return Err(error),
            }
        }
    }

    /// An unsigned little-endian number of up to 8 bytes.
    pub(super) fn size(&mut self, width: usize) -> Result<usize> {
        Input::new(&self.source.copy(self.pass(width)?)?).size(width)
    }

    /// Passes over an element count and as many elements.
    pub(super) fn storage(&mut self, dtype: DType) -> Result<Arc<Storage>> {
        let len = self.size(8)?.saturating_mul(dtype.size());
        Storage::new(self.source, self.pass(len)?.start, len).map(Arc::new)
    }

    fn ahead(&self, len: usize) -> Result<Range<usize>> {
        let Range { start, end } = self.rest;
        let due = start.saturating_add(len);
        if due > end {
            return Err(Error::cut_off(format_args!("it ends at byte {end} where {due} or more are due")));
        }
        Ok(start..due)
    }

    fn pass(&mut self, len: usize) -> Result<Range<usize>> {
        self.ahead(len).inspect(|passed| self.rest.start = passed.end)
    }
}
