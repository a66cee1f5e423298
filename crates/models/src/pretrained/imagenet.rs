//! The names of ImageNet's classes. `crates/models/make_names.py` wrote both lists.

use std::io::{BufRead, BufReader};

use flate2::read::GzDecoder;

/// A line for each class of ImageNet-1k: its WordNet ID, a space and its name.
const THOUSAND: &str = include_str!("imagenet.txt");
/// A line for each class of the larger sets, in the order of their IDs: the letters of its sets, a space and its name.
const ALL: &[u8] = include_bytes!("imagenet-21k.txt.gz");
/// The number of classes in each larger set, and the letters that make it up, one after the other.
const SETS: [(usize, &str); 5] = [(11_221, "m"), (11_821, "t"), (21_841, "f"), (21_842, "kr"), (21_843, "g")];

pub(crate) fn thousand() -> impl Iterator<Item = (&'static str, &'static str)> {
    THOUSAND.lines().filter_map(|line| line.split_once(' '))
}

/// The names in the set that has so many classes, by which timm tells them apart; none if there is no such set.
pub(crate) fn names(classes: usize) -> Vec<String> {
    if classes == 1000 {
        return thousand().map(|(_, name)| name.into()).collect();
    }
    let Some((_, letters)) = SETS.into_iter().find(|&(count, _)| count == classes) else { return Vec::new() };
    let lines: Vec<_> = BufReader::new(GzDecoder::new(ALL)).lines().map_while(Result::ok).collect();
    let all = lines.iter().filter_map(|line| line.split_once(' '));
    let with = |letter| all.clone().filter(move |(sets, _)| sets.contains(letter));
    letters.chars().flat_map(with).map(|(_, name)| name.into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_set_has_a_name_for_each_class() {
        for (count, _) in SETS {
            assert_eq!(names(count).len(), count);
        }
        assert_eq!(names(21_843)[0], "organism, being");
        assert_eq!(names(21_842)[..1000], names(1000));
        assert!(names(999).is_empty());
    }
}
