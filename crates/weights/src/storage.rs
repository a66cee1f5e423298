//! The bytes behind tensors: the parts of a file, which may be compressed or checksummed.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use flate2::bufread::DeflateDecoder;

use crate::source::{CHUNK, Sink, Source};
use crate::{Error, Result};

/// A run of bytes in a file, which any number of tensors may share.
pub(crate) struct Storage {
    source: Arc<Source>,
    range: Range<usize>,
    /// The length that the bytes inflate to, if they are a deflate stream.
    deflated: Option<usize>,
    /// A verified copy, once parts of it are wanted that would be costly to read again and again.
    kept: OnceLock<Vec<u8>>,
    crc: Option<u32>,
    verified: AtomicBool,
}

impl Storage {
    pub(crate) fn new(source: &Arc<Source>, start: usize, len: usize) -> Result<Self> {
        let file_len = source.len();
        let end = start.saturating_add(len);
        if end > file_len {
            return Err(Error::cut_off(format_args!(
                "it has {file_len} bytes, but its data runs to byte {end}"
            )));
        }
        Ok(Self {
            source: source.clone(),
            range: start..end,
            deflated: None,
            kept: OnceLock::new(),
            crc: None,
            verified: false.into(),
        })
    }

    /// Marks the bytes as a deflate stream of `len` bytes.
    pub(crate) fn deflated(self, len: usize) -> Self {
        Self { deflated: Some(len), ..self }
    }

    pub(crate) fn with_crc(self, crc: Option<u32>) -> Self {
        Self { crc, ..self }
    }

    pub(crate) fn path(&self) -> &Path {
        self.source.path()
    }

    pub(crate) fn len(&self) -> usize {
        self.deflated.unwrap_or(self.range.len())
    }

    /// All the bytes, for a view. Stored ones are lent unread, and so unverified; compressed ones are inflated and kept.
    pub(crate) fn lend(&self) -> Result<&[u8]> {
        if self.deflated.is_some() {
            return self.kept();
        }
        self.source.check_unchanged()?;
        Ok(&self.source.lend()[self.range.clone()])
    }

    /// All the bytes, verified. They stay in memory from now on.
    pub(crate) fn kept(&self) -> Result<&[u8]> {
        if let Some(bytes) = self.kept.get() {
            return Ok(bytes);
        }
        let bytes = self.to_vec()?;
        Ok(self.kept.get_or_init(|| bytes))
    }

    /// The verified bytes of `range`.
    pub(crate) fn part(&self, range: Range<usize>) -> Result<Cow<'_, [u8]>> {
        if self.deflated.is_some() {
            return Ok(self.kept()?[range].into());
        }
        self.copy(range).map(Cow::Owned)
    }

    /// A verified copy of all the bytes.
    pub(crate) fn to_vec(&self) -> Result<Vec<u8>> {
        self.copy(0..self.len())
    }

    fn copy(&self, range: Range<usize>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(range.len()).map_err(Error::too_large)?;
        self.stream(range, &mut |chunk| {
            bytes.extend_from_slice(chunk);
            Ok(())
        })?;
        Ok(bytes)
    }

    /// Compares the bytes with their checksum, if there is one and that has not been done.
    pub(crate) fn verify(&self) -> Result<()> {
        let checkable = self.crc.is_some() || self.deflated.is_some();
        if checkable && !self.verified.load(Relaxed) { self.stream_all(&mut |_| Ok(())) } else { Ok(()) }
    }

    /// Feeds `range` to `sink` in [`CHUNK`]s. On an error, what was fed is suspect.
    pub(crate) fn stream(&self, range: Range<usize>, sink: Sink<'_>) -> Result<()> {
        if range.len() == self.len() {
            return self.stream_all(sink);
        }
        if self.deflated.is_some() {
            return self.kept()?[range].chunks(CHUNK).try_for_each(sink);
        }
        self.verify()?;
        self.source.stream(self.in_file(range), sink)
    }

    fn in_file(&self, range: Range<usize>) -> Range<usize> {
        self.range.start + range.start..self.range.start + range.end
    }

    /// Verifies on the way, so that the usual tensor, which fills its storage, is read only once.
    fn stream_all(&self, sink: Sink<'_>) -> Result<()> {
        let expected = self.crc.filter(|_| !self.verified.load(Relaxed));
        let mut hasher = crc32fast::Hasher::new();
        let mut hashing = |chunk: &[u8]| {
            if expected.is_some() {
                hasher.update(chunk);
            }
            sink(chunk)
        };
        match self.deflated {
            Some(len) => self.inflate(len, &mut hashing)?,
            None => self.source.stream(self.range.clone(), &mut hashing)?,
        }
        if expected.is_some_and(|crc| crc != hasher.finalize()) {
            return Err(Error::damaged("its bytes do not match their CRC-32 checksum"));
        }
        self.verified.store(true, Relaxed);
        Ok(())
    }

    fn inflate(&self, len: usize, sink: Sink<'_>) -> Result<()> {
        let mut decoder = DeflateDecoder::new(self.source.reader(self.range.clone()));
        let mut buffer = vec![0; len.min(CHUNK)];
        for done in (0..len).step_by(CHUNK) {
            let chunk = &mut buffer[..CHUNK.min(len - done)];
            if let Err(error) = decoder.read_exact(chunk) {
                self.source.check_unchanged()?;
                return Err(Error::damaged(format_args!("cannot inflate: {error}")));
            }
            sink(chunk)?;
        }
        self.source.check_unchanged()
    }
}
