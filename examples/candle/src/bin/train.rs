//! Trains a candle model on Fashion-MNIST with fatwood's loop. candle computes the outputs and the gradient; the loss,
//! the optimizer, the schedule and the shuffling are fatwood's.
//!
//! ```sh
//! cargo run --release --manifest-path examples/candle/Cargo.toml --bin train
//! ```

use std::ops::Range;

use candle_core::{DType, Device, Module, Tensor, Var};
use candle_nn::{VarBuilder, VarMap, linear, seq};
use fatwood_datasets::ndarray::{ArrayD, ArrayViewD};
use fatwood_datasets::{Split, load};
use fatwood_trainer::{Accuracy, BoxError, Cosine, Inputs, Memory, Mode, Model, Samples, Trainer};

const CPU: &Device = &Device::Cpu;
const EPOCHS: usize = 3;

/// Any candle module as a fatwood [`Model`]. The weights live in the memory, and candle's variables mirror them.
struct Candle<M> {
    module: M,
    memory: Memory,
    vars: Vec<(Var, Range<usize>)>,
    /// The last forward pass, with the operations that led to it.
    traced: Option<Tensor>,
    outputs: ArrayD<f32>,
}

impl<M: Module> Candle<M> {
    fn new(module: M, variables: &VarMap) -> Result<Self, BoxError> {
        let mut named = Vec::from_iter(variables.data().lock().expect("nothing else holds it").clone());
        named.sort_by(|(a, _), (b, _)| a.cmp(b));
        let mut memory = Memory::new();
        let mut vars = Vec::new();
        for (name, var) in named {
            let range = memory.add(&name, var.dims())?.range();
            memory.weights_mut()[range.clone()].copy_from_slice(&values(&var)?);
            vars.push((var, range));
        }
        Ok(Self { module, memory, vars, traced: None, outputs: ArrayD::default(vec![0]) })
    }
}

impl<M: Module> Model for Candle<M> {
    fn memory(&self) -> &Memory {
        &self.memory
    }

    fn memory_mut(&mut self) -> &mut Memory {
        &mut self.memory
    }

    fn forward(&mut self, inputs: ArrayViewD<f32>, _: Mode) -> Result<ArrayViewD<'_, f32>, BoxError> {
        for (var, range) in &self.vars {
            var.set(&Tensor::from_slice(&self.memory.weights()[range.clone()], var.dims(), CPU)?)?;
        }
        let traced = self.traced.insert(self.module.forward(&tensor(inputs)?)?);
        self.outputs = ArrayD::from_shape_vec(traced.dims(), values(traced)?)?;
        Ok(self.outputs.view())
    }

    fn backward(&mut self, _: ArrayViewD<f32>, output_gradient: ArrayViewD<f32>) -> Result<(), BoxError> {
        let traced = self.traced.take().ok_or("no forward pass came first")?;
        // By the chain rule, this sum has the same gradient as the loss.
        let gradients = (traced * tensor(output_gradient)?)?.sum_all()?.backward()?;
        for (var, range) in &self.vars {
            let Some(gradient) = gradients.get(var) else { continue };
            let sums = &mut self.memory.gradient_mut()[range.clone()];
            sums.iter_mut().zip(values(gradient)?).for_each(|(sum, part)| *sum += part);
        }
        Ok(())
    }
}

fn tensor(array: ArrayViewD<f32>) -> candle_core::Result<Tensor> {
    Tensor::from_iter(array.iter().copied(), CPU)?.reshape(array.shape())
}

fn values(tensor: &Tensor) -> candle_core::Result<Vec<f32>> {
    tensor.flatten_all()?.to_vec1()
}

fn main() -> Result<(), BoxError> {
    let train = load("fashion-mnist", Split::Train)?;
    let test = load("fashion-mnist", Split::Test)?;

    let variables = VarMap::new();
    let root = VarBuilder::from_varmap(&variables, DType::F32, CPU);
    let module = seq()
        .add_fn(|images| images.flatten_from(1))
        .add(linear(28 * 28, 128, root.pp("hidden"))?)
        .add_fn(Tensor::silu)
        .add(linear(128, train.classes.len(), root.pp("head"))?);

    let model = Candle::new(module, &variables)?;
    let mut trainer = Trainer::new(model).schedule(Cosine::new(5e-3, EPOCHS)).metric(Accuracy);
    let samples = Samples::new(Inputs::pixels(train.images.as_u8()?), &train.labels)?;
    for epoch in 1..=EPOCHS {
        println!("epoch {epoch}: loss {:.4}", trainer.train(&samples)?.loss);
    }
    let score = trainer.test(&Samples::new(Inputs::pixels(test.images.as_u8()?), &test.labels)?)?;
    println!("test accuracy: {:.2}%", 100.0 * score.metric);
    Ok(())
}
