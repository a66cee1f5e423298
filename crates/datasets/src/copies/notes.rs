//! What a person should know about the copies.

use std::fmt;

use fatwood_files::printable;

use super::{Copies, Twin};
use crate::Split;
use crate::names::name_some;

/// The most groups that are printed.
const SHOWN: usize = 20;

impl Copies {
    /// The number of items that have a copy.
    pub fn items(&self) -> usize {
        self.groups.iter().map(Vec::len).sum()
    }

    /// A line for each held-out split that has copies in an earlier one, and one if copies differ in their classes.
    /// Each names the first few.
    pub fn warnings(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (earlier, later) in Split::PAIRS {
            let mut pairs = Vec::new();
            for group in &self.groups {
                let Some(first) = group.iter().find(|twin| twin.split == Some(earlier)) else { continue };
                let twins = group.iter().filter(|twin| twin.split == Some(later));
                pairs.extend(twins.map(|twin| format!("{} (as {})", twin.name, first.name)));
            }
            if !pairs.is_empty() {
                lines.push(format!(
                    "the {later} split shares {} of its samples with {earlier}, as copies or near copies, so its \
                     score will be too good: {}",
                    pairs.len(),
                    name_some(pairs)
                ));
            }
        }
        let pairs: Vec<_> = self.groups.iter().filter_map(|group| disagreement(group)).collect();
        if !pairs.is_empty() {
            lines.push(format!(
                "copies or near copies have different classes in {}, so a label may be wrong: {}",
                groups(pairs.len()),
                name_some(pairs.iter().map(|[one, other]| format!(
                    "{} but {}",
                    describe(one),
                    describe(other)
                )))
            ));
        }
        lines.into_iter().map(|line| printable(line).to_string()).collect()
    }
}

fn describe(twin: &Twin) -> String {
    format!("{} is {:?}", twin.name, twin.classes.join(";"))
}

fn groups(count: usize) -> String {
    format!("{count} group{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn crosses_splits(group: &[Twin]) -> bool {
    group.iter().any(|twin| twin.split != group[0].split)
}

/// Two members whose classes differ.
pub(crate) fn disagreement(group: &[Twin]) -> Option<[&Twin; 2]> {
    let first = &group[0];
    let differs = |twin: &&Twin| {
        twin.classes.len() != first.classes.len() || twin.classes.iter().any(|it| !first.classes.contains(it))
    };
    Some([first, group.iter().find(differs)?])
}

impl fmt::Display for Copies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "copies and near copies: {} samples in {}", self.items(), groups(self.groups.len()))?;
        let mut crossing =
            self.groups.iter().filter(|group| crosses_splits(group) || disagreement(group).is_some());
        for group in crossing.by_ref().take(SHOWN) {
            let member = |twin: &Twin| match twin.split {
                Some(split) => format!("{} in {split}", describe(twin)),
                None => describe(twin),
            };
            let what = if crosses_splits(group) { "splits" } else { "classes" };
            write!(f, "\n  across {what}: {}", printable(name_some(group.iter().map(member))))?;
        }
        match crossing.count() {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more across splits or classes; --json lists all"),
        }
    }
}
