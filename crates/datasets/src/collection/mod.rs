//! Labelled pictures that are read when they are needed.

mod classes;
mod doubts;
mod fingerprint;
mod gather;
mod groups;
mod label_sets;
mod objects;
mod overlap;
#[cfg(feature = "parquet")]
mod packed;
mod splits;
mod store;
mod survey;

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use ndarray::{ArrayD, Axis};

pub(crate) use self::doubts::note_doubts;
pub(crate) use self::groups::shared_groups;
pub use self::objects::Object;
pub(crate) use self::objects::Scene;
pub(crate) use self::overlap::note_overlap;
#[cfg(feature = "parquet")]
pub(crate) use self::packed::Packer;
pub use self::splits::Splits;
pub(crate) use self::store::{Sample, Store};
pub use self::survey::Survey;
pub(crate) use self::survey::workers;
pub(crate) use crate::grouping::{Grouping, Pattern};
use crate::{Account, Dataset, Error, Frame, Images, Layout, Result};

/// The most classes that labels alone may imply. A larger label is far more likely an id or a damaged value.
const MAX_CLASSES: usize = 100_000;

/// Labelled samples in files or arrays. [`Loader::open`](crate::Loader::open) gives one for each split.
///
/// A *sample* is one picture. An *item* is what has a label: a picture, or a video clip, which is several
/// neighbouring samples. Clones and parts share the pixels.
#[derive(Clone)]
pub struct Collection {
    pub(crate) store: Arc<Store>,
    pub(crate) samples: Arc<[Sample]>,
    labels: Arc<[u32]>,
    /// They overrule `labels`.
    sets: Option<label_sets::LabelSets>,
    /// The boxes, of which `sets` then has the classes.
    scenes: Option<objects::Scenes>,
    groups: Option<groups::Groups>,
    classes: Arc<[String]>,
    /// Whether `classes` came with the data, and are not just the labels written out.
    named: bool,
    pub(crate) account: Arc<Account>,
}

impl Collection {
    /// Pictures and clips, each with an index into `classes`. A clip gives `frames_per_clip` samples.
    ///
    /// # Errors
    ///
    /// If a label has no class.
    pub fn from_files(
        files: impl IntoIterator<Item = (PathBuf, u32)>,
        classes: Vec<String>,
        frames_per_clip: usize,
    ) -> Result<Self> {
        Self::of_files(files, classes).with_frames_per_clip(frames_per_clip.max(1)).checked()
    }

    /// Arrays in memory. Without names, each class is called by its label.
    ///
    /// # Errors
    ///
    /// If a label has no class, or is 100,000 or more.
    pub fn from_dataset(mut dataset: Dataset) -> Result<Self> {
        if dataset.images.shape().len() == 4 {
            dataset = dataset.into_layout(Layout::PyTorch)?;
        }
        // The fields are public, so they may have been changed since they were paired.
        let Dataset { images, labels, .. } = Dataset::new(dataset.images, dataset.labels)?;
        Self::new(Store::Arrays(images), labels.to_vec(), dataset.classes).checked()
    }

    pub(crate) fn of_files(files: impl IntoIterator<Item = (PathBuf, u32)>, classes: Vec<String>) -> Self {
        let (paths, labels) = files.into_iter().unzip();
        Self::new(Store::Files(paths), labels, classes)
    }

    /// One sample for each item of `store`.
    pub(crate) fn new(store: Store, labels: Vec<u32>, classes: Vec<String>) -> Self {
        Self::of_items(store, 0..labels.len(), labels, classes)
    }

    /// One sample for each of these `items` of `store`.
    pub(crate) fn of_items(
        store: Store,
        items: impl Iterator<Item = usize>,
        labels: Vec<u32>,
        classes: Vec<String>,
    ) -> Self {
        let named = !classes.is_empty();
        let implied = labels.iter().max().map_or(0, |&label| (label as usize).min(MAX_CLASSES - 1) + 1);
        let classes =
            if named { classes.into() } else { (0..implied).map(|label| label.to_string()).collect() };
        let samples = items.map(Sample::whole).collect();
        Self {
            store: store.into(),
            samples,
            labels: labels.into(),
            sets: None,
            scenes: None,
            groups: None,
            classes,
            named,
            account: Arc::default(),
        }
    }

    pub(crate) fn checked(self) -> Result<Self> {
        let largest = |index| Some((index, *self.labels_of(index).last()?));
        let is_stray = |&(_, label): &(usize, u32)| label as usize >= self.classes.len();
        let Some((index, label)) = (0..self.len()).filter_map(largest).find(is_stray) else {
            return Ok(self);
        };
        let limit = if self.named { "are" } else { "may be at most" };
        Err(Error::invalid_data(format_args!(
            "{} has the label {label}, but there {limit} {} classes, counted from 0",
            self.name(index),
            self.classes.len()
        )))
    }

    /// Turns each clip, so far one sample, into `frames`.
    pub(crate) fn with_frames_per_clip(self, frames: usize) -> Self {
        let expand = |(&sample, &label): (&Sample, &u32)| {
            let of = if self.store.is_clip(sample.item) { frames } else { 1 } as u32;
            (0..of).map(move |frame| (Sample { frame, of, ..sample }, label))
        };
        let (samples, labels): (Vec<_>, Vec<_>) =
            self.samples.iter().zip(&*self.labels).flat_map(expand).unzip();
        Self { samples: samples.into(), labels: labels.into(), ..self }
    }

    /// The number of samples.
    pub fn len(&self) -> usize {
        self.samples.len()
    }

    /// Whether there are no samples.
    pub fn is_empty(&self) -> bool {
        self.samples.is_empty()
    }

    /// The class of each sample, as an index into [`classes`](Self::classes).
    ///
    /// Where samples have [several](Self::labels_of), this is the rarest of each, and the commonest class for one that
    /// has none. That serves only to divide them fairly.
    pub fn labels(&self) -> &[u32] {
        &self.labels
    }

    /// The name of each class. Where the data has none, they are `0`, `1` and so on.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// Whether the names of the classes came with the data.
    pub fn has_class_names(&self) -> bool {
        self.named
    }

    /// What the [`Loader`](crate::Loader) left out of the whole dataset, and what it guessed.
    pub fn account(&self) -> &Account {
        &self.account
    }

    /// The samples of each item, in order: one for a picture, several for a clip.
    pub fn items(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        self.samples.chunk_by(|a, b| a.item == b.item).scan(0, |end, samples| {
            *end += samples.len();
            Some(*end - samples.len()..*end)
        })
    }

    /// The number of items in each class or, if it [has boxes](Self::has_boxes), of those.
    pub fn counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.classes.len()];
        for item in self.items() {
            if self.has_boxes() {
                self.objects(item.start).iter().for_each(|object| counts[object.class as usize] += 1);
            } else {
                self.labels_of(item.start).iter().for_each(|&label| counts[label as usize] += 1);
            }
        }
        counts
    }

    /// Where a sample is from, for people: its file's path, or its row.
    ///
    /// # Panics
    ///
    /// If there is no such sample.
    pub fn name(&self, index: usize) -> String {
        self.store.name(self.samples[index].item)
    }

    /// The arrays behind the samples, unless they are in files. A part of a collection has all of the whole's,
    /// so this tells the samples' shape and type, not their number.
    pub fn arrays(&self) -> Option<&Images> {
        match &*self.store {
            Store::Arrays(images) => Some(images),
            _ => None,
        }
    }

    /// Reads one sample. Floats are stretched over 0 to 255, which suits only for showing them.
    ///
    /// # Errors
    ///
    /// If its file is unreadable, or its array is not a picture of 1 or 3 channels.
    ///
    /// # Panics
    ///
    /// If there is no such sample.
    pub fn frame(&self, index: usize) -> Result<Frame> {
        let mut only = None;
        self.read(index..index + 1, |_, frame| {
            only = Some(frame);
            Ok(())
        })?;
        Ok(only.expect("a sample is read or refused"))
    }

    /// Reads `samples`, which are all of one item, and hands each to `visit` with its index.
    pub(crate) fn read(
        &self,
        mut samples: Range<usize>,
        mut visit: impl FnMut(usize, Frame) -> Result<()>,
    ) -> Result<()> {
        self.store.read(&self.samples[samples.clone()], &mut |frame| {
            visit(samples.next().expect("one frame for each"), frame)
        })
    }

    /// The samples at `indices`, in that order.
    ///
    /// # Panics
    ///
    /// If there is no such sample.
    #[must_use]
    pub fn select(&self, indices: impl IntoIterator<Item = usize>) -> Self {
        let (samples, labels): (Vec<_>, Vec<_>) =
            indices.into_iter().map(|index| (self.samples[index], self.labels[index])).unzip();
        Self { samples: samples.into(), labels: labels.into(), ..self.clone() }
    }
}

impl fmt::Debug for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collection").field("len", &self.len()).field("classes", &self.classes).finish()
    }
}

/// The values of one item of a collection's arrays.
pub(crate) fn row<T>(images: &ArrayD<T>, item: usize) -> &[T] {
    images.index_axis(Axis(0), item).to_slice().expect("a collection's arrays are in row order")
}
