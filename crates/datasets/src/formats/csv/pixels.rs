//! Kaggle's way with small pictures: on each row a label and the pixels of a grey square.

use ndarray::Array3;

use super::LABEL_HEADINGS;
use super::table::{Row, Table, number, whole};
use crate::formats::{Part, Stored, class_names, emnist};
use crate::{Error, ErrorKind, Result};

/// Columns that only count the rows. pandas leaves its own without a name.
const INDEX_HEADINGS: [&str; 5] = ["", "id", "index", "imageid", "unnamed0"];

/// A picture has at least 2x2 pixels.
const LEAST_PIXELS: usize = 4;

/// Where the samples are in a [`Table`].
pub(super) struct Pixels {
    /// Among the rows that are not empty.
    first_row: usize,
    width: usize,
    /// Columns before this one count the rows.
    first_column: usize,
    label: Option<usize>,
}

impl Pixels {
    /// `None` unless the table is mostly numbers.
    pub(super) fn find(table: &Table) -> Option<Self> {
        let is_numeric = |row: &Row| row.len() > 1 && row.cells().filter_map(number).count() * 2 > row.len();
        let widest = table.head.iter().filter(|row| is_numeric(row)).map(Row::len).max()?;
        let first_row = table.head.iter().position(|row| is_numeric(row) && !is_numbered_header(row))?;
        let header = table.head[..first_row].iter().rfind(|row| row.len() * 2 > widest);
        // A title such as "Scan,2,2024" is numeric too, but a header follows it.
        let next = table.head.get(first_row + 1).filter(|_| header.is_none());
        let (first_row, header) = match next {
            Some(next) if !is_numeric(next) && table.head[first_row].len() * 2 <= next.len() => {
                (first_row + 2, Some(next))
            }
            _ => (first_row, header),
        };
        let width = header.or(table.head.get(first_row))?.len();
        let is_index =
            |column: &usize| header.is_some_and(|row| INDEX_HEADINGS.contains(&&*row.heading(*column)));
        let first_column = (0..width).take_while(is_index).count();
        let named = header.and_then(|row| row.column(&LABEL_HEADINGS));
        let label = named.or((!is_square(width - first_column)).then_some(first_column));
        (widest >= LEAST_PIXELS).then_some(Self { first_row, width, first_column, label })
    }

    pub(super) fn has_labels(&self) -> bool {
        self.label.is_some()
    }

    pub(super) fn read(&self, table: &Table) -> Result<Stored> {
        let origin = table.path.display().to_string();
        let mut rows = table.rows_from(self.first_row)?.peekable();
        let first =
            rows.peek().cloned().unwrap_or_else(|| Err(Error::invalid_data("has no samples").at(&origin)))?;
        let (label, side) = self.label_and_side().map_err(|cause| table.fault(&first, cause))?;
        let has_names = number(first.cell(label)).is_none();

        let (mut pixels, mut labels, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows {
            let row = row?;
            let show = |cell| String::from_utf8_lossy(cell).chars().take(40).collect::<String>();
            if row.len() != self.width {
                let cause = format_args!("there are {} values, but a row needs {}", row.len(), self.width);
                return Err(table.fault(&row, cause));
            }
            pixels
                .try_reserve(side * side)
                .map_err(|_| Error::new(ErrorKind::Io, "not enough memory").at(&origin))?;
            for (column, cell) in
                row.cells().enumerate().skip(self.first_column).filter(|&(at, _)| at != label)
            {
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
                (cell @ [_, ..], None) if has_names && number(cell).is_none() => {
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

    fn label_and_side(&self) -> Result<(usize, usize), String> {
        let count = self.width - self.first_column;
        match self.label {
            None => Err(format!("there are {count} pixels and no label")),
            Some(label) if is_square(count - 1) => Ok((label, (count - 1).isqrt())),
            Some(_) => Err(format!(
                "the table has {count} columns, but a row needs a label and the pixels of a grey square, such as 1 + 784"
            )),
        }
    }
}

fn is_square(count: usize) -> bool {
    count >= LEAST_PIXELS && count.isqrt().pow(2) == count
}

/// Whether the row is pandas' `label,0,1,2,…` or `0,1,2,…`, which no picture is likely to be.
fn is_numbered_header(row: &Row) -> bool {
    let numbers: Vec<_> = row.cells().filter_map(number).collect();
    let counts_up = numbers[0] <= 1.0 && numbers.is_sorted_by(|a, b| a + 1.0 == *b);
    counts_up && (numbers.len() < row.len() || numbers.len() > 16)
}
