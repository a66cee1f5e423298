use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

/// What random numbers are for. Each purpose has streams of its own.
pub(crate) enum Purpose {
    Order { epoch: usize },
    Pass { epoch: usize, batch: usize, pass: usize },
}

/// A generator that depends on nothing but its arguments, so that no earlier draw can shift it.
pub(crate) fn generator(seed: u64, purpose: Purpose) -> ChaCha8Rng {
    let place = match purpose {
        Purpose::Order { epoch } => [epoch, 0, 0],
        Purpose::Pass { epoch, batch, pass } => [epoch, batch + 1, pass],
    };
    let mut key = [0; 32];
    for (bytes, word) in key.chunks_exact_mut(8).zip([seed].into_iter().chain(place.map(|word| word as u64)))
    {
        bytes.copy_from_slice(&word.to_le_bytes());
    }
    ChaCha8Rng::from_seed(key)
}
