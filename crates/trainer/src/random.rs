use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

/// What random numbers are for. Each purpose has streams of its own.
pub(crate) enum Purpose {
    Order { epoch: usize },
    Batch { epoch: usize, batch: usize, draw: u64 },
}

/// A generator that depends on nothing but its arguments, so that no earlier draw can shift it.
pub(crate) fn generator(seed: u64, purpose: Purpose) -> ChaCha8Rng {
    let place = match purpose {
        Purpose::Order { epoch } => [epoch as u64, 0, 0],
        Purpose::Batch { epoch, batch, draw } => [epoch as u64, batch as u64 + 1, draw],
    };
    let mut key = [0; 32];
    for (bytes, word) in key.chunks_exact_mut(8).zip([seed].into_iter().chain(place)) {
        bytes.copy_from_slice(&word.to_le_bytes());
    }
    ChaCha8Rng::from_seed(key)
}
