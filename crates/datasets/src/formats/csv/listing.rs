//! From the rows of a list to labelled files. Each row becomes a sample, or is counted, or is an error.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use super::LABEL_HEADINGS;
use super::list::List;
use super::locate::Locator;
use super::rows::Row;
use super::sets::{self, JOINT, Sets};
use super::table::{Table, number};
use crate::account::census::Resolver;
use crate::formats::split_names::{self, Mention};
use crate::formats::{Reading, class_names, label_sets};
use crate::names::name_some;
use crate::{Collection, Error, ErrorKind, Reason, Result, Split, Unit};

/// A list that has been read.
pub(super) struct Listing {
    path: PathBuf,
    /// The only key is `None` if no column names splits. A split's fault is reported when it is asked for.
    splits: BTreeMap<Option<Split>, Result<Vec<(PathBuf, u32)>>>,
    /// Those of all splits.
    classes: Vec<String>,
    /// If files may have several labels, the number beside each in `splits` is its place here.
    sets: Option<Vec<Vec<u32>>>,
    /// The group of each file, if the caller has named a column for those; or why the table lacks it.
    groups: Option<Result<HashMap<PathBuf, String>>>,
    /// The file of every row, whether it is a sample or not.
    pub(super) named: Vec<PathBuf>,
}

/// One row.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Entry {
    file: String,
    label: String,
    /// As the row spells it.
    split: Option<String>,
    /// Empty if it has none.
    group: String,
}

/// Where the labels of a row are.
enum Labels {
    Column(usize),
    Sets(Sets),
}

impl Labels {
    fn find(list: &List, table: &Table, reading: &Reading) -> Result<Self> {
        if reading.is_multi_label() {
            return Sets::read(list, table, reading).map(Self::Sets);
        }
        let label = list.label.clone()?;
        note_other_labels(list, label, table, reading);
        Ok(Self::Column(label))
    }
}

/// An entry, and its line.
type Listed = (Entry, usize);

impl Listing {
    pub(super) fn new(list: &List, table: &Table, reading: &Reading) -> Result<Self> {
        let source = Labels::find(list, table, reading)?;
        let mut groups = group(entries(list, &source, table, reading)?);
        let mut finder = Finder {
            table,
            reading,
            resolver: Resolver::default(),
            named: Vec::new(),
            groups: HashMap::new(),
        };
        if list.split.is_some() {
            finder.skip_all(&groups.remove(&None).unwrap_or_default(), Reason::UnknownSplit, Split::Train);
        }
        if let Some(entries) = groups.get(&None) {
            note_split_folders(entries, table, reading);
        }
        let mut found = BTreeMap::new();
        for (split, entries) in groups {
            let is_secret = entries.iter().all(|(entry, _)| class_names::is_missing(&entry.label));
            match split {
                Some(split @ (Split::Val | Split::Test)) if is_secret => {
                    finder.skip_all(&entries, Reason::Unlabelled, split);
                }
                _ => _ = found.insert(split, finder.samples(&entries, split.unwrap_or(Split::Train))),
            }
        }

        let names: Vec<_> = found.values().flatten().flatten().map(|(_, name)| name.clone()).collect();
        let mut sets = None;
        let (labels, classes) = match source {
            Labels::Column(_) => class_names::index(&names, &table.path, reading)?,
            Labels::Sets(Sets { labels, .. }) => {
                let names: Vec<_> = names.iter().map(|joined| sets::parted(joined)).collect();
                let (indices, classes) = label_sets::index(&names, labels.classes, &table.path, reading)?;
                sets = Some(indices);
                ((0..).take(names.len()).collect(), classes)
            }
        };
        let mut labels = labels.into_iter();
        let mut number = |samples: Vec<(PathBuf, String)>| {
            samples.into_iter().map(|(path, _)| path).zip(labels.by_ref()).collect()
        };
        let splits = found.into_iter().map(|(split, samples)| (split, samples.map(&mut number))).collect();
        let groups = list.group.clone().map(|column| column.map(|_| finder.groups));
        Ok(Self { path: table.path.clone(), splits, classes, sets, groups, named: finder.named })
    }

    pub(super) fn has(&self, split: Split) -> bool {
        self.splits.contains_key(&Some(split))
    }

    /// The rows of `split`, or all if no column names splits.
    pub(super) fn read(&self, split: Split) -> Result<Collection> {
        let Some(samples) = self.splits.get(&None).or(self.splits.get(&Some(split))) else {
            let cause = if self.splits.is_empty() {
                "lists no files".into()
            } else {
                format!("has no {split} split")
            };
            return Err(Error::new(ErrorKind::NotFound, cause).at(self.path.display()));
        };
        let samples = samples.clone()?;
        let groups = match &self.groups {
            Some(Ok(groups)) => {
                Some(samples.iter().map(|(path, _)| groups.get(path).cloned().unwrap_or_default()).collect())
            }
            Some(Err(error)) if split == Split::Train => return Err(error.clone()),
            _ => None,
        };
        let files = Collection::of_files(samples, self.classes.clone()).with_groups(groups);
        let Some(sets) = &self.sets else { return Ok(files) };
        let own = files.labels().iter().map(|&place| sets[place as usize].clone());
        files.with_label_sets(own).map_err(|error| error.at(self.path.display()))
    }
}

fn note_other_labels(list: &List, label: usize, table: &Table, reading: &Reading) {
    let Some(header) = list.header.map(|header| &table.head[header]) else { return };
    let is_rival = |at: usize| at != label && LABEL_HEADINGS.contains(&&*header.heading(at));
    if reading.label_column.is_none() && header.heading(label) != "label" && (0..header.len()).any(is_rival) {
        reading.note(format_args!(
            "{}: the labels are those of the column {:?}; --label-column (Loader::label_column) chooses another",
            table.path.display(),
            String::from_utf8_lossy(header.cell(label))
        ));
    }
}

/// A list without a column of splits is one split, wherever its files are.
fn note_split_folders(entries: &[Listed], table: &Table, reading: &Reading) {
    let folders = entries.iter().flat_map(|(entry, _)| entry.file.rsplit('/').skip(1));
    let mentions = folders.collect::<HashSet<_>>().into_iter().filter_map(Mention::find);
    let splits: BTreeSet<_> =
        mentions.filter(|mention| mention.rest.is_empty()).map(|mention| mention.split).collect();
    if splits.len() > 1 {
        reading.note(format_args!(
            "{}: its files are in folders for {}, but are read as one split; add a column \"split\" to keep them apart",
            table.path.display(),
            name_some(splits)
        ));
    }
}

/// The rows that can be read and are no copies.
fn entries(list: &List, labels: &Labels, table: &Table, reading: &Reading) -> Result<Vec<Listed>> {
    let mut entries = Vec::new();
    let mut seen = HashSet::new();
    for row in table.samples(list.first_row, list.header, reading)? {
        let row = row?;
        match entry(list, labels, table, &row) {
            Ok(entry) if seen.insert(entry.clone()) => entries.push((entry, row.line)),
            Ok(_) => reading.skip(Reason::Repeated, Unit::Row, 1, table.place(row.line)),
            Err(fault) => reading.bad_row(fault)?,
        }
    }
    Ok(entries)
}

fn entry(list: &List, labels: &Labels, table: &Table, row: &Row) -> Result<Entry> {
    if let Some(cause) = row.fault {
        return Err(table.fault(row, cause));
    }
    let split = list.split_name(table, row)?;
    let file = table.text(row, list.file)?.replace('\\', "/");
    let label = match labels {
        Labels::Column(column) => table.text(row, *column)?,
        Labels::Sets(_) => "",
    };
    let is_ragged = matches!(labels, Labels::Sets(_)) && list.headings.is_none();
    let label = without_point(label);
    let group = list.group_column().map_or(Ok(""), |column| table.text(row, column))?;
    let group = if class_names::is_missing(group) {
        String::new()
    } else {
        class_names::group_key(without_point(group))
    };
    let cause = if file.is_empty() {
        "there is no file name".into()
    } else if file.contains('\n') || label.contains('\n') {
        "a cell runs over several lines; is a quote left open?".into()
    } else if row.len() > list.width && !is_ragged {
        format!(
            "there are {} cells, not {}; put text that holds the separator in quotes",
            row.len(),
            list.width
        )
    } else if table.is_json() && label.starts_with(['[', '{']) {
        format!("{file} has a list or an object for a label, not one class; --multi-label reads several")
    } else if let Labels::Sets(sets) = labels {
        return Ok(Entry { label: sets.of(table, row, &file)?, file, split, group });
    } else {
        return Ok(Entry { file, label: label.into(), split, group });
    };
    Err(table.fault(row, cause))
}

/// Spreadsheets and pandas write a whole number in a column of floats as `3.0`.
fn without_point(cell: &str) -> &str {
    cell.strip_suffix(".0").filter(|rest| number(rest.as_bytes()).is_some()).unwrap_or(cell)
}

/// By split. Those of a further split, such as `test_ood` beside `test`, have none.
fn group(entries: Vec<Listed>) -> BTreeMap<Option<Split>, Vec<Listed>> {
    let names: HashSet<_> = entries.iter().filter_map(|(entry, _)| entry.split.clone()).collect();
    let names: Vec<_> = names.into_iter().collect();
    let mut splits = split_names::assign(&names);
    if splits.iter().all(Option::is_none) {
        splits = names.iter().map(|name| split_names::mentioned_in(name)).collect();
    }
    let splits: HashMap<_, _> = names.into_iter().zip(splits).collect();
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for listed in entries {
        groups.entry(listed.0.split.as_ref().and_then(|name| splits[name])).or_default().push(listed);
    }
    groups
}

/// Finds the files of rows.
struct Finder<'a> {
    table: &'a Table,
    reading: &'a Reading,
    resolver: Resolver,
    named: Vec<PathBuf>,
    groups: HashMap<PathBuf, String>,
}

impl Finder<'_> {
    /// Where each file is, or else where it should be.
    fn locate(&mut self, entries: &[Listed], split: Split) -> Result<Vec<Result<PathBuf, PathBuf>>> {
        let listed: Vec<_> = entries
            .iter()
            .map(|(entry, _)| (&*entry.file, entry.label.split(JOINT).next().unwrap_or_default()))
            .collect();
        let locator = Locator::find(&self.table.path, &listed, split)?;
        let place = |&(file, class): &(&str, &str)| {
            locator.existing(file, class).ok_or_else(|| locator.expected(file))
        };
        let paths: Vec<_> = listed.iter().map(place).collect();
        for ((entry, _), Ok(path) | Err(path)) in entries.iter().zip(&paths) {
            if !entry.group.is_empty() {
                self.groups.entry(path.clone()).or_insert_with(|| entry.group.clone());
            }
        }
        self.named.extend(paths.iter().flatten().cloned());
        Ok(paths)
    }

    fn skip_all(&mut self, entries: &[Listed], reason: Reason, split: Split) {
        if !entries.is_empty() {
            // Only so that their files are not counted too.
            _ = self.locate(entries, split);
        }
        entries.iter().for_each(|(_, line)| self.reading.skip(reason, Unit::Row, 1, self.table.place(*line)));
    }

    /// The files of one split, with their labels.
    fn samples(&mut self, entries: &[Listed], split: Split) -> Result<Vec<(PathBuf, String)>> {
        let paths = self.locate(entries, split)?;
        let Self { table, reading, .. } = *self;
        let bad_row = |line, cause: String| reading.bad_row(Error::invalid_data(cause).at(table.place(line)));
        let needs_label = !reading.is_multi_label();
        let mut rows = Vec::new();
        for ((Entry { file, label, .. }, line), path) in entries.iter().zip(paths) {
            match path {
                _ if label.is_empty() && needs_label => bad_row(*line, format!("{file} has no label"))?,
                _ if class_names::is_missing(label) && needs_label => {
                    bad_row(*line, format!("{file} has no label, only {label:?}"))?
                }
                Err(_) if reading.skip_bad => bad_row(*line, format!("there is no file {file}"))?,
                // A missing file is reported with those that cannot be decoded.
                Ok(path) | Err(path) => rows.push((self.resolver.resolve(&path), path, label, *line)),
            }
        }

        if reading.is_multi_label() {
            // A file may have a row for each of its labels.
            let mut samples = Vec::new();
            let mut places = HashMap::new();
            for (resolved, path, label, _) in rows {
                let place = *places.entry(resolved).or_insert_with(|| {
                    samples.push((path, String::new()));
                    samples.len() - 1
                });
                samples[place].1.extend(label.chars().chain([JOINT]));
            }
            return Ok(samples);
        }

        // For each file, its label unless it has several.
        let mut labels = HashMap::new();
        for (resolved, _, label, _) in &rows {
            let key = Some(class_names::key(label));
            let known = labels.entry(resolved.clone()).or_insert_with(|| key.clone());
            known.take_if(|known| Some(&*known) != key.as_ref());
        }
        let mut samples = Vec::new();
        let mut seen = HashSet::new();
        for (resolved, path, label, line) in rows {
            if labels[&resolved].is_none() {
                bad_row(
                    line,
                    format!(
                        "a file may have one label, but {} has more; --multi-label reads several",
                        path.display()
                    ),
                )?;
            } else if seen.insert(resolved) {
                samples.push((path, label.clone()));
            } else {
                reading.skip(Reason::Repeated, Unit::Row, 1, table.place(line));
            }
        }
        Ok(samples)
    }
}
