//! Features of pictures: what a network sees in them, before its head.

use std::path::Path;

use fatwood_nn::{Cpu, Device};
use fatwood_video_io::Frame;
use ndarray::{Array1, Array2, ArrayView4, Axis};

use crate::pictures::{Pictures, Place};
use crate::words::Words;
use crate::{Classifier, Error, ErrorKind, Inputs, Origin, Preprocess, TextEmbedder};

/// A backbone with the preprocessing that it expects. It turns each picture into a row of features.
///
/// ```no_run
/// use fatwood_models::{Embedder, Inputs};
///
/// let model = Embedder::open("hf:facebook/dinov2-small")?;
/// assert_eq!(model.embed_file("cat.jpg")?.len(), 384);
/// model.embed_all(&Inputs::new(["photos"]))?.save("features.npy")?;
/// # Ok::<(), fatwood_models::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Embedder {
    /// Its outputs are the features.
    pub(crate) backbone: Classifier,
}

/// The features of many pictures.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Embeddings {
    /// A row for each picture.
    pub features: Array2<f32>,
    /// Where each row's picture came from.
    pub origins: Vec<Origin>,
}

impl Embeddings {
    /// Writes the features as `.npy`. The file appears only when it is complete.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        fatwood_video_io::write_tracks(path, &self.features)
            .map_err(|error| Error::new(ErrorKind::Files, error))
    }
}

impl Embedder {
    /// The features are what the classifier's last layer takes or, if it is a backbone or an ONNX file that does not
    /// end in a linear layer, what it gives.
    pub fn new(classifier: Classifier) -> Result<Self, Error> {
        if classifier.labels().is_empty() {
            return Ok(Self { backbone: classifier });
        }
        #[cfg(feature = "onnx")]
        if classifier.is_headless_file()? {
            log::info!(
                "the file does not end in a linear layer of float32, so its output is taken for the features"
            );
            return Ok(Self { backbone: classifier });
        }
        let classifier = classifier.into_trainable()?;
        let network = classifier.network()?;
        let (body, _) = network.split_before(network.head().unwrap_or_default())?;
        let mut backbone = Classifier::new(body, classifier.preprocess, 0, Vec::new());
        backbone.name = classifier.name;
        backbone.card = classifier.card;
        backbone.words = classifier.words;
        Ok(Self { backbone })
    }

    /// The text tower of a CLIP or a SigLIP, on the same device. Its features can be compared with this one's.
    pub fn text_embedder(&self) -> Result<TextEmbedder, Error> {
        let words = Words::required(self.backbone.words.clone(), self.backbone.name.as_deref())?;
        Ok(words.embedder()?.with_device(self.backbone.engine.device().clone()))
    }

    /// Computes on `cpu`, instead of on all cores with the best instruction set.
    #[must_use]
    pub fn with_cpu(self, cpu: Cpu) -> Self {
        self.with_device(cpu.into())
    }

    /// Computes on `device`, which may be a GPU.
    #[must_use]
    pub fn with_device(self, device: Device) -> Self {
        Self { backbone: self.backbone.with_device(device) }
    }

    /// A clone for each of its threads, as [`Classifier::per_thread`] describes.
    pub fn per_thread(&self) -> Vec<Self> {
        self.backbone.per_thread().into_iter().map(|backbone| Self { backbone }).collect()
    }

    /// What is done to a picture before the network sees it.
    pub fn preprocess(&self) -> &Preprocess {
        self.backbone.preprocess()
    }

    /// The features of an image file.
    pub fn embed_file(&self, path: impl AsRef<Path>) -> Result<Array1<f32>, Error> {
        self.embed_frame(&Frame::open(path)?)
    }

    /// The features of a picture.
    pub fn embed_frame(&self, frame: &Frame) -> Result<Array1<f32>, Error> {
        let input = self.preprocess().apply(frame)?.insert_axis(Axis(0));
        Ok(self.embed_batch(input.view())?.index_axis_move(Axis(0), 0))
    }

    /// A row of features for each of N,C,H,W inputs that are already [preprocessed](Preprocess::apply).
    pub fn embed_batch(&self, inputs: ArrayView4<'_, f32>) -> Result<Array2<f32>, Error> {
        self.backbone.rows(inputs)
    }

    /// The features of every picture of `inputs`, in order. The first input that cannot be read is an error.
    pub fn embed_all(&self, inputs: &Inputs) -> Result<Embeddings, Error> {
        self.embed_all_with(inputs, |picture| picture.map(drop))
    }

    /// [`Embedder::embed_all`], but `watch` sees each picture that is done and each error. It ends the work by
    /// returning an error; otherwise an input that failed has no rows from there on.
    pub fn embed_all_with(
        &self,
        inputs: &Inputs,
        mut watch: impl FnMut(Result<&Origin, Error>) -> Result<(), Error>,
    ) -> Result<Embeddings, Error> {
        let mut pictures =
            Pictures::new(inputs.files(), inputs.sampling, self.preprocess(), self.backbone.threads());
        let mut values = Vec::new();
        let mut origins = Vec::new();
        let rows = |batch: ArrayView4<'_, f32>| {
            Ok(self.embed_batch(batch)?.outer_iter().map(|row| row.to_vec()).collect())
        };
        while let Some(result) = pictures.next(rows) {
            match result {
                Ok((Place { origin, .. }, row)) => {
                    watch(Ok(&origin))?;
                    values.extend(row);
                    origins.push(origin);
                }
                Err(failure) => watch(Err(failure.error))?,
            }
        }
        let shape = [origins.len(), values.len() / origins.len().max(1)];
        Ok(Embeddings { features: Array2::from_shape_vec(shape, values).expect("rows are alike"), origins })
    }
}
