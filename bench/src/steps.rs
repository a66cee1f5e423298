//! Workers for `steps.py`. Each prints the operations in one call; then, for each line that it reads, the seconds per
//! call over a short window.

use std::io::stdin;
use std::ops::ControlFlow;

use anyhow::{Result, bail};
use fatwood::datasets::{self, Split};
use fatwood::models::Architecture;
use fatwood::nn::ndarray::{Array1, Array4};
use fatwood::nn::{Cpu, Network, Profile};
use fatwood::trainer::{Inputs, Samples, Trainer};

use crate::timing::Stopwatch;

/// Times windows of calls while the script asks for them.
pub(crate) struct Turns(Option<Stopwatch>);

impl Turns {
    pub(crate) fn new() -> Self {
        Self(None)
    }

    /// Notes that a call has ended, and says whether to make another.
    pub(crate) fn more(&mut self, operations: impl FnOnce() -> f64) -> bool {
        match self.0.as_mut().map(Stopwatch::lap) {
            Some(None) => return true,
            Some(Some(seconds)) => println!("{seconds}"),
            None => println!("{}", operations()),
        }
        self.0 = Some(Stopwatch::new(1));
        stdin().lines().next().is_some()
    }
}

fn operations(profile: &Profile) -> f64 {
    profile.steps.iter().map(|step| step.forward_operations + step.backward_operations).sum()
}

/// Fashion-MNIST, stretched to `shape` by repeating pixels.
fn pictures([count, channels, height, width]: [usize; 4]) -> Result<(Array4<u8>, Array1<u32>)> {
    let data = datasets::load("fashion-mnist", Split::Train)?;
    let (images, labels) = (data.images.as_u8()?, &data.labels);
    let pixel = |(n, _, y, x)| images[[n, y * 28 / height, x * 28 / width]];
    Ok((
        Array4::from_shape_fn((count, channels, height, width), pixel),
        Array1::from_shape_fn(count, |n| labels[n]),
    ))
}

/// Runs the ordinary loop, or `predict`. `sizes` is classes, batch, and the data's N,C,H,W.
pub(crate) fn serve(job: &str, architecture: Architecture, sizes: &str, cpu: Cpu) -> Result<()> {
    let sizes = sizes.split(',').map(str::parse).collect::<Result<Vec<usize>, _>>()?;
    let [classes, batch, count, channels, height, width] = sizes[..] else {
        bail!("not six sizes: {sizes:?}")
    };
    let ((images, labels), mut turns) = (pictures([count, channels, height, width])?, Turns::new());
    let mut network = Network::new(architecture.layers(classes), &images.shape()[1..], 0)?.with_cpu(cpu);
    if job == "inference" {
        let images = images.mapv(|pixel| f32::from(pixel) / 255.0);
        loop {
            network.predict(images.view())?;
            if !turns.more(|| operations(&network.prediction_profile())) {
                return Ok(());
            }
        }
    }
    let samples = Samples::new(Inputs::pixels(images.view()), &labels)?;
    let (mut trainer, mut more) = (Trainer::new(network).batch_size(batch), true);
    loop {
        let trained = trainer.train_with(&samples, |_, trainer| {
            more = turns.more(|| operations(&trainer.model().training_profile()));
            if more { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        if !more {
            return Ok(());
        }
        trained?;
    }
}
