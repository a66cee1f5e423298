//! Fits a line through three points, with a model written by hand.

use fatwood_trainer::ndarray::{ArrayD, ArrayViewD, array};
use fatwood_trainer::{BoxError, Constant, Memory, Mode, Model, Mse, Samples, Trainer};

#[derive(Default)]
struct Line {
    memory: Memory,
    heights: ArrayD<f32>,
}

impl Model for Line {
    fn memory(&self) -> &Memory {
        &self.memory
    }

    fn memory_mut(&mut self) -> &mut Memory {
        &mut self.memory
    }

    fn forward(&mut self, x: ArrayViewD<f32>, _: Mode) -> Result<ArrayViewD<'_, f32>, BoxError> {
        let weights = self.memory.weights();
        self.heights = x.mapv(|x| weights[0] * x + weights[1]);
        Ok(self.heights.view())
    }

    fn backward(&mut self, x: ArrayViewD<f32>, dy: ArrayViewD<f32>) -> Result<(), BoxError> {
        let gradient = self.memory.gradient_mut();
        gradient[0] += (&x * &dy).sum();
        gradient[1] += dy.sum();
        Ok(())
    }
}

fn main() -> Result<(), BoxError> {
    let mut line = Line::default();
    line.memory.add("slope and offset", [2])?;
    let points = Samples::new(array![-1.0, 0.0, 2.0], array![-1.0, 2.0, 8.0])?;
    let mut trainer = Trainer::new(line).loss(Mse).schedule(Constant(0.1));
    trainer.fit(300, &points, None, &mut ())?;
    println!("{:.1?}", trainer.model().memory.weights());
    Ok(())
}
