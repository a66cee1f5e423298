//! From labels as text to indices, and the labels that are no classes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use super::Reading;
use crate::names::{composed, name_some};
use crate::{Error, Result};

/// What pandas, R, databases and spreadsheets write for a missing value, in any letter case.
const MISSING: [&str; 17] = [
    "", "nan", "-nan", "n/a", "<na>", "null", "\\n", "inf", "-inf", "#n/a", "#na", "#value!", "#ref!",
    "#div/0!", "#name?", "#num!", "#null!",
];

/// These may stand for a missing value, or be a class.
const DOUBTFUL: [&str; 5] = ["None", "undefined", "?", "-", "--"];

/// Up to so many different fractions may be grades. More are measurements.
const MAX_GRADES: usize = 10;

/// Whether a cell says that there is no label. `na` is a syllable, and one of KMNIST's classes.
pub(super) fn is_missing(label: &str) -> bool {
    label == "NA" || MISSING.iter().any(|missing| label.eq_ignore_ascii_case(missing))
}

/// The index of each of `labels`, and the classes: in numeric order if all are integers, and otherwise in
/// code-point order.
///
/// Names that differ only in letter case or Unicode form are one class, spelled as most labels spell it. Single
/// letters keep their case.
pub(super) fn index(labels: &[String], origin: &Path, reading: &Reading) -> Result<(Vec<u32>, Vec<String>)> {
    let mut counts = BTreeMap::<&str, usize>::new();
    labels.iter().for_each(|label| *counts.entry(label).or_default() += 1);
    let mut spellings = BTreeMap::<_, Vec<&str>>::new();
    counts.keys().for_each(|name| spellings.entry(key(name)).or_default().push(name));

    let mut classes: Vec<_> = spellings.into_values().collect();
    for names in classes.iter_mut().filter(|names| names.len() > 1) {
        names.sort_by_key(|name| Reverse(counts[name]));
        if names.iter().any(|name| composed(name) != composed(names[0])) {
            reading.note(format_args!("the labels {names:?} are read as one class"));
        }
    }
    classes.sort();
    if classes.iter().all(|names| names[0].parse::<i64>().is_ok()) {
        classes.sort_by_key(|names| names[0].parse::<i64>().ok());
    }
    let places: HashMap<_, _> = classes
        .iter()
        .zip(0..)
        .flat_map(|(names, index)| names.iter().map(move |&name| (name, index)))
        .collect();
    let classes: Vec<String> = classes.iter().map(|names| names[0].into()).collect();
    check_measurements(&classes, origin, reading)?;
    note_doubtful(&classes, origin, reading);
    Ok((labels.iter().map(|label| places[&**label]).collect(), classes))
}

/// Numbers the classes of a held-out split as the `known` ones are numbered. Others follow those.
pub(super) fn renumber(labels: &mut [u32], classes: &[String], mut known: Vec<String>) -> Vec<String> {
    let mut places: HashMap<_, _> = known.iter().map(|name| key(name)).zip(0..).collect();
    let place = |name: &String| {
        *places.entry(key(name)).or_insert_with(|| {
            known.push(name.clone());
            known.len() as u32 - 1
        })
    };
    let places: Vec<u32> = classes.iter().map(place).collect();
    labels.iter_mut().for_each(|label| *label = places[*label as usize]);
    known
}

/// What all the spellings of one class share.
pub(super) fn key(name: &str) -> String {
    let name = composed(name);
    if name.chars().count() == 1 { name } else { name.to_lowercase() }
}

/// The same for a group, whose name is often a number, and may be typed in full-width digits.
#[cfg(feature = "images")]
pub(super) fn group_key(name: &str) -> String {
    key(&unicode_normalization::UnicodeNormalization::nfkc(name).collect::<String>())
}

fn check_measurements(classes: &[String], origin: &Path, reading: &Reading) -> Result<()> {
    let numbers: Vec<f64> = classes.iter().filter_map(|name| name.replace(',', ".").parse().ok()).collect();
    if numbers.len() * 2 <= classes.len() || numbers.iter().all(|number| number.fract() == 0.0) {
        return Ok(());
    }
    let found = format!("{}: the labels look like measurements ({})", origin.display(), name_some(classes));
    if classes.len() > MAX_GRADES && reading.label_column.is_none() {
        return Err(Error::invalid_data(format_args!(
            "{found}, not classes; if each value is a class, name their column with --label-column \
             (Loader::label_column)"
        )));
    }
    reading.note(format_args!("{found}; each value is read as a class"));
    Ok(())
}

fn note_doubtful(classes: &[String], origin: &Path, reading: &Reading) {
    let origin = origin.display();
    let all: HashSet<&str> = classes.iter().map(String::as_str).collect();
    // -1 and 1 are two classes, but beside 0 it marks a row that nobody has labelled.
    let is_doubtful =
        |name: &&String| DOUBTFUL.contains(&name.as_str()) || (*name == "-1" && all.contains("0"));
    for name in classes.iter().filter(is_doubtful) {
        reading.note(format_args!("{origin}: {name:?} is read as a class, not as a missing label"));
    }
    let is_several = |name: &&String| {
        name.split_once([';', '|', ','])
            .is_some_and(|(a, b)| all.contains(a.trim()) || all.contains(b.trim()))
    };
    if let Some(name) = classes.iter().find(is_several) {
        let advice =
            if reading.is_multi_label() { "" } else { "; --multi-label (Loader::multi_label) parts them" };
        reading.note(format_args!(
            "{origin}: {name:?} and its like are each read as one class, not as several{advice}"
        ));
    }
}
