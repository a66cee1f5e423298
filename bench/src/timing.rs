use std::time::{Duration, Instant};

use anyhow::Result;

const WINDOW: Duration = Duration::from_millis(200);

/// Times calls as `harness.py` does: the median over windows of at least 0.2 s, after a warm-up.
pub(crate) struct Stopwatch {
    windows: usize,
    timings: Vec<f64>,
    /// When this window began, and its calls so far.
    window: Option<(Instant, u32)>,
}

impl Stopwatch {
    pub(crate) fn new(windows: usize) -> Self {
        Self { windows, timings: Vec::with_capacity(windows), window: None }
    }

    /// Notes that a call has ended. Returns the seconds per call once there are enough windows.
    pub(crate) fn lap(&mut self) -> Option<f64> {
        self.window = Some(match self.window {
            Some((began, calls)) if began.elapsed() < WINDOW => (began, calls + 1),
            Some((began, calls)) => {
                self.timings.push(began.elapsed().as_secs_f64() / f64::from(calls + 1));
                (Instant::now(), 0)
            }
            None => (Instant::now(), 0),
        });
        (self.timings.len() >= self.windows).then(|| {
            self.timings.sort_by(f64::total_cmp);
            self.timings[self.timings.len() / 2]
        })
    }
}

pub(crate) fn seconds_per_call<T>(windows: usize, mut call: impl FnMut() -> Result<T>) -> Result<f64> {
    let mut stopwatch = Stopwatch::new(windows);
    loop {
        std::hint::black_box(call()?);
        if let Some(seconds) = stopwatch.lap() {
            return Ok(seconds);
        }
    }
}
