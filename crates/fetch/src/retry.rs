//! When to try a source again. This module only decides; it neither sleeps nor connects.

use std::time::Duration;

const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// The patience left for one source.
pub(crate) struct Patience {
    retries: u32,
    backoff: Duration,
    /// Pauses since the download last advanced.
    pauses: u32,
    /// The most bytes ever held. Only passing it counts as advancing, so a server that always breaks off
    /// at the same place is given up on.
    furthest: u64,
}

impl Patience {
    pub(crate) fn new(retries: u32, backoff: Duration, held: u64) -> Self {
        Self { retries, backoff, pauses: 0, furthest: held }
    }

    /// How long to wait after a transient fault that left `held` resumable bytes; `None` to give up.
    pub(crate) fn pause(&mut self, held: u64) -> Option<Duration> {
        if held > self.furthest && self.retries > 0 {
            (self.furthest, self.pauses) = (held, 0);
            return Some(Duration::ZERO);
        }
        (self.pauses < self.retries).then(|| {
            let pause = self.backoff.saturating_mul(2u32.saturating_pow(self.pauses));
            self.pauses += 1;
            pause.min(LONGEST_PAUSE)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(retries: u32, held: &[u64]) -> Vec<Option<u64>> {
        let mut patience = Patience::new(retries, Duration::from_secs(1), 0);
        held.iter().map(|&held| patience.pause(held).map(|pause| pause.as_secs())).collect()
    }

    #[test]
    fn pauses_double_up_to_a_limit_and_run_out() {
        assert_eq!(seconds(3, &[0; 4]), [Some(1), Some(2), Some(4), None]);
        assert_eq!(seconds(100, &[0; 100])[99], Some(60));
    }

    #[test]
    fn only_new_ground_restores_patience() {
        assert_eq!(seconds(2, &[0, 5, 2, 5, 5]), [Some(1), Some(0), Some(1), Some(2), None]);
    }

    #[test]
    fn no_retries_means_one_attempt() {
        assert_eq!(seconds(0, &[5]), [None]);
    }
}
