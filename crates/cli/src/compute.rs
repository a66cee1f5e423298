//! The flags that say where and how a network computes.

use std::num::NonZeroUsize;

use fatwood::nn::{Cpu, Precision};

#[derive(clap::Args)]
pub(crate) struct ComputeArgs {
    /// Threads to compute on [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Where to compute
    #[arg(long, value_parser = ["cpu"], default_value = "cpu")]
    device: String,
    /// bf16 rounds the factors of products, which is faster on CPUs with AVX-512 BF16 [default: f32]
    #[arg(long)]
    pub precision: Option<Precision>,
}

impl ComputeArgs {
    pub(crate) fn threads(&self) -> Option<usize> {
        self.threads.map(NonZeroUsize::get)
    }

    pub(crate) fn cpu(&self) -> anyhow::Result<Cpu> {
        let cpu = self.threads().map_or_else(Cpu::new, Cpu::with_threads);
        Ok(cpu.with_precision(self.precision.unwrap_or_default())?)
    }
}
