//! The files that a search looks among, as they are now, and the scores that they have got.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};
use std::time::{Duration, SystemTime};

use fatwood_nn::Cpu;
use fatwood_video_io::is_video_file;
use ndarray::{ArrayView1, aview1};

use super::segment::{Entry, STILL, Stamp};
use super::store::{Reader, Verdict};
use crate::inputs::{Failure, Sampling, Source};
use crate::{Inputs, Origin};

/// A file that is written twice within a tick of the system's clock keeps its times. No tick is longer than this.
const TICK: Duration = Duration::from_millis(20);
/// The files that one thread looks at in a row.
const CHUNK: usize = 1024;

pub(super) struct Candidate {
    pub origin: Origin,
    /// What came through a pipe.
    pub bytes: Option<Vec<u8>>,
    /// Its path from the root, with the links among its folders resolved.
    pub key: Vec<u8>,
    /// What has none, such as a pipe, is not stored.
    pub stamp: Option<Stamp>,
}

/// A picture, or a frame of a video.
#[derive(Clone, Copy)]
pub(super) struct Scored {
    pub file: usize,
    /// The frame and its time.
    pub moment: Option<(usize, f64)>,
    pub score: f32,
}

/// Each file once, in order, and the inputs that cannot be had.
pub(super) fn list(inputs: &Inputs, cpu: &Cpu) -> (Vec<Candidate>, Vec<Failure>) {
    let mut files = Vec::new();
    let mut failures = Vec::new();
    for listed in inputs.clone().videos(true).files() {
        match listed {
            Ok(Source { origin, bytes }) => {
                files.push(Candidate { origin, bytes, key: Vec::new(), stamp: None })
            }
            Err(failure) => failures.push(failure),
        }
    }
    cpu.for_chunks(&mut files, CHUNK, |_, files| {
        let mut folder = (None, PathBuf::new());
        for file in files {
            let path = &file.origin.path;
            if folder.0 != path.parent().map(Path::as_os_str) {
                folder = (path.parent().map(Path::as_os_str), resolved(path.parent().unwrap_or(path)));
            }
            file.key =
                folder.1.join(path.file_name().unwrap_or_default()).into_os_string().into_encoded_bytes();
            file.stamp = file.bytes.is_none().then(|| stamp(&file.origin, inputs.sampling)).flatten();
        }
    });
    (files, failures)
}

fn resolved(folder: &Path) -> PathBuf {
    Path::new(".").join(folder).canonicalize().unwrap_or_else(|_| folder.into())
}

fn stamp(origin: &Origin, sampling: Sampling) -> Option<Stamp> {
    let metadata = fs::metadata(&origin.path).ok().filter(Metadata::is_file)?;
    let sampling = match sampling {
        _ if origin.frame.is_some() || !is_video_file(&origin.path).ok()? => 0,
        Sampling::Every(step) => i64::try_from(step.get()).ok()?,
        Sampling::Spread(count) => -i64::try_from(count.get()).ok()?,
        Sampling::Moments => i64::MIN,
    };
    let [modified, changed] = times(&metadata);
    Some(Stamp { sampling, state: [metadata.len() as i64, modified, changed] })
}

/// The second is one that no program can set, so it also tells of a copy that kept its date.
#[cfg(unix)]
fn times(metadata: &Metadata) -> [i64; 2] {
    use std::os::unix::fs::MetadataExt;
    [(metadata.mtime(), metadata.mtime_nsec()), (metadata.ctime(), metadata.ctime_nsec())]
        .map(|(seconds, nanoseconds)| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanoseconds))
}

#[cfg(not(unix))]
fn times(metadata: &Metadata) -> [i64; 2] {
    [metadata.modified().map_or(0, nanoseconds); 2]
}

fn nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

/// Waits until any later change of these files will show in their stamps.
pub(super) fn let_settle(stamps: impl IntoIterator<Item = Stamp>) {
    let now = nanoseconds(SystemTime::now());
    if stamps.into_iter().any(|stamp| u128::from(now.abs_diff(stamp.state[2])) < TICK.as_nanos()) {
        std::thread::sleep(TICK);
    }
}

pub(super) struct Scores<'a> {
    files: &'a [Candidate],
    /// The first file with each key.
    numbers: HashMap<&'a [u8], usize>,
    /// The starts of the keys under which all files were listed.
    folders: Vec<Vec<u8>>,
    query: ArrayView1<'a, f32>,
    /// The least seconds between two moments of a video.
    apart: f64,
    /// For each file, whether it needs no more reading.
    pub is_done: Vec<bool>,
    pub scored: Vec<Scored>,
}

impl<'a> Scores<'a> {
    pub(super) fn new(
        files: &'a [Candidate],
        folders: &[&Path],
        query: ArrayView1<'a, f32>,
        apart: f64,
    ) -> Self {
        let mut numbers = HashMap::with_capacity(files.len());
        let is_repeated = |(number, file): (usize, &'a Candidate)| {
            *numbers.entry(&file.key[..]).or_insert(number) != number
        };
        let is_done = files.iter().enumerate().map(is_repeated).collect();
        let start = |folder: &&Path| {
            let mut start = resolved(folder).into_os_string();
            start.push(MAIN_SEPARATOR_STR);
            start.into_encoded_bytes()
        };
        let folders = folders.iter().map(start).collect();
        Self { files, numbers, folders, query, apart, is_done, scored: Vec::with_capacity(files.len()) }
    }

    /// How many files there are, with none counted twice.
    pub(super) fn files(&self) -> usize {
        self.numbers.len()
    }
}

impl Reader for Scores<'_> {
    fn judge(&self, entry: &Entry<'_>) -> Verdict {
        let Some(&file) = self.numbers.get(entry.path) else {
            let is_gone = self.folders.iter().any(|folder| entry.path.starts_with(folder));
            return if is_gone { Verdict::Stale } else { Verdict::Other };
        };
        let fits = entry.features.len() == entry.moments.len() * self.query.len();
        match self.files[file].stamp {
            Some(stamp) if stamp.state != entry.stamp.state || !fits => Verdict::Stale,
            Some(stamp) if stamp == entry.stamp && self.is_done[file] => Verdict::Stale,
            Some(stamp) if stamp == entry.stamp => Verdict::Wanted(file),
            _ => Verdict::Other,
        }
    }

    fn take(&mut self, file: usize, entry: &Entry<'_>) {
        self.is_done[file] = true;
        let query = self.query;
        let rows = entry.moments.iter().zip(entry.features.chunks_exact(query.len()));
        let rows = rows.map(|(&moment @ [frame, seconds], features)| Scored {
            file,
            moment: (moment != STILL).then_some((frame as usize, seconds)),
            score: aview1(features).dot(&query).clamp(-1.0, 1.0),
        });
        match entry.moments {
            [_] => self.scored.extend(rows),
            _ => self.scored.extend(peaks(rows.collect(), self.apart)),
        }
    }
}

/// The best frames of a video that lie so many seconds `apart`. Each stands for the similar ones beside it.
fn peaks(mut frames: Vec<Scored>, apart: f64) -> Vec<Scored> {
    frames.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut times: Vec<f64> = Vec::new();
    frames.retain(|frame| {
        let seconds = frame.moment.unwrap_or_default().1;
        let at = times.partition_point(|&time| time < seconds);
        let neighbours = &times[at.saturating_sub(1)..times.len().min(at + 1)];
        let is_alone = neighbours.iter().all(|time| (time - seconds).abs() >= apart);
        if is_alone {
            times.insert(at, seconds);
        }
        is_alone
    });
    frames
}
