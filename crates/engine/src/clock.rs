//! Each step's clock. It always runs, since reading it costs far less than any step.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Where a [`Program`](crate::Program)'s time has gone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Times {
    /// The forward passes that ran to their end.
    pub forward_passes: u64,
    /// The same for backward passes.
    pub backward_passes: u64,
    /// For each node that has work to do, in running order.
    pub nodes: Vec<NodeTime>,
}

/// The totals of one node.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct NodeTime {
    /// Its index in the [program's graph](crate::Program::graph).
    pub node: usize,
    /// Running it, and packing its weights.
    pub spent: Duration,
    /// What the caller did with the gradient that was complete after it.
    pub update: Duration,
}

/// A total that many threads add to.
#[derive(Default)]
struct Total(AtomicU64);

impl Total {
    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    fn time(&self) -> Duration {
        Duration::from_nanos(self.get())
    }

    /// Adds one of so many `shares` of the nanoseconds since `began`, and sets that to now.
    fn lap(&self, began: &mut Instant, shares: usize) {
        let now = Instant::now();
        self.0.fetch_add((now - *began).as_nanos() as u64 / shares as u64, Relaxed);
        *began = now;
    }
}

impl Clone for Total {
    fn clone(&self) -> Self {
        Self(self.get().into())
    }
}

#[derive(Clone)]
pub(crate) struct Clock {
    /// For each node, the time that it ran.
    spent: Vec<Total>,
    /// For each node, the time that the optimizer took after it.
    updates: Vec<Total>,
    forward_passes: Total,
    backward_passes: Total,
}

impl Clock {
    pub(crate) fn new(nodes: usize) -> Self {
        let zeros = vec![Total::default(); nodes];
        Self {
            spent: zeros.clone(),
            updates: zeros,
            forward_passes: Total::default(),
            backward_passes: Total::default(),
        }
    }

    pub(crate) fn lap(&self, node: usize, began: &mut Instant) {
        self.shared_lap(node, began, 1);
    }

    /// For one of so many passes that run `at_once`, so that the totals stay times on the wall.
    pub(crate) fn shared_lap(&self, node: usize, began: &mut Instant, at_once: usize) {
        self.spent[node].lap(began, at_once);
    }

    pub(crate) fn lap_update(&self, node: usize, began: &mut Instant) {
        self.updates[node].lap(began, 1);
    }

    pub(crate) fn count_forward(&self) {
        self.forward_passes.0.fetch_add(1, Relaxed);
    }

    pub(crate) fn count_backward(&self) {
        self.backward_passes.0.fetch_add(1, Relaxed);
    }

    pub(crate) fn read(&self, nodes: impl Iterator<Item = usize>) -> Times {
        let time = |node: usize| NodeTime {
            node,
            spent: self.spent[node].time(),
            update: self.updates[node].time(),
        };
        Times {
            forward_passes: self.forward_passes.get(),
            backward_passes: self.backward_passes.get(),
            nodes: nodes.map(time).collect(),
        }
    }
}
