//! Which arrays of an `.npz` file are a split's images and labels.

use super::split_names;
use crate::{Error, ErrorKind, Reason, Result, Split};

/// What the images are called and what the labels are, the surest first.
const ROLES: [&[&str]; 2] =
    [&["x", "images", "image", "imgs", "data"], &["y", "labels", "label", "targets", "target"]];

/// Keras has `x_train` and `y_train`, and MedMNIST `train_images` and `train_labels`.
pub(super) struct ArrayNames {
    names: Vec<String>,
}

impl ArrayNames {
    pub(super) fn new(names: Vec<String>) -> Self {
        Self { names }
    }

    /// The array whose name is one of `roles`, with the word of `split` if there is one.
    fn find(&self, split: Option<Split>, roles: &[&str]) -> Option<&String> {
        let fits = |name: &&String, role: &str| {
            let mut words = split_names::words(name);
            let Some(at) = words.iter().position(|word| word == role) else { return false };
            words.remove(at);
            match &words[..] {
                [] => split.is_none(),
                [word] => split.is_some() && split_names::mentioned_in(word) == split,
                _ => false,
            }
        };
        // Of `x_dev` and `x_val`, the usual name wins.
        let is_unusual = |name: &&String| split_names::Mention::find(name).map(|mention| mention.doubt());
        roles.iter().find_map(|role| self.names.iter().filter(|name| fits(name, role)).min_by_key(is_unusual))
    }

    fn both(&self, split: Option<Split>) -> Option<[&String; 2]> {
        if split.is_none()
            && let [Some(images), Some(labels)] = [["images"], ["labels"]].map(|own| self.find(None, &own))
        {
            return Some([images, labels]);
        }
        Some([self.find(split, ROLES[0])?, self.find(split, ROLES[1])?])
    }

    pub(super) fn has(&self, split: Split) -> bool {
        self.both(Some(split)).is_some()
    }

    pub(super) fn has_any(&self) -> bool {
        self.both(None).is_some()
            || [Split::Train, Split::Val, Split::Test].into_iter().any(|split| self.has(split))
    }

    /// The images and labels of `split`, or else those that are named for none.
    pub(super) fn pair(&self, split: Split) -> Result<[String; 2]> {
        let own_images = self.find(Some(split), ROLES[0]);
        let pair = self.both(own_images.map(|_| split)).ok_or_else(|| {
            let held = &self.names[..self.names.len().min(8)];
            let cause = format_args!(
                "the {split} split needs the arrays x_{split} and y_{split}, {split}_images and {split}_labels, \
                 or images and labels, but the file has {held:?}"
            );
            Error::new(ErrorKind::NotFound, cause)
        })?;
        Ok(pair.map(String::clone))
    }

    /// The arrays that no split reads.
    pub(super) fn unused(&self) -> impl Iterator<Item = (&String, Reason)> {
        let splits = [Split::Train, Split::Val, Split::Test];
        let unsplit = self.both(None).filter(|_| !self.has(Split::Train));
        let used: Vec<_> =
            splits.iter().flat_map(|&split| self.both(Some(split))).chain(unsplit).flatten().collect();
        let images = splits.map(|split| self.find(Some(split), ROLES[0]));
        let reason =
            move |name| if images.contains(&Some(name)) { Reason::Unlabelled } else { Reason::Unused };
        self.names.iter().filter(move |name| !used.contains(name)).map(move |name| (name, reason(name)))
    }
}
