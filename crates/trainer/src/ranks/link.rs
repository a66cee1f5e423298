//! Every call to MPI. By default MPI ends the whole job when a call fails, so none of them returns an error.

use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};

use super::exchange::PARTS;
use super::launcher::Launch;

/// How long a rank that has failed waits for the others to end too, before it leaves them to the launcher.
const PATIENCE: Duration = Duration::from_secs(3);
/// Floats in one broadcast; MPI counts in `i32`.
const LONGEST: usize = 1 << 28;

#[derive(Clone, Debug)]
pub(crate) struct Link {
    rank: usize,
    count: usize,
    local_rank: usize,
    neighbours: usize,
    /// Whether MPI may still be called. The lock makes threads take turns at it.
    open: Arc<Mutex<bool>>,
}

/// MPI from its start to its end. A panic must not finalize it: that would wait for ranks that wait for this one.
pub(super) struct Session {
    link: Link,
    universe: ManuallyDrop<Universe>,
    /// For the farewell alone, which must not be taken for a step's message.
    farewell: ManuallyDrop<SimpleCommunicator>,
}

/// This rank's values, and the place for their sums.
pub(super) type Summand<'a> = (&'a [f32], &'a mut [f32]);

impl Link {
    pub(super) fn open(launch: Launch) -> Result<(Self, Session), String> {
        let (universe, threading) = mpi::initialize_with_threading(Threading::Serialized)
            .ok_or("MPI was started before, and a process can start it only once")?;
        let world = universe.world();
        let rank = world.rank() as usize;
        let count = world.size() as usize;
        if !launch.allows(count) {
            return Err(format!(
                "this program was started as {launch}, but MPI connects {count}; use the `mpirun` of the MPI that it \
                 was built with, or `srun --mpi=pmix`; {}",
                launch.way_out()
            ));
        }
        if threading < Threading::Serialized {
            return Err("this MPI was built without support for threads".into());
        }
        let cores = allowed_cores();
        let host = world.split_shared(world.rank());
        let local_rank = host.rank() as usize;
        let on_host = gather(&host, cores.as_bytes());
        let neighbours = on_host.iter().filter(|theirs| *theirs == cores.as_bytes()).count();
        let link = Self { rank, count, local_rank, neighbours, open: Arc::new(Mutex::new(true)) };
        let farewell = ManuallyDrop::new(world.duplicate());
        let universe = ManuallyDrop::new(universe);
        Ok((link.clone(), Session { link, universe, farewell }))
    }

    pub(super) fn rank(&self) -> usize {
        self.rank
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn local_rank(&self) -> usize {
        self.local_rank
    }

    /// The ranks that may run on the same cores as this one, which is among them.
    pub(super) fn neighbours(&self) -> usize {
        self.neighbours
    }

    fn call<T>(&self, call: impl FnOnce(&SimpleCommunicator) -> T) -> T {
        let open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        assert!(*open, "the ranks were used after `Ranks::run` had returned");
        call(&SimpleCommunicator::world())
    }

    pub(super) fn sum(&self, values: &mut [f64]) {
        let mut own = [0.0; 256];
        for values in values.chunks_mut(own.len()) {
            let own = &mut own[..values.len()];
            own.copy_from_slice(values);
            self.call(|world| world.all_reduce_into(own, values, SystemOperation::sum()));
        }
    }

    /// Overwrites `values` with those of rank 0.
    pub(crate) fn broadcast(&self, values: &mut [f32]) {
        values
            .chunks_mut(LONGEST)
            .for_each(|part| self.call(|world| world.process_at_rank(0).broadcast_into(part)));
    }

    pub(super) fn gather(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        self.call(|world| gather(world, bytes))
    }

    /// Runs `work`, which can start sums that go on meanwhile, and then waits for those. Most MPIs move data only
    /// while they are called, so `work` should also pass `None` often.
    pub(super) fn sum_during<'a, T>(&self, work: impl FnOnce(&mut dyn FnMut(Option<Summand<'a>>)) -> T) -> T {
        mpi::request::scope(|scope| {
            // Any two neighbouring buckets hold more than one of the parts.
            let mut requests = [const { None }; 2 * PARTS + 1];
            let mut started = 0;
            let result = work(&mut |summand| {
                self.call(|world| match summand {
                    Some((own, sums)) => {
                        requests[started] =
                            Some(world.immediate_all_reduce_into(scope, own, sums, SystemOperation::sum()));
                        started += 1;
                    }
                    None => requests
                        .iter_mut()
                        .for_each(|slot| *slot = slot.take().and_then(|sum| sum.test().err())),
                })
            });
            self.call(|_| requests.into_iter().flatten().for_each(|sum| sum.wait_without_status()));
            result
        })
    }
}

impl Session {
    /// Ends MPI if all ranks have come to their end, and tells whether this rank's fault is one to report.
    pub(super) fn close(self, fault: Option<&str>) -> bool {
        let Self { link, universe, farewell } = self;
        *link.open.lock().unwrap_or_else(PoisonError::into_inner) = false;
        let mut barrier = farewell.immediate_barrier();
        let began = Instant::now();
        while let Err(unfinished) = barrier.test() {
            if fault.is_some() && began.elapsed() > PATIENCE {
                let host = mpi::environment::processor_name().unwrap_or_default();
                log::error!("rank {} of {}, on {host}, has failed and ends the job", link.rank, link.count);
                // A request panics if it is dropped unfinished.
                std::mem::forget(unfinished);
                return true;
            }
            barrier = unfinished;
            std::thread::sleep(Duration::from_millis(1));
        }
        let own = fault.map_or(String::new(), |fault| format!("!{fault}"));
        let faults = gather(&farewell, own.as_bytes());
        drop(ManuallyDrop::into_inner(farewell));
        drop(ManuallyDrop::into_inner(universe));
        !faults[..link.rank].contains(&faults[link.rank])
    }
}

fn gather(ranks: &SimpleCommunicator, bytes: &[u8]) -> Vec<Vec<u8>> {
    let mut lens = vec![0; ranks.size() as usize];
    ranks.all_gather_into(&bytes.len(), &mut lens[..]);
    let longest = lens.iter().fold(1, |longest, &len| len.max(longest));
    let mut own = bytes.to_vec();
    let mut all = vec![0; longest * lens.len()];
    own.resize(longest, 0);
    ranks.all_gather_into(&own[..], &mut all[..]);
    all.chunks(longest).zip(lens).map(|(bytes, len)| bytes[..len].to_vec()).collect()
}

/// The cores that the launcher has bound this process to, where the system tells.
fn allowed_cores() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().find(|line| line.starts_with("Cpus_allowed_list:")).unwrap_or_default().into()
}
