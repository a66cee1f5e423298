//! Random numbers that depend on nothing but their place.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    HoldOut = 1,
    Order = 2,
    Augment = 3,
    Trivial = 4,
    Rotation = 5,
    Jitter = 6,
    VerticalFlip = 7,
    Erase = 8,
    Mix = 9,
    Search = 10,
}

pub(crate) fn generator(purpose: Purpose, seed: u64, epoch: usize, index: usize) -> ChaCha8Rng {
    let key = [purpose as u64, seed, epoch as u64, index as u64].map(u64::to_le_bytes);
    ChaCha8Rng::from_seed(bytemuck::cast(key))
}
