//! Making a classifier for classes of one's own, and saving it.

use std::path::Path;

use crate::saving::remove_tuned;
use fatwood_nn::Network;
use fatwood_run_folder::MODEL;
use fatwood_trainer::Model;

use crate::architectures::with_head;
use crate::engine::Engine;
#[cfg(feature = "onnx")]
use crate::onnx::tuned;
use crate::pretrained::Card;
use crate::{Architecture, Classifier, Error, ErrorKind, Preprocess, Problem};

impl Classifier {
    /// A classifier for these classes, with random weights drawn from `seed`.
    ///
    /// # Errors
    /// If the architecture cannot take what `preprocess` gives, or timm's configuration cannot describe that.
    pub fn untrained(
        architecture: Architecture,
        preprocess: Preprocess,
        labels: impl IntoIterator<Item = impl Into<String>>,
        seed: u64,
    ) -> Result<Self, Error> {
        let labels: Vec<_> = labels.into_iter().map(Into::into).collect();
        let card = Card::native(architecture, &preprocess)?;
        let network = architecture.network(labels.len(), &preprocess.shape(), seed)?;
        Ok(Self::new(network, preprocess, labels.len(), labels).with_card(card))
    }

    /// The model with a [network](Classifier::network), which any but an ONNX model has already.
    ///
    /// A file's float initializers become the parameters, and its last linear layer the head. One with no such layer
    /// becomes a backbone.
    ///
    /// # Errors
    /// If fatwood's own engine lacks one of the file's operators.
    pub fn into_trainable(self) -> Result<Self, Error> {
        #[cfg(feature = "onnx")]
        return self.with_tunable();
        #[cfg(not(feature = "onnx"))]
        Ok(self)
    }

    /// Replaces the head by one for these classes, with random weights drawn from `seed`, ready for fine-tuning.
    /// A backbone gets the head that its library's classifier has. The [problem](Classifier::problem) becomes the
    /// default one.
    pub fn with_new_head(
        self,
        labels: impl IntoIterator<Item = impl Into<String>>,
        seed: u64,
    ) -> Result<Self, Error> {
        let labels: Vec<_> = labels.into_iter().map(Into::into).collect();
        #[cfg(feature = "onnx")]
        if self.network().is_err() {
            return self.into_trainable()?.with_new_head(labels, seed);
        } else if let Some(tunable) = &self.tunable {
            let network = tuned::with_new_head(tunable, self.network()?, labels.len(), seed)?;
            let mut model = Self::new(network, self.preprocess().clone(), labels.len(), labels);
            model.tunable = self.tunable;
            return Ok(model);
        }
        let old = self.network()?;
        let card = self.card()?.labelled(&labels, Problem::default())?;
        let head = card.head()?;
        let is_backbone = self.labels().is_empty();
        let network = if is_backbone || card.is_own() || self.reads_words() {
            // Only the architecture knows what its head is made of.
            let body = (!is_backbone).then(|| old.split_before(head)).transpose()?.map(|(body, _)| body);
            let body = body.as_ref().unwrap_or(old);
            let mut network = Network::new(card.layers()?, old.input_shape(), seed)?;
            network.copy_from(body)?;
            network.freeze(|key| !is_backbone && body.memory().is_frozen(key));
            with_head(network, head, labels.len())?.with_device(old.device().clone())
        } else {
            old.with_new_head(labels.len(), seed)?
        };
        Ok(Self::new(network, self.preprocess().clone(), labels.len(), labels).with_card(card))
    }

    /// AdamW's learning rate for fine-tuning all its layers, as its [architecture](Architecture::tuning_rate) declares.
    pub fn tuning_rate(&self) -> Result<f64, Error> {
        self.network()?;
        #[cfg(feature = "onnx")]
        if self.tunable.is_some() {
            return Ok(tuned::tuning_rate(self.network()?));
        }
        self.card()?.tuning_rate()
    }

    /// The keys of its configuration that ask for a kind of regularization, such as stochastic depth, which training
    /// here does not apply.
    pub fn unapplied_keys(&self) -> Vec<String> {
        self.card.as_deref().map(Card::unapplied_keys).unwrap_or_default()
    }

    /// Shows the network squares of `side` pixels. The crop keeps its share of the picture.
    ///
    /// A vision transformer's positions are resampled. Any other weight that depends on the size, as in `mlp` and
    /// `convnet`, is an error, and so is an ONNX file for another size.
    pub fn with_image_size(self, side: usize) -> Result<Self, Error> {
        self.reshaped(|preprocess| preprocess.with_size([side; 2]), |card| card.resized(side))
    }

    /// Shows the network whole pictures, squashed to this height and width. Otherwise it is as
    /// [`Classifier::with_image_size`].
    pub fn with_image_squashed(self, size: [usize; 2]) -> Result<Self, Error> {
        self.reshaped(|preprocess| preprocess.squashed_to(size), |card| card.squashed(size))
    }

    /// An ONNX model has a preprocessing to change, and any other a configuration.
    #[cfg_attr(not(feature = "onnx"), allow(unused_variables))]
    fn reshaped(
        mut self,
        preprocess: impl FnOnce(&Preprocess) -> fatwood_video_io::Result<Preprocess>,
        card: impl FnOnce(&Card) -> Result<Card, Error>,
    ) -> Result<Self, Error> {
        #[cfg(feature = "onnx")]
        if let Engine::Onnx(imported) = &self.engine {
            self.preprocess = preprocess(&self.preprocess)?;
            self.engine = Engine::Onnx(imported.resized(self.preprocess.shape())?);
            return Ok(self);
        }
        let card = card(self.card()?)?;
        self.preprocess = card.preprocess()?;
        self.engine = Engine::Native(self.network()?.with_input_shape(&self.preprocess.shape())?.into());
        Ok(self.with_card(card))
    }

    /// Writes a folder that [`Classifier::open`] reads, as does the library that the model came from: timm's or
    /// transformers' configuration with the classes and the preprocessing, and last `model.safetensors`. For a
    /// model that came from ONNX, its [export](Classifier::export) `model.tuned.onnx` stands for the configuration.
    ///
    /// # Errors
    /// If the network was [replaced](Classifier::network_mut) by one that the configuration does not describe, or the
    /// model [reads words](Classifier::reads_words). Nothing is written then.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<(), Error> {
        #[cfg(feature = "onnx")]
        if self.tunable.is_some() {
            self.export(folder.as_ref().join(fatwood_run_folder::TUNED))?;
            return Ok(self.network()?.save(folder.as_ref().join(MODEL))?);
        }
        if self.reads_words() {
            let fault = "no folder of transformers' holds labels in words, or one tower alone; export the model to ONNX";
            return Err(Error::new(ErrorKind::Unsupported, fault));
        }
        let (labels, problem) = self.outputs();
        let card = self.card()?.labelled(labels, problem)?;
        self.network()?.check_layers(card.layers()?).map_err(|error| {
            let advice = "for layers of your own, start from `Architecture::new`";
            Error::new(ErrorKind::Config, format!("the folder could not be opened again: {error}; {advice}"))
        })?;
        card.save(folder.as_ref())?;
        remove_tuned(folder.as_ref())?;
        Ok(self.network()?.save(folder.as_ref().join(MODEL))?)
    }

    pub(crate) fn with_card(mut self, card: Card) -> Self {
        self.card = Some(card.into());
        self
    }

    fn card(&self) -> Result<&Card, Error> {
        let fault =
            "this model has no configuration of timm's or transformers', so it cannot be changed or saved";
        self.card.as_deref().ok_or_else(|| Error::new(ErrorKind::Unsupported, fault))
    }
}
