//! The way in to [`Collection`]s.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::{Loader, Opened};
use crate::collection::{Grouping, Pattern, note_doubts, note_overlap, shared_groups};
use crate::formats::Content;
use crate::{Collection, Copies, Error, Info, Result, Split, Splits};

const DEFAULT_FRAMES_PER_CLIP: usize = 8;
const MAX_FRAMES_PER_CLIP: usize = 1024;

impl Loader {
    /// How many evenly spaced frames stand for a video clip, from 1 to 1024. The default is 8.
    pub fn frames_per_clip(mut self, frames: usize) -> Self {
        self.frames_per_clip = Some(frames);
        self
    }

    /// Whether a sample has [any number of labels](Collection::labels_of). By default it has one.
    ///
    /// A table then has a list in a cell, such as `cat;dog`, or a column of 0 and 1 for each label, and
    /// [`label_column`](Self::label_column) may name several columns between commas. An empty cell means none.
    pub fn multi_label(mut self, multi_label: bool) -> Self {
        self.multi_label = multi_label;
        self
    }

    /// Whether the labels must be [boxes](Collection::objects), or must not be.
    ///
    /// By default they are if the data has any in COCO JSON, YOLO text or Pascal VOC, unless it also has a table of labels
    /// or a folder for each class. With [`multi_label`](Self::multi_label) only the boxes' classes are kept.
    pub fn boxes(mut self, boxes: bool) -> Self {
        self.boxes = Some(boxes);
        self
    }

    /// The column of a list of files, or of Parquet, that names each sample's [group](Collection::group), such as its
    /// patient or its video. It is named as a [`label_column`](Self::label_column) is, and replaces a pattern.
    pub fn group_column(mut self, column: impl Into<String>) -> Self {
        self.grouping = Some(Ok(Grouping::Column(column.into())));
        self
    }

    /// A regular expression that finds each sample's [group](Collection::group) in its file's name. It replaces a column.
    ///
    /// The group is what its parentheses capture, or else all that it matches: `^([^_]+)_` takes `p7` from `p7_left.jpg`.
    /// One with a `/` in it is matched against the path below the dataset's folder.
    pub fn group_pattern(mut self, pattern: impl AsRef<str>) -> Self {
        self.grouping = Some(Pattern::new(pattern.as_ref()).map(Grouping::Pattern));
        self
    }

    /// Whether copies are looked for, as they are by default. [`info`](Self::info) finds all that [`Splits::copies`]
    /// does. [`open`](Self::open) decodes nothing, and notes the files that have the same bytes in two splits.
    pub fn compare_samples(mut self, compare: bool) -> Self {
        self.skip_comparing = !compare;
        self
    }

    /// Opens every split that the data has, with one list of classes. No picture is decoded yet.
    ///
    /// Data without splits is all `train`.
    ///
    /// # Errors
    ///
    /// As for [`load`](Self::load), or if a held-out split has a class that `train` lacks.
    pub fn open(&self, name_or_path: impl AsRef<Path>) -> Result<Splits> {
        let path = name_or_path.as_ref();
        let opened = self.find(path)?;
        let held_out = |split| opened.data.has(split)?.then(|| self.collect(&opened, split)).transpose();
        let train = self.collect(&opened, Split::Train)?;
        let splits = Splits::new(train, held_out(Split::Val)?, held_out(Split::Test)?, &opened.reading);
        if let Some(splits) = splits.as_ref().ok().filter(|_| !self.skip_comparing) {
            note_overlap(&splits.all().collect::<Vec<_>>(), &opened.reading);
        }
        // The account may say why `train` lacks a class.
        let account = Arc::new(opened.close());
        let mut splits = splits.map_err(|error| error.at(path.display()))?;
        for collection in [&mut splits.train].into_iter().chain(&mut splits.val).chain(&mut splits.test) {
            collection.account = account.clone();
        }
        Ok(splits)
    }

    /// Opens `split`, or all of the data if it has no splits. No picture is decoded yet.
    ///
    /// # Errors
    ///
    /// As for [`load`](Self::load).
    pub fn open_split(&self, name_or_path: impl AsRef<Path>, split: Split) -> Result<Collection> {
        let opened = self.find(name_or_path.as_ref())?;
        let mut collection = self.collect(&opened, split)?;
        collection.account = opened.close().into();
        Ok(collection)
    }

    /// Reads every sample of every split once, and says what is there, what is unreadable and what has copies.
    ///
    /// # Errors
    ///
    /// As for [`load`](Self::load), but not for a bad picture or clip.
    pub fn info(&self, name_or_path: impl AsRef<Path>) -> Result<Info> {
        let opened = self.find(name_or_path.as_ref())?;
        let mut splits = BTreeMap::new();
        for split in [Split::Train, Split::Val, Split::Test] {
            if opened.data.has(split)? {
                splits.insert(Some(split), self.collect(&opened, split)?);
            }
        }
        if splits.is_empty() {
            splits.insert(None, self.collect(&opened, Split::Train)?);
        }
        let named: Vec<_> = splits.iter().filter_map(|(split, own)| Some(((*split)?, own))).collect();
        shared_groups(&named).into_iter().for_each(|line| opened.reading.note(line));
        let parts: Vec<_> = splits.iter().map(|(split, own)| (*split, own)).collect();
        let (copies, surveys) = match self.skip_comparing {
            true => (Copies::default(), splits.values().map(Collection::survey).collect()),
            false => Copies::find(&parts, 0, |_, _| Ok::<_, Error>(()))?,
        };
        copies.warnings().into_iter().for_each(|line| opened.reading.note(line));
        let account = opened.close();
        let surveyed = |((split, mut collection), survey): ((_, Collection), _)| {
            collection.account = account.clone().into();
            (split, (collection, survey))
        };
        Ok(Info { splits: splits.into_iter().zip(surveys).map(surveyed).collect(), account, copies })
    }

    fn collect(&self, opened: &Opened, split: Split) -> Result<Collection> {
        let all = match opened.data.read(split)? {
            Content::Arrays(stored) => {
                let origin = stored.labels.origin.clone();
                Collection::from_dataset(opened.dataset(*stored, self.stored_layout)?)
                    .map_err(|error| error.at(origin))?
            }
            Content::Pictures(pictures) => self.sampled(pictures)?,
        };
        if self.boxes == Some(true) && !all.has_boxes() {
            let cause = "has no boxes in COCO JSON, YOLO text or Pascal VOC";
            return Err(Error::invalid_data(cause).at(opened
                .path
                .as_deref()
                .unwrap_or("the data".as_ref())
                .display()));
        }
        let all = if self.multi_label { all.into_multi_label()? } else { all };
        let all = all.grouped(opened.path.as_deref(), split, &opened.reading)?;
        if split == Split::Train {
            note_doubts(&all, opened.data.has(split)?, &opened.reading);
        }
        Ok(opened.readable(all))
    }

    pub(super) fn sampled(&self, pictures: Collection) -> Result<Collection> {
        match self.frames_per_clip.unwrap_or(DEFAULT_FRAMES_PER_CLIP) {
            frames @ 1..=MAX_FRAMES_PER_CLIP => Ok(pictures.with_frames_per_clip(frames)),
            frames => Err(Error::invalid_argument(format_args!(
                "a clip gives from 1 to {MAX_FRAMES_PER_CLIP} frames, not {frames}"
            ))),
        }
    }
}
