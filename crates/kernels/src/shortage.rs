//! Scratch memory that the system refuses.
//!
//! Kernels get their scratch where they need it and return nothing, so a refusal leaves them by unwinding.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::{error, fmt};

thread_local! {
    /// Whether this thread is inside [`catch_out_of_memory`].
    static CAUGHT: Cell<bool> = const { Cell::new(false) };
}

/// The system refused a kernel's scratch memory, or that for packed weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory {
    floats: usize,
}

/// Runs `kernels`. If a [`Buffer`](crate::Buffer) cannot grow on this thread, they stop there with their outputs
/// unfinished, and this returns an error. Anywhere else, or where panics abort, that is a panic.
pub fn catch_out_of_memory<T>(kernels: impl FnOnce() -> T) -> Result<T, OutOfMemory> {
    let outer = CAUGHT.replace(cfg!(panic = "unwind"));
    let result = catch_unwind(AssertUnwindSafe(kernels));
    CAUGHT.set(outer);
    result.map_err(|payload| *payload.downcast().unwrap_or_else(|other| resume_unwind(other)))
}

#[cold]
pub(crate) fn out_of_memory(floats: usize) -> ! {
    let shortage = OutOfMemory { floats };
    // Unlike a panic, this prints nothing.
    if CAUGHT.get() { resume_unwind(Box::new(shortage)) } else { panic!("{shortage}") }
}

impl fmt::Display for OutOfMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "there is not enough memory for a buffer of {} floats", self.floats)
    }
}

impl error::Error for OutOfMemory {}
