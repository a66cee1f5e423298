use std::ops::ControlFlow;

use anyhow::Result;
use fatwood::datasets::{self, Split};
use fatwood::models::Architecture;
use fatwood::nn::{Cpu, Network};
use fatwood::trainer::{Inputs, Samples, Trainer};

use crate::timing::Stopwatch;

/// Seconds for one step of the ordinary loop on Fashion-MNIST.
pub(crate) fn step(architecture: Architecture, batch: usize, threads: usize) -> Result<f64> {
    let data = datasets::load("fashion-mnist", Split::Train)?;
    let samples = Samples::new(Inputs::pixels(data.images.as_u8()?), &data.labels)?;
    let network = Network::new(architecture.layers(data.classes.len()), samples.input_shape(), 0)?;
    let mut trainer = Trainer::new(network.with_cpu(Cpu::with_threads(threads))).batch_size(batch);
    let (mut stopwatch, mut seconds) = (Stopwatch::new(7), None);
    loop {
        let trained = trainer.train_with(&samples, |_, _| {
            seconds = stopwatch.lap();
            if seconds.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        match seconds {
            Some(seconds) => return Ok(seconds),
            None => trained?,
        };
    }
}
