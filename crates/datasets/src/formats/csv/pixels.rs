//! Kaggle's way with small pictures: on each row a label and the pixels of a grey square.

use ndarray::Array3;

use super::pixel_columns::{Columns, LEAST_PIXELS};
use super::rows::Row;
use super::table::{Table, number, whole};
use super::{LABEL_HEADINGS, SPLIT_HEADINGS};
use crate::formats::{Part, Reading, Stored, class_names, emnist};
use crate::{Error, ErrorKind, Result};

/// Where the samples are in a [`Table`].
pub(super) struct Pixels {
    /// Among the rows that are not empty.
    first_row: usize,
    header: Option<usize>,
    width: usize,
    /// Or why they make no pictures.
    columns: Result<Columns>,
}

impl Pixels {
    /// `None` unless the table is mostly numbers.
    pub(super) fn find(table: &Table, asked: Option<&str>) -> Option<Self> {
        let is_numeric = |row: &Row| row.len() > 1 && row.cells().filter_map(number).count() * 2 > row.len();
        let widest = table.head.iter().filter(|row| is_numeric(row)).map(Row::len).max()?;
        let first_row = table.head.iter().position(|row| is_numeric(row) && !is_numbered_header(row))?;
        // A row of units may stand below the header.
        let mut wide = table.head[..first_row].iter().filter(|row| row.len() * 2 > widest);
        let header = wide.clone().rfind(|row| row.column(&LABEL_HEADINGS).is_some()).or(wide.next_back());
        // A title such as "Scan,2,2024" is numeric too, but a header follows it.
        let next = table.head.get(first_row + 1).filter(|_| header.is_none());
        let (first_row, header) = match next {
            Some(next) if !is_numeric(next) && table.head[first_row].len() * 2 <= next.len() => {
                (first_row + 2, Some(next))
            }
            _ => (first_row, header),
        };
        let top = header.or(table.head.get(first_row)).filter(|_| widest >= LEAST_PIXELS)?;
        let width = top.len();
        let asked = asked.map(|name| table.column_called(name, header, width)).transpose();
        let columns = asked
            .and_then(|asked| Columns::find(header, width, asked).map_err(|cause| table.fault(top, cause)));
        let header = header.and_then(|header| table.head.iter().position(|row| row.line == header.line));
        Some(Self { first_row, header, width, columns })
    }

    /// Also if the columns are in doubt, so that reading them tells why.
    pub(super) fn has_labels(&self) -> bool {
        match &self.columns {
            Ok(columns) => columns.label.is_some(),
            Err(error) => error.kind() != ErrorKind::InvalidArgument,
        }
    }

    pub(super) fn read(&self, table: &Table, reading: &Reading) -> Result<Stored> {
        let origin = table.path.display().to_string();
        let head = table.head.get(self.first_row..).unwrap_or_default();
        let first = head.first().ok_or_else(|| Error::invalid_data("has no samples").at(&origin))?;
        let columns = self.columns.as_ref().map_err(Error::clone)?;
        let count = columns.pixels.len();
        let no_label = || table.fault(first, format_args!("there are {count} pixels and no label"));
        let label = columns.label.ok_or_else(no_label)?;
        let given =
            head.iter().map(|row| row.cell(label)).filter(|cell| !class_names::is_missing(&show(cell)));
        let (numbers, names): (Vec<_>, Vec<_>) = given.partition(|cell| number(cell).is_some());
        let usual = if names.len() > numbers.len() { names } else { numbers };
        let usual = usual.first().copied().unwrap_or_default();

        let mut samples = Samples { table, label, usual, labels: Vec::new(), names: Vec::new() };
        let mut pixels = Vec::new();
        for row in table.samples(self.first_row, self.header, reading)? {
            let row = row?;
            let start = pixels.len();
            pixels
                .try_reserve(count)
                .map_err(|_| Error::new(ErrorKind::Io, "not enough memory").at(&origin))?;
            let added =
                self.add_pixels(table, &row, columns, &mut pixels).and_then(|()| samples.add_label(&row));
            if let Err(fault) = added {
                pixels.truncate(start);
                reading.bad_row(fault)?;
            }
        }
        let (labels, classes) = match samples.names.is_empty() {
            true => (samples.labels, Vec::new()),
            false => class_names::index(&samples.names, &table.path, reading)?,
        };
        let side = count.isqrt();
        if columns.is_guess {
            reading.note(format_args!(
                "{origin}: each row is read as a label and a picture of {side}x{side}, though no heading says \"pixel\""
            ));
        }
        if self.header.is_some_and(|header| table.head[header].column(&SPLIT_HEADINGS).is_some()) {
            reading.note(format_args!("{origin}: its column of splits is ignored; give each split a file"));
        }
        let images =
            Array3::from_shape_vec([labels.len(), side, side], pixels).map_err(Error::invalid_data)?;
        let stored =
            Stored { images: Part::bytes(images, &origin), labels: Part::labels(labels, &origin), classes };
        emnist::correct(stored, &table.path)
    }

    fn add_pixels(&self, table: &Table, row: &Row, columns: &Columns, pixels: &mut Vec<u8>) -> Result<()> {
        if let Some(cause) = row.fault {
            return Err(table.fault(row, cause));
        }
        if !row.has_width(self.width) {
            let cause = format_args!("there are {} values, but a row needs {}", row.len(), self.width);
            return Err(table.fault(row, cause));
        }
        for &column in &columns.pixels {
            let cell = row.cell(column);
            let value = whole(cell, 255).ok_or_else(|| {
                let rule = "a pixel is a whole number from 0 to 255";
                table.fault(row, format_args!("column {} is {:?}, but {rule}", column + 1, show(cell)))
            })?;
            pixels.push(value as u8);
        }
        Ok(())
    }
}

/// The labels so far. They are all numbers or all names, as most of the first are.
struct Samples<'t> {
    table: &'t Table,
    label: usize,
    /// One of those.
    usual: &'t [u8],
    labels: Vec<u32>,
    names: Vec<String>,
}

impl Samples<'_> {
    fn add_label(&mut self, row: &Row) -> Result<()> {
        let has_names = number(self.usual).is_none();
        let text = self.table.text(row, self.label)?;
        match whole(text.as_bytes(), u32::MAX) {
            Some(label) if !has_names => self.labels.push(label),
            _ if text.is_empty() => return Err(self.table.fault(row, "the label is empty")),
            _ if class_names::is_missing(text) => {
                return Err(self.table.fault(row, format_args!("the label is missing: it is {text:?}")));
            }
            None if has_names && number(text.as_bytes()).is_none() => self.names.push(text.into()),
            _ => {
                let cause = format_args!(
                    "the label is {:?} and another is {:?}, but labels are all whole numbers from 0, or all names",
                    show(text.as_bytes()),
                    show(self.usual)
                );
                return Err(self.table.fault(row, cause));
            }
        }
        Ok(())
    }
}

/// The start of a cell, for a message.
fn show(cell: &[u8]) -> String {
    String::from_utf8_lossy(cell).chars().take(40).collect()
}

/// Whether the row is pandas' `label,0,1,2,…` or `0,1,2,…`, which no picture is likely to be.
fn is_numbered_header(row: &Row) -> bool {
    let numbers: Vec<_> = row.cells().filter_map(number).collect();
    let counts_up = numbers[0] <= 1.0 && numbers.is_sorted_by(|a, b| a + 1.0 == *b);
    counts_up && (numbers.len() < row.len() || numbers.len() > 16)
}
