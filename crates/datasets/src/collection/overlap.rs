//! Finding files that are in two splits, under one name or as copies.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use rayon::prelude::*;

use super::{Collection, Store};
use crate::Split;
use crate::formats::Reading;
use crate::names::{name_some, text_of};

/// So much from the middle of a file tells it from nearly all others of its length.
const PROBE_BYTES: u64 = 4096;

/// Files that may have the same bytes, in the order of their splits.
type Group<'a> = Vec<(Split, &'a Path)>;

/// Notes the held-out files that have the same bytes as one of an earlier split. `splits` are in order.
pub(crate) fn note_overlap(splits: &[(Split, &Collection)], reading: &Reading) {
    let mut all = Group::new();
    for (split, collection) in splits {
        if let Store::Files(paths) = &*collection.store {
            all.extend(collection.items().map(|item| (*split, &*paths[collection.samples[item.start].item])));
        }
    }
    // Each test costs more than the one before, and has fewer files left to look at.
    let groups = refine(vec![all], |file| Ok(file.metadata()?.len()));
    let groups = refine(groups, |file| checksum(file, PROBE_BYTES));
    let groups = refine(groups, |file| checksum(file, u64::MAX));

    for (earlier, later) in Split::PAIRS {
        let mut pairs = Vec::new();
        for group in groups.iter().filter(|group| group[0].0 == earlier) {
            pairs.extend(
                group.iter().filter(|(split, _)| *split == later).map(|(_, file)| (*file, group[0].1)),
            );
        }
        pairs.sort();
        let describe = |&(file, first): &(&Path, &Path)| match file == first {
            true => text_of(file),
            false => format!("{} (as {})", text_of(file), text_of(first)),
        };
        if !pairs.is_empty() {
            reading.note(format_args!(
                "the {later} split shares {} of its files with {earlier}, so its score will be too good: {}",
                pairs.len(),
                name_some(pairs.iter().map(describe))
            ));
        }
    }
}

/// Divides each group by `key`, and keeps the parts that span several splits. Unreadable files are left out.
fn refine<'a, K: Hash + Eq + Send>(
    groups: Vec<Group<'a>>,
    key: impl Fn(&Path) -> io::Result<K> + Sync,
) -> Vec<Group<'a>> {
    let spans_splits = |group: &Group| group.first().map(|file| file.0) != group.last().map(|file| file.0);
    let divide = |group: Group<'a>| {
        let keyed: Vec<_> =
            group.into_par_iter().filter_map(|file| Some((key(file.1).ok()?, file))).collect();
        let mut parts = HashMap::<_, Group>::new();
        keyed.into_iter().for_each(|(key, file)| parts.entry(key).or_default().push(file));
        parts.into_values().filter(spans_splits)
    };
    groups.into_par_iter().filter(spans_splits).flat_map_iter(divide).collect()
}

/// Of up to `most` bytes from the middle.
fn checksum(path: &Path, most: u64) -> io::Result<u64> {
    let mut file = fatwood_files::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most) / 2))?;
    let mut reader = BufReader::new(file.take(most));
    let mut hasher = DefaultHasher::new();
    while let bytes @ [_, ..] = reader.fill_buf()? {
        hasher.write(bytes);
        let len = bytes.len();
        reader.consume(len);
    }
    Ok(hasher.finish())
}
