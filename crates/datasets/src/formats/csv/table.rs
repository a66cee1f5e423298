//! A table in a text file, as spreadsheets, editors and scripts save it.

use std::fmt::Display;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::rows::{Row, Rows, Syntax, json_keys};
use crate::error::in_file;
use crate::formats::Reading;
use crate::io::content;
use crate::names::{composed, name_some};
use crate::{Error, Reason, Result, Unit};

/// In the order of preference, where the file's start suits several equally.
const SEPARATORS: [u8; 4] = [b'\t', b';', b',', b'|'];

/// How much of the file's start shows what it is.
const HEAD_BYTES: u64 = 1 << 20;
const HEAD_ROWS: usize = 64;

pub(super) struct Table {
    pub(super) path: PathBuf,
    syntax: Syntax,
    /// The first rows that are not empty. The keys of JSON lines come first, as their header.
    pub(super) head: Vec<Row>,
}

impl Table {
    pub(super) fn open(path: &Path) -> Result<Self> {
        in_file(path, || {
            if let Some(cause) = content::stand_in(&content::peek(path)?) {
                return Err(Error::invalid_data(cause));
            }
            let start = content::head(&mut text(path)?, HEAD_BYTES)?;
            let with = |syntax: Syntax| {
                let head = rows(&start[..], &syntax).map_while(Result::ok).take(HEAD_ROWS).collect();
                Self { path: path.into(), syntax, head }
            };
            if super::is_json_lines(path) {
                return Ok(with(Syntax::Json(json_keys(&start))));
            }
            let readings = SEPARATORS.map(|separator| with(Syntax::Separated(separator)));
            Ok(readings.into_iter().rev().max_by_key(Self::agreement).expect("there are separators"))
        })
    }

    pub(super) fn is_json(&self) -> bool {
        matches!(self.syntax, Syntax::Json(_))
    }

    /// How many of the first rows share a number of cells above one, and that number.
    fn agreement(&self) -> (usize, usize) {
        let widths = self.head.iter().map(Row::len).filter(|&width| width > 1);
        let votes = |width| (widths.clone().filter(|&other| other == width).count(), width);
        widths.clone().map(votes).max().unwrap_or((0, 1))
    }

    /// The rows from `first` on. Those above it are counted as titles, but for the `header`, as are its copies below.
    /// A row with a fault may be a sample, wherever it is.
    pub(super) fn samples<'t>(
        &'t self,
        first: usize,
        header: Option<usize>,
        reading: &'t Reading,
    ) -> Result<impl Iterator<Item = Result<Row>> + 't> {
        let rows = rows(in_file(&self.path, || text(&self.path))?, &self.syntax);
        // Joined files repeat their header.
        let is_copy = move |row: &Row| header.is_some_and(|header| self.head[header].cells().eq(row.cells()));
        Ok(rows.enumerate().filter_map(move |(at, row)| match row {
            Ok(_) if Some(at) == header => None,
            Ok(row) if (at < first && row.fault.is_none()) || is_copy(&row) => {
                reading.skip(Reason::Title, Unit::Row, 1, self.place(row.line));
                None
            }
            row => Some(row.map_err(|error| error.at(self.path.display()))),
        }))
    }

    /// The column that the caller has named, by its heading or its number from 1.
    pub(super) fn column_called(&self, name: &str, header: Option<&Row>, width: usize) -> Result<usize> {
        let numbered = || name.parse::<usize>().ok()?.checked_sub(1).filter(|&column| column < width);
        header.and_then(|header| column_called(header, name)).or_else(numbered).ok_or_else(|| {
            let columns = match header {
                Some(header) => name_some(header.cells().map(String::from_utf8_lossy)),
                None => format!("the numbers 1 to {width}, as it has no header"),
            };
            Error::invalid_argument(format_args!("has no column {name:?}, only {columns}"))
                .at(self.path.display())
        })
    }

    pub(super) fn place(&self, line: usize) -> String {
        format!("{}, line {line}", self.path.display())
    }

    /// An error that names the file and the line on which `row` starts.
    pub(super) fn fault(&self, row: &Row, cause: impl Display) -> Error {
        Error::invalid_data(cause).at(self.place(row.line))
    }

    /// A cell that must be text.
    pub(super) fn text<'r>(&self, row: &'r Row, column: usize) -> Result<&'r str> {
        let not_utf8 = |_| self.fault(row, "the text is not UTF-8; save the file as \"CSV UTF-8\"");
        // Exports of fixed width fill their cells with NUL.
        let is_blank = |c: char| c.is_whitespace() || c == '\0';
        let text = str::from_utf8(row.cell(column)).map_err(not_utf8)?.trim_matches(is_blank);
        // The parser leaves the quotes that follow a blank, as in `a.png, "cat"`.
        let unquoted = text.strip_prefix('"').and_then(|text| text.strip_suffix('"'));
        Ok(unquoted.filter(|inner| !inner.contains('"')).unwrap_or(text))
    }
}

/// The column whose heading is `name`, or else is that in another letter case.
pub(super) fn column_called(header: &Row, name: &str) -> Option<usize> {
    let folded = |text: &str| composed(text.trim()).to_lowercase();
    let exact = header.cells().position(|cell| cell == name.as_bytes());
    exact.or_else(|| header.cells().position(|cell| folded(&String::from_utf8_lossy(cell)) == folded(name)))
}

fn rows<R: BufRead>(text: R, syntax: &Syntax) -> impl Iterator<Item = Result<Row>> + use<R> {
    let header = if let Syntax::Json(keys) = syntax { Some(Ok(Row::of_cells(keys))) } else { None };
    header.into_iter().chain(Rows::new(text, syntax.clone()))
}

/// The file's text, inflated if it is gzip. A byte-order mark may say that it is UTF-16.
fn text(path: &Path) -> Result<impl BufRead + use<>> {
    let (file, len) = content::open(path)?;
    let bytes = content::inflate(file, len)?.0;
    Ok(BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)))
}

/// A cell's number, with a decimal point or comma.
pub(super) fn number(cell: &[u8]) -> Option<f64> {
    if matches!(cell.len(), 1..=3) && cell.iter().all(u8::is_ascii_digit) {
        return Some(cell.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')).into());
    }
    str::from_utf8(cell).ok()?.replace(',', ".").parse().ok().filter(|value: &f64| value.is_finite())
}

/// A cell's whole number from 0 to `most`, also when it is written as `7.0`.
pub(super) fn whole(cell: &[u8], most: u32) -> Option<u32> {
    // `1,000` and `1.000` may be one or a thousand.
    if matches!(cell, [b'1'..=b'9', .., b'.' | b',', b'0', b'0', b'0']) {
        return None;
    }
    number(cell)
        .filter(|&value| f64::from(value as u32) == value)
        .map(|value| value as u32)
        .filter(|&value| value <= most)
}
