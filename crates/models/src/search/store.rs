//! One model's features on disk: a folder of [segments](super::segment).
//!
//! There is no lock. A segment appears whole under a name of its own, and is removed only after what is still of use
//! has appeared in another. So whatever is killed, and whoever runs beside, the worst case is a file that is read again.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use super::segment::{Entry, NewSegment, Segment};
use crate::{Error, ErrorKind};

const EXTENSION: &str = "safetensors";
/// The most work that a kill loses, beside the file that was being read.
const SAVE_EVERY: Duration = Duration::from_secs(2);
/// A segment of so many bytes is full, and one of half as many is not worth joining to others.
const FULL_BYTES: usize = 64 << 20;
/// From so many small segments on, they are joined.
const MAX_SMALL: usize = 16;
/// No process takes so long to write a segment, so one that is still unfinished was left by a kill.
const ABANDONED: Duration = Duration::from_secs(3600);

/// What a search makes of an entry.
pub(super) enum Verdict {
    /// It is for another search.
    Other,
    /// It is for the search's file with this number.
    Wanted(usize),
    /// Its file has changed or is gone, or a newer segment has it too.
    Stale,
}

pub(super) trait Reader {
    fn judge(&self, entry: &Entry<'_>) -> Verdict;
    /// Gets each wanted entry that is sound.
    fn take(&mut self, file: usize, entry: &Entry<'_>);
}

/// What is known of a segment.
struct Survey {
    path: PathBuf,
    /// For each entry, whether it is still of use.
    kept: Vec<bool>,
    bytes: usize,
    stale_bytes: usize,
}

pub(super) struct Store {
    folder: PathBuf,
    surveys: Vec<Survey>,
    pending: NewSegment,
    saved_at: Instant,
    /// Whether the surveys can be acted on. They cannot if another process changed the folder while it was read.
    is_settled: bool,
    is_writable: bool,
}

impl Store {
    /// Shows `reader` every entry, the newest first.
    pub(super) fn read(folder: PathBuf, reader: &mut impl Reader) -> Result<Self, Error> {
        let mut store = Self {
            folder,
            surveys: Vec::new(),
            pending: NewSegment::default(),
            saved_at: Instant::now(),
            is_settled: true,
            is_writable: true,
        };
        let mut seen = HashSet::new();
        // A segment that vanishes has been joined to a new one, which a second look finds.
        loop {
            let mut unseen = store.segments();
            unseen.retain(|path| !seen.contains(path));
            if unseen.is_empty() {
                return Ok(store);
            }
            store.is_settled &= seen.is_empty();
            for path in unseen {
                store.survey(&path, reader)?;
                seen.insert(path);
            }
        }
    }

    /// The newest first.
    fn segments(&self) -> Vec<PathBuf> {
        let mut paths: Vec<_> = self.listing().map(|entry| entry.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
        paths.sort_by(|a, b| b.cmp(a));
        paths
    }

    fn listing(&self) -> impl Iterator<Item = fs::DirEntry> {
        fs::read_dir(&self.folder).into_iter().flatten().flatten()
    }

    fn survey(&mut self, path: &Path, reader: &mut impl Reader) -> Result<(), Error> {
        let segment = match Segment::open(path) {
            Err(error) if error.kind() == ErrorKind::Unsupported => return Err(error),
            Err(_) if !path.exists() => return Ok(()),
            // It may be sound, and another user's.
            Err(error) if fs::File::open(path).is_err() => return Err(error),
            segment => segment.ok(),
        };
        let entries = segment.as_ref().and_then(Segment::entries);
        let mut is_damaged = entries.is_none();
        let mut survey = Survey { path: path.into(), kept: Vec::new(), bytes: 0, stale_bytes: 0 };
        for (entry, checksum) in entries.iter().flatten() {
            let is_kept = match reader.judge(entry) {
                Verdict::Other => true,
                Verdict::Stale => false,
                Verdict::Wanted(file) if i64::from(entry.checksum()) == *checksum => {
                    reader.take(file, entry);
                    true
                }
                Verdict::Wanted(_) => {
                    is_damaged = true;
                    false
                }
            };
            survey.kept.push(is_kept);
            survey.bytes += entry.bytes();
            survey.stale_bytes += if is_kept { 0 } else { entry.bytes() };
        }
        if is_damaged {
            log::warn!("{} is damaged, so its files are read again", path.display());
            survey.stale_bytes = survey.bytes;
        }
        self.surveys.push(survey);
        Ok(())
    }

    pub(super) fn add(&mut self, entry: Entry<'_>) {
        self.pending.push(entry);
        if self.pending.bytes >= FULL_BYTES || self.saved_at.elapsed() >= SAVE_EVERY {
            self.save();
        }
    }

    /// Saves what was added, and then gives back the room of stale entries and joins small segments, if either is worth it.
    pub(super) fn close(mut self) {
        self.save();
        let is_small = |survey: &Survey| survey.bytes < FULL_BYTES / 2;
        let has_many_small = self.surveys.iter().filter(|survey| is_small(survey)).count() >= MAX_SMALL;
        let mut chosen = std::mem::take(&mut self.surveys);
        chosen.retain(|survey| 4 * survey.stale_bytes >= survey.bytes || has_many_small && is_small(survey));
        if self.is_settled {
            self.rewrite(&chosen);
        }
        let is_old = |time: SystemTime| time.elapsed().is_ok_and(|age| age > ABANDONED);
        for entry in self.listing().filter(|entry| fatwood_files::is_unfinished(entry.file_name())) {
            if entry.metadata().and_then(|metadata| metadata.modified()).is_ok_and(is_old) {
                _ = fs::remove_file(entry.path());
            }
        }
    }

    fn rewrite(&mut self, surveys: &[Survey]) {
        let mut copied = Vec::new();
        for (index, survey) in surveys.iter().enumerate() {
            let segment = Segment::open(&survey.path).ok();
            let entries = segment.as_ref().and_then(Segment::entries).unwrap_or_default();
            for ((entry, checksum), &is_kept) in entries.into_iter().zip(&survey.kept) {
                if is_kept && i64::from(entry.checksum()) == checksum {
                    self.pending.push(entry);
                }
            }
            copied.push(&survey.path);
            if self.pending.bytes >= FULL_BYTES || index + 1 == surveys.len() {
                self.save();
                if !self.is_writable {
                    return;
                }
                // Another process may have done the same.
                copied.drain(..).for_each(|path| _ = fs::remove_file(path));
            }
        }
    }

    /// A search is still worth its results if they cannot be kept, so a failure is only a warning.
    fn save(&mut self) {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let segment = std::mem::take(&mut self.pending);
        if segment.len() == 0 || !self.is_writable {
            return;
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let name = format!("{now:020}-{}-{}.{EXTENSION}", std::process::id(), COUNT.fetch_add(1, Relaxed));
        let path = self.folder.join(name);
        match segment.save(&path) {
            Ok(()) => {
                self.surveys.push(Survey {
                    path,
                    kept: vec![true; segment.len()],
                    bytes: segment.bytes,
                    stale_bytes: 0,
                });
            }
            Err(error) => {
                log::warn!("the features are not kept for the next search: {error}");
                self.is_writable = false;
            }
        }
        self.saved_at = Instant::now();
    }
}
