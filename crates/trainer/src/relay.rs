//! Batches of bytes, each fetched while a device works on the one before.

use crate::device::{Parcel, Upcoming};
use crate::feed::sealed::{Feed, Order, Stage};
use crate::held::Held;
use crate::{Batch, Cpu, Error, Samples};

/// The batch of this step, and that of the next.
#[derive(Debug, Default)]
pub(crate) struct Relay {
    current: Held,
    next: Held,
    /// The number of the `next` one, and how fetching it went. An error waits for its own step.
    fetched: Option<(usize, Result<(), Error>)>,
}

impl Relay {
    /// Drops what was fetched ahead, as the next feed may be another.
    pub(crate) fn forget(&mut self) {
        self.fetched = None;
    }

    /// Moves on to batch `index` of an epoch that has so many.
    pub(crate) fn advance<'a>(
        &'a mut self,
        feed: &'a mut dyn Feed,
        stage: &'a mut Stage,
        index: usize,
        batches: usize,
    ) -> Result<Leg<'a>, Error> {
        match self.fetched.take() {
            Some((fetched, outcome)) if fetched == index => outcome?,
            _ => feed.hold(index, stage, &mut self.next)?,
        }
        std::mem::swap(&mut self.current, &mut self.next);
        let Self { current, next, fetched } = self;
        let index = Some(index + 1).filter(|&next| next < batches);
        Ok(Leg { current, ahead: Ahead { feed, stage, index, next, fetched } })
    }
}

/// What one step has of a [`Relay`].
pub(crate) struct Leg<'a> {
    pub current: &'a Held,
    pub ahead: Ahead<'a>,
}

impl Leg<'_> {
    /// The whole batch, for a loss that runs on the host.
    pub(crate) fn as_floats(&mut self, cpu: &Cpu) -> Result<Batch<'_>, Error> {
        let samples = Samples::new(self.current.parcel().pixels, self.current.targets())?;
        self.ahead.stage.gather(&samples, 0..samples.count(), Order::Given, cpu)
    }
}

pub(crate) struct Ahead<'a> {
    feed: &'a mut dyn Feed,
    stage: &'a mut Stage,
    /// Of the next batch, unless the epoch ends.
    index: Option<usize>,
    next: &'a mut Held,
    fetched: &'a mut Option<(usize, Result<(), Error>)>,
}

impl Upcoming for Ahead<'_> {
    fn fetch(&mut self) -> Option<Parcel<'_>> {
        let index = self.index.take()?;
        let (_, outcome) = self.fetched.insert((index, self.feed.hold(index, self.stage, self.next)));
        outcome.is_ok().then(|| self.next.parcel())
    }
}
