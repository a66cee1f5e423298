//! Single arrays, from bytes. Nothing here knows of images, labels or splits.

pub(crate) mod content;
pub(crate) mod idx;
pub(crate) mod values;
