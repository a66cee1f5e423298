//! An ONNX classifier as a network that trains.

use fatwood_nn::Network;
use fatwood_onnx::Tunable;
use fatwood_trainer::Model;

use crate::architectures::{DELICATE_RATE, with_head};
use crate::engine::Engine;
use crate::engine::imported::Imported;
use crate::{Classifier, Error};

/// AdamW's rate for a convolutional network from a file. Exporters fold its batch normalization into the weights, so
/// it does not bear the rate that it would with it.
const FOLDED_RATE: f64 = 1e-4;

impl Classifier {
    /// Makes a [network](Classifier::network) of an ONNX model, as [`Tunable`] describes. Any other model has one
    /// already. A file that does not end in a linear layer becomes a backbone.
    pub(crate) fn with_tunable(self) -> Result<Self, Error> {
        let Engine::Onnx(Imported { graph, channels_last, .. }) = &self.engine else { return Ok(self) };
        let is_backbone = self.labels().is_empty();
        let open = if is_backbone { Tunable::open_backbone } else { Tunable::open };
        let tunable = open(graph.path(), self.preprocess.shape(), *channels_last)?;
        let network = tunable.network()?.with_device(graph.device().clone());
        let mut model = match network.head() {
            Some(_) => self.clone().on(Engine::Native(network.into())),
            None => Self::new(network, self.preprocess.clone(), 0, Vec::new()),
        };
        model.name = self.name;
        model.tunable = Some(tunable.into());
        Ok(model)
    }

    /// Whether it is an ONNX file that does not end in a linear layer.
    pub(crate) fn is_headless_file(&self) -> Result<bool, Error> {
        let Engine::Onnx(imported) = &self.engine else { return Ok(false) };
        Ok(!Tunable::has_head(imported.graph.path())?)
    }
}

/// `old` with a new head for so many classes.
pub(crate) fn with_new_head(
    tunable: &Tunable,
    old: &Network,
    classes: usize,
    seed: u64,
) -> Result<Network, Error> {
    if old.head().is_some() {
        return Ok(old.with_new_head(classes, seed)?);
    }
    let mut network = Network::new(tunable.layers(classes), old.input_shape(), seed)?;
    network.copy_from(old)?;
    Ok(with_head(network, Tunable::HEAD, classes)?.with_device(old.device().clone()))
}

/// No file declares one, so it goes by where most of the backbone's weights are: in convolutions or in matrices.
pub(crate) fn tuning_rate(network: &Network) -> f64 {
    let of_rank = |rank: usize| {
        let params = network.memory().params().filter(|(key, _)| !key.starts_with(Tunable::HEAD));
        params
            .filter(|(_, param)| param.shape().len() == rank)
            .map(|(_, param)| param.range().len())
            .sum::<usize>()
    };
    if of_rank(4) > of_rank(2) { FOLDED_RATE } else { DELICATE_RATE }
}
