//! The programs that a network has compiled, for the shapes that it has met lately.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fatwood_engine::Program;
use fatwood_kernels::Isa;
use fatwood_trainer::Memory;

use crate::blueprint::{Blueprint, Port, Recording};
use crate::device::Device;
use crate::error::Error;
use crate::gpu;
use crate::profile::Profile;
use crate::scope::{Measured, Purpose};

/// The most programs that are kept. One holds no weights and no activations, and takes milliseconds to compile again.
const KEPT: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct Compiled {
    pub program: Program,
    /// What runs in its place, if the network is on a GPU.
    pub offloaded: Option<gpu::Program>,
    /// Of each input, with the batch.
    pub shapes: Vec<Vec<usize>>,
    pub outputs: Vec<Port>,
    pub measured: Vec<Measured>,
}

impl Compiled {
    /// Whether it trains just the parameters that `memory` has not frozen.
    fn trains_as(&self, memory: &Memory) -> bool {
        self.program.graph().params().iter().all(|param| param.trains != memory.is_frozen(&param.key))
    }

    fn differs_in_batch_at_most(&self, other: &Self) -> bool {
        self.shapes.iter().zip(&other.shapes).all(|(own, other)| own[1..] == other[1..])
            && self.program.graph().params() == other.program.graph().params()
    }
}

/// Those for training, or those for inference.
#[derive(Debug)]
pub(crate) struct Programs {
    purpose: Purpose,
    isa: Isa,
    gpu: Option<gpu::Gpu>,
    /// The last one used comes first.
    recent: Mutex<Vec<Arc<Compiled>>>,
}

impl Programs {
    pub(crate) fn new(purpose: Purpose, device: &Device) -> Self {
        Self { purpose, isa: device.cpu().isa(), gpu: device.gpu.clone(), recent: Mutex::default() }
    }

    /// The program for inputs of these shapes. Finding one allocates nothing.
    pub(crate) fn get<'a>(
        &self,
        blueprint: &Blueprint,
        memory: &Memory,
        shapes: impl Iterator<Item = &'a [usize]> + Clone,
    ) -> Result<Arc<Compiled>, Error> {
        let training = self.purpose == Purpose::Training;
        let fits = |compiled: &Arc<Compiled>| {
            compiled.shapes.iter().map(Vec::as_slice).eq(shapes.clone())
                && (!training || compiled.trains_as(memory))
        };
        let mut recent = self.lock();
        if let Some(index) = recent.iter().position(fits) {
            recent[..=index].rotate_right(1);
            return Ok(Arc::clone(&recent[0]));
        }
        // Other threads need not wait for the compiler.
        drop(recent);

        let shapes: Vec<_> = shapes.map(<[usize]>::to_vec).collect();
        let Recording { graph, outputs, measured, .. } =
            blueprint.record(self.purpose, &shapes, |key| !memory.is_frozen(key))?;
        let offloaded = self.gpu.as_ref().map(|gpu| gpu.compile(graph.clone(), training)).transpose()?;
        let compile = if training { Program::for_training_on } else { Program::for_inference_on };
        let program = compile(graph, self.isa)?;
        let compiled = Arc::new(Compiled { program, offloaded, shapes, outputs, measured });
        let mut recent = self.lock();
        recent.truncate(KEPT - 1);
        recent.insert(0, Arc::clone(&compiled));
        Ok(compiled)
    }

    /// Of the samples that were met last, in batches of any size.
    pub(crate) fn profile(&self) -> Profile {
        let recent = self.lock();
        let alike = recent.iter().filter(|compiled| compiled.differs_in_batch_at_most(&recent[0]));
        Profile::of(alike.map(|compiled| &compiled.program))
    }

    /// No panic can leave the list half changed.
    fn lock(&self) -> MutexGuard<'_, Vec<Arc<Compiled>>> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The copies have clocks of their own.
impl Clone for Programs {
    fn clone(&self) -> Self {
        let copies = self.lock().iter().map(|compiled| Arc::new(Compiled::clone(compiled))).collect();
        Self { purpose: self.purpose, isa: self.isa, gpu: self.gpu.clone(), recent: Mutex::new(copies) }
    }
}
