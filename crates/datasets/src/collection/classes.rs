//! What the names of classes decide.

use std::collections::HashMap;

use super::Collection;
use crate::names::{composed, lossy, name_some};
use crate::{Error, Result};

/// Words that mark a class as a digit or a letter: English, and KMNIST's syllables.
const GLYPH_WORDS: [&str; 28] = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "digit",
    "letter",
    "char",
    "character",
    "upper",
    "lower",
    "uppercase",
    "lowercase",
    "caps",
    "ki",
    "su",
    "tsu",
    "na",
    "ha",
    "ma",
    "ya",
    "re",
    "wo",
];

/// Words for what a mirror turns into something else.
const HANDED_WORDS: [&str; 4] = ["left", "right", "clockwise", "counterclockwise"];

impl Collection {
    /// The same samples, labelled by where their class's name is in `classes`, such as a trained model's.
    ///
    /// Unicode forms, and then letter case, are ignored where no name matches exactly. If the data has no names, and its labels are not
    /// all among `classes`, they are kept as indices.
    ///
    /// # Errors
    ///
    /// If a sample's class is not among `classes`.
    pub fn with_classes(&self, classes: &[String]) -> Result<Self> {
        let places = self.places_in(classes);
        let missing = self.missing(&places);
        if missing.is_empty() {
            return Ok(self.relabelled(&places, classes.into()));
        }
        if !self.named {
            return Self { classes: classes.into(), named: true, ..self.clone() }.checked();
        }
        Err(Error::invalid_data(format_args!(
            "there is no class {} among {}",
            name_some(missing.into_iter().map(|name| format!("{name:?}"))),
            name_some(classes)
        )))
    }

    /// As [`with_classes`](Self::with_classes), but classes that are not `known` follow those that are.
    pub(crate) fn with_classes_first(&self, known: &[String]) -> Self {
        let mut classes = known.to_vec();
        classes.extend(self.missing(&self.places_in(known)).into_iter().cloned());
        self.relabelled(&self.places_in(&classes), classes)
    }

    /// Where each class is in `classes`.
    pub(super) fn places_in(&self, classes: &[String]) -> Vec<Option<u32>> {
        if *self.classes == *classes {
            // Names need not differ: ImageNet has two cranes.
            return (0..).take(classes.len()).map(Some).collect();
        }
        let exact: HashMap<_, _> = classes.iter().zip(0..).collect();
        let mut places: Vec<_> = self.classes.iter().map(|name| exact.get(name).copied()).collect();
        let keys: [fn(&str) -> String; 2] = [composed, |name| composed(name).to_lowercase()];
        for key in keys {
            let mut keyed = HashMap::new();
            for (name, label) in classes.iter().zip(0..) {
                keyed.entry(key(name)).and_modify(|twice| *twice = None).or_insert(Some(label));
            }
            for (place, name) in places.iter_mut().zip(&*self.classes).filter(|(place, _)| place.is_none()) {
                // A model of version 0.1.0 has U+FFFD for the bytes of a name that are not UTF-8.
                *place = keyed.get(&key(name)).or_else(|| keyed.get(&key(&lossy(name)))).copied().flatten();
            }
        }
        places
    }

    /// The classes that have samples and no place.
    pub(super) fn missing(&self, places: &[Option<u32>]) -> Vec<&String> {
        let classes = self.classes.iter().zip(self.counts()).zip(places);
        classes
            .filter(|((_, count), place)| *count > 0 && place.is_none())
            .map(|((name, _), _)| name)
            .collect()
    }

    fn relabelled(&self, places: &[Option<u32>], classes: Vec<String>) -> Self {
        if let Some(sets) = &self.sets {
            return self.with_moved_sets(sets, places, classes);
        }
        let labels = self.labels.iter().map(|&label| places[label as usize].expect("no class is missing"));
        Self { labels: labels.collect(), classes: classes.into(), ..self.clone() }
    }

    /// Whether, going by the names, a mirrored picture keeps its class.
    pub(crate) fn may_flip(&self) -> bool {
        may_flip(&self.classes)
    }
}

fn may_flip(classes: &[String]) -> bool {
    let mut glyphs = 0;
    let mut handed = false;
    for name in classes {
        let name = name.to_lowercase();
        let words: Vec<_> =
            name.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).collect();
        handed |= words.iter().any(|word| HANDED_WORDS.contains(word));
        glyphs +=
            usize::from(words.iter().all(|word| word.chars().count() == 1 || GLYPH_WORDS.contains(word)));
    }
    !handed && glyphs * 2 < classes.len()
}

#[cfg(test)]
mod tests {
    #[test]
    fn digits_letters_and_directions_are_not_flipped() {
        let may_flip = |names: &str| super::may_flip(&names.split(',').map(String::from).collect::<Vec<_>>());
        for names in
            ["0,1,10", "A,b,space", "digit_3,Letter-Q", "Zero,one", "o,ki,su", "あ,い", "go,turn_left"]
        {
            assert!(!may_flip(names), "{names}");
        }
        for names in ["cat,dog", "T-shirt/top,Bag", "001.Albatross,002.Auk", "bright,upright", "x,ant,bee"] {
            assert!(may_flip(names), "{names}");
        }
    }
}
