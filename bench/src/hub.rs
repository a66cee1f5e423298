use anyhow::{Context, Result};
use fatwood::hub::{Download, Hub};
use fatwood::nn::Cpu;
use fatwood::weights::{Tensor, Weights};

use crate::timing::seconds_per_call;

/// Seconds to open a file of `f32` and `i64` tensors, sum each of them, and close it.
pub(crate) fn read(file: &str, threads: usize) -> Result<f64> {
    let cpu = Cpu::with_threads(threads);
    let sum = |tensor: &Tensor| {
        let floats = tensor.view::<f32>().map(|values| f64::from(values.sum()));
        floats.or_else(|| tensor.view::<i64>().map(|values| values.sum() as f64))
    };
    seconds_per_call(7, || {
        let weights = Weights::open(file)?;
        let mut sums: Vec<_> = weights.iter().map(|(_, tensor)| (tensor, None)).collect();
        cpu.for_chunks(&mut sums, 1, |_, one| one[0].1 = sum(&one[0].0));
        sums.into_iter().map(|(_, sum)| sum).sum::<Option<f64>>().context("a tensor is neither f32 nor i64")
    })
}

/// Seconds to download and verify a checkpoint, and delete it again.
pub(crate) fn download(url: &str, sha256: &str, folder: &str) -> Result<f64> {
    let hub = Hub::new().dir(folder);
    seconds_per_call(3, || Ok(std::fs::remove_file(hub.download(Download::new(url).sha256(sha256))?)?))
}
