use crate::feed::sealed::{self, Order, Stage};
use crate::{Batch, BoxError, Cpu, Error, Inputs, Samples, Targets};

/// An epoch of ready-made batches, taken in order. They may differ in size.
///
/// The count is given up front, because schedules need the fraction of the epoch that is done. Exactly that many
/// are taken, so an endless iterator can serve many epochs by reference. In an epoch that has begun, the count is
/// still the whole epoch's, and the iterator starts at the trainer's `progress().batch`.
///
/// With several [ranks](crate::Trainer::ranks), each gives its own [share](crate::Ranks::share) of every batch, even
/// if that is empty.
pub struct Batches<'a> {
    source: Box<dyn Lend + 'a>,
    count: usize,
}

trait Lend {
    fn next(&mut self) -> Result<Option<Pair<'_>>, BoxError>;
}

type Pair<'a> = (Inputs<'a>, Targets<'a>);

impl<'a> Batches<'a> {
    /// The first `count` pairs of inputs and targets.
    pub fn new<X, Y>(batches: impl IntoIterator<Item = (X, Y), IntoIter: 'a>, count: usize) -> Self
    where
        X: Into<Inputs<'a>>,
        Y: Into<Targets<'a>>,
    {
        Self::owned(batches.into_iter().map(|(x, y)| Ok((x.into(), y.into()))), count)
    }

    /// [`Batches::new`] for an iterator that can fail. Its first error ends the epoch.
    pub fn fallible<X, Y, E>(
        batches: impl IntoIterator<Item = Result<(X, Y), E>, IntoIter: 'a>,
        count: usize,
    ) -> Self
    where
        X: Into<Inputs<'a>>,
        Y: Into<Targets<'a>>,
        E: Into<BoxError>,
    {
        let pairs =
            batches.into_iter().map(|batch| batch.map(|(x, y)| (x.into(), y.into())).map_err(Into::into));
        Self::owned(pairs, count)
    }

    /// Batches that `next` borrows from a loader, which can so fill the same memory again and again.
    pub fn lending<L: 'a>(
        loader: L,
        count: usize,
        next: impl for<'l> FnMut(&'l mut L) -> Result<Option<(Inputs<'l>, Targets<'l>)>, BoxError> + 'a,
    ) -> Self {
        Self { source: Box::new(Lent { loader, next }), count }
    }

    fn owned(pairs: impl Iterator<Item = Result<Pair<'a>, BoxError>> + 'a, count: usize) -> Self {
        Self { source: Box::new(Owned { pairs, current: None }), count }
    }
}

struct Owned<'a, I> {
    pairs: I,
    current: Option<Pair<'a>>,
}

impl<'a, I: Iterator<Item = Result<Pair<'a>, BoxError>>> Lend for Owned<'a, I> {
    fn next(&mut self) -> Result<Option<Pair<'_>>, BoxError> {
        // The last batch is freed before the next is made.
        self.current = None;
        self.current = self.pairs.next().transpose()?;
        Ok(self.current.as_ref().map(|(x, y)| (x.view(), y.view())))
    }
}

struct Lent<L, F> {
    loader: L,
    next: F,
}

impl<L, F: for<'l> FnMut(&'l mut L) -> Result<Option<Pair<'l>>, BoxError>> Lend for Lent<L, F> {
    fn next(&mut self) -> Result<Option<Pair<'_>>, BoxError> {
        (self.next)(&mut self.loader)
    }
}

impl sealed::Feed for Batches<'_> {
    fn batches(&self, _: usize) -> usize {
        self.count
    }

    fn batch<'s>(
        &'s mut self,
        index: usize,
        _: Order,
        stage: &'s mut Stage,
        cpu: &Cpu,
    ) -> Result<Batch<'s>, Error> {
        let ended = || Error::data(format!("the iterator ended after {index} of {} batches", self.count));
        let (x, y) = self.source.next().map_err(Error::other)?.ok_or_else(ended)?;
        let samples = Samples::maybe_empty(x, y)?;
        Ok(stage.gather(&samples, 0..samples.count(), Order::Given, cpu))
    }
}

impl std::fmt::Debug for Batches<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Batches").field("count", &self.count).finish_non_exhaustive()
    }
}
