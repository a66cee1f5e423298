//! Kaggle's way with small pictures: on each row a label and the pixels of a grey square.

use ndarray::Array3;

use super::LABEL_HEADINGS;
use super::pixel_columns::{Columns, LEAST_PIXELS};
use super::table::{Row, Table, number, whole};
use crate::formats::{Part, Stored, class_names, emnist};
use crate::{Error, ErrorKind, Result};

/// Where the samples are in a [`Table`].
pub(super) struct Pixels {
    /// Among the rows that are not empty.
    first_row: usize,
    width: usize,
    /// Or why they make no pictures.
    columns: Result<Columns, String>,
}

impl Pixels {
    /// `None` unless the table is mostly numbers.
    pub(super) fn find(table: &Table) -> Option<Self> {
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
        let width = header.or(table.head.get(first_row))?.len();
        (widest >= LEAST_PIXELS).then(|| Self { first_row, width, columns: Columns::find(header, width) })
    }

    /// Also if the columns are in doubt, so that reading them tells why.
    pub(super) fn has_labels(&self) -> bool {
        !matches!(self.columns, Ok(Columns { label: None, .. }))
    }

    pub(super) fn read(&self, table: &Table) -> Result<Stored> {
        let origin = table.path.display().to_string();
        let mut rows = table.rows_from(self.first_row)?.peekable();
        let first =
            rows.peek().cloned().unwrap_or_else(|| Err(Error::invalid_data("has no samples").at(&origin)))?;
        let columns = self.columns.as_ref().map_err(|cause| table.fault(&first, cause))?;
        let (count, side) = (columns.pixels.len(), columns.pixels.len().isqrt());
        let no_label = || table.fault(&first, format_args!("there are {count} pixels and no label"));
        let label = columns.label.ok_or_else(no_label)?;
        let has_names = number(first.cell(label)).is_none();

        let (mut pixels, mut labels, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows {
            let row = row?;
            let show = |cell| String::from_utf8_lossy(cell).chars().take(40).collect::<String>();
            if !row.has_width(self.width) {
                let cause = format_args!("there are {} values, but a row needs {}", row.len(), self.width);
                return Err(table.fault(&row, cause));
            }
            pixels
                .try_reserve(count)
                .map_err(|_| Error::new(ErrorKind::Io, "not enough memory").at(&origin))?;
            for &column in &columns.pixels {
                let cell = row.cell(column);
                let value = whole(cell, 255).ok_or_else(|| {
                    let (column, cell) = (column + 1, show(cell));
                    table.fault(
                        &row,
                        format_args!(
                            "column {column} is {cell:?}, but a pixel is a whole number from 0 to 255"
                        ),
                    )
                })?;
                pixels.push(value as u8);
            }
            match (row.cell(label), whole(row.cell(label), u32::MAX)) {
                (_, Some(label)) if !has_names => labels.push(label),
                ([], _) => return Err(table.fault(&row, "the label is empty")),
                (cell, None) if has_names && number(cell).is_none() => {
                    names.push(table.text(&row, label)?.to_owned())
                }
                (cell, _) => {
                    let cause = "but labels are all whole numbers from 0, or all names";
                    let cause = format_args!(
                        "the label is {:?} and the first is {:?}, {cause}",
                        show(cell),
                        show(first.cell(label))
                    );
                    return Err(table.fault(&row, cause));
                }
            }
        }
        let (labels, classes) = if has_names { class_names::index(&names) } else { (labels, Vec::new()) };
        let images =
            Array3::from_shape_vec([labels.len(), side, side], pixels).map_err(Error::invalid_data)?;
        let stored =
            Stored { images: Part::bytes(images, &origin), labels: Part::labels(labels, &origin), classes };
        emnist::correct(stored, &table.path)
    }
}

/// Whether the row is pandas' `label,0,1,2,…` or `0,1,2,…`, which no picture is likely to be.
fn is_numbered_header(row: &Row) -> bool {
    let numbers: Vec<_> = row.cells().filter_map(number).collect();
    let counts_up = numbers[0] <= 1.0 && numbers.is_sorted_by(|a, b| a + 1.0 == *b);
    counts_up && (numbers.len() < row.len() || numbers.len() > 16)
}
