//! YOLO's text: a file for each picture, with a row for each box, and perhaps a `data.yaml` or a list of names.

mod rows;
mod settings;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use self::rows::Rows;
use self::settings::Settings;
use super::files::{Index, above, has_extension, key, stem_of};
use super::{Annotated, Annotations, MAX_TEXT_BYTES, Reading, Scale, lines, read_text};
use crate::formats::folder::list;
use crate::names::{folder_of, name_some, text_of};
use crate::{Error, Result};

/// Among so many pictures' files, one must start with a box.
const PROBED: usize = 32;

pub(super) fn read(index: &Index, reading: &Reading) -> Result<Option<Annotations>> {
    let mut all = Annotations::default();
    let mut labels = Labels::default();
    let settings = Settings::find(index.files(&["yaml", "yml"]))?;
    let pictures = match settings.as_ref().filter(|settings| settings.has_splits()) {
        Some(settings) => settings.pictures(index, &mut all.files, reading)?,
        None if index.files(&["txt"]).next().is_none() => return Ok(None),
        None => {
            let splits = index.splits_of(index.pictures.iter().map(|picture| folder_of(picture)));
            index.pictures.iter().cloned().zip(splits).collect()
        }
    };
    let files: Vec<_> = pictures.iter().map(|(picture, _)| labels.of(picture)).collect();
    let present: Vec<_> = files.iter().flatten().collect();
    let mut probes = present.iter().step_by(present.len().div_ceil(PROBED).max(1));
    let is_described = settings.is_some() && !present.is_empty();
    if !is_described
        && !probes.any(|file| read_text(file, MAX_TEXT_BYTES).is_ok_and(|text| rows::has_a_box(&text)))
    {
        let fault =
            "none of its pictures has a .txt file, beside it or in a folder `labels` in place of `images`";
        return match settings.filter(|settings| index.named.is_some() && settings.has_splits()) {
            Some(settings) => Err(Error::invalid_data(fault).at(settings.path.display())),
            None => Ok(None),
        };
    }

    // A split's own folder may be named, and the names lie above it.
    let outer = list(&above(&index.root)).unwrap_or_default();
    let own_names = names_file(index.files(&["txt", "names", "labels"]));
    let settings = match settings {
        None if own_names.is_none() => {
            Settings::find(outer.iter().filter(|file| has_extension(file, &["yaml", "yml"])))?
        }
        own => own,
    };
    let names = match (&settings, own_names) {
        (Some(settings), _) => {
            all.files.push(settings.path.clone());
            Some(settings.names.clone())
        }
        (None, Some(file)) => {
            all.files.push(file.clone());
            Some(
                lines(&read_text(file, MAX_TEXT_BYTES)?)
                    .map(|(_, name)| name.to_owned())
                    .enumerate()
                    .collect(),
            )
        }
        (None, None) => {
            reading
                .note("no data.yaml or classes.txt names the classes, so they are called by their numbers");
            None
        }
    };
    all.classes = names.iter().flatten().map(|(_, name)| name.clone()).collect();

    let mut rows = Rows::new(names, settings.is_some_and(|settings| settings.has_key_points));
    let mut bare = Vec::new();
    for ((picture, split), file) in pictures.into_iter().zip(files) {
        let boxes = match &file {
            Some(file) => rows.read(file, reading)?,
            None => {
                bare.push(text_of(&picture));
                Vec::new()
            }
        };
        all.files.extend(file.clone());
        let origin = file.unwrap_or_else(|| picture.clone());
        all.pictures.push(Annotated { picture, origin, split, scale: Scale::Shares, boxes });
    }
    rows.note(reading);
    if !bare.is_empty() {
        reading.note(format_args!(
            "{} pictures have no .txt file, and so show no object: {}",
            bare.len(),
            name_some(bare)
        ));
    }
    note_strays(index, &all.files, reading);
    Ok(Some(all))
}

/// As labelImg, Label Studio, Darknet and Roboflow call the list of classes.
fn names_file<'a>(files: impl Iterator<Item = &'a PathBuf>) -> Option<&'a PathBuf> {
    let is_list = |file: &&PathBuf| !has_extension(file, &["txt"]) || stem_of(file) == "classes";
    files.filter(is_list).min_by_key(|file| file.components().count())
}

/// Boxes whose picture is gone would otherwise pass for files of an unknown format.
fn note_strays(index: &Index, used: &[PathBuf], reading: &Reading) {
    let folders: HashSet<_> =
        used.iter().filter_map(|file| file.parent()).filter(|it| *it != index.root).collect();
    let used: HashSet<_> = used.iter().collect();
    let is_stray = |file: &&PathBuf| {
        !used.contains(file)
            && file.parent().is_some_and(|folder| folders.contains(folder))
            && read_text(file, MAX_TEXT_BYTES).is_ok_and(|text| rows::has_a_box(&text))
    };
    let strays: Vec<_> = index.files(&["txt"]).filter(is_stray).map(text_of).collect();
    if !strays.is_empty() {
        reading.note(format_args!("{} files of boxes have no picture: {}", strays.len(), name_some(strays)));
    }
}

/// Finds pictures' text files, in any letter case.
#[derive(Default)]
struct Labels {
    /// For each folder of pictures, the files by their stems.
    folders: HashMap<PathBuf, HashMap<String, PathBuf>>,
}

impl Labels {
    fn of(&mut self, picture: &Path) -> Option<PathBuf> {
        let folder = folder_of(picture);
        let files = self.folders.entry(folder.into()).or_insert_with(|| {
            // Of two files with one stem, the later stays.
            let entries = [Some(folder.into()), twin_of(folder)]
                .into_iter()
                .flatten()
                .flat_map(|it: PathBuf| list(&it));
            let files = entries.flatten().filter(|file| has_extension(file, &["txt"]));
            files.map(|file| (stem_of(&file), file)).collect()
        });
        files.get(&stem_of(picture)).cloned()
    }
}

/// The folder whose path has `labels` in the place of the last `images`.
fn twin_of(folder: &Path) -> Option<PathBuf> {
    let is_called = |path: &Path, name: &str| path.file_name().is_some_and(|own| key(&text_of(own)) == name);
    let images = folder.ancestors().find(|ancestor| is_called(ancestor, "images"))?;
    let labels = list(folder_of(images)).ok()?.into_iter().find(|entry| is_called(entry, "labels"))?;
    Some(images.with_file_name(labels.file_name()?).join(folder.strip_prefix(images).ok()?))
}
