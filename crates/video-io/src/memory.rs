//! Allocation that fails with an error, before the work, instead of ending the process.

use bytemuck::Zeroable;
use sysinfo::{MemoryRefreshKind, System};

use crate::{Error, ErrorKind, Result};

/// Smaller arrays are not worth asking the system about.
const LARGE_BYTES: usize = 32 << 20;

/// The zeroed elements of an array of `shape`. Its pages are not touched.
pub(crate) fn zeroed<T: Zeroable>(shape: &[usize]) -> Result<Vec<T>> {
    let too_large = |limit: &str| {
        let gib = shape.iter().fold(size_of::<T>() as f64, |bytes, &len| bytes * len as f64) / GIB;
        Error::new(
            ErrorKind::TooLarge,
            format_args!("an array of shape {shape:?} needs {gib:.1} GiB, {limit}; read less at a time"),
        )
    };
    let refused = || too_large("which cannot be allocated");
    let bytes = shape.iter().try_fold(size_of::<T>(), |bytes, &len| bytes.checked_mul(len));
    let bytes = bytes.ok_or_else(refused)?;
    // Systems that overcommit would grant the request, and kill the process as it fills the array.
    if bytes >= LARGE_BYTES
        && let Some(available) = available_bytes().filter(|&available| available < bytes as u64)
    {
        return Err(too_large(&format!("but {:.1} GiB of memory is available", available as f64 / GIB)));
    }
    let mut elements = bytemuck::try_zeroed_vec(bytes / size_of::<T>()).map_err(|()| refused())?;
    if bytes >= LARGE_BYTES {
        prefer_huge_pages(&mut elements);
    }
    Ok(elements)
}

const GIB: f64 = (1 << 30) as f64;

fn available_bytes() -> Option<u64> {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::everything());
    if system.total_memory() == 0 {
        return None;
    }
    // A container's file cache is given up on demand, so only its resident memory counts as taken.
    let container = system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    Some(system.available_memory().min(container.unwrap_or(u64::MAX)) + system.free_swap())
}

/// With small pages, the faults of filling a fresh array cost about as much as the colour conversion.
#[cfg(target_os = "linux")]
fn prefer_huge_pages<T>(elements: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = elements.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let len = size_of_val(elements).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    // SAFETY: the range lies within `elements`, and this advice changes no content. A refusal is harmless.
    unsafe { libc::madvise(start.wrapping_add(skipped).cast(), len, libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages<T>(_: &mut [T]) {}
