//! Where the file names, labels and splits are in a table.

use super::locate::Locator;
use super::rows::{Row, is_file_name};
use super::table::{Table, column_called};
use super::{LABEL_HEADINGS, SPLIT_HEADINGS};
use crate::formats::split_names::{self, Mention};
use crate::names::name_some;
use crate::{Error, Result, Split};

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

/// Rows are counted among those that are not empty.
pub(super) struct List {
    pub(super) first_row: usize,
    /// A header that has no known heading may be a title, and is counted as one.
    pub(super) header: Option<usize>,
    /// The header, also if it may be a title.
    pub(super) headings: Option<usize>,
    pub(super) file: usize,
    /// Or why there is none.
    pub(super) label: Result<usize>,
    /// Whether a heading or the caller says that this column holds the labels.
    pub(super) is_label_named: bool,
    pub(super) split: Option<usize>,
    /// The column of groups, if the caller has named one; or why the table lacks it.
    pub(super) group: Option<Result<usize>>,
    /// The columns that could hold the labels.
    others: Vec<usize>,
    /// The most cells that a row may have.
    pub(super) width: usize,
}

impl List {
    /// `None` unless a column holds the names of pictures or clips.
    pub(super) fn by_extensions(table: &Table, asked: Option<&str>) -> Option<Self> {
        let file_in = |row: &Row| row.cells().position(is_file_name);
        let (first_named, file) =
            table.head.iter().enumerate().find_map(|(at, row)| Some((at, file_in(row)?)))?;
        if table.is_json() {
            let file = table.head[0].column(&["filename"]).unwrap_or(file);
            return Some(Self::new(table, 1, file, Some(0), asked));
        }
        let above = &table.head[..first_named];
        let is_wide = |row: &Row| row.len() > file.max(1);
        if let Some(header) =
            above.iter().rposition(|row| is_wide(row) && FILE_HEADINGS.contains(&&*row.heading(file)))
        {
            return Some(Self::new(table, header + 1, file, Some(header), asked));
        }
        let first_row = first_sample(table, first_named, file);
        let above = &table.head[..first_row];
        Some(match above.iter().rposition(|row| row.len() > 1 && has_label_heading(row, asked)) {
            Some(header) => Self::new(table, header + 1, file, Some(header), asked),
            None => {
                let header = above.last().filter(|row| is_wide(row)).map(|_| first_row - 1);
                let known = header.filter(|&at| above[at].column(&SPLIT_HEADINGS).is_some());
                Self { header: known, ..Self::new(table, first_row, file, header, asked) }
            }
        })
    }

    /// `None` unless a header says which column holds the files.
    pub(super) fn by_header(table: &Table, asked: Option<&str>) -> Option<Self> {
        let file_in = |row: &Row| row.column(&FILE_HEADINGS).filter(|_| row.len() > 1);
        let (at, file) = table.head.iter().enumerate().find_map(|(at, row)| Some((at, file_in(row)?)))?;
        Some(Self::new(table, at + 1, file, Some(at), asked))
    }

    fn new(
        table: &Table,
        first_row: usize,
        file: usize,
        header_row: Option<usize>,
        asked: Option<&str>,
    ) -> Self {
        let header = header_row.map(|at| &table.head[at]);
        let rows = &table.head[first_row..];
        let width = header.map_or_else(|| usual_width(rows), Row::len);
        let named = match asked {
            Some(name) => Some(table.column_called(name, header, width)),
            None => header.and_then(|row| row.column(&LABEL_HEADINGS)).map(Ok),
        };
        let is_label = |column: usize| matches!(named, Some(Ok(label)) if label == column);
        let is_used = |column: &usize| rows.iter().any(|row| !row.cell(*column).is_empty());
        let is_nameless = |column: &usize| header.is_some_and(|row| row.cell(*column).is_empty());
        let mut others: Vec<_> =
            (0..width).filter(|&at| at != file && is_used(&at) && !is_nameless(&at)).collect();

        // Some rows may name a split that is not known.
        let is_split = |column: &usize| {
            let mentions =
                rows.iter().filter_map(|row| Mention::find(&String::from_utf8_lossy(row.cell(*column))));
            let plain = mentions.clone().filter(|mention| mention.rest.is_empty()).count();
            !rows.is_empty() && (plain * 2 > rows.len() || mentions.count() == rows.len())
        };
        let headed = header.and_then(|row| row.column(&SPLIT_HEADINGS).map(|at| (at, row.heading(at))));
        let headed = headed.filter(|(at, heading)| !is_label(*at) && (heading != "dataset" || is_split(at)));
        let split = headed.map(|(at, _)| at).or_else(|| {
            others.iter().copied().filter(|&at| others.len() > 1 && !is_label(at)).find(is_split)
        });
        others.retain(|&column| Some(column) != split);

        let is_label_named = named.is_some();
        let label = named
            .unwrap_or_else(|| only_column(&others, header).map_err(|error| error.at(table.path.display())));
        Self {
            first_row,
            header: header_row,
            headings: header_row,
            file,
            label,
            is_label_named,
            split,
            group: None,
            others,
            width,
        }
    }

    /// With the column of this `name` for groups, which is then not taken for the labels.
    pub(super) fn with_groups(mut self, table: &Table, name: Option<&str>) -> Self {
        let header = self.headings.map(|at| &table.head[at]);
        self.group = name.map(|name| table.column_called(name, header, self.width));
        if let Some(group) = self.group_column().filter(|_| !self.is_label_named) {
            self.others.retain(|&column| column != group);
            self.label = only_column(&self.others, header).map_err(|error| error.at(table.path.display()));
        }
        self
    }

    pub(super) fn group_column(&self) -> Option<usize> {
        self.group.as_ref()?.as_ref().ok().copied()
    }

    /// Whether any of the first rows has a label.
    pub(super) fn has_labels(&self, table: &Table) -> bool {
        let is_label = |cell: &[u8]| !crate::formats::class_names::is_missing(&String::from_utf8_lossy(cell));
        let is_filled =
            |&label: &usize| table.head[self.first_row..].iter().any(|row| is_label(row.cell(label)));
        self.label.as_ref().is_ok_and(is_filled)
    }

    /// The name of the row's split, if a column has those.
    pub(super) fn split_name(&self, table: &Table, row: &Row) -> Result<Option<String>> {
        let Some(column) = self.split else { return Ok(None) };
        // In fastai's lists the cell says whether the row is for validation.
        let is_flag = self.header.is_some_and(|header| table.head[header].heading(column) == "isvalid");
        let cell = table.text(row, column)?;
        match (&*cell.to_lowercase(), is_flag) {
            ("true" | "1", true) => Ok(Some("val".into())),
            ("false" | "0", true) => Ok(Some("train".into())),
            _ if split_names::mentioned_in(cell).is_some() => Ok(Some(cell.into())),
            _ => Err(table.fault(row, format_args!("the split is {cell:?}; use train, val or test"))),
        }
    }
}

fn has_label_heading(row: &Row, asked: Option<&str>) -> bool {
    let is_asked = |name: &str| name.parse::<usize>().is_err() && column_called(row, name).is_some();
    row.column(&LABEL_HEADINGS).is_some() || asked.is_some_and(is_asked)
}

/// The first row that is a sample. Those above `first_named` lack an extension, so they are known by a label that
/// the rows below have too, or by a file that is there.
fn first_sample(table: &Table, first_named: usize, file: usize) -> usize {
    let (above, below) = table.head.split_at(first_named);
    if above.is_empty() {
        return first_named;
    }
    let named: Vec<_> = below.iter().filter(|row| is_file_name(row.cell(file))).collect();
    let shares_a_cell = |row: &Row| {
        let is_shared =
            |at: usize| !row.cell(at).is_empty() && named.iter().any(|it| it.cell(at) == row.cell(at));
        row.len() > 1 && !row.cell(file).is_empty() && (0..row.len()).any(is_shared)
    };
    let name = |row: &Row| String::from_utf8_lossy(row.cell(file)).replace('\\', "/");
    let names: Vec<_> = named.iter().map(|row| name(row)).collect();
    let listed: Vec<_> = names.iter().map(|name| (&**name, "")).collect();
    let locator = Locator::find(&table.path, &listed, Split::Train).ok();
    let exists = |row: &Row| locator.as_ref().is_some_and(|it| it.existing(&name(row), "").is_some());
    // A title may share a number with the rows, but then a header follows it.
    let start =
        above.iter().rposition(|row| has_label_heading(row, None) && !shares_a_cell(row) && !exists(row));
    let start = start.map_or(0, |header| header + 1);
    (start..first_named).find(|&at| shares_a_cell(&above[at]) || exists(&above[at])).unwrap_or(first_named)
}

/// The number of cells that most rows have, or the first of them if there is no telling.
fn usual_width(rows: &[Row]) -> usize {
    let widths = rows.iter().map(Row::len).filter(|&width| width > 1);
    widths
        .clone()
        .rev()
        .max_by_key(|&width| widths.clone().filter(|&other| other == width).count())
        .unwrap_or(1)
}

fn only_column(columns: &[usize], header: Option<&Row>) -> Result<usize> {
    let name = |&column: &usize| match header {
        Some(header) => String::from_utf8_lossy(header.cell(column)).into_owned(),
        None => (column + 1).to_string(),
    };
    match columns {
        &[label] => Ok(label),
        [] => Err(Error::invalid_data("there is no column of labels")),
        _ => Err(Error::invalid_data(format_args!(
            "{} columns could hold the labels ({}); choose one with --label-column (Loader::label_column), or if \
             each is a label, give --multi-label",
            columns.len(),
            name_some(columns.iter().map(name))
        ))),
    }
}
