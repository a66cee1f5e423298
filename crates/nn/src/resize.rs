//! Moving a network to another size of input.

use crate::blueprint::Blueprint;
use crate::compose::Kind;
use crate::error::Error;
use crate::network::Network;
use crate::params::join;
use crate::record::resampled_positions;
use crate::transformer::Tokens;

impl Network {
    /// A copy that is built for samples of another shape, in its first input.
    ///
    /// The positions of a [`Tokens`] layer that has no fixed grid, and is outside any [`Residual`](crate::Residual) or
    /// [`Module`](crate::Module), are resampled bicubically to the new patches. Any other weight that would have to
    /// change its shape is an error that names it.
    pub fn with_input_shape(&self, input_shape: &[usize]) -> Result<Self, Error> {
        let mut inputs = self.blueprint.inputs.clone();
        inputs[0].shape = input_shape.into();
        let blueprint = Blueprint::new(self.blueprint.layers.clone(), inputs)?;

        let mut resampled = Vec::new();
        for (index, node) in blueprint.layers.chain.iter().enumerate() {
            if let Kind::Tokens(layer @ Tokens { keys: [_, positions], grid: None, .. }) = &node.kind {
                let [from, to] =
                    [&self.blueprint, &blueprint].map(|blueprint| patches(&blueprint.trace[index].input));
                resampled.push((join(&node.name, positions), layer.clone(), from, to));
            }
        }
        let mut network =
            self.derive(blueprint, |key| resampled.iter().all(|(positions, ..)| positions != key))?;
        for (key, layer, from, to) in resampled {
            let own = network.memory.get_mut(&key).into_iter().flatten();
            own.zip(self.positions(&key, &layer, from, to)).for_each(|(own, position)| *own = position);
        }
        network.freeze(|key| self.memory.is_frozen(key));
        Ok(network)
    }

    /// The positions under `key`, resampled from their grid to another. None if the memory has lost them.
    pub(crate) fn positions(&self, key: &str, layer: &Tokens, from: [usize; 2], to: [usize; 2]) -> Vec<f32> {
        let stored = self.memory.get(key).and_then(|view| view.to_slice());
        let Some(stored) = stored else { return Vec::new() };
        let lacking = if layer.has_class_token { 0 } else { stored.len() / (from[0] * from[1]) };
        resampled_positions(&[&vec![0.0; lacking], stored].concat(), from, to).split_off(lacking)
    }
}

/// The height and width of an image of patches.
pub(crate) fn patches(shape: &[usize]) -> [usize; 2] {
    *shape.last_chunk().expect("the layer fits its input")
}
