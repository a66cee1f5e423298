use std::iter::{Chain, Flatten};
use std::{array, vec};

use ndarray::ArrayViewD;

/// So many entries need no allocation.
const INLINE: usize = 4;

/// A few things in order, each under a name: the inputs, outputs or targets of a model that has several.
#[derive(Clone, Debug)]
pub struct Named<'a, T> {
    few: [Option<(&'a str, T)>; INLINE],
    more: Vec<(&'a str, T)>,
}

/// A model's inputs, its outputs or their gradients. The empty name stands for its first input or output.
pub type NamedArrays<'a> = Named<'a, ArrayViewD<'a, f32>>;

impl<'a, T> Named<'a, T> {
    /// No entries.
    pub fn new() -> Self {
        Self { few: Default::default(), more: Vec::new() }
    }

    /// Appends an entry.
    pub fn push(&mut self, name: &'a str, value: T) {
        match self.few.iter_mut().find(|entry| entry.is_none()) {
            Some(free) => *free = Some((name, value)),
            None => self.more.push((name, value)),
        }
    }

    /// The first entry with this name.
    pub fn get(&self, name: &str) -> Option<&T> {
        self.iter().find(|&(own, _)| own == name).map(|(_, value)| value)
    }

    /// The first entry, whatever its name.
    pub fn first(&self) -> Option<&T> {
        self.iter().next().map(|(_, value)| value)
    }

    /// Each entry with its name.
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, &T)> + Clone {
        self.few.iter().flatten().chain(&self.more).map(|(name, value)| (*name, value))
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.iter().count()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.few[0].is_none()
    }
}

impl<T> Default for Named<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a, T> FromIterator<(&'a str, T)> for Named<'a, T> {
    fn from_iter<I: IntoIterator<Item = (&'a str, T)>>(entries: I) -> Self {
        let mut named = Self::new();
        entries.into_iter().for_each(|(name, value)| named.push(name, value));
        named
    }
}

impl<'a, T, const N: usize> From<[(&'a str, T); N]> for Named<'a, T> {
    fn from(entries: [(&'a str, T); N]) -> Self {
        entries.into_iter().collect()
    }
}

impl<'a, T> IntoIterator for Named<'a, T> {
    type Item = (&'a str, T);
    type IntoIter = Chain<Flatten<array::IntoIter<Option<Self::Item>, INLINE>>, vec::IntoIter<Self::Item>>;

    fn into_iter(self) -> Self::IntoIter {
        self.few.into_iter().flatten().chain(self.more)
    }
}
