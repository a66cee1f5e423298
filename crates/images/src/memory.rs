//! Allocation that fails with an error, before the work, instead of ending the process.

use std::hint::black_box;

use bytemuck::Zeroable;
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{Error, ErrorKind, Result};

/// Smaller arrays are not worth asking the system about.
const LARGE_BYTES: usize = 32 << 20;

const GIB: f64 = (1 << 30) as f64;

/// Why memory cannot be had.
enum Shortage {
    /// The allocator said no, as under `ulimit -v`.
    Refused,
    /// Only so many bytes are free. A system that overcommits would grant the request, and kill the
    /// process as it fills the array.
    Available(u64),
}

impl Shortage {
    fn describe(&self, bytes: f64) -> String {
        let needs = format!("needs {:.2} GiB of memory", bytes / GIB);
        match *self {
            Self::Refused => format!("{needs}, which cannot be allocated"),
            Self::Available(free) => format!("{needs}, but {:.2} GiB is available", free as f64 / GIB),
        }
    }

    fn for_picture(&self, [height, width]: [usize; 2], bytes: f64) -> Error {
        let cause = format_args!("a picture of {height}x{width} {}", self.describe(bytes));
        Error::new(ErrorKind::TooLarge, cause)
    }
}

/// The zeroed elements of an array of `shape`. Its pages are not touched.
pub fn zeroed<T: Zeroable>(shape: &[usize]) -> Result<Vec<T>> {
    allocate(shape).map_err(|shortage| {
        let needs = shortage.describe(bytes_of::<T>(shape));
        let cause = format_args!("an array of shape {shape:?} {needs}; read less at a time");
        Error::new(ErrorKind::TooLarge, cause)
    })
}

/// The zeroed samples of a picture.
pub(crate) fn picture<T: Zeroable>(size: [usize; 2], channels: usize) -> Result<Vec<T>> {
    let shape = [size[0], size[1], channels];
    allocate(&shape).map_err(|shortage| shortage.for_picture(size, bytes_of::<T>(&shape)))
}

/// Finds out whether a decoder could have `bytes` for a picture. Its own allocations would abort.
pub(crate) fn require(size: [usize; 2], bytes: usize) -> Result<()> {
    let attempt = || {
        check_available(bytes)?;
        let mut trial = Vec::<u8>::new();
        trial.try_reserve_exact(bytes).map_err(|_| Shortage::Refused)?;
        // An allocation that nothing uses may be optimized away.
        black_box(&mut trial);
        Ok(())
    };
    if bytes < LARGE_BYTES {
        return Ok(());
    }
    attempt().map_err(|shortage: Shortage| shortage.for_picture(size, bytes as f64))
}

fn bytes_of<T>(shape: &[usize]) -> f64 {
    shape.iter().fold(size_of::<T>() as f64, |bytes, &len| bytes * len as f64)
}

fn allocate<T: Zeroable>(shape: &[usize]) -> Result<Vec<T>, Shortage> {
    let bytes = shape.iter().try_fold(size_of::<T>(), |bytes, &len| bytes.checked_mul(len));
    let bytes = bytes.ok_or(Shortage::Refused)?;
    check_available(bytes)?;
    let mut elements = bytemuck::try_zeroed_vec(bytes / size_of::<T>()).map_err(|()| Shortage::Refused)?;
    if bytes >= LARGE_BYTES {
        // With small pages, the faults of filling it cost about as much as a colour conversion.
        fatwood_pages::prefer_huge(&mut elements);
    }
    Ok(elements)
}

fn check_available(bytes: usize) -> Result<(), Shortage> {
    match (bytes >= LARGE_BYTES).then(available_bytes).flatten() {
        Some(free) if free < bytes as u64 => Err(Shortage::Available(free)),
        _ => Ok(()),
    }
}

fn available_bytes() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory_specifics(MemoryRefreshKind::everything());
    if system.total_memory() == 0 {
        return None;
    }
    let machine = system.available_memory() + system.free_swap();
    Some(cgroup_bytes(&mut system).map_or(machine, |cgroup| cgroup.min(machine)))
}

/// What is left in this process's own cgroup: a container's, a Slurm job's or a service's.
fn cgroup_bytes(system: &mut System) -> Option<u64> {
    let pid = sysinfo::get_current_pid().ok()?;
    let nothing = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, nothing);
    let limits = system.process(pid)?.cgroup_limits().or_else(|| system.cgroup_limits())?;
    // The file cache is given up on demand, so only resident memory counts as taken.
    Some(limits.total_memory.saturating_sub(limits.rss) + limits.free_swap)
}
