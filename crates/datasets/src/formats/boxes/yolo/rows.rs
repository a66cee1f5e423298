//! The rows of one picture's file: a class, and then shares of the picture's width and height.

use std::collections::BTreeMap;
use std::path::Path;

use crate::formats::Reading;
use crate::formats::boxes::{Drawn, MAX_TEXT_BYTES, lines, number, read_text};
use crate::{Bounds, Error, Reason, Result, Unit};

/// A width or a height beyond this is no share.
const MAX_SHARE: f32 = 2.0;

pub(super) struct Rows {
    names: Option<BTreeMap<usize, String>>,
    has_key_points: bool,
    /// How many rows were polygons, and how many had further numbers after their box.
    polygons: usize,
    longer: usize,
}

impl Rows {
    pub(super) fn new(names: Option<BTreeMap<usize, String>>, has_key_points: bool) -> Self {
        Self { names, has_key_points, polygons: 0, longer: 0 }
    }

    pub(super) fn read(&mut self, file: &Path, reading: &Reading) -> Result<Vec<Drawn>> {
        let mut boxes = Vec::new();
        for (line, row) in lines(&read_text(file, MAX_TEXT_BYTES)?) {
            let place = format!("line {line}");
            let cells = cells(row);
            let is_title = boxes.is_empty() && cells.iter().filter(|cell| number(cell).is_some()).count() < 2;
            if cells.is_empty() {
                continue;
            } else if row.starts_with('#') || is_title && number(cells[0]).is_none() {
                reading.skip(Reason::Title, Unit::Row, 1, format_args!("{}, {place}", file.display()));
                continue;
            }
            match self.bounds(&cells[1..]) {
                Ok(bounds) => boxes.push(Drawn::new(place, bounds, self.class(cells[0]))),
                Err(fault) => reading.bad_row(Error::invalid_data(fault).at(place).at(file.display()))?,
            }
        }
        Ok(boxes)
    }

    fn bounds(&mut self, cells: &[&str]) -> Result<Bounds, String> {
        let parse = |cell: &&str| number(cell).ok_or_else(|| format!("{cell:?} is no number"));
        let numbers = cells.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        let bounds = match numbers[..] {
            [x, y, width, height, ref more @ ..] if more.len() <= 1 || self.has_key_points => {
                self.longer += usize::from(!more.is_empty());
                Bounds::from_centre([x, y, width, height])
            }
            _ if numbers.len() >= 6 && numbers.len().is_multiple_of(2) => {
                self.polygons += 1;
                let along = |axis: usize| numbers.iter().copied().skip(axis).step_by(2);
                let [x0, y0] = [0, 1].map(|axis| along(axis).fold(f32::MAX, f32::min));
                let [x1, y1] = [0, 1].map(|axis| along(axis).fold(f32::MIN, f32::max));
                Bounds { x0, y0, x1, y1 }
            }
            _ => {
                return Err(format!(
                    "has {} numbers after its class, and a box has 4; key points need `kpt_shape` in data.yaml",
                    numbers.len()
                ));
            }
        };
        if bounds.width().max(bounds.height()) > MAX_SHARE {
            return Err(
                "its numbers look like pixels, and must be shares of the picture's width and height".into()
            );
        }
        Ok(bounds)
    }

    fn class(&self, cell: &str) -> Result<String, String> {
        let index =
            number(cell).filter(|index| *index >= 0.0 && index.fract() == 0.0).map(|index| index as usize);
        let name = match (&self.names, index) {
            (Some(names), Some(index)) => names.get(&index).cloned(),
            (Some(names), None) => names.values().find(|name| name.eq_ignore_ascii_case(cell)).cloned(),
            (None, Some(index)) => Some(index.to_string()),
            (None, None) => number(cell).is_none().then(|| cell.into()),
        };
        name.ok_or_else(|| format!("the class {cell}"))
    }

    /// Says what was made of rows that are more than a box.
    pub(super) fn note(&self, reading: &Reading) {
        if self.polygons > 0 {
            reading.note(format_args!(
                "{} rows are read as polygons, and give the boxes around them",
                self.polygons
            ));
        }
        if self.longer > 0 {
            reading.note(format_args!(
                "{} rows have more numbers after their box, which are not read",
                self.longer
            ));
        }
    }
}

/// Whether any of the first rows is a class's number and four more.
pub(super) fn has_a_box(text: &str) -> bool {
    lines(text).take(4).any(|(_, row)| {
        let cells = cells(row);
        cells.len() >= 5
            && cells[1..].iter().all(|cell| number(cell).is_some())
            && number(cells[0]).is_some_and(|class| class.fract() == 0.0)
    })
}

/// Spaces, tabs or semicolons part the cells, and a comma is then a decimal one. Without them, commas part the cells.
fn cells(row: &str) -> Vec<&str> {
    let parted = |is_between: fn(char) -> bool| -> Vec<&str> {
        row.split(is_between)
            .map(|cell| cell.trim().trim_matches([',', '"']))
            .filter(|cell| !cell.is_empty())
            .collect()
    };
    match parted(|letter| letter.is_whitespace() || letter == ';') {
        cells if cells.len() >= 5 => cells,
        _ => parted(|letter| letter.is_whitespace() || ";,".contains(letter)),
    }
}
