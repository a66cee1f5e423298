use std::ops::ControlFlow;

use anyhow::Result;
use fatwood::datasets::{self, Split};
use fatwood::models::Architecture;
use fatwood::nn::{Cpu, Network};
use fatwood::trainer::{Inputs, Model, Ranks, Samples, Trainer};

use crate::timing::Stopwatch;

/// Prints the seconds for one step with `batch` samples and one thread a rank, and the bytes of its gradient.
pub(crate) fn step(architecture: Architecture, file: &str, batch: usize) -> Result<()> {
    Ranks::run(|ranks| {
        let data = datasets::load(file, Split::Train)?;
        let samples = Samples::new(Inputs::pixels(data.images.as_u8()?), &data.labels)?;
        let network = Network::new(architecture.layers(10), samples.input_shape(), 0)?;
        let trainer = Trainer::new(network.with_cpu(Cpu::with_threads(1))).ranks(ranks);
        let mut trainer = trainer.batch_size(batch * ranks.count());
        let mut stopwatch = Stopwatch::new(5);
        let mut seconds = None;
        let error = loop {
            let lap = |_: &_, _: &mut _| {
                seconds = stopwatch.lap().filter(|_| ranks.is_first());
                if seconds.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            if let Err(error) = trainer.train_with(&samples, lap) {
                break error;
            }
        };
        anyhow::ensure!(error.kind() == fatwood::trainer::ErrorKind::Stopped, error);
        if let Some(seconds) = seconds {
            println!("{seconds} {}", size_of_val(trainer.model().memory().gradient()));
        }
        Ok(())
    })
}
