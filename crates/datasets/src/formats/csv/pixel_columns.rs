//! Which columns of a table hold the label and the pixels, and in what order.

use super::LABEL_HEADINGS;
use super::rows::Row;
use crate::names::name_some;

/// Columns that only count the rows. pandas leaves its own without a name.
const INDEX_HEADINGS: [&str; 5] = ["", "id", "index", "imageid", "unnamed0"];

/// A picture has at least 2x2 pixels.
pub(super) const LEAST_PIXELS: usize = 4;

/// Fewer columns than the pixels of 8x8 are more likely a plain table's.
const USUAL_PIXELS: usize = 64;

pub(super) struct Columns {
    /// Whether only their number says that the columns are pixels.
    pub(super) is_guess: bool,
    pub(super) label: Option<usize>,
    /// From the picture's top left, row by row. Their number is a square.
    pub(super) pixels: Vec<usize>,
}

impl Columns {
    /// # Errors
    /// The cause, if the columns make no picture or leave doubt.
    pub(super) fn find(header: Option<&Row>, width: usize, asked: Option<usize>) -> Result<Self, String> {
        let is_index =
            |column: &usize| header.is_some_and(|row| INDEX_HEADINGS.contains(&&*row.heading(*column)));
        let columns: Vec<_> = (0..width).skip_while(is_index).collect();
        let named = asked.or_else(|| header?.column(&LABEL_HEADINGS));
        let mut series = header.map(|row| series(row, &columns)).unwrap_or_default();
        series.retain(|&at| Some(at) != asked);

        // Of `r0 … g0 … b0 …`, one colour must not pass for the picture.
        let (label, mut pixels) = if is_square(series.len()) && series.len() * 2 > columns.len() {
            let others = columns.iter().filter(|at| series.binary_search(at).is_err() && !is_index(at));
            match (named, &others.copied().collect::<Vec<_>>()[..]) {
                (Some(label), _) | (None, &[label]) => (Some(label), series.clone()),
                (None, []) => (None, series.clone()),
                (None, many) => {
                    return Err(format!(
                        "{} columns could hold the labels; choose one with --label-column (Loader::label_column)",
                        many.len()
                    ));
                }
            }
        } else {
            let label = named.or(columns.first().copied().filter(|_| !is_square(columns.len())));
            (label, columns.iter().copied().filter(|&at| Some(at) != label).collect())
        };
        if !is_square(pixels.len()) {
            return Err(format!(
                "the table has {} columns, but a row needs a label and the pixels of a grey square, such as 1 + 784",
                columns.len()
            ));
        }
        let is_small = pixels.len() < USUAL_PIXELS;
        let is_guess = match header {
            Some(header) if pixels.iter().all(|at| series.binary_search(at).is_ok()) => {
                put_in_order(header, &mut pixels)?;
                let heading = header.heading(pixels[0]);
                is_small && !heading.contains("pix") && !heading.starts_with("px")
            }
            Some(header) if is_small => {
                return Err(format!(
                    "this is a plain table, not pictures: its columns are {}; if they are pixels, call them pixel0, \
                     pixel1 and so on",
                    name_some(header.cells().map(String::from_utf8_lossy))
                ));
            }
            Some(_) => true,
            None => is_small,
        };
        Ok(Self { is_guess, label, pixels })
    }
}

fn is_square(count: usize) -> bool {
    count >= LEAST_PIXELS && count.isqrt().pow(2) == count
}

/// The columns whose headings differ from the middle one's only in their numbers, as `pixel7` and `pixel8` do.
fn series(header: &Row, columns: &[usize]) -> Vec<usize> {
    let stem = |column| header.heading(column).replace(|c: char| c.is_ascii_digit(), "");
    let Some(wanted) = columns.get(columns.len() / 2).map(|&middle| stem(middle)) else { return Vec::new() };
    columns.iter().copied().filter(|&at| stem(at) == wanted && !numbers(header, at).is_empty()).collect()
}

fn numbers(header: &Row, column: usize) -> Vec<u64> {
    let runs = header.cell(column).split(|byte| !byte.is_ascii_digit());
    runs.filter_map(|digits| str::from_utf8(digits).ok()?.parse().ok()).collect()
}

/// A tool that sorts columns by name puts `pixel10` before `pixel2`.
fn put_in_order(header: &Row, pixels: &mut [usize]) -> Result<(), String> {
    if pixels.iter().all(|&at| numbers(header, at).len() == 1) {
        pixels.sort_by_cached_key(|&at| numbers(header, at));
    }
    // In `3x12`, either number may be the row's, so only the file's own order can tell.
    let break_in =
        |key: &dyn Fn(usize) -> Vec<u64>| pixels.windows(2).position(|two| key(two[0]) >= key(two[1]));
    let forwards = break_in(&|at| numbers(header, at));
    let backwards = break_in(&|at| numbers(header, at).into_iter().rev().collect());
    let Some(at) = forwards.zip(backwards).map(|(forwards, backwards)| forwards.max(backwards)) else {
        return Ok(());
    };
    let [first, second] = [at, at + 1].map(|at| String::from_utf8_lossy(header.cell(pixels[at])));
    Err(format!("the column {second:?} follows {first:?}; put the pixels in the picture's order, each once"))
}
