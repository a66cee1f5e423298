//! Trains a model written by hand, with no `nn`: softmax regression on Fashion-MNIST.

use fatwood::datasets::{self, Split};
use fatwood::ndarray::linalg::general_mat_mul;
use fatwood::ndarray::{Array2, ArrayViewD, Axis, Ix1, Ix2};
use fatwood::trainer::{Accuracy, BoxError, Cosine, Inputs, Memory, Mode, Model, Param, Samples, Trainer};

const PIXELS: usize = 28 * 28;

struct Regression {
    memory: Memory,
    weight: Param<Ix2>,
    bias: Param<Ix1>,
    logits: Array2<f32>,
}

impl Model for Regression {
    fn memory(&self) -> &Memory {
        &self.memory
    }

    fn memory_mut(&mut self) -> &mut Memory {
        &mut self.memory
    }

    fn forward(&mut self, images: ArrayViewD<f32>, _: Mode) -> Result<ArrayViewD<'_, f32>, BoxError> {
        let x = images.to_shape((images.len() / PIXELS, PIXELS))?;
        self.logits = x.dot(&self.memory.view(self.weight).t()) + self.memory.view(self.bias);
        Ok(self.logits.view().into_dyn())
    }

    fn backward(&mut self, images: ArrayViewD<f32>, dy: ArrayViewD<f32>) -> Result<(), BoxError> {
        let x = images.to_shape((images.len() / PIXELS, PIXELS))?;
        let dy = dy.into_dimensionality::<Ix2>()?;
        general_mat_mul(1.0, &dy.t(), &x, 1.0, &mut self.memory.gradient_view_mut(self.weight));
        self.memory.gradient_view_mut(self.bias).scaled_add(1.0, &dy.sum_axis(Axis(0)));
        Ok(())
    }
}

fn main() -> Result<(), BoxError> {
    let train = datasets::load("fashion-mnist", Split::Train)?;
    let test = datasets::load("fashion-mnist", Split::Test)?;

    let mut memory = Memory::new();
    let classes = train.classes.len();
    let weight = memory.add("weight", [classes, PIXELS])?;
    let bias = memory.add("bias", [classes])?;
    let model = Regression { memory, weight, bias, logits: Array2::zeros((0, classes)) };

    let mut trainer = Trainer::new(model).schedule(Cosine::new(5e-3, 5)).metric(Accuracy);
    let samples = Samples::new(Inputs::pixels(train.images.as_u8()?), &train.labels)?;
    for epoch in 1..=5 {
        println!("epoch {epoch}: loss {:.4}", trainer.train(&samples)?.loss);
    }
    let score = trainer.test(&Samples::new(Inputs::pixels(test.images.as_u8()?), &test.labels)?)?;
    println!("test accuracy: {:.2}%", 100.0 * score.metric);
    Ok(())
}
