//! Workers for `steps.py`. Each prints the operations in one call; then, for each line that it reads, the seconds per
//! call over a short window.

use std::io::stdin;
use std::ops::ControlFlow;

use anyhow::{Result, bail};
use fatwood::datasets::{self, Split};
use fatwood::models::Architecture;
use fatwood::nn::ndarray::{Array1, Array4};
use fatwood::nn::{
    Attention, Conv2d, Cpu, Gelu, LayerNorm, LayerScale, Linear, Network, Profile, Residual, Sequential,
    TokenPool, Tokens,
};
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
    let images = data.images.as_u8()?;
    let labels = &data.labels;
    let pixel = |(n, _, y, x)| images[[n, y * 28 / height, x * 28 / width]];
    Ok((
        Array4::from_shape_fn((count, channels, height, width), pixel),
        Array1::from_shape_fn(count, |n| labels[n]),
    ))
}

/// DINOv2-small with a head. It has no built-in name, as it is only ever opened with its weights.
fn dinov2_small(classes: usize) -> Sequential {
    const WIDTH: usize = 384;
    let branch = |layers: Sequential| Residual::new(layers.push(LayerScale::new(1.0)));
    let mut layers = Sequential::new().push(Conv2d::new(WIDTH, 14).stride(14)).push(Tokens::new());
    for _ in 0..12 {
        let norm = Sequential::new().push(LayerNorm::new());
        let attention = norm.clone().push(Attention::new(6)).push(Linear::new(WIDTH));
        let mlp = norm.push(Linear::new(4 * WIDTH)).push(Gelu).push(Linear::new(WIDTH));
        layers =
            layers.push(Sequential::new().push(branch(attention))).push(Sequential::new().push(branch(mlp)));
    }
    layers.push(LayerNorm::new()).push(TokenPool::Class).push(Linear::new(classes))
}

/// Runs the ordinary loop, or `predict`. `sizes` is classes, batch, and the data's N,C,H,W.
pub(crate) fn serve(job: &str, model: &str, sizes: &str, cpu: Cpu) -> Result<()> {
    let sizes = sizes.split(',').map(str::parse).collect::<Result<Vec<usize>, _>>()?;
    let [classes, batch, count, channels, height, width] = sizes[..] else {
        bail!("not six sizes: {sizes:?}")
    };
    let layers = match model {
        "dinov2_small" => dinov2_small(classes),
        _ => model.parse::<Architecture>()?.layers(classes),
    };
    let (images, labels) = pictures([count, channels, height, width])?;
    let mut turns = Turns::new();
    let mut network = Network::new(layers, &images.shape()[1..], 0)?.with_cpu(cpu);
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
    let mut trainer = Trainer::new(network).batch_size(batch);
    let mut more = true;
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
