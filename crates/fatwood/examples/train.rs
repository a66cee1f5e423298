//! Trains the convnet on Fashion-MNIST, tests it, and saves weights that PyTorch loads.

use fatwood::datasets::{self, Split};
use fatwood::nn::Network;
use fatwood::trainer::{Accuracy, AdamW, BoxError, Inputs, OneCycle, Samples, Trainer};

fn main() -> Result<(), BoxError> {
    let train = datasets::load("fashion-mnist", Split::Train)?;
    let test = datasets::load("fashion-mnist", Split::Test)?;
    let samples = Samples::new(Inputs::pixels(train.images.as_u8()?), &train.labels)?;
    let unseen = Samples::new(Inputs::pixels(test.images.as_u8()?), &test.labels)?;

    let network = Network::new(fatwood::models::convnet(train.classes.len()), samples.input_shape(), 0)?;
    let mut trainer =
        Trainer::new(network).optimizer(AdamW::new()).schedule(OneCycle::new(5e-3, 3)).metric(Accuracy);
    for epoch in 1..=3 {
        println!("epoch {epoch}: loss {:.4}", trainer.train(&samples)?.loss);
    }
    println!("test accuracy: {:.2}%", 100.0 * trainer.test(&unseen)?.metric);
    Ok(trainer.model().save("runs/example/model.safetensors")?)
}
