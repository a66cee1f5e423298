//! The bytes behind tensors: mapped files, and the parts of them that may be compressed or checksummed.

use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use flate2::bufread::DeflateDecoder;
use memmap2::Mmap;

use crate::{Error, Result};

/// The bytes handled at a time: a multiple of every element size, and few enough to stay in the CPU's cache
/// between the checksum and the copy.
pub(crate) const CHUNK: usize = 256 << 10;
/// The most that one page fault maps. Pages are handed back in whole windows, or a fault's neighbours would stay.
const WINDOW: usize = 2 << 20;

/// Receives bytes piece by piece.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// The content of one file.
pub(crate) struct Source {
    path: PathBuf,
    content: Content,
}

enum Content {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

/// How a file's bytes are had.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Map,
    Read,
}

impl Source {
    pub(crate) fn open(path: &Path, access: Access) -> Result<Arc<Self>> {
        // Asked before opening, which would wait forever on a named pipe.
        let metadata = fs::metadata(path).map_err(Error::reading)?;
        if !metadata.is_file() {
            let what = if metadata.is_dir() { "a folder" } else { "a pipe or device" };
            return Err(Error::not_weights(format_args!("it is {what}")));
        }
        if access == Access::Read {
            let content = Content::Owned(fs::read(path).map_err(Error::reading)?);
            return Ok(Arc::new(Self { path: path.to_owned(), content }));
        }
        let file = File::open(path).map_err(Error::reading)?;
        // SAFETY: the map is read-only, and sound as long as nobody rewrites the file in place. No program can
        // enforce that, so `Weights::open` states it; this crate itself only ever replaces files by renaming.
        let map = unsafe { Mmap::map(&file) }.map_err(Error::reading)?;
        Ok(Arc::new(Self { path: path.to_owned(), content: Content::Mapped(map) }))
    }

    /// A file that was packed inside this one.
    pub(crate) fn unpacked(&self, bytes: Vec<u8>) -> Arc<Self> {
        Arc::new(Self { path: self.path.clone(), content: Content::Owned(bytes) })
    }

    pub(crate) fn access(&self) -> Access {
        if matches!(self.content, Content::Mapped(_)) { Access::Map } else { Access::Read }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        match &self.content {
            Content::Mapped(map) => map,
            Content::Owned(bytes) => bytes,
        }
    }

    /// Takes the pages around `range` out of the process's resident memory. They come back when next read.
    #[cfg_attr(not(unix), expect(unused_variables))]
    pub(crate) fn release(&self, range: Range<usize>) {
        #[cfg(unix)]
        if let Content::Mapped(map) = &self.content {
            let start = range.start / WINDOW * WINDOW;
            let len = range.end.next_multiple_of(WINDOW).min(map.len()) - start;
            // SAFETY: the range lies within a shared, read-only map of a file. It has no private changes to
            // lose, so every borrow of it goes on seeing the same bytes.
            let advised =
                unsafe { map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, start, len) };
            // Refused for locked memory, where staying resident is what the process asked for.
            drop(advised);
        }
    }

    fn stream(&self, range: Range<usize>, sink: Sink<'_>) -> Result<()> {
        for start in range.clone().step_by(WINDOW) {
            let window = start..range.end.min(start + WINDOW);
            self.bytes()[window.clone()].chunks(CHUNK).try_for_each(&mut *sink)?;
            self.release(window);
        }
        Ok(())
    }
}

/// A run of bytes in a file, which any number of tensors may share.
pub(crate) struct Storage {
    source: Arc<Source>,
    range: Range<usize>,
    deflated: Option<Deflated>,
    crc: Option<u32>,
    verified: AtomicBool,
}

struct Deflated {
    len: usize,
    inflated: OnceLock<Vec<u8>>,
}

impl Storage {
    pub(crate) fn new(source: &Arc<Source>, start: usize, len: usize) -> Result<Self> {
        let file_len = source.bytes().len();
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
            crc: None,
            verified: false.into(),
        })
    }

    /// Marks the bytes as a deflate stream of `len` bytes.
    pub(crate) fn deflated(self, len: usize) -> Self {
        Self { deflated: Some(Deflated { len, inflated: OnceLock::new() }), ..self }
    }

    pub(crate) fn with_crc(self, crc: Option<u32>) -> Self {
        Self { crc, ..self }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.source.path
    }

    pub(crate) fn len(&self) -> usize {
        self.deflated.as_ref().map_or(self.range.len(), |deflated| deflated.len)
    }

    /// All the bytes. Stored ones are lent unread, and so unverified; compressed ones are inflated and kept.
    pub(crate) fn bytes(&self) -> Result<&[u8]> {
        let Some(Deflated { inflated, .. }) = &self.deflated else {
            return Ok(&self.source.bytes()[self.range.clone()]);
        };
        if let Some(bytes) = inflated.get() {
            return Ok(bytes);
        }
        let bytes = self.to_vec()?;
        Ok(inflated.get_or_init(|| bytes))
    }

    /// A verified copy of all the bytes.
    pub(crate) fn to_vec(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(self.len()).map_err(Error::too_large)?;
        self.stream_all(&mut |chunk| {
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

    /// Feeds `range` to `sink` in [`CHUNK`]s, leaving no pages resident. On an error, what was fed is suspect.
    pub(crate) fn stream(&self, range: Range<usize>, sink: Sink<'_>) -> Result<()> {
        if range.len() == self.len() {
            return self.stream_all(sink);
        }
        if self.deflated.is_some() {
            return self.bytes()?[range].chunks(CHUNK).try_for_each(sink);
        }
        self.verify()?;
        self.source.stream(self.in_file(range), sink)
    }

    /// Hands back the file's pages under `range`.
    pub(crate) fn release(&self, range: Range<usize>) {
        if self.deflated.is_none() {
            self.source.release(self.in_file(range));
        }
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
        match &self.deflated {
            Some(deflated) => self.inflate(deflated.len, &mut hashing)?,
            None => self.source.stream(self.range.clone(), &mut hashing)?,
        }
        if expected.is_some_and(|crc| crc != hasher.finalize()) {
            return Err(Error::damaged("its bytes do not match their CRC-32 checksum"));
        }
        self.verified.store(true, Relaxed);
        Ok(())
    }

    fn inflate(&self, len: usize, sink: Sink<'_>) -> Result<()> {
        let mut decoder = DeflateDecoder::new(&self.source.bytes()[self.range.clone()]);
        let mut buffer = vec![0; len.min(CHUNK)];
        for done in (0..len).step_by(CHUNK) {
            let chunk = &mut buffer[..CHUNK.min(len - done)];
            decoder
                .read_exact(chunk)
                .map_err(|error| Error::damaged(format_args!("cannot inflate: {error}")))?;
            sink(chunk)?;
        }
        self.source.release(self.range.clone());
        Ok(())
    }
}
