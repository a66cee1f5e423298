//! Tables in CSV or JSON lines: of pixels, or of file names.

#[cfg(feature = "images")]
mod list;
#[cfg(feature = "images")]
mod listing;
#[cfg(feature = "images")]
mod locate;
mod pixel_columns;
mod pixels;
mod rows;
#[cfg(feature = "images")]
mod sets;
mod table;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use self::pixels::Pixels;
use self::table::Table;
#[cfg(feature = "images")]
use self::{list::List, listing::Listing};
use super::folder::{Candidates, list, name_of};
use super::{
    Content, Data, Files, Format, Found, Part, Reading, class_names, has_class_folders, split_names,
};
use crate::account::census::is_sample_path;
use crate::{Error, ErrorKind, Reason, Result, Split};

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

const SPLIT_HEADINGS: [&str; 6] = ["split", "subset", "set", "dataset", "usage", "isvalid"];

pub(super) const FORMAT: Format =
    Format { description: "CSV of labels and pixels or file names; metadata.jsonl", has_columns: true, open };

fn open(path: &Path, reading: &Rc<Reading>) -> Result<Found> {
    if !path.is_dir() {
        let is_text = has_extension(path, &[".csv", ".tsv", ".txt"]) || is_json_lines(path);
        return is_text.then(|| Ok(Box::new(Csv::open(path, reading)?) as _)).transpose();
    }
    let mut candidates = Candidates::find(path, tables_in)?;
    if candidates.is_empty() {
        return open_wrapped(path, reading);
    }
    // Beside class folders, a table is a stray file unless its name and content say otherwise.
    let beside_classes = reading.label_column.is_none() && has_class_folders(path);
    let mut tables = BTreeMap::new();
    let mut first_fault = None;
    candidates.retain(|split, file| {
        let table = Csv::open(file, reading);
        let is_named = split.is_some() || is_named_for_labels(file) || reading.is_multi_label();
        let excuse = match &table {
            Ok(table) if table.has_labels() && !beside_classes => None,
            Ok(table) if table.has_labels() && is_named && table.may_overrule_folders() => None,
            _ if beside_classes && is_named => {
                reading.note(format_args!(
                    "{} gives no sure labels, and is not read; give its path, or name its column with \
                     --label-column (Loader::label_column)",
                    file.display()
                ));
                Some(Reason::Unused)
            }
            _ if beside_classes => Some(Reason::Unused),
            Ok(_) if split == Some(Split::Test) => Some(Reason::Unlabelled),
            Err(_) if split == Some(Split::Test) && has_one_column(file) => Some(Reason::Unlabelled),
            // A split's fault is reported when it is read.
            _ if split.is_some() => None,
            _ => {
                let fault = table.as_ref().map_or_else(|error| Some(error.clone()), Csv::why_unlabelled);
                first_fault = first_fault.take().or(fault);
                Some(Reason::Unused)
            }
        };
        match excuse {
            Some(reason) => reading.excuse(file, reason),
            None => _ = tables.insert(file.to_owned(), table),
        }
        excuse.is_none()
    });
    let used = candidates.used(reading);
    if used.is_empty() {
        return first_fault.map_or(Ok(None), Err);
    }
    if beside_classes {
        let names = candidates.names(&used);
        reading.note(format_args!(
            "{}: the labels are those of {names}, not the names of the folders",
            path.display()
        ));
    }
    tables.retain(|file, _| used.contains(file));
    Ok(Some(Box::new(Folder { candidates, tables })))
}

/// An archive often unpacks into one more folder.
fn open_wrapped(path: &Path, reading: &Rc<Reading>) -> Result<Found> {
    let (folders, files): (Vec<_>, Vec<_>) = list(path)?.into_iter().partition(|entry| entry.is_dir());
    match &folders[..] {
        [only] if !only.is_symlink() && !files.iter().any(|file| is_sample_path(file)) => open(only, reading),
        _ => Ok(None),
    }
}

/// As Kaggle's list of the pictures to label.
fn has_one_column(file: &Path) -> bool {
    Table::open(file).is_ok_and(|table| table.head.iter().all(|row| row.len() == 1))
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let name = name_of(path).to_lowercase();
    extensions.iter().any(|extension| name.trim_end_matches(".gz").ends_with(extension))
}

fn is_json_lines(path: &Path) -> bool {
    has_extension(path, &[".jsonl", ".ndjson"])
}

fn is_named_for_labels(path: &Path) -> bool {
    let name = name_of(path).to_lowercase();
    ["label", "metadata", "annotation", "truth"].iter().any(|word| name.contains(word))
}

/// Without Kaggle's `sample_submission.csv`, whose labels are made up, and without logs in JSON lines.
fn tables_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_wanted = |path: &PathBuf| {
        let name = name_of(path);
        if is_json_lines(path) {
            return is_named_for_labels(path)
                || split_names::Mention::find(&name).is_some_and(|it| it.rest.is_empty());
        }
        has_extension(path, &[".csv", ".tsv"]) && !name.to_lowercase().contains("submission")
    };
    Ok(list(folder)?.into_iter().filter(|path| is_wanted(path) && path.is_file()).collect())
}

struct Folder {
    candidates: Candidates,
    /// Those that some split reads.
    tables: BTreeMap<PathBuf, Result<Csv>>,
}

impl Folder {
    fn table(&self, split: Split) -> Result<&Csv> {
        self.tables[self.candidates.choose(split)?].as_ref().map_err(Error::clone)
    }
}

impl Data for Folder {
    fn has(&self, split: Split) -> Result<bool> {
        match self.candidates.choose(split) {
            Ok(_) => Ok(self.candidates.has(split) || self.table(split)?.has(split)?),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn read(&self, split: Split) -> Result<Content> {
        let table = self.table(split)?;
        if table.reading.is_multi_label() && self.candidates.has(Split::Train) {
            // It shows what parts a cell's labels.
            self.table(Split::Train)?.classes()?;
        }
        let content = table.read(split)?;
        if split == Split::Train || !self.candidates.has(Split::Train) {
            return Ok(content);
        }
        // A held-out table may lack a class, and must still number the others as `train` does.
        let known = || self.table(Split::Train)?.classes();
        match content {
            Content::Arrays(stored) if stored.classes.is_empty() => Ok(Content::Arrays(stored)),
            Content::Arrays(mut stored) => {
                let mut labels = stored.labels.class_indices()?;
                stored.classes = class_names::renumber(&mut labels, &stored.classes, known()?);
                stored.labels = Part::labels(labels, &stored.labels.origin);
                Ok(Content::Arrays(stored))
            }
            #[cfg(feature = "images")]
            Content::Pictures(pictures) => Ok(Content::Pictures(pictures.with_classes_first(&known()?))),
        }
    }

    fn used(&self) -> Files {
        let mut all = Files::containers(self.tables.keys().cloned());
        for files in self.tables.values().flatten().map(Csv::used) {
            all.used.extend(files.used);
            all.other_pictures = all.other_pictures.or(files.other_pictures);
        }
        all
    }
}

struct Csv {
    table: Table,
    kind: Kind,
    reading: Rc<Reading>,
}

enum Kind {
    Pixels(Pixels),
    /// It is read once, for all splits.
    #[cfg(feature = "images")]
    List(Box<List>, std::cell::OnceCell<Result<Listing>>),
}

impl Csv {
    fn open(path: &Path, reading: &Rc<Reading>) -> Result<Self> {
        let table = Table::open(path)?;
        if let Some(kind) = Self::kind_of(&table, reading) {
            return Ok(Self { table, kind, reading: reading.clone() });
        }
        let lists = if cfg!(feature = "images") { "" } else { " (which need the feature `images`)" };
        let cause = if table.is_json() {
            format!("has no JSON object on each line with a label and a file_name{lists}")
        } else {
            format!(
                "has neither rows of a label and pixels, nor a column of file names{lists}; \
                 cells must be separated by commas, semicolons, tabs or bars"
            )
        };
        Err(Error::invalid_data(cause).at(path.display()))
    }

    fn kind_of(table: &Table, reading: &Reading) -> Option<Kind> {
        let asked = reading.label_column.as_deref();
        let pixels = || Pixels::find(table, asked).filter(|_| !table.is_json()).map(Kind::Pixels);
        #[cfg(feature = "images")]
        {
            let list = |list: List| {
                Kind::List(list.with_groups(table, reading.group_column()).into(), Default::default())
            };
            // Many columns of 0 and 1 would pass for pixels.
            let of_flags = || List::by_header(table, asked).filter(|_| reading.is_multi_label());
            List::by_extensions(table, asked)
                .or_else(of_flags)
                .map(list)
                .or_else(pixels)
                .or_else(|| List::by_header(table, asked).map(list))
        }
        #[cfg(not(feature = "images"))]
        pixels()
    }

    fn has_labels(&self) -> bool {
        match &self.kind {
            Kind::Pixels(pixels) => pixels.has_labels(),
            #[cfg(feature = "images")]
            Kind::List(list, _) if self.reading.is_multi_label() => {
                sets::Sets::read(list, &self.table, &self.reading.apart())
                    .is_ok_and(|sets| sets.labels.has_labels())
            }
            #[cfg(feature = "images")]
            Kind::List(list, _) => list.has_labels(&self.table),
        }
    }

    /// JSON lines often hold captions, so there a key must say that they are labels.
    fn may_overrule_folders(&self) -> bool {
        match &self.kind {
            Kind::Pixels(_) => true,
            #[cfg(feature = "images")]
            Kind::List(list, _) => {
                list.is_label_named || !self.table.is_json() || self.reading.is_multi_label()
            }
        }
    }

    /// Reads the table apart from the account, which it is not going to be part of.
    fn why_unlabelled(&self) -> Option<Error> {
        let apart = Rc::new(self.reading.apart());
        Self::open(&self.table.path, &apart).and_then(|table| table.read(Split::Train)).err()
    }

    /// Those of `train`. Its rows are not counted again.
    fn classes(&self) -> Result<Vec<String>> {
        match &self.kind {
            Kind::Pixels(pixels) => {
                let apart = Reading::new(self.reading.skip_bad, self.reading.label_column.clone());
                Ok(pixels.read(&self.table, &apart)?.classes)
            }
            #[cfg(feature = "images")]
            Kind::List(..) => Ok(self.listing()?.read(Split::Train)?.classes().into()),
        }
    }

    #[cfg(feature = "images")]
    fn listing(&self) -> Result<&Listing> {
        let Kind::List(list, listing) = &self.kind else { unreachable!("only a list is asked") };
        listing.get_or_init(|| Listing::new(list, &self.table, &self.reading)).as_ref().map_err(Error::clone)
    }
}

#[cfg_attr(not(feature = "images"), allow(unused_variables))]
impl Data for Csv {
    fn has(&self, split: Split) -> Result<bool> {
        match &self.kind {
            #[cfg(feature = "images")]
            Kind::List(list, _) if list.split.is_some() => Ok(self.listing()?.has(split)),
            _ => Ok(false),
        }
    }

    fn read(&self, split: Split) -> Result<Content> {
        match &self.kind {
            Kind::Pixels(pixels) => Ok(pixels.read(&self.table, &self.reading)?.into()),
            #[cfg(feature = "images")]
            Kind::List(..) => Ok(Content::Pictures(self.listing()?.read(split)?)),
        }
    }

    fn used(&self) -> Files {
        match &self.kind {
            Kind::Pixels(_) => Files::default(),
            #[cfg(feature = "images")]
            Kind::List(..) => Files {
                used: self.listing().map(|listing| listing.named.clone()).unwrap_or_default(),
                other_pictures: Some(Reason::Unlisted),
            },
        }
    }
}
