//! Changing what a classifier's training drops.

use fatwood_nn::Network;
use fatwood_trainer::Model;

use crate::architectures::with_head;
use crate::engine::Engine;
use crate::{Classifier, Error, ErrorKind};

impl Classifier {
    /// Trains with stochastic depth: each residual block passes over a share of the samples, which rises from 0 in the
    /// first block to `rate`. It is timm's `drop_path_rate`, and is [saved](Classifier::save) in the configuration.
    ///
    /// # Errors
    /// Unless the model is a MobileNet, an EfficientNet or a ConvNeXt whose library has such a setting, and the rate is
    /// from 0 to 1.
    pub fn with_stochastic_depth(mut self, rate: f32) -> Result<Self, Error> {
        let fault =
            "this model has no setting for stochastic depth; MobileNets, EfficientNets and ConvNeXts do";
        let (labels, problem) = self.outputs();
        let card = self.card.as_deref().map(|card| card.labelled(labels, problem)).transpose()?;
        let card = card.and_then(|card| card.with_stochastic_depth(rate));
        let card = card.ok_or_else(|| Error::new(ErrorKind::Unsupported, fault))?;
        if !(0.0..=1.0).contains(&rate) {
            return Err(Error::new(
                ErrorKind::Config,
                format!("stochastic depth must be from 0 to 1, not {rate}"),
            ));
        }

        let old = self.network()?;
        let mut network = Network::new(card.layers()?, old.input_shape(), 0)?;
        network.copy_from(old)?;
        network.freeze(|key| old.memory().is_frozen(key));
        let network = with_head(network, card.head()?, labels.len())?;
        self.engine = Engine::Native(network.with_device(old.device().clone()).into());
        Ok(self.with_card(card))
    }
}
