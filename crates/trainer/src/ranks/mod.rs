//! Data-parallel training: several processes, each with the whole model and a share of every batch.

mod exchange;
mod launch;
mod launcher;
#[cfg_attr(not(feature = "mpi"), path = "no_link.rs")]
mod link;

use std::fmt::Display;
use std::ops::Range;

pub(crate) use self::exchange::Exchange;
use self::link::Link;
use crate::{Error, ErrorKind};

/// The processes that train one model together, as one of them sees them. The default is one process alone.
///
/// [`Ranks::run`] joins those that `mpirun` or `srun` started. A method that says *together* waits for the others, so
/// all ranks must call those in the same order.
///
/// ```no_run
/// use fatwood_trainer::{BoxError, Model, Ranks, Samples, Trainer};
///
/// fn train(model: impl Model, samples: &Samples) -> Result<(), BoxError> {
///     Ranks::run(|ranks| {
///         let mut trainer = Trainer::new(model).ranks(ranks);
///         let summary = trainer.train(samples)?;
///         if ranks.is_first() {
///             println!("loss {}", summary.loss);
///         }
///         Ok(())
///     })
/// }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Ranks {
    /// There is none for one rank alone.
    pub(crate) link: Option<Link>,
}

impl Ranks {
    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.link.as_ref().map_or(0, Link::rank)
    }

    /// Its number among those on the same machine, from 0.
    pub fn local_rank(&self) -> usize {
        self.link.as_ref().map_or(0, Link::local_rank)
    }

    /// The number of processes.
    pub fn count(&self) -> usize {
        self.link.as_ref().map_or(1, Link::count)
    }

    /// Whether this is rank 0, which alone should print and write.
    pub fn is_first(&self) -> bool {
        self.rank() == 0
    }

    /// This rank's share of the cores: those that it may run on, divided among the ranks that may run on the same.
    pub fn threads(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        (cores / self.link.as_ref().map_or(1, Link::neighbours)).max(1)
    }

    /// The places in a batch of `samples` that this rank takes. A batch that is short of `batch_size` goes to as
    /// many ranks as can have two samples each, because batch normalization may refuse a lone one.
    pub fn share(&self, samples: usize, batch_size: usize) -> Range<usize> {
        let used = if samples < batch_size { self.count().min(samples / 2).max(1) } else { self.count() };
        let edge = |rank: usize| (rank.min(used) * samples).div_ceil(used);
        edge(self.rank())..edge(self.rank() + 1)
    }

    /// Together, replaces each value with its sum over the ranks.
    pub fn sum(&self, values: &mut [f64]) {
        self.link.iter().for_each(|link| link.sum(values));
    }

    /// Together, tells whether any rank says `true`.
    pub fn any(&self, flag: bool) -> bool {
        let mut count = [f64::from(flag)];
        self.sum(&mut count);
        count[0] > 0.0
    }

    /// Together, gives every rank the bytes of all, in their order. It is meant for short messages.
    pub fn gather(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        self.link.as_ref().map_or_else(|| vec![bytes.to_vec()], |link| link.gather(bytes))
    }

    /// Together, fails on all ranks unless `value` reads the same on all. The error names `what`.
    pub fn agree(&self, what: &str, value: impl Display) -> Result<(), Error> {
        let Some(link) = &self.link else { return Ok(()) };
        let values = link.gather(value.to_string().as_bytes());
        let Some(rank) = values.iter().position(|value| *value != values[0]) else { return Ok(()) };
        let [first, other] = [0, rank].map(|rank| String::from_utf8_lossy(&values[rank]));
        let fault = format!("the ranks disagree on {what}: rank 0 has {first}, but rank {rank} has {other}");
        Err(Error::new(ErrorKind::Ranks, fault))
    }
}
