//! A job's start and its end.

use std::fmt::Display;

use super::Link;
use super::launcher::Launch;
use crate::{Error, ErrorKind, Ranks};

impl Ranks {
    /// Runs `job` as one of the ranks that `mpirun` or `srun` started, or alone if none did. Several ranks need the
    /// feature `mpi`, and can call this only once; without the feature they are refused.
    ///
    /// Call it from `main`, and on an error print it and exit with a failure: the launcher then ends any ranks that
    /// still wait for this one. So that each cause is told once, an error that a lower rank returns too becomes
    /// `Ok` here.
    ///
    /// # Panics
    /// A clone of the ranks panics if it is used to communicate after `job` has returned.
    pub fn run<E: From<Error> + Display>(job: impl FnOnce(&Self) -> Result<(), E>) -> Result<(), E> {
        // Without MPI, a first rank that is not told of others cannot be told from a process alone.
        let launch = Launch::detect().filter(|launch| cfg!(feature = "mpi") || !launch.allows(1));
        let Some(launch) = launch else { return job(&Self::default()) };
        let (link, session) = Link::open(launch).map_err(|fault| Error::new(ErrorKind::Ranks, fault))?;
        let result = job(&Self { link: Some(link) });
        let fault = result.as_ref().err().map(E::to_string);
        if session.close(fault.as_deref()) { result } else { Ok(()) }
    }
}
