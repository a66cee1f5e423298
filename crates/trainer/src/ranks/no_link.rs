//! `link.rs` without the feature `mpi`: a link that cannot be opened, and so has no values.

use super::launcher::Launch;

#[derive(Clone, Debug)]
pub(crate) enum Link {}

pub(super) type Summand<'a> = (&'a [f32], &'a mut [f32]);

impl Link {
    pub(super) fn open(launch: Launch) -> Result<(Self, Self), String> {
        Err(format!(
            "this program was started as {launch}, but was built without the feature `mpi`, so each would train a \
             copy of its own; build it with `--features mpi`, or start only one; {}",
            launch.way_out()
        ))
    }

    pub(super) fn close(self, _: Option<&str>) -> bool {
        match self {}
    }

    pub(super) fn rank(&self) -> usize {
        match *self {}
    }

    pub(super) fn count(&self) -> usize {
        match *self {}
    }

    pub(super) fn local_rank(&self) -> usize {
        match *self {}
    }

    pub(super) fn neighbours(&self) -> usize {
        match *self {}
    }

    pub(super) fn sum(&self, _: &mut [f64]) {}

    pub(crate) fn broadcast(&self, _: &mut [f32]) {}

    pub(super) fn gather(&self, _: &[u8]) -> Vec<Vec<u8>> {
        match *self {}
    }

    pub(super) fn sum_during<'a, T>(&self, _: impl FnOnce(&mut dyn FnMut(Option<Summand<'a>>)) -> T) -> T {
        match *self {}
    }
}
