//! The pictures and videos under a folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fatwood_files::is_litter;
use fatwood_video_io::{is_image_path, is_video_path, list_frames, list_videos};
use walkdir::{DirEntry, WalkDir};

use super::{Failure, Listed, Source};
use crate::error::{Error, ErrorKind};

/// The most extensions that a warning counts apart.
const MAX_KINDS: usize = 8;

/// What is taken of a folder.
#[derive(Clone, Copy)]
pub(super) struct Walk {
    /// Every so many pictures of each folder.
    pub step: usize,
    /// Whether videos are taken even if there are pictures.
    pub videos: bool,
}

/// What a walk came across.
#[derive(Default)]
struct Found {
    files: Vec<Listed>,
    pictures: usize,
    thinned: usize,
    /// Those that were not asked for.
    videos: Vec<Listed>,
    /// The count of each other extension.
    others: BTreeMap<String, usize>,
}

impl Walk {
    /// A file itself, or what lies under a folder.
    pub(super) fn files_of(self, path: PathBuf) -> Vec<Listed> {
        if !path.is_dir() {
            return vec![Ok(Source::file(path, None))];
        }
        let Found { mut files, pictures, thinned, videos, others } = self.under(&path);
        let root = path.display();
        if thinned > 0 {
            log::info!("{root} is taken for frames, of which 1 in {} is used: {thinned} left out", self.step);
        }
        if pictures == 0 {
            files.extend(videos);
        } else if !videos.is_empty() {
            log::warn!(
                "{root}: videos among pictures are skipped, {} in all; --videos takes them",
                videos.len()
            );
        }
        let others = passed_over(others);
        if files.is_empty() {
            let others = others.map(|it| format!("; {it}")).unwrap_or_default();
            files.push(Err(Failure::new(&path, format!("the folder has no images or videos{others}"))));
        } else if let Some(others) = others {
            log::warn!("{root}: {others}");
        }
        files
    }

    fn under(self, root: &Path) -> Found {
        let mut found = Found::default();
        // Paths in one folder sort as their names do, and need no parsing for that.
        let by_name = |a: &DirEntry, b: &DirEntry| a.path().as_os_str().cmp(b.path().as_os_str());
        let walk = WalkDir::new(root).follow_links(true).sort_by(by_name).into_iter();
        let mut walk = walk.filter_entry(|entry| entry.depth() == 0 || !is_litter(entry.file_name()));
        while let Some(entry) = walk.next() {
            let path = match entry {
                Ok(entry) if entry.file_type().is_dir() => {
                    if let Err(error) = self.take(entry.path(), &mut found) {
                        found.files.push(Err(Failure { path: entry.into_path(), error }));
                        walk.skip_current_dir();
                    }
                    continue;
                }
                Ok(entry) => entry.into_path(),
                Err(error) => match error.path() {
                    Some(path) if path.is_symlink() && !path.exists() => path.into(),
                    path => {
                        let path = path.unwrap_or(root).to_owned();
                        found.files.push(Err(Failure { path, error: Error::new(ErrorKind::Input, error) }));
                        continue;
                    }
                },
            };
            if !is_image_path(&path) && !is_video_path(&path) {
                let extension =
                    path.extension().map(|it| format!(".{}", it.to_string_lossy().to_lowercase()));
                *found.others.entry(extension.unwrap_or_else(|| "with no extension".into())).or_default() +=
                    1;
            }
        }
        found
    }

    /// Takes what lies directly in `folder`.
    fn take(self, folder: &Path, found: &mut Found) -> Result<(), Error> {
        let frames = list_frames(folder)?;
        found.pictures += frames.len();
        found.thinned += frames.len() - frames.len().div_ceil(self.step);
        let frames = frames.into_iter().enumerate().step_by(self.step);
        found.files.extend(frames.map(|(frame, path)| Ok(Source::file(path, Some(frame)))));

        let videos = list_videos(folder)?.into_iter().map(|path| Ok(Source::file(path, None)));
        if self.videos { &mut found.files } else { &mut found.videos }.extend(videos);
        Ok(())
    }
}

/// Tells of the files that are not pictures, from the count of each extension.
fn passed_over(counts: BTreeMap<String, usize>) -> Option<String> {
    let total: usize = counts.values().sum();
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let kinds: Vec<_> =
        counts.iter().take(MAX_KINDS).map(|(kind, count)| format!("{count} {kind}")).collect();
    let kinds = kinds.join(", ") + if counts.len() > MAX_KINDS { ", …" } else { "" };
    (total > 0).then(|| format!("files of other formats are skipped, {total} in all: {kinds}"))
}
