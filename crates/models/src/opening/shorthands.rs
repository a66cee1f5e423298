//! The usual ways to open each kind of model.

use std::path::Path;

use fatwood_hub::Hub;

use crate::Architecture;
use crate::classifier::Classifier;
use crate::detector::Detector;
use crate::embedding::Embedder;
use crate::error::Error;
use crate::words::TextEmbedder;

impl Classifier {
    /// Opens `hf:owner/name[@revision]`, a run folder, a folder that timm or transformers saved or, with the feature
    /// `onnx`, an `.onnx` file that holds its preprocessing. [`open`](crate::open) takes more.
    ///
    /// A Hugging Face model is downloaded once, into the cache that Python uses.
    pub fn open(model: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with(model, &Hub::new())
    }

    /// [`Classifier::open`] with this hub's cache, endpoint and progress callback.
    pub fn open_with(model: impl AsRef<Path>, hub: &Hub) -> Result<Self, Error> {
        crate::open(model.as_ref()).hub(hub.clone()).build()
    }

    /// [`Classifier::open`] for a model of an [architecture of your own](Architecture::new), whose layers no file holds.
    pub fn open_as(model: impl AsRef<Path>, architecture: Architecture) -> Result<Self, Error> {
        Self::open_as_with(model, architecture, &Hub::new())
    }

    /// [`Classifier::open_as`] with this hub's cache, endpoint and progress callback.
    pub fn open_as_with(
        model: impl AsRef<Path>,
        architecture: Architecture,
        hub: &Hub,
    ) -> Result<Self, Error> {
        crate::open(model.as_ref()).own_architecture(architecture).hub(hub.clone()).build()
    }
}

impl Detector {
    /// Opens a run folder, a DETR as `hf:owner/name[@revision]` or as a folder that transformers saved or, with the feature `onnx`, a
    /// file that Ultralytics or [`Detector::export`] wrote. [`Open::predictor`](crate::Open::predictor) takes more.
    pub fn open(model: impl AsRef<Path>) -> Result<Self, Error> {
        crate::open(model.as_ref()).predictor()?.try_into()
    }
}

impl Embedder {
    /// Opens whatever [`Classifier::open`] does.
    pub fn open(model: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with(model, &Hub::new())
    }

    /// [`Embedder::open`] with this hub's cache, endpoint and progress callback.
    pub fn open_with(model: impl AsRef<Path>, hub: &Hub) -> Result<Self, Error> {
        Self::new(Classifier::open_with(model, hub)?)
    }
}

impl TextEmbedder {
    /// Opens `hf:owner/name[@revision]`, or a folder that transformers saved with its tokenizer.
    pub fn open(model: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with(model, &Hub::new())
    }

    /// [`TextEmbedder::open`] with this hub's cache, endpoint and progress callback.
    pub fn open_with(model: impl AsRef<Path>, hub: &Hub) -> Result<Self, Error> {
        crate::open(model.as_ref()).hub(hub.clone()).text_embedder()
    }
}
