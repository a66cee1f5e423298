//! A position in a run of bytes, for a pickle.

use crate::{Error, Result};

pub(crate) struct Input<'a> {
    bytes: &'a [u8],
    position: usize,
    missed: Option<usize>,
}

impl<'a> Input<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0, missed: None }
    }

    /// The length that the bytes should have had, if a read ran past their end.
    pub(crate) fn missed(&self) -> Option<usize> {
        self.missed
    }

    pub(crate) fn position(&self) -> usize {
        self.position
    }

    pub(crate) fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        let end = self.position.saturating_add(len);
        let taken = self.bytes.get(self.position..end).ok_or_else(|| {
            self.missed = Some(end);
            Error::cut_off(format_args!("it ends at byte {} where {end} or more are due", self.bytes.len()))
        })?;
        self.position = end;
        Ok(taken)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into().expect("N bytes were taken"))
    }

    /// An unsigned little-endian number of up to 8 bytes. One too large for `usize` becomes its maximum.
    pub(crate) fn size(&mut self, width: usize) -> Result<usize> {
        let mut bytes = [0; 8];
        bytes[..width].copy_from_slice(self.take(width)?);
        Ok(u64::from_le_bytes(bytes).try_into().unwrap_or(usize::MAX))
    }

    /// Bytes that follow their count, which is `width` bytes wide.
    pub(super) fn counted(&mut self, width: usize) -> Result<&'a [u8]> {
        let len = self.size(width)?;
        self.take(len)
    }

    /// The bytes before the next line break, which is passed over.
    pub(super) fn line(&mut self) -> Result<&'a [u8]> {
        let rest = self.bytes.get(self.position..).unwrap_or_default();
        let len = rest.iter().position(|&byte| byte == b'\n').unwrap_or(rest.len());
        Ok(&self.take(len + 1)?[..len])
    }
}
