//! When to try a source again. This module only decides; it neither sleeps nor connects.

use std::time::Duration;

use crate::error::Fault;

const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The longest wait that a server is granted if nothing else is left. Hugging Face counts requests over five minutes.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// The patience left for one source.
pub(crate) struct Patience {
    retries: u32,
    backoff: Duration,
    longest_wait: Duration,
    /// Pauses since the download last advanced.
    pauses: u32,
    /// The most bytes ever held. Only passing it counts as advancing, so a server that always breaks off
    /// at the same place is given up on.
    furthest: u64,
    attempts: u64,
}

impl Patience {
    pub(crate) fn new(retries: u32, backoff: Duration, held: u64) -> Self {
        Self { retries, backoff, longest_wait: LONGEST_WAIT, pauses: 0, furthest: held, attempts: 0 }
    }

    /// For a source that has another after it, which is better tried than this one waited for.
    pub(crate) fn with_alternative(self) -> Self {
        Self { longest_wait: LONGEST_PAUSE, ..self }
    }

    /// How long to wait after an attempt that failed with `fault`, or else the fault to give up with.
    pub(crate) fn after(&mut self, fault: &Fault, held: u64) -> Result<Duration, Fault> {
        self.attempts += 1;
        let remark = if !fault.transient {
            String::new()
        } else if fault.retry_after > self.longest_wait || (self.retries == 0 && !fault.retry_after.is_zero())
        {
            format!(" (the server asks to wait {:?})", fault.retry_after)
        } else if let Some(pause) = self.pause(held) {
            return Ok(pause.max(fault.retry_after));
        } else if self.attempts > 1 {
            format!(" (after {} attempts)", self.attempts)
        } else {
            String::new()
        };
        Err(Fault { status: fault.status, ..Fault::permanent(fault.kind, format!("{fault}{remark}")) })
    }

    /// How long to wait after a transient fault that left `held` resumable bytes; `None` to give up.
    fn pause(&mut self, held: u64) -> Option<Duration> {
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
    fn a_server_may_ask_for_a_longer_pause_within_reason() {
        let after = |seconds| {
            let fault = Fault { retry_after: Duration::from_secs(seconds), ..Fault::transient("busy") };
            let pause = Patience::new(1, Duration::from_secs(2), 0).after(&fault, 0);
            pause.map(|pause| pause.as_secs()).map_err(|fault| fault.message)
        };
        assert_eq!([after(1), after(7), after(301)], [Ok(2), Ok(7), Ok(301)]);
        assert_eq!(after(3600), Err("busy (the server asks to wait 3600s)".into()));
    }

    #[test]
    fn no_retries_means_one_attempt() {
        assert_eq!(seconds(0, &[5]), [None]);
    }
}
