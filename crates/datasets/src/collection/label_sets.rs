//! Samples that have any number of labels.

use std::sync::Arc;

use super::Collection;
use crate::{Error, Result};

/// The labels of each item of a store, in rising order.
pub(super) type LabelSets = Arc<[Box<[u32]>]>;

impl Collection {
    /// Whether a sample may have several labels, or none, as with [`Loader::multi_label`](crate::Loader::multi_label).
    pub fn is_multi_label(&self) -> bool {
        self.sets.is_some()
    }

    /// All labels of a sample, as rising indices into [`classes`](Self::classes).
    ///
    /// # Panics
    ///
    /// If there is no such sample.
    pub fn labels_of(&self, index: usize) -> &[u32] {
        match &self.sets {
            Some(sets) => &sets[self.samples[index].item],
            None => std::slice::from_ref(&self.labels[index]),
        }
    }

    /// The same samples, with these labels for each of the [`items`](Self::items) in place of its one.
    ///
    /// # Errors
    ///
    /// If there is not one set for each item, or a label has no class.
    pub fn with_label_sets(&self, sets: impl IntoIterator<Item = Vec<u32>>) -> Result<Self> {
        let given: Vec<_> = sets.into_iter().collect();
        let items = self.items().count();
        if given.len() != items {
            let cause = format_args!("got {} sets of labels for {items} items", given.len());
            return Err(Error::invalid_argument(cause));
        }
        if items > 0 && self.classes.is_empty() {
            return Err(Error::invalid_data("no sample has any label"));
        }
        let stored = self.samples.iter().map(|sample| sample.item + 1).max().unwrap_or(0);
        let mut sets = vec![Box::default(); stored];
        for (item, set) in self.items().zip(given) {
            sets[self.samples[item.start].item] = rising(set);
        }
        Ok(Self { sets: Some(sets.into()), scenes: None, ..self.clone() }.checked()?.with_rarest_labels())
    }

    /// The same samples, of which any might have had more labels. Of boxes, the classes alone are kept.
    pub(crate) fn into_multi_label(self) -> Result<Self> {
        if self.is_multi_label() {
            return Ok(Self { scenes: None, ..self });
        }
        self.with_label_sets(self.items().map(|item| vec![self.labels[item.start]]))
    }

    /// With each label replaced by its place, which all those of the samples have.
    pub(super) fn with_moved_sets(
        &self,
        sets: &LabelSets,
        places: &[Option<u32>],
        classes: Vec<String>,
    ) -> Self {
        let place = |&label: &u32| places.get(label as usize).copied().flatten();
        let sets = sets.iter().map(|set| rising(set.iter().filter_map(place).collect())).collect();
        let scenes = self.moved_scenes(places);
        Self { sets: Some(sets), scenes, classes: classes.into(), ..self.clone() }.with_rarest_labels()
    }

    /// Whatever divides or shows samples by class then gives a rare label its share.
    fn with_rarest_labels(self) -> Self {
        let counts = self.counts();
        let count = |label: &u32| counts[*label as usize];
        let commonest = (0..counts.len() as u32).max_by_key(count).unwrap_or(0);
        let rarest = |index| self.labels_of(index).iter().copied().min_by_key(count).unwrap_or(commonest);
        Self { labels: (0..self.len()).map(rarest).collect(), ..self }
    }
}

fn rising(mut labels: Vec<u32>) -> Box<[u32]> {
    labels.sort_unstable();
    labels.dedup();
    labels.into()
}
