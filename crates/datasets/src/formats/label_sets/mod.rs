//! Tables in which a sample has any number of labels: as a list in a cell, or with a column for each label.

mod cell;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::{Reading, class_names};
use crate::names::{composed, name_some};
use crate::{Error, Result};

/// What a column of lists is called, the surest first.
const HEADINGS: [&str; 17] = [
    "labels",
    "label",
    "tags",
    "classes",
    "classnames",
    "labelnames",
    "categories",
    "findinglabels",
    "genres",
    "attributes",
    "targets",
    "classname",
    "class",
    "category",
    "target",
    "species",
    "tag",
];

/// A column that may hold labels, with its cells as text.
#[derive(Default)]
pub(super) struct Column {
    /// Empty in a table without a header.
    pub(super) heading: String,
    /// Counted from 1.
    pub(super) number: usize,
    /// What the numbers in it stand for, if the file says.
    pub(super) names: Vec<String>,
    text: String,
    ends: Vec<usize>,
}

impl Column {
    pub(super) fn new(heading: &str, number: usize) -> Self {
        Self { heading: heading.into(), number, ..Self::default() }
    }

    /// Fills the rows before `row` with empty cells.
    pub(super) fn put(&mut self, row: usize, cell: &str) {
        self.ends.resize(row, self.text.len());
        self.text += cell.trim();
        self.ends.push(self.text.len());
    }

    fn cell(&self, row: usize) -> &str {
        let Some(&end) = self.ends.get(row) else { return "" };
        &self.text[row.checked_sub(1).map_or(0, |before| self.ends[before])..end]
    }

    fn filled(&self) -> impl Iterator<Item = &str> {
        (0..self.ends.len()).map(|row| self.cell(row)).filter(|cell| !cell.is_empty())
    }

    fn name(&self) -> String {
        if self.heading.is_empty() { self.number.to_string() } else { self.heading.clone() }
    }

    /// Whether it says yes or no. A few other cells are then faults.
    fn has_flags(&self) -> bool {
        let flags = self.filled().filter(|text| cell::flag(text).is_some()).count();
        let others =
            self.filled().filter(|text| !class_names::is_missing(text)).count().saturating_sub(flags);
        self.names.is_empty() && flags > 0 && others * 3 <= flags
    }

    /// The place of its heading among the usual ones, if it is there. `label_2` is as `label`.
    fn rank(&self) -> Option<usize> {
        rank_of(&self.heading)
    }
}

pub(super) fn rank_of(heading: &str) -> Option<usize> {
    let letters: String = heading.chars().filter(|letter| letter.is_alphabetic()).collect();
    HEADINGS.iter().position(|usual| letters.eq_ignore_ascii_case(usual))
}

/// What a table says of its rows.
pub(super) struct LabelSets {
    /// The labels of each, or the end of a sentence that says what is wrong with it.
    pub(super) rows: Vec<Result<Vec<String>, String>>,
    /// All labels in their order, if the table has one.
    pub(super) classes: Option<Vec<String>>,
}

impl LabelSets {
    /// Finds the labels among the `columns`, of so many `rows`, of the table at `origin`.
    pub(super) fn read(columns: &[Column], rows: usize, origin: &Path, reading: &Reading) -> Result<Self> {
        let chosen = match &reading.label_column {
            Some(asked) => called(columns, asked),
            None => likeliest(columns),
        };
        let chosen = chosen.map_err(|error| error.at(origin.display()))?;
        let names = |columns: &[&Column]| name_some(columns.iter().map(|column| column.name()));
        // One column of 0 and 1 under a heading such as `label` holds two classes.
        let are_flags = chosen.iter().all(|column| column.has_flags() || column.filled().next().is_none())
            && chosen.iter().any(|column| column.has_flags())
            && !matches!(chosen[..], [only] if only.rank().is_some() || only.heading.is_empty());
        if reading.label_column.is_none() && (are_flags || chosen.len() > 1) {
            let is_chosen = |column: &&Column| chosen.iter().any(|it| it.number == column.number);
            let others: Vec<_> = columns.iter().filter(|column| !is_chosen(column)).collect();
            let others =
                if others.is_empty() { String::new() } else { format!(", and not {}", names(&others)) };
            reading.note(format_args!(
                "{}: the labels are in the columns {}{others}; --label-column A,B (Loader::label_column) chooses others",
                origin.display(),
                names(&chosen)
            ));
        }
        if !are_flags {
            return Ok(of_lists(&chosen, rows, origin, reading));
        }
        // Where no is written out, an empty cell may be one that nobody has filled in.
        let says_no = |column: &&Column| column.filled().any(|text| cell::flag(text) == Some(false));
        let gaps: Vec<_> = chosen.iter().copied().filter(|column| column.filled().count() < rows).collect();
        if !gaps.is_empty() && chosen.iter().any(says_no) {
            reading.note(format_args!(
                "{}: the empty cells of {} are taken for no",
                origin.display(),
                names(&gaps)
            ));
        }
        of_flags(&chosen, rows).map_err(|error| error.at(origin.display()))
    }

    /// Whether any row has a label.
    pub(super) fn has_labels(&self) -> bool {
        self.rows.iter().flatten().any(|labels| !labels.is_empty())
    }
}

/// The indices of the labels of each of `rows`, and the classes: the table's own, or else as for single labels.
pub(super) fn index(
    rows: &[Vec<String>],
    classes: Option<Vec<String>>,
    origin: &Path,
    reading: &Reading,
) -> Result<(Vec<Vec<u32>>, Vec<String>)> {
    let names = rows.concat();
    let (labels, classes) = match classes {
        Some(classes) => {
            let places: HashMap<_, _> = classes.iter().zip(0..).collect();
            (names.iter().map(|name| places[name]).collect(), classes)
        }
        None => class_names::index(&names, origin, reading)?,
    };
    let mut labels = labels.into_iter();
    Ok((rows.iter().map(|row| labels.by_ref().take(row.len()).collect()).collect(), classes))
}

/// The column that is `asked` for, or those that it names between commas.
fn called<'a>(columns: &'a [Column], asked: &str) -> Result<Vec<&'a Column>> {
    let folded = |text: &str| composed(text.trim()).to_lowercase();
    let find = |name: &str| {
        let exact = columns.iter().find(|column| column.heading == name);
        let loose = || columns.iter().find(|column| folded(&column.name()) == folded(name));
        let numbered = || columns.iter().find(|column| name.trim().parse() == Ok(column.number));
        exact.or_else(loose).or_else(numbered).ok_or_else(|| {
            let others = name_some(columns.iter().map(Column::name));
            Error::invalid_argument(format_args!("has no column {name:?} of labels, only {others}"))
        })
    };
    find(asked).map(|column| vec![column]).or_else(|_| asked.split(',').map(find).collect())
}

fn likeliest(columns: &[Column]) -> Result<Vec<&Column>> {
    let used: Vec<_> = columns.iter().filter(|column| column.filled().next().is_some()).collect();
    let (flags, lists): (Vec<&Column>, Vec<&Column>) = used.iter().partition(|column| column.has_flags());
    let surest = |columns: Vec<&'_ Column>| columns.iter().filter_map(|column| column.rank()).min();
    let of_rank = |rank| columns.iter().filter(|column| column.rank() == Some(rank)).collect();
    if let Some(rank) = surest(lists.clone()) {
        return Ok(of_rank(rank));
    }
    if let Some(marked) = lists.iter().find(|column| !column.names.is_empty()) {
        return Ok(vec![marked]);
    }
    match (flags.len(), lists.len(), surest(columns.iter().collect())) {
        (2.., ..) => Ok(flags),
        (.., Some(rank)) => Ok(of_rank(rank)),
        (1, 0, _) | (0, 1, _) => Ok(used),
        (0, 0, _) => Err(Error::invalid_data("there is no column of labels")),
        // Without a header, a row may go on for as many labels as it has.
        (0, ..) if used.iter().all(|column| column.heading.is_empty()) => Ok(used),
        _ => Err(Error::invalid_data(format_args!(
            "{} columns could hold the labels ({}); choose with --label-column (Loader::label_column)",
            used.len(),
            name_some(used.iter().map(|column| column.name()))
        ))),
    }
}

/// Each of the `columns` is one label.
fn of_flags(columns: &[&Column], rows: usize) -> Result<LabelSets> {
    let classes: Vec<_> = columns.iter().map(|column| column.name()).collect();
    let mut seen = HashSet::new();
    if let Some(twice) = classes.iter().find(|name| !seen.insert(*name)) {
        return Err(Error::invalid_data(format_args!("two columns are called {twice:?}")));
    }
    // CelebA has -1 for no. Beside 0, as in CheXpert, it means that nobody is sure.
    let is_number = |text: &str, number: f64| text.replace(',', ".").parse() == Ok(number);
    let has_zeros = columns.iter().any(|column| column.filled().any(|text| is_number(text, 0.0)));
    let labels = |row: usize| {
        let mut labels = Vec::new();
        for (column, class) in columns.iter().zip(&classes) {
            let text = column.cell(row);
            let is_set = cell::flag(text).filter(|&is_set| is_set || !(has_zeros && is_number(text, -1.0)));
            let is_set = is_set.ok_or_else(|| format!("has {text:?} for {class:?}, and not 0 or 1"))?;
            labels.extend(is_set.then(|| class.clone()));
        }
        Ok(labels)
    };
    Ok(LabelSets { rows: (0..rows).map(labels).collect(), classes: Some(classes) })
}

/// A row has all labels that the `columns` list.
fn of_lists(columns: &[&Column], rows: usize, origin: &Path, reading: &Reading) -> LabelSets {
    // A held-out table may be too small to show its separator, so the first table decides.
    let separator = *reading.separator.get_or_init(|| {
        let (separator, name) = cell::separator(columns.iter().flat_map(|column| column.filled()));
        if separator != cell::SEMICOLON {
            reading.note(format_args!(
                "{}: {name} are taken to part a cell's labels; if they are within names, end any one cell with `;`",
                origin.display()
            ));
        }
        separator
    });
    let labels = |row: usize| {
        let lists = columns.iter().map(|column| cell::labels(column.cell(row), separator));
        Ok(lists.collect::<Result<Vec<_>, String>>()?.concat())
    };
    let rows: Vec<_> = (0..rows).map(labels).collect();
    let names = &columns[0].names;
    let (classes, rows) = match vector_len(&rows) {
        Some(len) if names.len() == len => (names.clone(), places(rows, len)),
        Some(len) if names.is_empty() => {
            ((0..len).map(|place| place.to_string()).collect(), places(rows, len))
        }
        _ if names.is_empty() => return LabelSets { rows, classes: None },
        _ => (names.clone(), rows),
    };
    let name = |label: String| {
        let name = label.parse().ok().and_then(|index: usize| classes.get(index).cloned());
        name.ok_or_else(|| {
            format!("has the label {label}, but there are {} classes, counted from 0", classes.len())
        })
    };
    let rows = rows.into_iter().map(|labels| labels?.into_iter().map(name).collect()).collect();
    LabelSets { rows, classes: Some(classes) }
}

type Rows = Vec<Result<Vec<String>, String>>;

/// The length of the rows, if they are vectors of 0 and 1 and not lists of labels.
fn vector_len(rows: &Rows) -> Option<usize> {
    let filled = rows.iter().flatten().filter(|labels| !labels.is_empty());
    let is_bit =
        |label: &String| ["0", "1", "true", "false"].iter().any(|bit| label.eq_ignore_ascii_case(bit));
    let mut lens: Vec<_> =
        filled.map(|labels| labels.iter().all(is_bit).then_some(labels.len())).collect::<Option<_>>()?;
    lens.sort_unstable();
    let usual = *lens.get(lens.len() / 2)?;
    // Two labels may also be listed as `0;1`, `0` and `1`.
    let alike = lens.iter().filter(|&&len| len == usual).count();
    (usual > 2 && alike * 2 > lens.len() || usual == 2 && alike == lens.len()).then_some(usual)
}

/// From vectors of `len` to the places of their ones.
fn places(rows: Rows, len: usize) -> Rows {
    let ones = |vector: Vec<String>| {
        if vector.len() != len {
            return Err(format!("has {} of the {len} zeros and ones that other rows have", vector.len()));
        }
        Ok((0..len).filter(|&at| cell::flag(&vector[at]) == Some(true)).map(|at| at.to_string()).collect())
    };
    rows.into_iter().map(|vector| ones(vector?)).collect()
}
