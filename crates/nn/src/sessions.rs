//! The memory that a network's passes work in. None of it is cloned with the network.

use std::sync::{Arc, Mutex, PoisonError};

use fatwood_kernels::{Buffer, Cpu};

use crate::gpu;
use crate::programs::Compiled;

/// The host's memory for one caller's passes.
#[derive(Debug, Default)]
pub(crate) struct Session {
    pub engine: fatwood_engine::Session,
    /// What a GPU has sent back.
    pub outputs: gpu::Outputs,
}

/// The network's memory on its GPU, from the first pass there. Callers take turns with it.
#[derive(Debug, Default)]
pub(crate) struct Resident(Mutex<Option<gpu::Session>>);

impl Resident {
    pub(crate) fn lend<T>(&self, program: &gpu::Program, work: impl FnOnce(&mut gpu::Session) -> T) -> T {
        let mut session = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        work(session.get_or_insert_with(|| gpu::Session::new(program)))
    }
}

impl Clone for Resident {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// What one thread needs to run inference.
#[derive(Debug, Default)]
pub(crate) struct Caller {
    pub session: Session,
    /// Its own copy of a `Cpu` that has one thread, so that callers do not take turns for its scratch memory.
    alone: Option<Cpu>,
}

impl Caller {
    /// The `Cpu` to run on, given the network's.
    pub(crate) fn cpu(&mut self, shared: &Cpu) -> Cpu {
        if shared.threads() > 1 { shared.clone() } else { self.alone(shared) }
    }

    /// The same with one thread, the caller's.
    pub(crate) fn alone(&mut self, shared: &Cpu) -> Cpu {
        let alone = || Cpu::with_threads(1).with_isa(shared.isa()).with_precision(shared.precision());
        self.alone.get_or_insert_with(|| alone().expect("the other Cpu has this precision")).clone()
    }
}

/// As many as have ever run at once.
#[derive(Debug, Default)]
pub(crate) struct Callers {
    idle: Mutex<Vec<Caller>>,
}

impl Callers {
    /// Lends one that is idle, or else a new one.
    pub(crate) fn lend<T>(&self, work: impl FnOnce(&mut Caller) -> T) -> T {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let mut caller = idle().pop().unwrap_or_default();
        let result = work(&mut caller);
        idle().push(caller);
        result
    }

    /// One for a borrower of the whole network, who may keep looking at its outputs.
    pub(crate) fn only(&mut self) -> &mut Caller {
        let idle = self.idle.get_mut().unwrap_or_else(PoisonError::into_inner);
        if idle.is_empty() {
            idle.push(Caller::default());
        }
        idle.last_mut().expect("there is one")
    }
}

impl Clone for Callers {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// What is kept from a forward pass of training to its backward pass.
#[derive(Debug, Default)]
pub(crate) struct Tape {
    pub session: Session,
    pub last: Option<Pass>,
    /// The gradient of an output that has no loss.
    pub zeros: Buffer,
}

#[derive(Clone, Debug)]
pub(crate) struct Pass {
    pub compiled: Arc<Compiled>,
    /// That of the program, or 0.
    pub batch: usize,
    pub seed: u64,
    /// Whether the session still has its activations. A backward pass uses them up.
    pub is_kept: bool,
}

impl Clone for Tape {
    fn clone(&self) -> Self {
        Self { last: self.last.clone().map(|pass| Pass { is_kept: false, ..pass }), ..Self::default() }
    }
}
