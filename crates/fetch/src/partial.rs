//! An unfinished download on disk: its bytes in `.NAME.part`, and their origin in `.NAME.origin`.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::PathBuf;

use bytes::Bytes;
use ring::digest::{Context, SHA256};

use crate::error::Fault;
use crate::transport::{Resume, Version};
use crate::worker::Worker;
use crate::{Lock, Request, Source, check};

/// Chunks that may wait to be hashed. Each is at most a few hundred KiB.
const HASH_QUEUE: usize = 16;
/// Bytes between two requests to write the file to disk.
const FLUSH_STEP: u64 = 16 << 20;

/// The bytes so far, hashed as they arrive.
///
/// Receiving, hashing and flushing each have a thread, so a download takes as long as the slowest of the three.
///
/// Dropping it leaves the files on disk only if a later run could go on from them.
pub(crate) struct Partial<'a> {
    request: &'a Request,
    /// The destination's. Whoever takes it over takes the files too.
    lock: &'a Lock,
    path: PathBuf,
    file: File,
    /// `None` if the check asks for no hash.
    hasher: Option<Worker<Context, Bytes>>,
    flusher: Worker<File, ()>,
    len: u64,
    origin: Option<Origin>,
}

/// Which version of which source the bytes belong to.
struct Origin {
    /// A hash of the address, which may hold secrets.
    source: String,
    version: Version,
}

impl<'a> Partial<'a> {
    /// Takes up what an earlier run left, or starts empty.
    pub(crate) fn open(request: &'a Request, lock: &'a Lock) -> Result<Self, Fault> {
        let path = request.companion("part");
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let mut file = file.map_err(Fault::io("create", &path))?;
        let hasher = request.check.needs_sha256().then(|| check::hash(&file).map(hasher));
        let hasher = hasher.transpose().map_err(Fault::io("read", &path))?;
        let len = file.seek(SeekFrom::End(0)).map_err(Fault::io("read", &path))?;
        let handle = file.try_clone().map_err(Fault::io("write", &path))?;
        let flusher = Worker::new(handle, 1, |file, ()| file.sync_data());
        let origin =
            fs::read_to_string(request.companion("origin")).ok().and_then(|text| Origin::parse(&text));
        Ok(Self { request, lock, path, file, hasher, flusher, len, origin })
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// Where `source` could go on from, if the bytes are its own and that is safe.
    pub(crate) fn resume(&self, source: &Source) -> Option<Resume> {
        let origin = self.resumable_origin().filter(|origin| origin.source == fingerprint(source))?;
        Some(Resume { offset: self.len, version: origin.version.clone() })
    }

    /// Resuming is safe only if a change of the file would be noticed, by its validator or by the check.
    fn resumable_origin(&self) -> Option<&Origin> {
        let guarded =
            |origin: &&Origin| origin.version.validator.is_some() || self.request.check.is_selective();
        self.origin.as_ref().filter(guarded).filter(|_| self.len > 0)
    }

    /// Starts from nothing, for this version of `source`.
    pub(crate) fn begin(&mut self, source: &Source, version: Version) -> Result<(), Fault> {
        // Emptied first, so that no crash leaves old bytes under a new origin.
        self.clear()?;
        let path = self.request.companion("origin");
        let origin = Origin { source: fingerprint(source), version };
        fs::write(&path, origin.to_text()).map_err(Fault::io("write", &path))?;
        self.origin = Some(origin);
        Ok(())
    }

    pub(crate) fn clear(&mut self) -> Result<(), Fault> {
        self.hasher = self.hasher.take().map(|_| hasher(Context::new(&SHA256)));
        (self.len, self.origin) = (0, None);
        self.file.set_len(0).and_then(|()| self.file.rewind()).map_err(Fault::io("write", &self.path))
    }

    pub(crate) fn append(&mut self, bytes: Bytes) -> Result<(), Fault> {
        self.write(bytes).map_err(Fault::io("write", &self.path))
    }

    fn write(&mut self, bytes: Bytes) -> io::Result<()> {
        self.file.write_all(&bytes)?;
        let steps = self.len / FLUSH_STEP;
        self.len += bytes.len() as u64;
        if self.len / FLUSH_STEP > steps {
            self.flusher.offer(())?;
        }
        self.hasher.as_mut().map_or(Ok(()), |hasher| hasher.send(bytes))
    }

    /// Why these bytes fail the request's check, or `None` if they pass.
    pub(crate) fn objection(&mut self) -> Result<Option<String>, Fault> {
        let sha256 = self.hasher.as_mut().map(|hasher| hasher.settle().cloned().map(check::hex)).transpose();
        sha256
            .and_then(|sha256| self.request.check.objection(&self.path, sha256))
            .map_err(Fault::io("read", &self.path))
    }

    /// Makes the bytes durable, then gives them the destination's name in one step.
    pub(crate) fn publish(mut self) -> Result<(), Fault> {
        self.origin = None;
        self.flusher.settle().and_then(File::sync_all).map_err(Fault::io("write", &self.path))?;
        let renamed = if self.lock.is_held() {
            fs::rename(&self.path, &self.request.destination)
        } else {
            Err(io::Error::other("another process took the download over while this one was suspended"))
        };
        renamed.map_err(Fault::io("write", &self.request.destination))
    }
}

impl Drop for Partial<'_> {
    fn drop(&mut self) {
        if self.resumable_origin().is_none() && self.lock.is_held() {
            // Either may be gone already, and a leftover is overwritten by the next download.
            let _ = fs::remove_file(self.request.companion("origin"));
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Origin {
    /// Three lines: source, size and validator. What is unknown is an empty line.
    fn to_text(&self) -> String {
        let size = self.version.size.map(|size| size.to_string()).unwrap_or_default();
        format!("{}\n{size}\n{}\n", self.source, self.version.validator.as_deref().unwrap_or_default())
    }

    /// `None` for a cut-off or damaged record, whose download then starts over.
    fn parse(text: &str) -> Option<Self> {
        let [source, size, validator, ""] = text.split('\n').collect::<Vec<_>>()[..] else { return None };
        if validator.contains(char::is_control) {
            return None;
        }
        let size = if size.is_empty() { None } else { Some(size.parse().ok()?) };
        let validator = (!validator.is_empty()).then(|| validator.into());
        Some(Self { source: source.into(), version: Version { size, validator } })
    }
}

fn hasher(so_far: Context) -> Worker<Context, Bytes> {
    Worker::new(so_far, HASH_QUEUE, |hasher, bytes: Bytes| {
        hasher.update(&bytes);
        Ok(())
    })
}

fn fingerprint(source: &Source) -> String {
    let mut hasher = Context::new(&SHA256);
    hasher.update(source.identity().as_bytes());
    check::hex(hasher)
}
