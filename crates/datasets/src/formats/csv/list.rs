//! A table of file names and their labels.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use fatwood_video_io::is_image_path;

use super::LABEL_HEADINGS;
use super::locate::Locator;
use super::table::{Row, Table, number};
use crate::collection::{is_clip_path, name_some};
use crate::formats::class_names;
use crate::{Collection, Error, ErrorKind, Result, Split};

const FILE_HEADINGS: [&str; 19] = [
    "filepath",
    "filepaths",
    "imagepath",
    "path",
    "filename",
    "filenames",
    "fname",
    "file",
    "imagename",
    "imageid",
    "image",
    "img",
    "photo",
    "picture",
    "videoname",
    "video",
    "clip",
    "id",
    "name",
];
const SPLIT_HEADINGS: [&str; 6] = ["split", "subset", "set", "dataset", "usage", "isvalid"];

/// Where the samples are in a [`Table`].
pub(super) struct List {
    /// Among the rows that are not empty.
    first_row: usize,
    file: usize,
    /// Or why there is none.
    label: Result<usize, String>,
    split: Option<usize>,
    /// The most cells that a row may have.
    width: usize,
}

fn is_file_name(cell: &[u8]) -> bool {
    let name = String::from_utf8_lossy(cell);
    is_image_path(Path::new(&*name)) || is_clip_path(Path::new(&*name))
}

impl List {
    /// `None` unless a column holds the names of pictures or clips.
    pub(super) fn by_extensions(table: &Table) -> Option<Self> {
        let file_in = |row: &Row| row.cells().position(is_file_name);
        let (first_row, file) =
            table.head.iter().enumerate().find_map(|(at, row)| Some((at, file_in(row)?)))?;
        let above = &table.head[..first_row];
        // The names just below a header may lack their extensions.
        match above.iter().rposition(|row| row.column(&LABEL_HEADINGS).is_some() && row.len() > 1) {
            Some(header) => Some(Self::new(table, header + 1, file, Some(&above[header]))),
            None => {
                Some(Self::new(table, first_row, file, above.last().filter(|row| row.len() > file.max(1))))
            }
        }
    }

    /// `None` unless a header says which column holds the files.
    pub(super) fn by_header(table: &Table) -> Option<Self> {
        let file_in = |row: &Row| row.column(&FILE_HEADINGS).filter(|_| row.len() > 1);
        let (at, file) = table.head.iter().enumerate().find_map(|(at, row)| Some((at, file_in(row)?)))?;
        Some(Self::new(table, at + 1, file, Some(&table.head[at])))
    }

    fn new(table: &Table, first_row: usize, file: usize, header: Option<&Row>) -> Self {
        let rows = &table.head[first_row..];
        let is_split = |column: &usize| {
            !rows.is_empty() && rows.iter().all(|row| split_named(row.cell(*column), false).is_some())
        };
        let width = header.or(rows.first()).map_or(0, Row::len);
        let named = header.and_then(|row| row.column(&LABEL_HEADINGS));
        let is_used = |column: &usize| rows.iter().any(|row| !row.cell(*column).is_empty());
        let is_nameless = |column: &usize| header.is_some_and(|row| row.cell(*column).is_empty());
        let mut others: Vec<_> =
            (0..width).filter(|&at| at != file && is_used(&at) && !is_nameless(&at)).collect();
        let split = header.and_then(|row| row.column(&SPLIT_HEADINGS)).or_else(|| {
            others.iter().copied().filter(|&at| others.len() > 1 && Some(at) != named).find(is_split)
        });
        let split = split
            .filter(|split| is_split(split) || header.is_some_and(|row| row.heading(*split) != "dataset"));
        others.retain(|&column| Some(column) != split);
        let label = match (named, &others[..]) {
            (Some(label), _) | (None, &[label]) => Ok(label),
            (None, []) => Err("there is no column of labels".into()),
            (None, _) => {
                Err(format!("{} columns could hold the labels; call one \"label\" in a header", others.len()))
            }
        };
        Self { first_row, file, label, split, width }
    }

    /// Whether any of the first rows has a label.
    pub(super) fn has_labels(&self, table: &Table) -> bool {
        let is_filled =
            |&label: &usize| table.head[self.first_row..].iter().any(|row| !row.cell(label).is_empty());
        self.label.as_ref().is_ok_and(is_filled)
    }

    /// The splits that a column names.
    pub(super) fn splits(&self, table: &Table) -> Result<BTreeSet<Split>> {
        let mut splits = BTreeSet::new();
        if let (Some(_), Ok(label)) = (self.split, &self.label) {
            for row in table.rows_from(self.first_row)? {
                let row = row?;
                splits.extend(self.split_of(table, &row)?.filter(|_| !row.cell(*label).is_empty()));
            }
        }
        Ok(splits)
    }

    fn split_of(&self, table: &Table, row: &Row) -> Result<Option<Split>> {
        let Some(column) = self.split else { return Ok(None) };
        let is_flag = self.first_row > 0 && table.head[self.first_row - 1].heading(column) == "isvalid";
        split_named(row.cell(column), is_flag).map(Some).ok_or_else(|| {
            let cell = String::from_utf8_lossy(row.cell(column));
            table.fault(row, format_args!("the split is {cell:?}; use train, val or test"))
        })
    }

    fn check(&self, row: &Row, file: &str, label: &str) -> Result<(), String> {
        let (cells, width) = (row.len(), self.width);
        match (file, label) {
            ("", _) => Err("there is no file name".into()),
            (_, "") => Err(format!("{file} has no label")),
            _ if file.contains(['\r', '\n']) || label.contains(['\r', '\n']) => {
                Err("a cell runs over several lines; is a quote left open?".into())
            }
            _ if cells > width => Err(format!(
                "there are {cells} cells, not {width}; put text that holds the separator in quotes"
            )),
            _ => Ok(()),
        }
    }

    /// The rows of `split`, or all if no column names splits. The classes are those of all rows.
    pub(super) fn read(&self, table: &Table, split: Split) -> Result<Collection> {
        let refuse = |kind, cause: &str| Error::new(kind, cause).at(table.path.display());
        let label = self.label.clone().map_err(|cause| refuse(ErrorKind::InvalidData, &cause))?;
        let (mut files, mut names, mut wanted) = (Vec::new(), Vec::<String>::new(), Vec::new());
        let (mut seen, mut repeats) = (HashSet::new(), 0);
        for row in table.rows_from(self.first_row)? {
            let row = row?;
            let own_split = self.split_of(table, &row)?;
            let is_wanted = own_split.is_none_or(|own| own == split);
            let (file, name) = (table.text(&row, self.file)?.replace('\\', "/"), table.text(&row, label)?);
            // Spreadsheets and pandas write a whole number in a column of floats as `3.0`.
            let name =
                name.strip_suffix(".0").filter(|rest| number(rest.as_bytes()).is_some()).unwrap_or(name);
            if name.is_empty() && !is_wanted {
                continue;
            }
            self.check(&row, &file, name).map_err(|cause| table.fault(&row, cause))?;
            if !seen.insert((file.clone(), name.to_owned(), own_split)) {
                repeats += 1;
                continue;
            }
            wanted.extend(is_wanted.then_some(names.len()));
            files.push(file);
            names.push(name.into());
        }
        if wanted.is_empty() {
            let cause =
                if files.is_empty() { "lists no files".into() } else { format!("has no {split} split") };
            return Err(refuse(ErrorKind::NotFound, &cause));
        }
        if repeats > 0 {
            log::warn!("{}: rows that repeat an earlier one are skipped: {repeats}", table.path.display());
        }

        let listed: Vec<_> = wanted.iter().map(|&row| (&*files[row], &*names[row])).collect();
        let locator = Locator::find(&table.path, &listed, split)?;
        let paths: Vec<PathBuf> = listed.iter().map(|&(file, class)| locator.path(file, class)).collect();
        let (labels, classes) = class_names::index(&names);
        let labelled: Vec<_> = paths.into_iter().zip(wanted.iter().map(|&row| labels[row])).collect();
        let mut firsts = HashMap::new();
        let twice = labelled.iter().filter(|(path, label)| *firsts.entry(path).or_insert(label) != label);
        match name_some(twice.map(|(path, _)| path.display())) {
            none if none.is_empty() => Ok(Collection::of_files(labelled, classes)),
            some => Err(refuse(
                ErrorKind::InvalidData,
                &format!("a file may have one label, but these have more: {some}"),
            )),
        }
    }
}

/// With `is_flag`, the cell says whether the row is for validation, as in fastai's lists.
fn split_named(cell: &[u8], is_flag: bool) -> Option<Split> {
    match (&*String::from_utf8_lossy(cell).to_lowercase(), is_flag) {
        ("true" | "1", true) => Some(Split::Val),
        ("false" | "0", true) => Some(Split::Train),
        (name, _) => Split::mentioned_in(name),
    }
}
