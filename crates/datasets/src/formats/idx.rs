//! A pair of IDX files, named as MNIST's are.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::folder::{Candidates, list, name_of};
use super::{Content, Data, Files, Format, Part, Reading, Stored, emnist};
use crate::io::{content, idx};
use crate::names::folder_of;
use crate::{Error, ErrorKind, Result, Split, read_idx};

const IMAGES: &str = "images";
const LABELS: &str = "labels";

pub(super) const FORMAT: Format = Format {
    description: "IDX files like train-images-idx3-ubyte[.gz]",
    has_columns: false,
    open: |path, reading| {
        Ok(recognises(path)?.then(|| Box::new(Idx { path: path.into(), reading: reading.clone() }) as _))
    },
};

fn recognises(path: &Path) -> Result<bool> {
    if path.is_dir() {
        return Ok(!Candidates::find(path, images_in)?.is_empty());
    }
    Ok(match content::peek(path) {
        Ok(head) if idx::starts(&head) => true,
        Ok(head) if head.starts_with(b"PK") => false,
        _ => prefix(path, IMAGES).is_some(),
    })
}

struct Idx {
    path: PathBuf,
    reading: Rc<Reading>,
}

impl Data for Idx {
    fn has(&self, split: Split) -> Result<bool> {
        let path = &self.path;
        Ok(path.is_dir() && Candidates::find(path, images_in)?.has(split))
    }

    fn read(&self, split: Split) -> Result<Content> {
        let path = &self.path;
        let images = if path.is_dir() {
            Candidates::find(path, images_in)?.choose(split)?.into()
        } else {
            path.to_owned()
        };
        let labels = labels_beside(&images)?;
        let read = |path: &Path| Ok(Part { array: read_idx(path)?, origin: path.display().to_string() });
        let stored = Stored { images: read(&images)?, labels: read(&labels)?, classes: Vec::new() };
        Ok(emnist::correct(stored, &images)?.into())
    }

    fn used(&self) -> Files {
        let images = Candidates::find(&self.path, images_in).map(|found| found.used(&self.reading));
        let pairs = images
            .into_iter()
            .flatten()
            .flat_map(|images| labels_beside(&images).into_iter().chain([images]));
        // torchvision keeps each download beside its unpacked copy.
        Files::containers(pairs.flat_map(|file| [file.with_added_extension("gz"), file]))
    }
}

/// What comes before `role` in the name of an IDX file: `train-` in `train-images.idx3-ubyte.gz`.
fn prefix(path: &Path, role: &str) -> Option<String> {
    let name = name_of(path).to_ascii_lowercase();
    let (prefix, rest) = name.strip_suffix(".gz").unwrap_or(&name).rsplit_once(role)?;
    let rest = rest.trim_start_matches(['-', '_', '.']);
    let is_idx = matches!(rest, "" | "ubyte") || rest.starts_with("idx");
    // Another extension marks a companion, such as `.part` or `.md5`.
    let is_companion = rest.rsplit_once('.').is_some_and(|(_, last)| last != "ubyte" && last != "idx");
    (is_idx && !is_companion).then(|| prefix.to_owned())
}

/// The files in `folder` that play `role`, one for each prefix. A plain file is taken before its `.gz`.
fn files_in(folder: &Path, role: &str) -> Result<Vec<(String, PathBuf)>> {
    let named = list(folder)?.into_iter().filter_map(|path| Some((prefix(&path, role)?, path)));
    let mut files: Vec<_> = named.filter(|(_, path)| path.is_file()).collect();
    files.sort_by_key(|(prefix, path)| (prefix.clone(), path.extension().is_some_and(|ext| ext == "gz")));
    files.dedup_by(|later, first| later.0 == first.0);
    Ok(files)
}

fn images_in(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(files_in(folder, IMAGES)?.into_iter().map(|(_, path)| path).collect())
}

fn labels_beside(images: &Path) -> Result<PathBuf> {
    let refuse = |cause: &str| Error::new(ErrorKind::NotFound, cause).at(images.display());
    let wanted = prefix(images, IMAGES).ok_or_else(|| {
        refuse("give the images file of a pair named like X-images-idx3-ubyte and X-labels-idx1-ubyte")
    })?;
    let folder = folder_of(images);
    let found = files_in(folder, LABELS)?.into_iter().find(|(prefix, _)| *prefix == wanted);
    found
        .map(|(_, path)| path)
        .ok_or_else(|| refuse(&format!("there is no {wanted}labels-idx1-ubyte[.gz] beside it")))
}
