//! A validation share for data that has none.

use std::collections::{BTreeMap, HashMap};

use rand::seq::SliceRandom;

use crate::collection::Collection;
use crate::copies::Sets;
use crate::names::name_some;
use crate::random::{Purpose, generator};
use crate::{Copies, Error, Result, Split};

/// Near copies are kept together if that leaves one part in so many of the items that were to be held out.
const USABLE: usize = 4;

impl Collection {
    /// Divides the items in two: the rest, and a `share` of each class that `seed` chooses. Both keep their order.
    ///
    /// A clip goes to one side whole. With a share above 0, a class of two or more items has some on each side;
    /// a class of one stays in the rest. Items of one [group](Self::group) stay together too, and each class then
    /// comes as near to its share as whole groups allow.
    ///
    /// # Errors
    ///
    /// If `share` is not at least 0 and below 1, or the groups leave nothing to hold out.
    pub fn hold_out(&self, share: f64, seed: u64) -> Result<(Self, Self)> {
        self.divide(&self.choose_held_out(share, seed, &Copies::default())?)
    }

    /// For each item, whether [`hold_out`](Self::hold_out) takes it if `copies` must stay together too. This
    /// collection is their `train` split.
    ///
    /// Where nearly all pictures are near copies of each other, as from a fixed camera, that would leave nothing to
    /// validate on. They are then divided all the same, with a warning in the log.
    ///
    /// # Errors
    ///
    /// As for [`hold_out`](Self::hold_out).
    pub fn choose_held_out(&self, share: f64, seed: u64, copies: &Copies) -> Result<Vec<bool>> {
        if !(0.0..1.0).contains(&share) {
            let cause = format_args!("the share to hold out must be at least 0 and below 1, not {share}");
            return Err(Error::invalid_argument(cause));
        }
        let quotas = Quotas::new(self, share);
        let mut held = quotas.choose(self.units(copies), seed);
        if copies.items() > 0 && !quotas.is_usable(&held) {
            let without = quotas.choose(self.units(&Copies::default()), seed);
            if without != held {
                log::warn!(
                    "too many samples are near copies of each other to keep them on one side, so the validation score \
                     may be too good; validate on other pictures, with --val-data"
                );
            }
            held = without;
        }

        let wanted: usize = quotas.wanted.iter().sum();
        let counts = quotas.counts(&held);
        let total: usize = counts.iter().sum();
        if total == 0 && wanted > 0 {
            return Err(Error::invalid_data(
                "no group can be held out, as each holds most of some class; give more groups, or validation data",
            ));
        }
        let lacking: Vec<_> =
            quotas.lacking(&counts).map(|class| format!("{:?}", self.classes()[class])).collect();
        if !lacking.is_empty() {
            log::warn!("no sample of {} is held out, as they are in too few groups", name_some(lacking));
        }
        if 2 * total < wanted || total > 2 * wanted {
            log::warn!("{total} samples are held out and not {wanted}, so that groups stay whole");
        }
        Ok(held)
    }

    /// The items for which `held` is false, and those for which it is true.
    ///
    /// # Errors
    ///
    /// If it has not one entry for each of the [`items`](Self::items).
    pub fn divide(&self, held: &[bool]) -> Result<(Self, Self)> {
        let items = self.items().count();
        if held.len() != items {
            return Err(Error::invalid_argument(format_args!(
                "got {} choices for {items} items",
                held.len()
            )));
        }
        let side = |wanted: bool| {
            self.select(
                self.items().zip(held).filter(|(_, held)| **held == wanted).flat_map(|(item, _)| item),
            )
        };
        Ok((side(false), side(true)))
    }

    /// The sets of items that go to one side together.
    fn units(&self, copies: &Copies) -> Vec<Vec<usize>> {
        let starts: Vec<_> = self.items().map(|item| item.start).collect();
        let mut sets = Sets::new(starts.len());
        let mut members = HashMap::new();
        for (item, &start) in starts.iter().enumerate() {
            if let Some(other) = self.group(start).and_then(|group| members.insert(group, item)) {
                sets.join(other, item);
            }
        }
        for group in copies.groups() {
            let own = group.iter().filter(|twin| matches!(twin.split, None | Some(Split::Train)));
            let items: Vec<_> = own.filter_map(|twin| starts.binary_search(&twin.sample).ok()).collect();
            items.windows(2).for_each(|pair| sets.join(pair[0], pair[1]));
        }
        sets.into_lists()
    }
}

/// How much of each class is to be held out.
struct Quotas {
    /// Each item's class.
    labels: Vec<usize>,
    sizes: Vec<usize>,
    wanted: Vec<usize>,
}

impl Quotas {
    fn new(collection: &Collection, share: f64) -> Self {
        let labels: Vec<_> =
            collection.items().map(|item| collection.labels()[item.start] as usize).collect();
        let mut sizes = vec![0; collection.classes().len()];
        labels.iter().for_each(|&label| sizes[label] += 1);
        let wanted = |&size: &usize| match size {
            0 | 1 => 0,
            _ => ((size as f64 * share).round() as usize).clamp(usize::from(share > 0.0), size - 1),
        };
        Self { labels, wanted: sizes.iter().map(wanted).collect(), sizes }
    }

    /// The held-out items of each class.
    fn counts(&self, held: &[bool]) -> Vec<usize> {
        let mut counts = vec![0; self.sizes.len()];
        self.labels.iter().zip(held).for_each(|(&label, &held)| counts[label] += usize::from(held));
        counts
    }

    /// The classes that should have some held out, and have none.
    fn lacking(&self, counts: &[usize]) -> impl Iterator<Item = usize> {
        (0..counts.len()).filter(|&class| counts[class] == 0 && self.wanted[class] > 0)
    }

    /// Whether there is enough to validate on, of most classes.
    fn is_usable(&self, held: &[bool]) -> bool {
        let counts = self.counts(held);
        let classes = self.wanted.iter().filter(|&&wanted| wanted > 0).count();
        USABLE * counts.iter().sum::<usize>() >= self.wanted.iter().sum()
            && 2 * self.lacking(&counts).count() < classes
    }

    fn choose(&self, mut units: Vec<Vec<usize>>, seed: u64) -> Vec<bool> {
        if units.len() == self.labels.len() {
            return self.choose_items(seed);
        }
        units.shuffle(&mut generator(Purpose::HoldOut, seed, 1, 0));
        let mut choice =
            Choice { quotas: self, held: vec![false; self.labels.len()], counts: vec![0; self.sizes.len()] };
        units.iter().for_each(|unit| choice.offer(unit, Choice::comes_nearer));
        // A class whose groups are all far above its share still gives the smallest.
        units.sort_by_key(Vec::len);
        units.iter().for_each(|unit| choice.offer(unit, Choice::fills_a_gap));
        choice.held
    }

    /// Stored runs rely on these draws.
    fn choose_items(&self, seed: u64) -> Vec<bool> {
        let mut classes = vec![Vec::new(); self.sizes.len()];
        self.labels.iter().enumerate().for_each(|(item, &label)| classes[label].push(item));
        let mut held = vec![false; self.labels.len()];
        for (label, items) in classes.iter_mut().enumerate() {
            items.shuffle(&mut generator(Purpose::HoldOut, seed, 0, label));
            items[..self.wanted[label]].iter().for_each(|&item| held[item] = true);
        }
        held
    }
}

/// A unit's number of items in each of its classes.
type Contents = BTreeMap<usize, usize>;

/// The units that are held out so far.
struct Choice<'a> {
    quotas: &'a Quotas,
    held: Vec<bool>,
    counts: Vec<usize>,
}

impl Choice<'_> {
    /// Takes `unit` if it `is_wanted`, and leaves each class something to train on.
    fn offer(&mut self, unit: &[usize], is_wanted: fn(&Self, &Contents) -> bool) {
        let mut contents = Contents::new();
        unit.iter().for_each(|&item| *contents.entry(self.quotas.labels[item]).or_default() += 1);
        let leaves_some =
            contents.iter().all(|(&class, count)| self.counts[class] + count < self.quotas.sizes[class]);
        if !self.held[unit[0]] && leaves_some && is_wanted(self, &contents) {
            unit.iter().for_each(|&item| self.held[item] = true);
            contents.into_iter().for_each(|(class, count)| self.counts[class] += count);
        }
    }

    /// Whether the classes' shares come nearer to those that are wanted, by the sum of their squared misses.
    fn comes_nearer(&self, contents: &Contents) -> bool {
        let Quotas { sizes, wanted, .. } = self.quotas;
        let change = |(&class, &count): (&usize, &usize)| {
            let miss = |held: usize| (held.abs_diff(wanted[class]) as f64 / sizes[class] as f64).powi(2);
            miss(self.counts[class] + count) - miss(self.counts[class])
        };
        contents.iter().map(change).sum::<f64>() < 0.0
    }

    /// Whether some class gets its first items, and none passes both its share and a half.
    fn fills_a_gap(&self, contents: &Contents) -> bool {
        let Quotas { sizes, wanted, .. } = self.quotas;
        let is_modest = |(&class, count): (&usize, &usize)| {
            self.counts[class] + count <= wanted[class].max(sizes[class].div_ceil(2))
        };
        contents.keys().any(|&class| self.counts[class] == 0 && wanted[class] > 0)
            && contents.iter().all(is_modest)
    }
}
