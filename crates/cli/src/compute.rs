//! The flags that say where and how a network computes.

use std::num::NonZeroUsize;

use fatwood::nn::{Cpu, Device, DeviceKind, Precision};

#[derive(clap::Args)]
pub(crate) struct ComputeArgs {
    /// Threads to compute on [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    pub place: DeviceArgs,
    /// bf16 multiplies and keeps activations in 16 bits, wherever that is faster: see `doctor` [default: f32]
    #[arg(long)]
    pub precision: Option<Precision>,
}

#[derive(clap::Args)]
pub(crate) struct DeviceArgs {
    /// Where to compute: cpu, gpu, or gpu-f16 for its matrix units. FATWOOD_GPU=NAME chooses among GPUs [default: cpu]
    #[arg(long)]
    pub device: Option<DeviceKind>,
}

impl ComputeArgs {
    pub(crate) fn threads(&self) -> Option<usize> {
        self.threads.map(NonZeroUsize::get)
    }

    pub(crate) fn open(&self) -> anyhow::Result<Device> {
        let cpu = self.threads().map_or_else(Cpu::new, Cpu::with_threads);
        let cpu = cpu.with_precision(self.precision.unwrap_or_default())?;
        Ok(Device::open(self.place.device.unwrap_or_default(), cpu)?)
    }
}
