//! Timing whole steps of training, to compare devices.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use fatwood_nn::Device;
use fatwood_trainer::{Batches, Sgd, Trainer};
use ndarray::{Array1, Array4};

use crate::{Architecture, Error, ErrorKind};

const CLASSES: usize = 10;

/// What [`Architecture::time_steps`] has measured.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct StepTime {
    /// The median of all steps but the first, which compiles. It includes the batch's way to the device.
    pub time: Duration,
    /// That of the second step, which any device should get to within rounding.
    pub loss: f64,
}

impl Architecture {
    /// Trains from random weights with SGD and momentum, for a first step and then so many more, on one made-up batch of
    /// the shape N,C,H,W.
    pub fn time_steps(&self, device: &Device, shape: [usize; 4], steps: usize) -> Result<StepTime, Error> {
        let steps = steps.max(1);
        let images =
            Array4::from_shape_fn(shape, |(n, c, y, x)| (((n * 7 + c) * 31 + y * (x + n)) as f32).sin());
        let classes = Array1::from_shape_fn(shape[0], |sample| (sample % CLASSES) as u32);
        let network = self.network(CLASSES, &shape[1..], 0)?.with_device(device.clone());
        let mut trainer = Trainer::new(network).optimizer(Sgd::new().momentum(0.9));
        let mut ends = Vec::new();
        let batches = Batches::new(std::iter::repeat((&images, &classes)), 1 + steps);
        let trained = trainer.train_with(batches, |step, _| {
            ends.push((Instant::now(), step.loss));
            ControlFlow::Continue(())
        });
        trained.map_err(|error| Error::new(ErrorKind::Network, error))?;
        let mut times: Vec<_> = ends.array_windows().map(|[(last, _), (end, _)]| *end - *last).collect();
        times.sort();
        Ok(StepTime { time: times[steps / 2], loss: ends[1].1 })
    }
}
