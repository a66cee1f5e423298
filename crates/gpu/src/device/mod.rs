//! An open device: its limits, its compiled kernels, and the one way in which work reaches it.

mod adapters;
mod memory;
mod queue;
mod request;

use std::collections::HashMap;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

pub use self::adapters::{Adapter, AdapterKind};
pub(crate) use self::memory::{Role, bytes};
pub(crate) use self::queue::{Dispatch, Pipeline};
pub use self::request::Request;
use crate::error::{Error, ErrorKind};
use crate::settings::Settings;
use crate::tile::Tile;

/// A GPU that has passed its check. Clones share the device and its compiled kernels.
#[derive(Clone)]
pub struct Gpu {
    shared: Arc<Shared>,
    pub(crate) settings: Settings,
}

// A panic leaves nothing here half changed, and a device that fails is lost for good.
impl UnwindSafe for Gpu {}
impl RefUnwindSafe for Gpu {}

struct Shared {
    adapter: Adapter,
    device: wgpu::Device,
    queue: wgpu::Queue,
    /// By their source.
    pipelines: Mutex<HashMap<String, Pipeline>>,
    /// Held from a submission until its results are in, so that no other thread's poll takes them.
    turn: Mutex<()>,
    /// The first thing that went wrong for good.
    failure: Arc<OnceLock<String>>,
    submissions: AtomicU64,
    allocations: AtomicU64,
    floats_sent: AtomicU64,
    floats_fetched: AtomicU64,
}

/// What has been asked of a device since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Lists of commands that it was given.
    pub submissions: u64,
    /// Buffers, bindings and kernels that were made.
    pub allocations: u64,
    /// Bytes that went to it.
    pub sent: u64,
    /// Bytes that came back.
    pub fetched: u64,
}

impl Gpu {
    /// Opens the best real GPU, or the adapter that has `FATWOOD_GPU` in its name. A small training step is then compared
    /// with the CPU's, and a device that gets it wrong is refused.
    pub fn new() -> Result<Self, Error> {
        Request::new().open()
    }

    /// All adapters, the most wanted first. With no driver there are none.
    pub fn adapters() -> Vec<Adapter> {
        adapters::list().into_iter().map(|(adapter, _)| adapter).collect()
    }

    /// What it is.
    pub fn adapter(&self) -> &Adapter {
        &self.shared.adapter
    }

    /// Whether its products run [in `f16`](Request::f16).
    pub fn is_f16(&self) -> bool {
        self.settings.units.is_some()
    }

    /// The same device, with no buffer of more than so many bytes. Each tensor must fit in one. By default they are as
    /// large as the device can address, up to 2 GiB.
    #[must_use]
    pub fn with_page_size(mut self, bytes: usize) -> Self {
        self.settings.page = self.settings.page.min(bytes / 16 * 4);
        self
    }

    /// The same device, with one tile for all products in `f32`. By default each product's shape decides.
    #[must_use]
    pub fn with_tile(mut self, tile: Tile) -> Self {
        self.settings.tile = Some(tile);
        self
    }

    /// What has been asked of it, by all its clones.
    pub fn counts(&self) -> Counts {
        let shared = &self.shared;
        Counts {
            submissions: shared.submissions.load(Relaxed),
            allocations: shared.allocations.load(Relaxed),
            sent: bytes(1) * shared.floats_sent.load(Relaxed),
            fetched: bytes(1) * shared.floats_fetched.load(Relaxed),
        }
    }

    /// Gives up the device and all its memory, for every clone. From then on it counts as [lost](ErrorKind::Lost).
    pub fn close(&self) {
        _ = self.shared.failure.set("was closed".into());
        self.shared.device.destroy();
    }

    /// Fails if the device has been [lost](ErrorKind::Lost).
    pub fn status(&self) -> Result<(), Error> {
        self.shared.failure.get().map_or(Ok(()), |failure| Err(self.fail(failure)))
    }

    /// Gives the device up. The first cause stands.
    fn fail(&self, cause: &str) -> Error {
        let cause = self.shared.failure.get_or_init(|| cause.into());
        let cause = cause.split_whitespace().collect::<Vec<_>>().join(" ");
        ErrorKind::Lost.because(format!("the GPU {} {cause}", self.adapter().name))
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }
}

/// Nothing that these locks guard can be left half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Gpu").field(&self.adapter().name).finish()
    }
}
