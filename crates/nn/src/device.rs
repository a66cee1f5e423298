//! Where a network computes.

use std::fmt;
use std::str::FromStr;

use fatwood_kernels::Cpu;
use fatwood_trainer::Ranks;

use crate::error::Error;
use crate::gpu::Gpu;

/// The CPU, or a GPU with the CPU beside it for the loop's own work. Clones share the threads and the GPU.
///
/// The default is all cores, and any [`Cpu`] converts to this.
#[derive(Clone, Debug, Default)]
pub struct Device {
    cpu: Cpu,
    pub(crate) gpu: Option<Gpu>,
}

/// Which [`Device`] to open. It reads and prints as `cpu`, `gpu` or `gpu-f16`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeviceKind {
    /// fatwood's own kernels on the processor.
    #[default]
    Cpu,
    /// See [`Device::gpu`].
    Gpu,
    /// The same, but convolutions and matrix products round their factors to `f16`, and run on the GPU's matrix units.
    GpuF16,
}

impl Device {
    /// The best real GPU, or the adapter that has `FATWOOD_GPU` in its name. It needs the feature `gpu`, and a Vulkan or
    /// Metal driver. A small training step is compared with the CPU's, and a device that gets it wrong is refused.
    pub fn gpu() -> Result<Self, Error> {
        Self::open(DeviceKind::Gpu, Cpu::new())
    }

    /// A device of this kind, with `cpu` for all that the host computes.
    pub fn open(kind: DeviceKind, cpu: Cpu) -> Result<Self, Error> {
        Self::for_rank(kind, cpu, &Ranks::default())
    }

    /// The same for one of several `ranks`. Those on one machine spread over its GPUs.
    pub fn for_rank(kind: DeviceKind, cpu: Cpu, ranks: &Ranks) -> Result<Self, Error> {
        let gpu = match kind {
            DeviceKind::Cpu => None,
            DeviceKind::Gpu => Some(Gpu::open(&cpu, false, ranks.local_rank())?),
            DeviceKind::GpuF16 => Some(Gpu::open(&cpu, true, ranks.local_rank())?),
        };
        Ok(Self { cpu, gpu })
    }

    /// The host's threads.
    pub fn cpu(&self) -> &Cpu {
        &self.cpu
    }

    /// Which kind it is.
    pub fn kind(&self) -> DeviceKind {
        self.gpu
            .as_ref()
            .map_or(DeviceKind::Cpu, |gpu| if gpu.is_f16() { DeviceKind::GpuF16 } else { DeviceKind::Gpu })
    }

    /// Whether networks run on a GPU.
    pub fn is_gpu(&self) -> bool {
        self.gpu.is_some()
    }
}

impl From<Cpu> for Device {
    fn from(cpu: Cpu) -> Self {
        Self { cpu, gpu: None }
    }
}

/// A GPU that you have opened yourself, with all cores beside it.
#[cfg(feature = "gpu")]
impl From<fatwood_gpu::Gpu> for Device {
    fn from(gpu: fatwood_gpu::Gpu) -> Self {
        Self { cpu: Cpu::new(), gpu: Some(Gpu(gpu)) }
    }
}

impl DeviceKind {
    const NAMES: [(Self, &str); 3] = [(Self::Cpu, "cpu"), (Self::Gpu, "gpu"), (Self::GpuF16, "gpu-f16")];
}

impl FromStr for DeviceKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::NAMES.into_iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        let names = || Self::NAMES.map(|(_, name)| name).join(", ");
        found
            .map(|(kind, _)| kind)
            .ok_or_else(|| format!("`{text}` is no device; the devices are {}", names()))
    }
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Self::NAMES.into_iter().filter(|(kind, _)| kind == self).try_for_each(|(_, name)| f.write_str(name))
    }
}
