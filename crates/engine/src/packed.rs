//! Frozen weights in the form that the kernels want, made again only when they have changed.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::call::Packed;

/// The packed weights of one model. All its programs and all threads share them, whatever their shapes.
///
/// A clone is empty, since it will serve weights that go their own way.
#[derive(Debug, Default)]
pub struct PackedWeights {
    store: RwLock<Store>,
}

/// A recipe's signature, and the form that it was packed in.
pub(crate) type Key = (u64, Arc<str>);

#[derive(Debug, Default)]
pub(crate) struct Store {
    pub entries: HashMap<Key, Entry>,
    pub packings: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Entry {
    pub packed: Packed,
    /// The weights' version when it was last known to be good. `None` while it is being packed.
    pub version: Option<u64>,
    /// Of what it was packed from, if a training program has asked.
    pub fingerprint: Option<u64>,
}

impl Store {
    pub(crate) fn is_current(&self, key: &Key, version: u64) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.version == Some(version))
    }
}

impl PackedWeights {
    /// Nothing packed yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// How often a layer's weights have been packed into it.
    pub fn packings(&self) -> u64 {
        self.read().packings
    }

    // An entry that a panic left half packed has no version, so poison means nothing here.
    pub(crate) fn read(&self) -> RwLockReadGuard<'_, Store> {
        self.store.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn write(&self) -> RwLockWriteGuard<'_, Store> {
        self.store.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Clone for PackedWeights {
    fn clone(&self) -> Self {
        Self::new()
    }
}
