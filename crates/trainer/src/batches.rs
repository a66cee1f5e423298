use crate::feed::sealed::{self, Order, Stage};
use crate::held::Held;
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
    reads_ahead: bool,
}

trait Lend {
    fn next(&mut self) -> Result<Option<Samples<'_>>, Error>;
}

type Pair<'a> = (Inputs<'a>, Targets<'a>);

impl<'a> Batches<'a> {
    /// The first `count` pairs of inputs and targets.
    pub fn new<X, Y>(batches: impl IntoIterator<Item = (X, Y), IntoIter: 'a>, count: usize) -> Self
    where
        X: Into<Inputs<'a>>,
        Y: Into<Targets<'a>>,
    {
        Self::owned(batches.into_iter().map(|(x, y)| Samples::maybe_empty(x.into(), y.into())), count)
    }

    /// The first `count` batches, for a model with several inputs or heads. The iterator's first error ends the epoch.
    pub fn of_samples<E: Into<BoxError>>(
        batches: impl IntoIterator<Item = Result<Samples<'a>, E>, IntoIter: 'a>,
        count: usize,
    ) -> Self {
        Self::owned(batches.into_iter().map(|batch| batch.map_err(Error::other)), count)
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
        let samples = |batch: Result<(X, Y), E>| {
            let (x, y) = batch.map_err(Error::other)?;
            Samples::maybe_empty(x.into(), y.into())
        };
        Self::owned(batches.into_iter().map(samples), count)
    }

    /// Batches that `next` borrows from a loader, which can so fill the same memory again and again. Floats in the
    /// standard layout go to the model with no copy.
    pub fn lending<L: 'a>(
        loader: L,
        count: usize,
        next: impl for<'l> FnMut(&'l mut L) -> Result<Option<(Inputs<'l>, Targets<'l>)>, BoxError> + 'a,
    ) -> Self {
        Self { source: Box::new(Lent { loader, next }), count, reads_ahead: false }
    }

    /// Lets a GPU have each batch a step early. Their inputs must be [`Pixels`](crate::Pixels) or [`Inputs::pixels`], with
    /// no further inputs or targets. After a stop, the iterator may be one batch beyond the trainer's progress.
    #[must_use]
    pub fn read_ahead(self) -> Self {
        Self { reads_ahead: true, ..self }
    }

    fn next(&mut self, index: usize) -> Result<Samples<'_>, Error> {
        let count = self.count;
        self.source
            .next()?
            .ok_or_else(|| Error::data(format!("the iterator ended after {index} of {count} batches")))
    }

    fn owned(batches: impl Iterator<Item = Result<Samples<'a>, Error>> + 'a, count: usize) -> Self {
        Self { source: Box::new(Owned { batches, current: None }), count, reads_ahead: false }
    }
}

struct Owned<'a, I> {
    batches: I,
    current: Option<Samples<'a>>,
}

impl<'a, I: Iterator<Item = Result<Samples<'a>, Error>>> Lend for Owned<'a, I> {
    fn next(&mut self) -> Result<Option<Samples<'_>>, Error> {
        // The last batch is freed before the next is made.
        self.current = None;
        self.current = self.batches.next().transpose()?;
        Ok(self.current.as_ref().map(Samples::view))
    }
}

struct Lent<L, F> {
    loader: L,
    next: F,
}

impl<L, F: for<'l> FnMut(&'l mut L) -> Result<Option<Pair<'l>>, BoxError>> Lend for Lent<L, F> {
    fn next(&mut self) -> Result<Option<Samples<'_>>, Error> {
        let pair = (self.next)(&mut self.loader).map_err(Error::other)?;
        pair.map(|(x, y)| Samples::maybe_empty(x, y)).transpose()
    }
}

impl sealed::Feed for Batches<'_> {
    fn batches(&self, _: usize, _: bool) -> usize {
        self.count
    }

    fn batch<'s>(
        &'s mut self,
        index: usize,
        _: Order,
        stage: &'s mut Stage,
        cpu: &Cpu,
    ) -> Result<Batch<'s>, Error> {
        let samples = self.next(index)?;
        stage.gather(&samples, 0..samples.count(), Order::Given, cpu)
    }

    fn reads_ahead(&self) -> bool {
        self.reads_ahead
    }

    fn hold(&mut self, index: usize, _: &Stage, held: &mut Held) -> Result<(), Error> {
        let samples = self.next(index)?;
        held.fill(&samples, 0..samples.count(), None)
    }
}

impl std::fmt::Debug for Batches<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Batches").field("count", &self.count).finish_non_exhaustive()
    }
}
