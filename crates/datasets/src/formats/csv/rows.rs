//! From text to rows. Every line that is not blank is in exactly one row.

use std::collections::VecDeque;
use std::io::BufRead;

use csv_core::{ReadRecordResult, ReaderBuilder};
use serde_json::{Map, Value};

use crate::account::census::is_sample_path;
use crate::{Error, Result};

/// The longest line, and the longest row of several lines.
const MAX_ROW_BYTES: usize = 4 << 20;
/// The most lines that a row's quoted cells may run over.
const MAX_ROW_LINES: usize = 1000;

/// One row, without the blanks around its cells or the empty cells at its end.
#[derive(Clone, Default)]
pub(super) struct Row {
    bytes: Vec<u8>,
    /// Where each cell ends in `bytes`.
    ends: Vec<usize>,
    len: usize,
    /// Where it starts, counted from 1.
    pub(super) line: usize,
    /// Why its cells cannot be trusted.
    pub(super) fault: Option<&'static str>,
}

impl Row {
    fn new(bytes: Vec<u8>, ends: Vec<usize>) -> Self {
        let mut row = Self { bytes, ends, ..Self::default() };
        row.len =
            (0..row.ends.len()).rposition(|column| !row.cell(column).is_empty()).map_or(0, |last| last + 1);
        row
    }

    pub(super) fn of_cells(cells: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut bytes = Vec::new();
        let add = |cell: _| {
            bytes.extend_from_slice(AsRef::as_ref(&cell));
            bytes.len()
        };
        let ends = cells.into_iter().map(add).collect();
        Self::new(bytes, ends)
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Whether the row has `width` cells, of which the last may be empty.
    pub(super) fn has_width(&self, width: usize) -> bool {
        (self.len..=self.ends.len()).contains(&width)
    }

    /// Empty past the row's end.
    pub(super) fn cell(&self, column: usize) -> &[u8] {
        self.whole_cell(column).trim_ascii()
    }

    fn whole_cell(&self, column: usize) -> &[u8] {
        let Some(&end) = self.ends.get(column) else { return &[] };
        &self.bytes[column.checked_sub(1).map_or(0, |before| self.ends[before])..end]
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len).map(|column| self.cell(column))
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
}

pub(super) fn is_file_name(cell: &[u8]) -> bool {
    is_sample_path(String::from_utf8_lossy(cell).as_ref().as_ref())
}

struct Line {
    number: usize,
    /// Without its end.
    bytes: Vec<u8>,
}

/// Lines that end in `\n`, `\r` or both.
struct Lines<R> {
    text: R,
    count: usize,
    after_return: bool,
    /// Lines that were handed back, and come first.
    unread: VecDeque<Line>,
}

impl<R: BufRead> Lines<R> {
    fn next(&mut self) -> Result<Option<Line>> {
        if let Some(line) = self.unread.pop_front() {
            return Ok(Some(line));
        }
        let mut bytes = Vec::new();
        self.count += 1;
        loop {
            let buffer = self.text.fill_buf().map_err(Error::io)?;
            if buffer.is_empty() {
                return Ok((!bytes.is_empty()).then_some(Line { number: self.count, bytes }));
            }
            if std::mem::take(&mut self.after_return) && buffer[0] == b'\n' {
                self.text.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let len = end.unwrap_or(buffer.len());
            if bytes.len() + len > MAX_ROW_BYTES {
                let cause =
                    format_args!("line {} is longer than the limit of {MAX_ROW_BYTES} bytes", self.count);
                return Err(Error::invalid_data(cause));
            }
            bytes.extend_from_slice(&buffer[..len]);
            self.after_return = buffer.get(len) == Some(&b'\r');
            self.text.consume(len + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(Some(Line { number: self.count, bytes }));
            }
        }
    }
}

/// How a line holds cells.
#[derive(Clone)]
pub(super) enum Syntax {
    Separated(u8),
    /// A JSON object, whose values for these keys are the cells.
    Json(Vec<String>),
}

/// The rows that are not empty.
pub(super) struct Rows<R> {
    lines: Lines<R>,
    syntax: Syntax,
    parser: csv_core::Reader,
}

impl<R: BufRead> Rows<R> {
    pub(super) fn new(text: R, syntax: Syntax) -> Self {
        let separator = if let Syntax::Separated(separator) = syntax { separator } else { b',' };
        let lines = Lines { text, count: 0, after_return: false, unread: VecDeque::new() };
        Self { lines, syntax, parser: ReaderBuilder::new().delimiter(separator).build() }
    }

    fn next_row(&mut self) -> Result<Option<Row>> {
        while let Some(line) = self.lines.next()? {
            if line.bytes.trim_ascii().is_empty() {
                continue;
            }
            let row = match &self.syntax {
                Syntax::Json(keys) => json_row(&line.bytes, keys),
                &Syntax::Separated(separator) => match self.parse(&[&line.bytes], separator) {
                    Some(row) => row,
                    None => self.continued(&line.bytes, separator)?,
                },
            };
            if row.len > 0 || row.fault.is_some() {
                return Ok(Some(Row { line: line.number, ..row }));
            }
        }
        Ok(None)
    }

    /// The row that `parts` make together, or `None` if they end within quotes.
    fn parse(&mut self, parts: &[&[u8]], separator: u8) -> Option<Row> {
        let mut text = parts.concat();
        text.push(b'\n');
        let mut bytes = vec![0; text.len()];
        let mut ends = vec![0; memchr::memchr_iter(separator, &text).count() + 2];
        self.parser.reset();
        let (result, _, len, cells) = self.parser.read_record(&text, &mut bytes, &mut ends);
        bytes.truncate(len);
        ends.truncate(cells);
        (result == ReadRecordResult::Record).then(|| Row::new(bytes, ends))
    }

    /// The row whose `first` line ends within quotes. If those are left open, it is that line alone, with a fault.
    fn continued(&mut self, first: &[u8], separator: u8) -> Result<Row> {
        let mut text = first.to_vec();
        let mut taken = Vec::new();
        while taken.len() < MAX_ROW_LINES && text.len() <= MAX_ROW_BYTES {
            let Some(line) = self.lines.next()? else { break };
            text.push(b'\n');
            text.extend_from_slice(&line.bytes);
            let closes = self.parse(&[b"\"", &line.bytes], separator).is_some();
            taken.push(line);
            if closes {
                match self.parse(&[&text], separator) {
                    Some(row) if !swallows_rows(&row, &text, separator) => return Ok(row),
                    _ => break,
                }
            }
        }
        taken.into_iter().rev().for_each(|line| self.lines.unread.push_front(line));
        let row = self.parse(&[first, b"\""], separator).unwrap_or_default();
        Ok(Row { fault: Some("a quote is left open"), ..row })
    }
}

impl<R: BufRead> Iterator for Rows<R> {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_row().transpose()
    }
}

/// Whether a cell of several lines is really the rows between two stray quotes. `text` is the row as it was written.
fn swallows_rows(row: &Row, text: &[u8], separator: u8) -> bool {
    let cells = (0..row.ends.len()).map(|column| row.whole_cell(column));
    cells.filter(|cell| cell.contains(&b'\n')).any(|cell| {
        let parts: Vec<_> = cell.split(|&byte| byte == b'"').collect();
        let quoted = [b"\"", &parts.join(&b"\"\""[..])[..], b"\""].concat();
        let is_well_quoted = memchr::memmem::find(text, &quoted).is_some();

        let mut lines = cell.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
        let swallowed = lines.clone().count().saturating_sub(1).max(1);
        // In prose a space follows a comma.
        let separators = memchr::memchr_iter(separator, cell).filter(|at| cell.get(at + 1) != Some(&b' '));
        let has_cells = separators.count() >= swallowed * (row.len.max(2) - 1);
        let has_files = lines.any(|line| {
            let is_one_name =
                |part: &[u8]| is_file_name(part.trim_ascii()) && !part.trim_ascii().contains(&b' ');
            line.contains(&separator) && line.split(|&byte| byte == separator).any(is_one_name)
        });
        !is_well_quoted || has_cells || has_files
    })
}

/// The keys of the objects on the first lines of `start`.
pub(super) fn json_keys(start: &[u8]) -> Vec<String> {
    let lines = start.split(|byte| matches!(byte, b'\n' | b'\r'));
    let objects = lines.filter_map(|line| serde_json::from_slice::<Map<String, Value>>(line).ok());
    let keys: std::collections::BTreeSet<_> = objects.flatten().map(|(key, _)| key).take(1 << 12).collect();
    keys.into_iter().collect()
}

fn json_row(line: &[u8], keys: &[String]) -> Row {
    let Ok(object) = serde_json::from_slice::<Map<String, Value>>(line) else {
        return Row { fault: Some("the line is not a JSON object"), ..Row::default() };
    };
    let row = Row::of_cells(keys.iter().map(|key| match object.get(key) {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    }));
    Row { fault: (row.len == 0).then_some("there is no file name"), ..row }
}
