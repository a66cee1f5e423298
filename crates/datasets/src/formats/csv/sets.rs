//! The labels of a list whose files may have several.

use std::collections::HashMap;

use super::list::List;
use super::rows::Row;
use super::table::Table;
use crate::formats::Reading;
use crate::formats::label_sets::{Column, LabelSets};
use crate::{Error, Result};

/// Stands between the labels of one file while they are one text. No label has it.
pub(super) const JOINT: char = '\n';

/// The most cells of a row that has no header to limit it.
const MAX_CELLS: usize = 1 << 12;

pub(super) struct Sets {
    pub(super) labels: LabelSets,
    /// The place in `labels` of the row on each line.
    places: HashMap<usize, usize>,
}

impl Sets {
    /// Reads the whole table, as any row may show what a column holds.
    pub(super) fn read(list: &List, table: &Table, reading: &Reading) -> Result<Self> {
        let header = list.headings.map(|header| &table.head[header]);
        let heading = |at: usize| header.map_or(Ok(""), |header| table.text(header, at));
        let mut columns = Vec::new();
        for at in 0..header.map_or(0, Row::len) {
            columns.push(Column::new(heading(at)?, at + 1));
        }
        let is_candidate =
            |at: usize| at != list.file && ![list.split, list.group_column()].contains(&Some(at));
        let mut places = HashMap::new();
        // The rows are counted, and their faults told, when they are listed.
        let apart = Reading::default();
        for row in table.samples(list.first_row, list.header, &apart)? {
            let row = row?;
            if header.is_none() && row.len() > MAX_CELLS {
                return Err(table.fault(&row, format_args!("a row may have {MAX_CELLS} cells")));
            }
            let width = header.map_or(row.len(), Row::len);
            columns.extend((columns.len()..width).map(|at| Column::new("", at + 1)));
            let Ok(cells) = (0..width).map(|at| table.text(&row, at)).collect::<Result<Vec<_>>>() else {
                continue;
            };
            for (at, cell) in cells.into_iter().enumerate().filter(|&(at, _)| is_candidate(at)) {
                columns[at].put(places.len(), cell);
            }
            places.insert(row.line, places.len());
        }
        // pandas writes its index under an empty heading.
        columns.retain(|column| {
            is_candidate(column.number - 1) && column.heading.is_empty() == header.is_none()
        });
        Ok(Self { labels: LabelSets::read(&columns, places.len(), &table.path, reading)?, places })
    }

    /// The labels of the `row` that names `file`, as one text.
    pub(super) fn of(&self, table: &Table, row: &Row, file: &str) -> Result<String> {
        let fault = |cause: &str| -> Error { table.fault(row, format_args!("{file} {cause}")) };
        let Some(&place) = self.places.get(&row.line) else {
            return Err(fault("has text that is not UTF-8; save the file as \"CSV UTF-8\""));
        };
        let labels = self.labels.rows[place].as_ref().map_err(|cause| fault(cause))?;
        match labels.iter().any(|label| label.contains(JOINT)) {
            true => Err(fault("has a label of several lines")),
            false => Ok(labels.join(&JOINT.to_string())),
        }
    }
}

/// The labels that [`Sets::of`] has joined.
pub(super) fn parted(joined: &str) -> Vec<String> {
    joined.split(JOINT).filter(|label| !label.is_empty()).map(String::from).collect()
}
