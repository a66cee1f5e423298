//! Which split each Parquet file of a folder belongs to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::formats::folder::name_of;
use crate::formats::{Reading, split_names};
use crate::names::{name_some, text_of};
use crate::{Error, Reason, Result, Split};

/// The shards of each split, by the split's own name. The only key is `None` if there are no splits.
pub(super) type Shards = BTreeMap<Option<Split>, BTreeMap<String, Vec<PathBuf>>>;

/// Sorts `files`, which are under `root`.
pub(super) fn arrange(root: &Path, files: Vec<PathBuf>, reading: &Reading) -> Result<Shards> {
    let folder_of =
        |file: &PathBuf| file.parent().and_then(|folder| folder.strip_prefix(root).ok()).map(PathBuf::from);
    let folders: BTreeSet<_> = files.iter().filter_map(folder_of).collect();
    let is_split = |folder: &Path| split_names::mentioned_in(&name_of(folder)).is_some();
    let mut named = BTreeMap::<String, Vec<PathBuf>>::new();
    let mut configurations = BTreeSet::new();
    for file in files {
        let folder = folder_of(&file).unwrap_or_default();
        let own = split_name(&file);
        let has_own = split_names::mentioned_in(&own).is_some();
        // `CONFIG/extra/0000.parquet` is a split if `CONFIG/train` is beside it.
        let is_beside_split =
            || folders.iter().any(|other| other.parent() == folder.parent() && is_split(other));
        let in_split = is_split(&folder) || (!has_own && is_beside_split());
        configurations.insert(folder.parent().filter(|_| in_split).unwrap_or(&folder).to_owned());
        named.entry(if in_split && !has_own { name_of(&folder) } else { own }).or_default().push(file);
    }
    if configurations.len() > 1 {
        let names = name_some(configurations.iter().map(|folder| folder.display()));
        return Err(Error::invalid_data(format_args!(
            "holds several datasets ({names}); give the path of one"
        )));
    }

    let splits = split_names::assign(&named.keys().collect::<Vec<_>>());
    let has_splits = splits.iter().any(Option::is_some);
    let mut shards = Shards::new();
    for ((name, files), split) in named.into_iter().zip(splits) {
        if split.is_some() == has_splits {
            shards.entry(split).or_default().insert(name, files);
        } else {
            files.iter().for_each(|file| reading.excuse(file, Reason::UnknownSplit));
        }
    }
    for names in shards.values().filter(|names| names.len() > 1) {
        reading.note(format_args!("{}: {} are read as one split", text_of(root), name_some(names.keys())));
    }
    Ok(shards)
}

/// A file's name without its extension and its number: `test_ood` of `test_ood-00000-of-00002-1a2b.parquet`.
fn split_name(file: &Path) -> String {
    let stem = text_of(file.file_stem().unwrap_or_default());
    let numbered =
        stem.rsplit_once("-of-").filter(|_| stated_count(file).is_some()).map_or(&*stem, |(start, _)| start);
    numbered.trim_end_matches(|c: char| c.is_ascii_digit() || "-_. ".contains(c)).into()
}

/// The 2 of `train-00000-of-00002.parquet`.
fn stated_count(file: &Path) -> Option<usize> {
    name_of(file).rsplit_once("-of-")?.1.split(['-', '.']).next()?.parse().ok()
}

/// Compares the number of shards with that in their names.
pub(super) fn require_all(files: &[PathBuf]) -> Result<()> {
    match stated_count(&files[0]) {
        Some(stated) if stated != files.len() => Err(Error::invalid_data(format_args!(
            "{} is one of {stated} shards, but there are {}; give one file's path to read it alone",
            name_of(&files[0]),
            files.len()
        ))),
        _ => Ok(()),
    }
}
