//! What passes each of several thresholds.

use super::Tradeoff;
use super::statistics::share;

/// The labels or boxes that one threshold gives, and those of them that are right.
#[derive(Clone, Copy)]
pub(crate) struct Passing {
    pub threshold: f64,
    given: usize,
    right: usize,
}

impl Passing {
    pub(crate) fn new(threshold: f64) -> Self {
        Self { threshold, given: 0, right: 0 }
    }

    pub(crate) fn add(&mut self, is_right: bool) {
        self.given += 1;
        self.right += usize::from(is_right);
    }

    /// Where so many `truths` were there to be found.
    pub(crate) fn tradeoff(self, truths: usize) -> Tradeoff {
        let Self { threshold, given, right } = self;
        Tradeoff {
            threshold,
            precision: share(right, given),
            recall: share(right, truths),
            f1: share(2 * right, given + truths),
        }
    }
}
