//! Items that belong together, such as those of one patient, slide or video.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::{Collection, Splits, Store};
use crate::formats::Reading;
use crate::grouping::Grouping;
use crate::names::{name_some, text_of};
use crate::{Error, Result, Split};

/// The group of each item of a store. An empty name is none.
pub(super) type Groups = Arc<[String]>;

impl Collection {
    /// The name of a sample's group, if [`Loader::group_column`](crate::Loader::group_column) or
    /// [`Loader::group_pattern`](crate::Loader::group_pattern) gave it one.
    ///
    /// # Panics
    ///
    /// If there is no such sample.
    pub fn group(&self, index: usize) -> Option<&str> {
        let item = self.samples[index].item;
        Some(&*self.groups.as_ref()?[item]).filter(|name| !name.is_empty())
    }

    /// The names of its groups.
    pub fn groups(&self) -> BTreeSet<&str> {
        self.items().filter_map(|item| self.group(item.start)).collect()
    }

    /// With a name for each item of the store.
    pub(crate) fn with_groups(self, names: Option<Vec<String>>) -> Self {
        Self { groups: names.map(Into::into), ..self }
    }

    /// With the groups that were asked for. A table's reader has given it those that are in a column.
    ///
    /// `root` is the dataset's path, if it has one. Only `train` must have groups.
    pub(crate) fn grouped(mut self, root: Option<&Path>, split: Split, reading: &Reading) -> Result<Self> {
        let Some(grouping) = &reading.grouping else { return Ok(self) };
        if let (Grouping::Pattern(pattern), Store::Files(paths), Some(root)) = (grouping, &*self.store, root)
        {
            let folder = if root.is_dir() { root } else { root.parent().unwrap_or(root) };
            let below = |path: &Path| {
                let parts = path.strip_prefix(folder).unwrap_or(path).iter();
                parts.map(text_of).collect::<Vec<_>>().join("/")
            };
            self.groups = Some(paths.iter().map(|path| pattern.group_of(&below(path))).collect());
        }
        let loose: Vec<_> =
            self.items().map(|item| item.start).filter(|&it| self.group(it).is_none()).collect();
        let names = || name_some(loose.iter().map(|&sample| self.name(sample)));
        let has_none = !loose.is_empty() && loose.len() == self.items().count();
        if split == Split::Train && has_none {
            let cause = match (grouping, &self.groups) {
                (Grouping::Column(name), None) => {
                    format!("has no column {name:?} for groups: only lists of files and Parquet have those")
                }
                (Grouping::Column(name), Some(_)) => format!("its column {name:?} names no group"),
                (Grouping::Pattern(_), None) => "its samples have no file names to find groups in".into(),
                (Grouping::Pattern(pattern), Some(_)) => {
                    let pattern = pattern.as_str();
                    format!("the pattern of groups, `{pattern}`, matches no name, such as {}", names())
                }
            };
            return Err(Error::invalid_argument(cause).at(root.unwrap_or("the data".as_ref()).display()));
        }
        if !loose.is_empty() && self.groups.is_some() {
            reading.note(format_args!(
                "{} samples of {split} have no group, so each is one: {}",
                loose.len(),
                names()
            ));
        } else if split == Split::Train && self.len() > 1 && self.groups().len() == self.items().count() {
            reading.note("each sample has a group of its own, so the groups keep nothing together");
        }
        Ok(self)
    }
}

impl Splits {
    /// A line for each held-out split that has groups of an earlier one.
    pub fn shared_groups(&self) -> Vec<String> {
        shared_groups(&self.all().collect::<Vec<_>>())
    }
}

pub(crate) fn shared_groups(splits: &[(Split, &Collection)]) -> Vec<String> {
    let groups =
        |wanted| splits.iter().filter(move |(split, _)| *split == wanted).flat_map(|(_, own)| own.groups());
    let line = |(earlier, later): (Split, Split)| {
        let known: HashSet<_> = groups(earlier).collect();
        let shared: Vec<_> = groups(later).filter(|group| known.contains(group)).collect();
        (!shared.is_empty()).then(|| {
            format!(
                "the {later} split shares {} of its groups with {earlier}, so its score will be too good: {}",
                shared.len(),
                name_some(shared.iter().map(|group| format!("{group:?}")))
            )
        })
    };
    Split::PAIRS.into_iter().filter_map(line).collect()
}
