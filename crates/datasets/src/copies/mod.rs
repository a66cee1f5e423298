//! Copies and near copies: pictures that were saved again or resized, and neighbouring frames.

mod align;
mod look;
mod notes;
mod print;
mod search;
mod sets;

use std::collections::HashMap;
use std::sync::OnceLock;

pub(crate) use self::notes::{crosses_splits, disagreement};
use self::print::Print;
pub(crate) use self::sets::Sets;
use crate::collection::workers;
use crate::{Collection, Error, Result, Split, Splits, Survey};

/// Items that are read between two reports of the progress.
const ITEMS_PER_REPORT: usize = 512;

/// The items of a dataset that are copies or near copies of each other. [`Splits::copies`] finds them.
///
/// It prints as a line that counts them, and one for each of the first groups that cross splits or classes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Copies {
    groups: Vec<Vec<Twin>>,
}

/// A picture or a clip that has a copy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Twin {
    /// `None` only in the [`Info`](crate::Info) of data that has no splits.
    pub split: Option<Split>,
    /// Its first sample, in that split.
    pub sample: usize,
    /// Its [name](Collection::name).
    pub name: String,
    /// The names of its classes.
    pub classes: Vec<String>,
}

/// A split, or all of some data.
pub(crate) type Part<'a> = (Option<Split>, &'a Collection);

impl Copies {
    /// Each set of items that are linked by being copies, also by way of others, as a clip's frames are. Sets and their
    /// members are in the order of the data.
    pub fn groups(&self) -> &[Vec<Twin>] {
        &self.groups
    }

    /// Reads every sample once, and so also surveys each part.
    pub(crate) fn find<E: From<Error>>(
        parts: &[Part],
        threads: usize,
        mut progress: impl FnMut(usize, usize) -> Result<(), E>,
    ) -> Result<(Self, Vec<Survey>), E> {
        let pool = workers(threads)?;
        let total = parts.iter().map(|(_, collection)| collection.items().count()).sum();
        let mut done = 0;
        let mut prints = Vec::new();
        let mut surveys = Vec::new();
        for (_, collection) in parts {
            let start = prints.len();
            prints.resize_with(start + collection.len(), OnceLock::new);
            let mut survey = Survey::default();
            for items in collection.items().collect::<Vec<_>>().chunks(ITEMS_PER_REPORT) {
                progress(done, total)?;
                survey = survey.joined(pool.install(|| collection.take_prints(items, &prints[start..])));
                done += items.len();
            }
            surveys.push(survey);
        }
        let copies = pool.install(|| Self::among(parts, &prints));
        progress(done, total)?;
        Ok((copies, surveys))
    }

    /// `prints` are those of the samples of all `parts`, in order.
    fn among(parts: &[Part], prints: &[OnceLock<Print>]) -> Self {
        let mut items = Vec::new();
        let mut prints = prints.iter();
        let mut owners = Vec::new();
        for &(split, collection) in parts {
            for samples in collection.items() {
                let own = prints.by_ref().take(samples.len()).filter_map(OnceLock::get);
                owners.extend(own.map(|print| (items.len(), print)));
                items.push((split, collection, samples.start));
            }
        }

        let mut sets = Sets::new(items.len());
        let mut originals = HashMap::new();
        let mut looks = Vec::new();
        for (item, print) in owners {
            match originals.insert(print.checksum, item) {
                Some(original) => sets.join(original, item),
                None => looks.extend(print.look.as_deref().map(|look| (item, look))),
            }
        }
        search::join_near_copies(&looks, &mut sets);

        let twin = |item: usize| {
            let (split, collection, sample) = items[item];
            let class = |&label: &u32| collection.classes()[label as usize].clone();
            let classes = collection.labels_of(sample).iter().map(class).collect();
            Twin { split, sample, name: collection.name(sample), classes }
        };
        let lists = sets.into_lists().into_iter().filter(|list| list.len() > 1);
        Self { groups: lists.map(|list| list.into_iter().map(twin).collect()).collect() }
    }
}

impl Splits {
    /// Finds the copies within and between the splits. An unreadable sample has none.
    ///
    /// Every sample is decoded, and about 2 KB of each is held. The result does not depend on the threads.
    ///
    /// # Errors
    ///
    /// If no threads can be started.
    pub fn copies(&self) -> Result<Copies> {
        self.copies_with(0, |_, _| Ok(()))
    }

    /// [`copies`](Self::copies) on so many `threads`, or with 0 on all cores. It tells `progress` how many items of
    /// how many have been read.
    ///
    /// # Errors
    ///
    /// Also the first that `progress` returns.
    pub fn copies_with<E: From<Error>>(
        &self,
        threads: usize,
        progress: impl FnMut(usize, usize) -> Result<(), E>,
    ) -> Result<Copies, E> {
        let parts: Vec<_> = self.all().map(|(split, collection)| (Some(split), collection)).collect();
        Ok(Copies::find(&parts, threads, progress)?.0)
    }
}
