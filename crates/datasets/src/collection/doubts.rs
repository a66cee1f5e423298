//! Signs that a collection's classes are not what was meant.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::Collection;
use crate::formats::Reading;
use crate::names::name_some;

/// Among fewer items, many classes are no sign of anything.
const LEAST_TO_DOUBT: usize = 10;

/// `is_split` says that the samples are a training split, and not all of some data.
pub(crate) fn note_doubts(samples: &Collection, is_split: bool, reading: &Reading) {
    let counts = samples.counts();
    let items: usize = counts.iter().sum();
    let used = counts.iter().filter(|&&count| count > 0).count();
    if items >= LEAST_TO_DOUBT && used * 2 > items {
        reading.note(format_args!(
            "{items} samples have {used} different labels; are those measurements or ids, and not classes?"
        ));
    }
    if !samples.named {
        return;
    }
    if is_split && used < counts.len() {
        let empty =
            samples.classes.iter().zip(counts).filter(|(_, count)| *count == 0).map(|(class, _)| class);
        reading.note(format_args!("the train split has no sample of {}", name_some(empty)));
    }
    let mut firsts = HashMap::new();
    let mut pairs = Vec::new();
    for class in samples.classes.iter() {
        let Some(outline) = outline(class) else { continue };
        let first = *firsts.entry(outline).or_insert(class);
        if first != class {
            pairs.push(format!("{first:?} and {class:?}"));
        }
    }
    if !pairs.is_empty() {
        reading
            .note(format_args!("these look alike, but are read as different classes: {}", name_some(pairs)));
    }
}

/// A name without what slips of typing change. Numbers and single letters have none, as every mark counts in them.
fn outline(name: &str) -> Option<String> {
    let is_slip = |letter: &char| letter.is_whitespace() || "._\u{200b}\u{feff}".contains(*letter);
    let outline: String =
        name.nfkc().filter(|letter| !is_slip(letter)).flat_map(char::to_lowercase).collect();
    (outline.chars().count() > 1 && !outline.contains(char::is_numeric)).then_some(outline)
}
