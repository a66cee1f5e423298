//! Reusing what a network has learned: freezing it, cutting it in two, and giving it a new head.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use crate::compose::{Kind, is_within};
use crate::error::{Cause, Error};
use crate::{Layer, Network};

impl Network {
    /// Freezes the parameters whose keys `frozen` accepts, and thaws the others.
    ///
    /// A frozen parameter gets no gradient, and a backward pass stops at the first layer that trains. A
    /// [`BatchNorm`](crate::BatchNorm) with both parameters frozen uses and keeps its running statistics, as after
    /// `eval()` in PyTorch. Dropout stays on.
    pub fn freeze(&mut self, frozen: impl FnMut(&str) -> bool) {
        self.context.memory.freeze(frozen);
    }

    /// The name of the last [`Linear`](crate::Linear) layer outside any [`Residual`](crate::Residual).
    pub fn head(&self) -> Option<&str> {
        self.head_index().map(|index| self.layers.chain[index].name.as_str())
    }

    fn head_index(&self) -> Option<usize> {
        self.layers.chain.iter().rposition(|node| matches!(node.kind, Kind::Linear(_)))
    }

    /// A copy whose [head](Network::head) has so many outputs, with first weights drawn from `seed`. The new head is
    /// not frozen.
    pub fn with_new_head(&self, outputs: usize, seed: u64) -> Result<Self, Error> {
        let index = self.head_index().ok_or(Cause::NoHead)?;
        let mut layers = self.layers.clone();
        if let Kind::Linear(linear) = &mut layers.chain[index].kind {
            linear.outputs = outputs;
        }
        let head = ["weight", "bias"].map(|key| crate::compose::join(&layers.chain[index].name, key));
        let is_new = |key: &str| head.iter().any(|new| new == key);
        let mut network = self.derive(layers, self.input_shape(), |key| !is_new(key))?;
        network.draw(&mut ChaCha8Rng::seed_from_u64(seed), is_new);
        Ok(network)
    }

    /// Copies of the layers before `layer`, and of the rest: a backbone, and a head that takes its output.
    ///
    /// `layer` names a layer or a group of them, such as `fc` or `layer4`, outside any [`Residual`](crate::Residual).
    /// Both parts keep their keys, and what is frozen stays so.
    pub fn split_before(&self, layer: &str) -> Result<(Self, Self), Error> {
        let index = self.layers.chain.iter().position(|node| is_within(&node.name, layer));
        let index = index.ok_or_else(|| Cause::Layer {
            name: layer.into(),
            fault: "is not in the network, or is inside a residual branch".into(),
        })?;
        let (front, back) = self.layers.chain.split_at(index);
        let backbone = self.derive(Layer { chain: front.into() }, self.input_shape(), |_| true)?;
        let head = self.derive(Layer { chain: back.into() }, backbone.output_shape(), |_| true)?;
        Ok((backbone, head))
    }

    /// Copies each weight and running statistic whose key both networks have, as from a trained head back into the
    /// whole network. If shapes differ under a key, the error names it and nothing is copied.
    pub fn copy_from(&mut self, other: &Self) -> Result<(), Error> {
        Ok(self.copy_some(other, |_| true)?)
    }

    /// A network of other layers on the same threads, with this one's tensors under the keys that are `kept`.
    pub(crate) fn derive(
        &self,
        layers: Layer,
        input_shape: &[usize],
        kept: impl Fn(&str) -> bool,
    ) -> Result<Self, Cause> {
        let mut network = Self::zeroed(layers, input_shape, self.context.cpu.clone())?;
        network.copy_some(self, &kept)?;
        network.freeze(|key| kept(key) && self.context.memory.is_frozen(key));
        Ok(network)
    }

    fn copy_some(&mut self, other: &Self, kept: impl Fn(&str) -> bool) -> Result<(), Cause> {
        let (to, from) = (&mut self.context, &other.context);
        let shared = || from.memory.params().filter(|(key, _)| kept(key));
        for (key, param) in shared() {
            if let Some(own) = to.memory.get(key).filter(|own| own.shape() != param.shape()) {
                return Err(Cause::Shapes {
                    key: key.into(),
                    given: param.shape().into(),
                    own: own.shape().into(),
                });
            }
        }
        to.version += 1;
        for (key, param) in shared() {
            if let Some(own) = to.memory.get_mut(key).and_then(|own| own.into_slice()) {
                own.copy_from_slice(&from.memory.weights()[param.range()]);
            }
        }
        for own in &mut to.running {
            if let Some(given) = from.running.iter().find(|given| given.name == own.name) {
                own.clone_from(given);
            }
        }
        Ok(())
    }
}
