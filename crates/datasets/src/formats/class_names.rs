//! From labels as text to indices.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

/// The index of each of `labels`, and the classes: in numeric order if all are integers, and otherwise in
/// code-point order.
///
/// Names that differ only in letter case are one class, spelled as most labels spell it. That does not hold for
/// single letters.
pub(super) fn index(labels: &[String]) -> (Vec<u32>, Vec<String>) {
    let key = |name: &str| if name.chars().count() == 1 { name.to_owned() } else { name.to_lowercase() };
    let mut counts = BTreeMap::<&str, usize>::new();
    labels.iter().for_each(|label| *counts.entry(label).or_default() += 1);
    let mut spellings = BTreeMap::<_, Vec<&str>>::new();
    counts.keys().for_each(|name| spellings.entry(key(name)).or_default().push(name));

    let mut classes: Vec<_> = spellings.into_values().collect();
    for names in classes.iter_mut().filter(|names| names.len() > 1) {
        names.sort_by_key(|name| Reverse(counts[name]));
        log::warn!("the labels {names:?} are read as one class");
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
    (
        labels.iter().map(|label| places[&**label]).collect(),
        classes.iter().map(|names| names[0].into()).collect(),
    )
}
