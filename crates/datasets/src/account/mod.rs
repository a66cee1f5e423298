//! What was found in a dataset and not used, and what had to be guessed.

pub(crate) mod census;

use std::fmt::{self, Display};

use fatwood_files::printable;

/// The most places that one [`Skipped`] keeps.
const MAX_PLACES: usize = 1000;
/// The most places that a line shows.
const SHOWN_PLACES: usize = 8;
/// Beyond so many lines, files of further extensions share one.
const MAX_LINES: usize = 16;

/// All that was found in a dataset and not used, and all that was guessed. It prints as a line for each.
///
/// The [`Loader`](crate::Loader) also sends these lines to the log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Account {
    skipped: Vec<Skipped>,
    notes: Vec<String>,
}

/// Things of one sort that were left out for one reason. It prints as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// Why they were left out.
    pub reason: Reason,
    /// What they are.
    pub unit: Unit,
    /// How many they are.
    pub count: usize,
    /// Where the first 1,000 are, each with its fault if it is [bad](Reason::Bad).
    pub places: Vec<String>,
    /// Files of an unknown format have a line for each extension.
    extension: Option<String>,
}

/// Why something is [`Skipped`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// It is hidden, a read-me or a licence, or what archivers and file managers leave behind.
    Litter,
    /// It is a title or a row of headings.
    Title,
    /// The folder holds nothing.
    Empty,
    /// Its extension is no picture's or clip's.
    UnknownFormat,
    /// It lies beside the dataset's own files or arrays.
    Unused,
    /// It is in no class's folder, or its split has no labels.
    Unlabelled,
    /// No row of the list names it.
    Unlisted,
    /// Its split is not the one that is taken for `train`, `val` or `test`.
    UnknownSplit,
    /// An earlier row says the same.
    Repeated,
    /// It is faulty, and [`Loader::skip_bad`](crate::Loader::skip_bad) is set.
    Bad,
    /// The box has no width or no height.
    NoArea,
    /// No part of the box lies in its picture.
    Outside,
    /// The box's class has no name, or is not in the list.
    NoClass,
}

/// What a [`Skipped`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unit {
    /// Files.
    File,
    /// Folders, whose contents are not counted.
    Folder,
    /// Rows of a table.
    Row,
    /// Arrays of an `.npz` file.
    Array,
    /// Pictures or clips that had a label.
    Sample,
    /// Boxes around objects.
    Box,
}

impl Account {
    /// What was left out, in the order in which it was found.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }

    /// Guesses and doubts about what was used, such as a picture that is in two splits.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Counts `count` things at `place` as left out.
    pub(crate) fn skip(&mut self, reason: Reason, unit: Unit, count: usize, place: impl Display) {
        self.add(reason, unit, None, count, place);
    }

    fn skip_format(&mut self, extension: Option<String>, place: impl Display) {
        let has_line = self.skipped.iter().any(|skipped| skipped.extension == extension);
        let extension = extension.filter(|_| has_line || self.skipped.len() < MAX_LINES);
        self.add(Reason::UnknownFormat, Unit::File, extension, 1, place);
    }

    fn add(
        &mut self,
        reason: Reason,
        unit: Unit,
        extension: Option<String>,
        count: usize,
        place: impl Display,
    ) {
        let is_alike =
            |other: &Skipped| other.reason == reason && other.unit == unit && other.extension == extension;
        let line = self.skipped.iter().position(is_alike).unwrap_or(self.skipped.len());
        if line == self.skipped.len() {
            self.skipped.push(Skipped { reason, unit, count: 0, places: Vec::new(), extension });
        }
        let skipped = &mut self.skipped[line];
        skipped.count += count;
        if skipped.places.len() < MAX_PLACES {
            skipped.places.push(place.to_string());
        }
    }

    pub(crate) fn note(&mut self, note: impl Display) {
        let note = printable(note).to_string();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// What is surely no sample is a notice, and all else a warning.
    pub(crate) fn log(&self) {
        for skipped in &self.skipped {
            let level = if skipped.may_be_samples() { log::Level::Warn } else { log::Level::Info };
            log::log!(level, "{skipped}");
        }
        self.notes.iter().for_each(|note| log::warn!("{note}"));
    }
}

impl Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.skipped.iter().try_for_each(|skipped| writeln!(f, "{skipped}"))?;
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}"))
    }
}

impl Skipped {
    pub(crate) fn may_be_samples(&self) -> bool {
        !matches!(self.reason, Reason::Litter | Reason::Title)
    }

    /// Such as "4 files with no label".
    pub(crate) fn summary(&self) -> String {
        let unit = match self.unit {
            Unit::File => "file",
            Unit::Folder => "folder",
            Unit::Row => "row",
            Unit::Array => "array",
            Unit::Sample => "sample",
            Unit::Box => "box",
        };
        let why = match self.reason {
            Reason::Litter => "hidden or known to hold no samples",
            Reason::Title => "taken for titles or headings",
            Reason::Empty => "with nothing inside",
            Reason::UnknownFormat => "of a format that is not read",
            Reason::Unused => "beside the data",
            Reason::Unlabelled => "with no label",
            Reason::Unlisted => "that no row names",
            Reason::UnknownSplit => "outside the splits train, val and test",
            Reason::Repeated => "listed before",
            Reason::Bad => "with a fault",
            Reason::NoArea => "with no area",
            Reason::Outside => "outside the picture",
            Reason::NoClass => "of no class",
        };
        let plural = match self.unit {
            _ if self.count == 1 => "",
            Unit::Box => "es",
            _ => "s",
        };
        let extension = self.extension.as_ref().map(|extension| format!(" (.{})", printable(extension)));
        format!("{} {unit}{plural} {why}{}", self.count, extension.unwrap_or_default())
    }
}

impl Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = &self.places[..self.places.len().min(SHOWN_PLACES)];
        write!(f, "skipped {}: {}", self.summary(), printable(shown.join("; ")))?;
        if self.places.len() > shown.len() {
            write!(f, "; and {} more", self.count.saturating_sub(shown.len()))?;
        }
        Ok(())
    }
}
