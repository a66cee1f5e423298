//! Samples that have boxes around their objects.

use std::path::PathBuf;
use std::sync::Arc;

use super::Collection;
use crate::{Bounds, Result};

/// A labelled box in a picture.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Object {
    /// In pixels of the upright picture, within which it lies.
    pub bounds: Bounds,
    /// An index into [`Collection::classes`].
    pub class: u32,
    /// Whether it is around many objects that have no boxes of their own, as COCO's `iscrowd` says.
    pub is_crowd: bool,
    /// In pixels: what COCO's `area` says of the object's outline, or else that of the box.
    pub area: f32,
}

/// What is known of a picture that has boxes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scene {
    /// The upright height and width. They are 0 if the picture is unreadable.
    pub(crate) size: [usize; 2],
    pub(crate) objects: Vec<Object>,
}

/// One for each item of a store.
pub(super) type Scenes = Arc<[Scene]>;

impl Collection {
    pub(crate) fn of_scenes(pictures: Vec<(PathBuf, Scene)>, classes: Vec<String>) -> Result<Self> {
        let (paths, scenes): (Vec<_>, Vec<_>) = pictures.into_iter().unzip();
        let sets = scenes.iter().map(|scene| scene.objects.iter().map(|object| object.class).collect());
        let labelled =
            Self::of_files(paths.into_iter().map(|path| (path, 0)), classes).with_label_sets(sets)?;
        Ok(Self { scenes: Some(scenes.into()), ..labelled })
    }

    /// Whether the labels are [boxes](Self::objects). A sample's [labels](Self::labels_of) are then their classes.
    pub fn has_boxes(&self) -> bool {
        self.scenes.is_some()
    }

    /// The boxes of a sample. A picture may have none.
    ///
    /// # Panics
    ///
    /// If there is no such sample.
    pub fn objects(&self, index: usize) -> &[Object] {
        self.scene(index).map_or(&[], |scene| &scene.objects)
    }

    /// The upright height and width of a readable picture in a collection that [has boxes](Self::has_boxes).
    ///
    /// # Panics
    ///
    /// If there is no such sample.
    pub fn picture_size(&self, index: usize) -> Option<[usize; 2]> {
        self.scene(index).map(|scene| scene.size).filter(|size| !size.contains(&0))
    }

    fn scene(&self, index: usize) -> Option<&Scene> {
        let item = self.samples[index].item;
        self.scenes.as_ref().map(|scenes| &scenes[item])
    }

    /// The scenes with each class replaced by its place, which all those of the samples have.
    pub(super) fn moved_scenes(&self, places: &[Option<u32>]) -> Option<Scenes> {
        let moved =
            |object: &Object| Some(Object { class: (*places.get(object.class as usize)?)?, ..*object });
        let scene =
            |scene: &Scene| Scene { objects: scene.objects.iter().filter_map(moved).collect(), ..*scene };
        self.scenes.as_ref().map(|scenes| scenes.iter().map(scene).collect())
    }
}
