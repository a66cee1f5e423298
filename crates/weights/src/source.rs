//! The content of one file.
//!
//! Touching a map past the end of a file that was cut ends the process, and `torch.save` cuts the file that it writes
//! again. So headers and copies are read with system calls, which can fail, and only a view is lent from the map.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use memmap2::Mmap;

use crate::{Error, ErrorKind, Result};

/// The bytes handled at a time: a multiple of every element size, and few enough to stay in the CPU's cache
/// between the checksum and the copy.
pub(crate) const CHUNK: usize = 256 << 10;

/// Receives bytes piece by piece.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

pub(crate) struct Source {
    path: PathBuf,
    content: Content,
}

enum Content {
    Open { file: File, map: Mmap, stamp: Stamp },
    Owned(Vec<u8>),
}

/// How a file's bytes are had.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Map,
    Read,
}

/// What writing to a file changes.
#[derive(PartialEq)]
struct Stamp {
    len: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    fn of(file: &File) -> Result<Self> {
        let metadata = file.metadata().map_err(Error::reading)?;
        Ok(Self { len: metadata.len(), modified: metadata.modified().ok() })
    }
}

impl Source {
    pub(crate) fn open(path: &Path, access: Access) -> Result<Arc<Self>> {
        let file = fatwood_files::open(path).map_err(Error::reading)?;
        let stamp = Stamp::of(&file)?;
        // SAFETY: the map is read-only, and sound as long as nobody rewrites the file in place under a view. No program
        // can enforce that, so `Weights::open` states it; this crate itself only ever replaces files by renaming.
        let map = unsafe { Mmap::map(&file) }.map_err(Error::reading)?;
        let source = Self { path: path.to_owned(), content: Content::Open { file, map, stamp } };
        if access == Access::Map {
            return Ok(Arc::new(source));
        }
        let bytes = source.copy(0..source.len())?;
        source.check_unchanged()?;
        Ok(source.unpacked(bytes))
    }

    /// A file that was packed inside this one.
    pub(crate) fn unpacked(&self, bytes: Vec<u8>) -> Arc<Self> {
        Arc::new(Self { path: self.path.clone(), content: Content::Owned(bytes) })
    }

    pub(crate) fn access(&self) -> Access {
        if matches!(self.content, Content::Open { .. }) { Access::Map } else { Access::Read }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn len(&self) -> usize {
        self.lend().len()
    }

    /// All the bytes, for a view.
    pub(crate) fn lend(&self) -> &[u8] {
        match &self.content {
            Content::Open { map, .. } => map,
            Content::Owned(bytes) => bytes,
        }
    }

    /// Fails if the file has been written to since it was opened. What was read from it is then a mixture.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        match &self.content {
            Content::Open { file, stamp, .. } if Stamp::of(file)? != *stamp => Err(changed()),
            _ => Ok(()),
        }
    }

    /// A copy of `range`, which lies within the file.
    pub(crate) fn copy(&self, range: Range<usize>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(range.len()).map_err(Error::too_large)?;
        bytes.resize(range.len(), 0);
        self.fill(range.start, &mut bytes)?;
        Ok(bytes)
    }

    /// Feeds `range`, which lies within the file, to `sink` in [`CHUNK`]s.
    pub(crate) fn stream(&self, range: Range<usize>, sink: Sink<'_>) -> Result<()> {
        if let Content::Owned(bytes) = &self.content {
            return bytes[range].chunks(CHUNK).try_for_each(sink);
        }
        let mut buffer = vec![0; range.len().min(CHUNK)];
        for start in range.clone().step_by(CHUNK) {
            let chunk = &mut buffer[..CHUNK.min(range.end - start)];
            self.fill(start, chunk)?;
            sink(chunk)?;
        }
        self.release(range);
        self.check_unchanged()
    }

    /// `range` as a file of its own, for another crate's parser.
    pub(crate) fn reader(&self, range: Range<usize>) -> BufReader<Section<'_>> {
        BufReader::new(Section { source: self, range, position: 0 })
    }

    fn fill(&self, start: usize, bytes: &mut [u8]) -> Result<()> {
        let mut section = Section { source: self, range: start..self.len(), position: 0 };
        section.read_exact(bytes).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => changed(),
            _ => Error::reading(error),
        })
    }

    /// Takes the pages around `range`, which a view may have touched, out of the process's resident memory.
    #[cfg_attr(not(unix), expect(unused_variables))]
    fn release(&self, range: Range<usize>) {
        #[cfg(unix)]
        if let Content::Open { map, .. } = &self.content {
            /// The most that one page fault maps.
            const WINDOW: usize = 2 << 20;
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
}

fn changed() -> Error {
    Error::new(ErrorKind::Damaged, "the file was cut off or written again while it was being read")
}

/// A range of a source, with a position of its own.
pub(crate) struct Section<'a> {
    source: &'a Source,
    range: Range<usize>,
    position: u64,
}

impl Read for Section<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let done = usize::try_from(self.position).unwrap_or(usize::MAX).min(self.range.len());
        let start = self.range.start + done;
        let len = bytes.len().min(self.range.len() - done);
        let bytes = &mut bytes[..len];
        let read = match &self.source.content {
            Content::Owned(all) => (&all[start..]).read(bytes),
            #[cfg(unix)]
            Content::Open { file, .. } => std::os::unix::fs::FileExt::read_at(file, bytes, start as u64),
            #[cfg(windows)]
            Content::Open { file, .. } => std::os::windows::fs::FileExt::seek_read(file, bytes, start as u64),
        }?;
        self.position += read as u64;
        Ok(read)
    }
}

impl Seek for Section<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => (self.range.len() as u64).checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
