//! Reusing what a network has learned: freezing it, cutting it in two, and giving it a new head.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use crate::blueprint::Blueprint;
use crate::compose::{Kind, Layer};
use crate::error::{Cause, Error};
use crate::network::Network;
use crate::params::{is_within, join};

impl Network {
    /// Freezes the parameters whose keys `frozen` accepts, and thaws the others.
    ///
    /// A frozen parameter gets no gradient, and a backward pass stops at the first layer that trains. A
    /// [`BatchNorm`](crate::BatchNorm) with both parameters frozen uses and keeps its running statistics, as after
    /// `eval()` in PyTorch. Dropout stays on.
    pub fn freeze(&mut self, frozen: impl FnMut(&str) -> bool) {
        self.memory.freeze(frozen);
    }

    /// Declares which layer, or group of layers, gives the scores. It must lie outside any
    /// [`Residual`](crate::Residual) or [`Module`](crate::Module), though it may be one.
    pub fn with_head(self, layer: &str) -> Result<Self, Error> {
        self.position(layer)?;
        Ok(Self { head: Some(layer.into()), ..self })
    }

    /// The name of the head: the [declared](Network::with_head) one, or else the last [`Linear`](crate::Linear) layer
    /// outside any [`Residual`](crate::Residual) or [`Module`](crate::Module).
    pub fn head(&self) -> Option<&str> {
        let last = || Some(self.blueprint.layers.chain[self.last_linear()?].name.as_str());
        self.head.as_deref().or_else(last)
    }

    /// The index of the last linear layer, within the head if one is declared.
    fn last_linear(&self) -> Option<usize> {
        let in_head = |name: &str| self.head.as_ref().is_none_or(|head| is_within(name, head));
        let chain = &self.blueprint.layers.chain;
        chain.iter().rposition(|node| matches!(node.kind, Kind::Linear(_)) && in_head(&node.name))
    }

    /// The index of the first layer that is `layer` or lies under it.
    fn position(&self, layer: &str) -> Result<usize, Cause> {
        let index = self.blueprint.layers.chain.iter().position(|node| is_within(&node.name, layer));
        let fault = "is not in the network, or is inside a residual branch or a module";
        index.ok_or_else(|| Cause::Layer { name: layer.into(), fault: fault.into() })
    }

    /// A copy in which the last linear layer of the [head](Network::head) has so many outputs, with first weights
    /// drawn from `seed`. That layer is not frozen.
    pub fn with_new_head(&self, outputs: usize, seed: u64) -> Result<Self, Error> {
        let index = self.last_linear().ok_or(Cause::NoHead)?;
        let mut layers = self.blueprint.layers.clone();
        if let Kind::Linear(linear) = &mut layers.chain[index].kind {
            linear.outputs = outputs;
        }
        let head = ["weight", "bias"].map(|key| join(&layers.chain[index].name, key));
        let is_new = |key: &str| head.iter().any(|new| new == key);
        let mut network =
            self.derive(Blueprint::new(layers, self.blueprint.inputs.clone())?, |key| !is_new(key))?;
        network.draw(&mut ChaCha8Rng::seed_from_u64(seed), is_new);
        Ok(network)
    }

    /// A copy whose output goes through further `layers`, with first weights drawn from `seed`: a backbone with a head.
    pub fn followed_by(&self, layers: impl Into<Layer>, seed: u64) -> Result<Self, Error> {
        let chain = [self.blueprint.layers.chain.clone(), layers.into().chain].concat();
        let mut network =
            self.derive(Blueprint::new(Layer { chain }, self.blueprint.inputs.clone())?, |_| true)?;
        network.draw(&mut ChaCha8Rng::seed_from_u64(seed), |key| self.memory.get(key).is_none());
        Ok(network)
    }

    /// Copies of the layers before `layer`, and of the rest: a backbone, and a head that takes its output.
    ///
    /// `layer` names a layer or a group of them, such as `fc` or `layer4`, outside any [`Residual`](crate::Residual) or
    /// [`Module`](crate::Module). Both parts keep their keys and any further inputs, and what is frozen stays so.
    pub fn split_before(&self, layer: &str) -> Result<(Self, Self), Error> {
        let (front, back) = self.blueprint.layers.chain.split_at(self.position(layer)?);
        let mut inputs = self.blueprint.inputs.clone();
        let backbone =
            self.derive(Blueprint::new(Layer { chain: front.into() }, inputs.clone())?, |_| true)?;
        inputs[0].shape = backbone.output_shape().into();
        let head = self.derive(Blueprint::new(Layer { chain: back.into() }, inputs)?, |_| true)?;
        Ok((backbone, head))
    }

    /// Copies each weight and running statistic whose key both networks have, as from a trained head back into the
    /// whole network. If shapes differ under a key, the error names it and nothing is copied.
    pub fn copy_from(&mut self, other: &Self) -> Result<(), Error> {
        self.copy_some(other, |_| true)
    }

    /// A network of other layers on the same device, with this one's tensors under the keys that are `kept`.
    pub(crate) fn derive(&self, blueprint: Blueprint, kept: impl Fn(&str) -> bool) -> Result<Self, Error> {
        let mut network = Self::zeroed(blueprint, self.device.clone())?;
        network.copy_some(self, &kept)?;
        network.freeze(|key| kept(key) && self.memory.is_frozen(key));
        network.head = self.head.clone().filter(|head| network.position(head).is_ok());
        Ok(network)
    }

    fn copy_some(&mut self, other: &Self, kept: impl Fn(&str) -> bool) -> Result<(), Error> {
        other.fetch()?;
        let shared = || other.memory.params().filter(|(key, _)| kept(key));
        for (key, param) in shared() {
            if let Some(own) = self.memory.get(key).filter(|own| own.shape() != param.shape()) {
                return Err(Cause::Shapes {
                    key: key.into(),
                    given: param.shape().into(),
                    own: own.shape().into(),
                }
                .into());
            }
        }
        self.version += 1;
        for (key, param) in shared() {
            if let Some(own) = self.memory.get_mut(key).and_then(|own| own.into_slice()) {
                own.copy_from_slice(&other.memory.weights()[param.range()]);
            }
        }
        self.statistics.copy_from(&other.statistics);
        Ok(())
    }
}
