//! Which files the paths that a user names stand for.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use fatwood_files::is_litter;
use fatwood_video_io::{is_image_path, is_video_file, list_frames};
use walkdir::WalkDir;

use crate::error::{Error, ErrorKind};

/// The most extensions that a warning counts apart.
const MAX_KINDS: usize = 8;

/// The files and folders to [label](crate::Classifier::label_all) or [embed](crate::Embedder::embed_all).
#[derive(Clone, Debug)]
#[must_use]
pub struct Inputs {
    paths: Vec<PathBuf>,
    pub(crate) every: NonZeroUsize,
}

/// Where a picture came from.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Origin {
    /// The file.
    pub path: PathBuf,
    /// Its place in its video or folder, from 0. `None` for an image that was named by itself.
    pub frame: Option<usize>,
    /// When a video shows it, from its first frame.
    pub seconds: Option<f64>,
}

impl Inputs {
    /// Images, videos (with the feature `video`) and folders of images.
    ///
    /// A folder's images come in natural order (`2.png` before `10.png`), followed by those of its subfolders, through
    /// links too. Hidden files and folders of thumbnails are passed over, and other files are counted in a warning.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), every: NonZeroUsize::MIN }
    }

    /// Takes only frames 0, `every`, 2 × `every` and so on of each video. Folders beside a video hold photos, which are
    /// all taken. Where no input is a video, it is the folders that hold the frames.
    pub fn every(self, every: NonZeroUsize) -> Self {
        Self { every, ..self }
    }

    /// Each file, in order, or why it cannot be had.
    pub(crate) fn files(&self) -> Vec<Result<Origin, Error>> {
        let is_video = |path: &PathBuf| path.is_file() && is_video_file(path).unwrap_or(false);
        let step =
            if self.every.get() == 1 || self.paths.iter().any(is_video) { 1 } else { self.every.get() };
        let files_of = |path: &PathBuf| match path.is_dir() {
            true => pictures_under(path, step),
            false => vec![Ok(Origin { path: path.clone(), frame: None, seconds: None })],
        };
        self.paths.iter().flat_map(files_of).collect()
    }
}

/// Every `step`th picture of `root` and of each folder under it.
fn pictures_under(root: &Path, step: usize) -> Vec<Result<Origin, Error>> {
    let mut files = Vec::new();
    let mut thinned = 0;
    let mut others = BTreeMap::new();
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let mut walk = walk.filter_entry(|entry| entry.depth() == 0 || !is_litter(entry.file_name()));
    while let Some(entry) = walk.next() {
        let path = match entry {
            Ok(entry) if entry.file_type().is_dir() => {
                let frames = list_frames(entry.path()).unwrap_or_else(|error| {
                    files.push(Err(error.into()));
                    walk.skip_current_dir();
                    Vec::new()
                });
                thinned += frames.len() - frames.len().div_ceil(step);
                let origin = |(frame, path)| Ok(Origin { path, frame: Some(frame), seconds: None });
                files.extend(frames.into_iter().enumerate().step_by(step).map(origin));
                continue;
            }
            Ok(entry) => entry.into_path(),
            Err(error) => match error.path() {
                Some(path) if path.is_symlink() && !path.exists() => path.into(),
                _ => {
                    files.push(Err(Error::new(ErrorKind::Input, error)));
                    continue;
                }
            },
        };
        if !is_image_path(&path) {
            let extension = path.extension().map(|it| format!(".{}", it.to_string_lossy().to_lowercase()));
            *others.entry(extension.unwrap_or_else(|| "with no extension".into())).or_default() += 1;
        }
    }
    if thinned > 0 {
        let root = root.display();
        log::info!("{root} is taken for frames, of which 1 in {step} is used: {thinned} left out");
    }
    let others = passed_over(others);
    if files.is_empty() {
        let fault =
            format!("the folder has no images{}", others.map(|it| format!("; {it}")).unwrap_or_default());
        files.push(Err(Error::new(ErrorKind::Input, fault).at(root.display())));
    } else if let Some(others) = others {
        log::warn!("{}: {others}", root.display());
    }
    files
}

/// Tells of the files that are not pictures, from the count of each extension.
fn passed_over(counts: BTreeMap<String, usize>) -> Option<String> {
    let total: usize = counts.values().sum();
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let kinds: Vec<_> =
        counts.iter().take(MAX_KINDS).map(|(kind, count)| format!("{count} {kind}")).collect();
    let kinds = kinds.join(", ") + if counts.len() > MAX_KINDS { ", …" } else { "" };
    (total > 0).then(|| {
        format!("files of other formats are skipped, {total} in all: {kinds} (a video is read if it is named itself)")
    })
}
