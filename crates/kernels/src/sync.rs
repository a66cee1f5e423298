//! What the [thread pool](crate::threads) synchronizes with. `tests/loom.rs` puts loom's models in its place.

pub(crate) use std::sync::atomic::{AtomicBool, AtomicUsize};
pub(crate) use std::sync::{Arc, Mutex};
pub(crate) use std::thread;
use std::time::Duration;

/// How long an idle worker stays awake: longer than the serial gaps inside a training step.
pub(crate) const STAY_AWAKE: Duration = Duration::from_micros(300);
/// Polls between two offers of the core to another thread.
const SPINS: usize = 64;

/// Polls `ready` for a few microseconds.
pub(crate) fn spin(ready: impl Fn() -> bool) -> bool {
    (0..SPINS).any(|_| {
        std::hint::spin_loop();
        ready()
    })
}

/// The standard cell, with loom's way in.
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(value.into())
    }

    pub(crate) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    pub(crate) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}
