//! Parquet as Hugging Face's `datasets` writes it: encoded images and labels, in shards for each split.

mod groups;
mod layout;
mod sets;
mod shard;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use fatwood_files::is_litter;
use walkdir::WalkDir;

use self::layout::Shards;
use self::shard::{Label, Pictures, Shard};
use super::{Content, Data, Files, Format, Found, Reading, class_names};
use crate::collection::{Packer, Store};
use crate::error::in_file;
use crate::io::content;
use crate::names::name_some;
use crate::{Collection, Error, ErrorKind, Reason, Result, Split};

pub(super) const FORMAT: Format =
    Format { description: "Parquet with the columns image and label", has_columns: true, open };

fn open(path: &Path, reading: &Rc<Reading>) -> Result<Found> {
    let is_named =
        |path: &Path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("parquet"));
    let mut parquet = Parquet { path: path.into(), shards: Shards::new(), reading: reading.clone() };
    if !path.is_dir() {
        let is_parquet = is_named(path) || content::peek(path).is_ok_and(|head| head.starts_with(b"PAR1"));
        parquet.shards.entry(None).or_default().insert(String::new(), vec![path.to_owned()]);
        return Ok(is_parquet.then(|| Box::new(parquet) as _));
    }
    // As deep as `CONFIG/SPLIT/0000.parquet`.
    let walk = WalkDir::new(path).max_depth(3).sort_by_file_name().into_iter();
    let entries = walk.filter_entry(|entry| entry.depth() == 0 || !is_litter(entry.file_name()));
    let files = entries.flatten().map(walkdir::DirEntry::into_path);
    let files: Vec<_> = files.filter(|file| is_named(file) && !file.is_dir()).collect();
    // Beside class folders, a file that holds no images is a stray one.
    let is_shard = |file: &PathBuf| match reading.is_multi_label() {
        true => Pictures::open(file).is_ok(),
        false => parquet.shard(file).is_ok(),
    };
    let has_images = || files.iter().any(is_shard);
    if files.is_empty() || (!has_images() && super::has_class_folders(path)) {
        return Ok(None);
    }
    parquet.shards = in_file(path, || layout::arrange(path, files, reading))?;
    for split in [Split::Val, Split::Test] {
        if parquet.is_unlabelled(split) {
            parquet.files(Some(split)).for_each(|file| reading.excuse(file, Reason::Unlabelled));
            parquet.shards.remove(&Some(split));
        }
    }
    Ok(Some(Box::new(parquet)))
}

struct Parquet {
    path: PathBuf,
    shards: Shards,
    reading: Rc<Reading>,
}

impl Parquet {
    fn shard(&self, file: &Path) -> Result<Shard> {
        Shard::open(file, self.reading.label_column.as_deref())
    }

    fn files(&self, split: Option<Split>) -> impl Iterator<Item = &PathBuf> {
        self.shards.get(&split).into_iter().flat_map(|named| named.values().flatten())
    }

    /// A damaged shard counts as labelled, so that reading it tells its fault.
    fn is_unlabelled(&self, split: Split) -> bool {
        if self.reading.is_multi_label() {
            let files: Vec<_> = self.files(Some(split)).collect();
            return sets::labels(&files, &self.path, &self.reading.apart())
                .is_ok_and(|sets| !sets.has_labels());
        }
        let is_missing = |label: &Label| matches!(label, Label::Missing(_));
        let labels = |file: &PathBuf| self.shard(file)?.labels();
        self.files(Some(split)).all(|file| labels(file).is_ok_and(|labels| labels.iter().all(is_missing)))
    }

    /// The classes of `train`, if its labels are text.
    fn known_classes(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for file in self.files(Some(Split::Train)) {
            let labels = in_file(file, || self.shard(file)?.labels())?.into_iter();
            names.extend(
                labels.filter_map(|label| if let Label::Name(name) = label { Some(name) } else { None }),
            );
        }
        Ok(class_names::index(&names, &self.path, &self.reading)?.1)
    }

    fn read_sets(&self, split: Option<Split>) -> Result<Collection> {
        let train: Vec<_> = self.files(Some(Split::Train)).collect();
        if split != Some(Split::Train) && !train.is_empty() && self.reading.separator.get().is_none() {
            // It shows what parts a cell's labels.
            sets::labels(&train, &self.path, &self.reading)?;
        }
        sets::read(&self.files(split).collect::<Vec<_>>(), &self.path, &self.reading)
    }

    fn add(&self, file: &Path, rows: &mut Rows) -> Result<()> {
        let shard = in_file(file, || self.shard(file))?;
        let mut labels = in_file(file, || shard.labels())?.into_iter().enumerate();
        let mut faults = Vec::new();
        rows.packer.start(file);
        in_file(file, || {
            shard.pictures.for_each_image(|image| {
                let (row, label) =
                    labels.next().ok_or_else(|| Error::invalid_data("has more images than labels"))?;
                let fault = match (image, label) {
                    (None, _) => Some(format!("row {row} has no image in the file")),
                    (_, Label::Missing(text)) => Some(format!("row {row} has no label, only {text:?}")),
                    (_, Label::Index(index)) => {
                        rows.indices.push(index);
                        None
                    }
                    (_, Label::Name(name)) => {
                        rows.names.push(name);
                        None
                    }
                };
                // A faulty row keeps its place, so that the others keep their numbers.
                rows.is_good.push(fault.is_none());
                faults.extend(fault);
                rows.packer.push(image.unwrap_or_default())
            })
        })?;
        faults
            .into_iter()
            .try_for_each(|fault| self.reading.bad_row(Error::invalid_data(fault).at(file.display())))?;
        let is_mixed = !rows.indices.is_empty() && !rows.names.is_empty();
        if is_mixed || *rows.classes.get_or_insert_with(|| shard.classes.clone()) != shard.classes {
            return Err(Error::invalid_data("its classes differ from those of the shards before it")
                .at(file.display()));
        }
        Ok(())
    }
}

/// The rows of a split so far. The labels are those of the good ones.
struct Rows {
    packer: Packer,
    is_good: Vec<bool>,
    indices: Vec<u32>,
    names: Vec<String>,
    /// As the shards' metadata names them.
    classes: Option<Vec<String>>,
}

impl Data for Parquet {
    fn has(&self, split: Split) -> Result<bool> {
        Ok(self.shards.contains_key(&Some(split)))
    }

    fn read(&self, split: Split) -> Result<Content> {
        let wanted = (!self.shards.contains_key(&None)).then_some(split);
        let named = self.shards.get(&wanted).ok_or_else(|| {
            let others = name_some(self.shards.keys().flatten());
            let only = if others.is_empty() { "" } else { ", only " };
            let cause = format_args!("has no {split} split with labels{only}{others}");
            Error::new(ErrorKind::NotFound, cause).at(self.path.display())
        })?;
        if self.path.is_dir() {
            in_file(&self.path, || named.values().try_for_each(|files| layout::require_all(files)))?;
        }
        let groups = groups::read(self.files(wanted), split, &self.reading)?;
        if self.reading.is_multi_label() {
            return Ok(Content::Pictures(self.read_sets(wanted)?.with_groups(groups)));
        }
        let mut rows = Rows {
            packer: Packer::new()?,
            is_good: Vec::new(),
            indices: Vec::new(),
            names: Vec::new(),
            classes: None,
        };
        self.files(wanted).try_for_each(|file| self.add(file, &mut rows))?;

        let (labels, classes) = if rows.names.is_empty() {
            (rows.indices, rows.classes.unwrap_or_default())
        } else {
            let (mut labels, mut classes) = class_names::index(&rows.names, &self.path, &self.reading)?;
            if split != Split::Train {
                classes = class_names::renumber(&mut labels, &classes, self.known_classes()?);
            }
            (labels, classes)
        };
        let good = (0..rows.is_good.len()).filter(|&row| rows.is_good[row]);
        let all = Collection::of_items(Store::Packed(rows.packer.finish()?), good, labels, classes);
        Ok(Content::Pictures(all.checked()?.with_groups(groups)))
    }

    fn used(&self) -> Files {
        Files::containers(self.shards.keys().flat_map(|&split| self.files(split)).cloned())
    }
}
