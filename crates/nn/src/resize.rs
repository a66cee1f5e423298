//! Moving a network to another size of input.

use fatwood_kernels::{Image, Tokens};

use crate::compose::{Kind, Node, join};
use crate::engine::Plan;
use crate::error::{Cause, Error};
use crate::{Layer, Network};

impl Network {
    /// A copy that is built for samples of another shape.
    ///
    /// The positions of a [`Tokens`](crate::Tokens) layer that has no fixed grid, and is outside any
    /// [`Residual`](crate::Residual), are resampled bicubically to the new patches. Any other weight that would have
    /// to change its shape is an error that names it.
    pub fn with_input_shape(&self, input_shape: &[usize]) -> Result<Self, Error> {
        let mut resampled = Vec::new();
        for (index, Node { name, kind }) in self.layers.chain.iter().enumerate() {
            if let Kind::Tokens(layer @ crate::Tokens { grid: None, .. }) = kind {
                let through = Layer { chain: self.layers.chain[..=index].into() };
                Plan::new(&through, input_shape, None)?;
                let before = Layer { chain: through.chain[..index].into() };
                let grid = |shape| Ok::<_, Cause>(patches(&Plan::new(&before, shape, None)?.output_shape));
                resampled.push((join(name, &layer.keys[1]), grid(self.input_shape())?, grid(input_shape)?));
            }
        }
        let is_kept = |key: &str| resampled.iter().all(|(positions, ..)| positions != key);
        let mut network = self.derive(self.layers.clone(), input_shape, is_kept)?;
        for (key, from, to) in resampled {
            let own = network.context.memory.get_mut(&key).into_iter().flatten();
            own.zip(self.positions(&key, from, to)).for_each(|(own, position)| *own = position);
        }
        network.freeze(|key| self.context.memory.is_frozen(key));
        Ok(network)
    }

    /// The positions under `key`, resampled from their `grid` to another.
    pub(crate) fn positions(&self, key: &str, grid: [usize; 2], [height, width]: [usize; 2]) -> Vec<f32> {
        let stored = self.context.memory.get(key).and_then(|view| view.to_slice());
        let stored = stored.expect("a layer declared the positions");
        let image = Image { height, width, channels: stored.len() / (1 + grid[0] * grid[1]) };
        let (zeros, mut positions) = (vec![0.0; image.size()], vec![0.0; image.channels + image.size()]);
        let weights = [&zeros[..image.channels], stored];
        Tokens::new(image, grid).forward(&self.context.cpu, &zeros, weights, &mut positions);
        positions
    }
}

/// The height and width of an image of patches.
pub(crate) fn patches(shape: &[usize]) -> [usize; 2] {
    *shape.last_chunk().expect("the layer fits its input")
}
