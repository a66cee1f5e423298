//! CSV files: of pixels, or of file names.

#[cfg(feature = "images")]
mod list;
#[cfg(feature = "images")]
mod locate;
mod pixel_columns;
mod pixels;
mod table;

use std::path::{Path, PathBuf};

#[cfg(feature = "images")]
use self::list::List;
use self::pixels::Pixels;
use self::table::Table;
use super::folder::{Candidates, list, name_of};
use super::{Content, Data, Format, Found};
use crate::{Error, ErrorKind, Result, Split};

/// What a column of labels is called, the surest first.
const LABEL_HEADINGS: [&str; 14] = [
    "label",
    "labels",
    "classname",
    "class",
    "category",
    "target",
    "species",
    "breed",
    "digit",
    "classid",
    "labelid",
    "categoryid",
    "tag",
    "y",
];

pub(super) const FORMAT: Format = Format { description: "CSV of labels and pixels or file names", open };

fn open(path: &Path) -> Result<Found> {
    if !path.is_dir() {
        let is_text =
            is_table(path) || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("txt"));
        return is_text.then(|| Ok(Box::new(Csv::open(path)?) as _)).transpose();
    }
    let mut tables = Candidates::find(path, tables_in)?;
    if tables.is_empty() {
        return Ok(None);
    }
    // Beside class folders, a table is a stray file unless its name and content say otherwise.
    let beside_classes = has_class_folders(path);
    let mut first_fault = None;
    tables.retain(|split, file| match Csv::open(file) {
        Ok(table) if table.has_labels() => !beside_classes || split.is_some() || is_named_for_labels(file),
        _ if beside_classes => false,
        Ok(_) if split == Some(Split::Test) => {
            log::warn!("{} is skipped: it has no labels", file.display());
            false
        }
        // A split's fault is reported when it is read.
        _ if split.is_some() => true,
        outcome => {
            first_fault = first_fault.take().or(outcome.and_then(|table| table.read(Split::Train)).err());
            false
        }
    });
    if tables.is_empty() {
        return first_fault.map_or(Ok(None), Err);
    }
    if beside_classes {
        log::warn!(
            "{}: the labels are those of {}, not the names of the folders",
            path.display(),
            tables.all_names()
        );
    }
    Ok(Some(Box::new(Folder(tables))))
}

fn has_class_folders(_folder: &Path) -> bool {
    #[cfg(feature = "images")]
    return super::class_folders::are_in(_folder);
    #[cfg(not(feature = "images"))]
    false
}

fn is_table(path: &Path) -> bool {
    let name = name_of(path).to_lowercase();
    [".csv", ".tsv"].iter().any(|extension| name.trim_end_matches(".gz").ends_with(extension))
}

fn is_named_for_labels(path: &Path) -> bool {
    let name = name_of(path).to_lowercase();
    ["label", "metadata", "annotation", "truth"].iter().any(|word| name.contains(word))
}

/// Without Kaggle's `sample_submission.csv`, whose labels are made up.
fn tables_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_wanted = |path: &PathBuf| is_table(path) && !name_of(path).to_lowercase().contains("submission");
    Ok(list(folder)?.into_iter().filter(|path| is_wanted(path) && path.is_file()).collect())
}

struct Folder(Candidates);

impl Data for Folder {
    fn has(&self, split: Split) -> Result<bool> {
        match self.0.choose(split) {
            Ok(file) => Ok(self.0.has(split) || Csv::open(file)?.has(split)?),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn read(&self, split: Split) -> Result<Content> {
        let content = Csv::open(self.0.choose(split)?)?.read(split)?;
        // A held-out table may lack a class, and must still number the others as `train` does.
        #[cfg(feature = "images")]
        if let Content::Pictures(pictures) = &content
            && split != Split::Train
            && self.0.has(Split::Train)
            && let Content::Pictures(train) = self.read(Split::Train)?
        {
            return Ok(Content::Pictures(pictures.with_classes_first(train.classes())));
        }
        Ok(content)
    }
}

enum Csv {
    Pixels(Table, Pixels),
    #[cfg(feature = "images")]
    List(Table, List),
}

impl Csv {
    fn open(path: &Path) -> Result<Self> {
        let table = Table::open(path)?;
        #[cfg(feature = "images")]
        if let Some(list) = List::by_extensions(&table) {
            return Ok(Self::List(table, list));
        }
        if let Some(pixels) = Pixels::find(&table) {
            return Ok(Self::Pixels(table, pixels));
        }
        #[cfg(feature = "images")]
        if let Some(list) = List::by_header(&table) {
            return Ok(Self::List(table, list));
        }
        let lists = if cfg!(feature = "images") { "" } else { " (which need the feature `images`)" };
        let cause = format_args!(
            "has neither rows of a label and pixels, nor a column of file names{lists}; \
             cells must be separated by commas, semicolons, tabs or bars"
        );
        Err(Error::invalid_data(cause).at(path.display()))
    }

    fn has_labels(&self) -> bool {
        match self {
            Self::Pixels(_, pixels) => pixels.has_labels(),
            #[cfg(feature = "images")]
            Self::List(table, list) => list.has_labels(table),
        }
    }
}

#[cfg_attr(not(feature = "images"), allow(unused_variables))]
impl Data for Csv {
    fn has(&self, split: Split) -> Result<bool> {
        match self {
            Self::Pixels(..) => Ok(false),
            #[cfg(feature = "images")]
            Self::List(table, list) => Ok(list.splits(table)?.contains(&split)),
        }
    }

    fn read(&self, split: Split) -> Result<Content> {
        match self {
            Self::Pixels(table, pixels) => Ok(pixels.read(table)?.into()),
            #[cfg(feature = "images")]
            Self::List(table, list) => Ok(Content::Pictures(list.read(table, split)?)),
        }
    }
}
