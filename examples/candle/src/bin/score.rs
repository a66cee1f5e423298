//! Hands fatwood's dataset and weights to candle, which scores a convnet on Fashion-MNIST.
//!
//! ```sh
//! fatwood train --model convnet --data fashion-mnist --out run
//! cargo run --release --manifest-path examples/candle/Cargo.toml --bin score run/model.safetensors
//! ```

use std::collections::HashMap;
use std::error::Error;

use candle_core::{DType, Device, Module, Tensor};
use candle_nn::{Conv2dConfig, Sequential, VarBuilder, conv2d, linear, seq};
use fatwood_datasets::Split;
use fatwood_datasets::ndarray::Axis;
use fatwood_weights::Weights;

const CPU: &Device = &Device::Cpu;
const BATCH: usize = 250;

/// Any `.pth` or safetensors file, of any real dtype, as candle's layers take it.
fn variables(weights: &Weights) -> Result<VarBuilder<'static>, Box<dyn Error>> {
    let mut tensors = HashMap::new();
    for (key, tensor) in weights.iter() {
        let mut values = vec![0.0; tensor.len()];
        tensor.read_f32_into(&mut values)?;
        tensors.insert(key.to_owned(), Tensor::from_vec(values, tensor.shape(), CPU)?);
    }
    Ok(VarBuilder::from_tensors(tensors, DType::F32, CPU))
}

/// The keys are those of `torch.nn.Sequential`: each layer's position.
fn convnet(root: &VarBuilder) -> candle_core::Result<Sequential> {
    let same = Conv2dConfig { padding: 1, ..Default::default() };
    let pool = |x: &Tensor| x.relu()?.max_pool2d(2);
    Ok(seq()
        .add(conv2d(1, 32, 3, same, root.pp(0))?)
        .add_fn(pool)
        .add(conv2d(32, 64, 3, same, root.pp(3))?)
        .add_fn(pool)
        .add_fn(|x| x.flatten_from(1))
        .add(linear(64 * 7 * 7, 128, root.pp(7))?)
        .add_fn(Tensor::relu)
        .add(linear(128, 10, root.pp(9))?))
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("give the path of a convnet's weights")?;
    let model = convnet(&variables(&Weights::open(path)?)?)?;
    let test = fatwood_datasets::load("fashion-mnist", Split::Test)?;

    let mut guesses = Vec::new();
    for batch in test.images.as_u8()?.axis_chunks_iter(Axis(0), BATCH) {
        let pixels = Tensor::from_iter(batch.iter().map(|&byte| f32::from(byte) / 255.0), CPU)?;
        guesses.extend(model.forward(&pixels.reshape(((), 1, 28, 28))?)?.argmax(1)?.to_vec1::<u32>()?);
    }
    let right = guesses.iter().zip(&test.labels).filter(|(guess, label)| guess == label).count();
    println!("test accuracy in candle: {:.2}%", 100.0 * right as f64 / test.len() as f64);
    Ok(())
}
