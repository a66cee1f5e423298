//! The rows of a CSV file, as spreadsheets and editors save it.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use csv::{ByteRecord, ReaderBuilder};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::in_file;
use crate::io::content;
use crate::{Error, Result};

/// In the order of preference, where the file's start suits several equally.
const SEPARATORS: [u8; 4] = [b'\t', b';', b',', b'|'];

/// How much of the file's start shows what it is.
const HEAD_BYTES: u64 = 1 << 20;
const HEAD_ROWS: usize = 64;

/// One row, without the blanks around its cells or the empty cells at its end.
#[derive(Clone, Default)]
pub(super) struct Row {
    record: ByteRecord,
    len: usize,
}

impl Row {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Whether the row has `width` cells, of which the last may be empty.
    pub(super) fn has_width(&self, width: usize) -> bool {
        (self.len..=self.record.len()).contains(&width)
    }

    /// Empty past the row's end.
    pub(super) fn cell(&self, column: usize) -> &[u8] {
        self.record.get(column).unwrap_or_default().trim_ascii()
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &[u8]> {
        self.record.iter().take(self.len).map(<[u8]>::trim_ascii)
    }

    /// A cell as a column's name: its letters and digits, in lower case.
    pub(super) fn heading(&self, column: usize) -> String {
        let kept = self.cell(column).iter().filter(|byte| byte.is_ascii_alphanumeric());
        kept.map(|byte| char::from(byte.to_ascii_lowercase())).collect()
    }

    /// The column with the first of `headings` that any has.
    pub(super) fn column(&self, headings: &[&str]) -> Option<usize> {
        let own: Vec<_> = (0..self.len).map(|column| self.heading(column)).collect();
        headings.iter().find_map(|wanted| own.iter().position(|heading| heading == wanted))
    }

    /// Where the row starts in the text, give or take line ends.
    pub(super) fn offset(&self) -> u64 {
        self.record.position().map_or(0, csv::Position::byte)
    }
}

pub(super) struct Table {
    pub(super) path: PathBuf,
    separator: u8,
    /// The first rows that are not empty.
    pub(super) head: Vec<Row>,
}

impl Table {
    pub(super) fn open(path: &Path) -> Result<Self> {
        in_file(path, || {
            if let Some(cause) = content::stand_in(&content::peek(path)?) {
                return Err(Error::invalid_data(cause));
            }
            let start = content::head(&mut text(path)?, HEAD_BYTES)?;
            let readings = SEPARATORS.map(|separator| {
                let rows = Rows::new(&start[..], separator).map_while(Result::ok);
                Self { path: path.into(), separator, head: rows.take(HEAD_ROWS).collect() }
            });
            Ok(readings.into_iter().rev().max_by_key(Self::agreement).expect("there are separators"))
        })
    }

    /// How many of the first rows share a number of cells above one, and that number.
    fn agreement(&self) -> (usize, usize) {
        let widths = self.head.iter().map(Row::len).filter(|&width| width > 1);
        let votes = |width| (widths.clone().filter(|&other| other == width).count(), width);
        widths.clone().map(votes).max().unwrap_or((0, 1))
    }

    /// The rows that are not empty, from `first` on.
    pub(super) fn rows_from(&self, first: usize) -> Result<impl Iterator<Item = Result<Row>>> {
        let rows = Rows::new(in_file(&self.path, || text(&self.path))?, self.separator).skip(first);
        Ok(rows.map(|row| row.map_err(|error| error.at(self.path.display()))))
    }

    /// An error that names the file and the line, counted from 1, on which `row` starts.
    pub(super) fn fault(&self, row: &Row, cause: impl Display) -> Error {
        let error = Error::invalid_data(cause);
        match self.line_at(row.offset()) {
            Ok(line) => error.at(format_args!("{}, line {line}", self.path.display())),
            Err(_) => error.at(self.path.display()),
        }
    }

    /// The reader's own count leaves out empty lines, and is one short after `\r\n`.
    fn line_at(&self, offset: u64) -> Result<usize> {
        let (mut line, mut previous) = (1, 0);
        for (at, byte) in (0..).zip(BufReader::new(text(&self.path)?).bytes()) {
            let byte = byte.map_err(Error::io)?;
            if at >= offset && !matches!(byte, b'\r' | b'\n') {
                break;
            }
            line += usize::from(byte == b'\r' || (byte == b'\n' && previous != b'\r'));
            previous = byte;
        }
        Ok(line)
    }

    /// A cell that must be text.
    pub(super) fn text<'r>(&self, row: &'r Row, column: usize) -> Result<&'r str> {
        let not_utf8 = |_| self.fault(row, "the text is not UTF-8; save the file as \"CSV UTF-8\"");
        // Exports of fixed width fill their cells with NUL.
        let is_blank = |c: char| c.is_whitespace() || c == '\0';
        str::from_utf8(row.cell(column)).map(|text| text.trim_matches(is_blank)).map_err(not_utf8)
    }
}

/// The file's text, inflated if it is gzip. A byte-order mark may say that it is UTF-16.
fn text(path: &Path) -> Result<impl BufRead + use<>> {
    let (file, len) = content::open(path)?;
    let bytes = content::inflate(file, len)?.0;
    Ok(BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)))
}

struct Rows<R> {
    reader: csv::Reader<R>,
    record: ByteRecord,
}

impl<R: Read> Rows<R> {
    fn new(text: R, separator: u8) -> Self {
        let reader =
            ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text);
        Self { reader, record: ByteRecord::new() }
    }
}

impl<R: Read> Iterator for Rows<R> {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.reader.read_byte_record(&mut self.record) {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => {
                    return Some(Err(match error.into_kind() {
                        csv::ErrorKind::Io(error) => Error::io(error),
                        other => Error::invalid_data(format_args!("{other:?}")),
                    }));
                }
            }
            if let Some(last) = self.record.iter().rposition(|cell| !cell.trim_ascii().is_empty()) {
                return Some(Ok(Row { record: self.record.clone(), len: last + 1 }));
            }
        }
    }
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
