//! Rows of CSV that are safe to open in a spreadsheet.

use std::fmt::{self, Display};

use crate::text::steers;

/// What starts a formula. Some spreadsheets take the full-width signs too.
const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// Where a spreadsheet that expects another separator than the comma starts a cell, whatever is quoted.
const OTHER_SEPARATORS: [char; 3] = [';', '\t', '\n'];

/// One line of CSV with these cells, and its line break.
///
/// Text that a spreadsheet would run as a formula gets a `'` before it. Numbers stay as they are. Tabs and line feeds
/// are quoted, and whatever else is not [printable](crate::printable) is spelt out.
///
/// ```
/// assert_eq!(fatwood_files::csv_row(["a,b.jpg", "=1+1", "-0.5", ""]), "\"a,b.jpg\",'=1+1,-0.5,\n");
/// ```
pub fn csv_row(cells: impl IntoIterator<Item = impl Display>) -> String {
    let cells: Vec<_> = cells.into_iter().map(|cell| quoted(disarmed(&cell.to_string()))).collect();
    cells.join(",") + "\n"
}

fn disarmed(text: &str) -> String {
    let pieces = text.split_inclusive(OTHER_SEPARATORS).map(|piece| {
        let content = piece.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let is_number = piece.trim_end_matches(OTHER_SEPARATORS).parse().is_ok_and(f64::is_finite);
        let is_formula = content.starts_with(FORMULA_SIGNS) && !is_number && text != "-";
        format!("{}{}", if is_formula || piece == "\t" { "'" } else { "" }, spelt_out(piece))
    });
    pieces.collect()
}

fn spelt_out(text: &str) -> impl Display {
    fmt::from_fn(move |out| {
        text.chars().try_for_each(|c| match c {
            _ if steers(c) && !OTHER_SEPARATORS.contains(&c) => write!(out, "{}", c.escape_default()),
            _ => write!(out, "{c}"),
        })
    })
}

fn quoted(text: String) -> String {
    let is_plain = !text.contains([',', '"']) && !text.contains(OTHER_SEPARATORS);
    if is_plain { text } else { format!("\"{}\"", text.replace('"', "\"\"")) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_starts_a_formula_or_steers_a_terminal() {
        let cases = [
            ("café 1.jpg", "café 1.jpg"),
            ("say \"hi\"\nthere", "\"say \"\"hi\"\"\nthere\""),
            ("-1", "-1"),
            ("+1e-3", "+1e-3"),
            ("-", "-"),
            ("-inf", "'-inf"),
            ("-2+3", "'-2+3"),
            (" =cmd|' /C calc'!A0", "' =cmd|' /C calc'!A0"),
            ("@SUM(1,2)", "\"'@SUM(1,2)\""),
            ("＝1", "'＝1"),
            ("cat;=1+1;-1", "\"cat;'=1+1;-1\""),
            ("a\n\"=1", "\"a\n'\"\"=1\""),
            ("\t=1", "\"'\t'=1\""),
            ("\r=1", "'\\r=1"),
            ("a\u{1b}[2J", "a\\u{1b}[2J"),
        ];
        for (text, cell) in cases {
            assert_eq!(super::csv_row([text, "x"]), format!("{cell},x\n"), "{text:?}");
        }
    }
}
