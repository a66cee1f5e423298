//! Making a classifier for classes of one's own, and saving it.

use std::path::Path;

use fatwood_nn::Network;
use fatwood_trainer::Model;

use crate::pretrained::Card;
use crate::{Architecture, Classifier, Error, ErrorKind, Preprocess};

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
        let network = Network::new(architecture.layers(labels.len()), &preprocess.shape(), seed)?;
        Ok(Self::new(network, preprocess, labels).with_card(card))
    }

    /// Replaces the last layer by one for these classes, with random weights drawn from `seed`, ready for fine-tuning.
    /// A backbone gets the head that its library's classifier has.
    pub fn with_new_head(
        self,
        labels: impl IntoIterator<Item = impl Into<String>>,
        seed: u64,
    ) -> Result<Self, Error> {
        let labels: Vec<_> = labels.into_iter().map(Into::into).collect();
        let (old, card) = (self.network()?, self.card()?.labelled(&labels)?);
        let network = if old.head().is_some() {
            old.with_new_head(labels.len(), seed)?
        } else {
            let mut network = Network::new(card.layers()?, old.input_shape(), seed)?;
            network.copy_from(old)?;
            network.with_cpu(old.cpu().cloned().unwrap_or_default())
        };
        Ok(Self::new(network, self.preprocess().clone(), labels).with_card(card))
    }

    /// Shows the network squares of `side` pixels. The crop keeps its share of the picture.
    ///
    /// A vision transformer's positions are resampled. Any other weight that depends on the size, as in `mlp` and
    /// `convnet`, is an error.
    pub fn with_image_size(self, side: usize) -> Result<Self, Error> {
        let (card, labels) = (self.card()?.resized(side)?, self.labels().to_vec());
        let preprocess = card.preprocess()?;
        Ok(Self::new(self.network()?.with_input_shape(&preprocess.shape())?, preprocess, labels)
            .with_card(card))
    }

    /// Writes a folder that [`Classifier::open`] reads, as does the library that the model came from: timm's or
    /// transformers' configuration with the classes and the preprocessing, and last `model.safetensors`.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<(), Error> {
        self.card()?.labelled(self.labels())?.save(folder.as_ref())?;
        Ok(self.network()?.save(folder.as_ref().join("model.safetensors"))?)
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
