//! Two inputs, two heads and a hand-written layer. `two_heads.py` has the same in PyTorch, and wrote the file.

use fatwood_nn::ndarray::{ArrayViewD, ArrayViewMutD, Axis};
use fatwood_nn::*;
use fatwood_trainer::{Adam, BoxError, Constant, CrossEntropy, Head, Inputs, Mse, Samples, Trainer};

/// The snake activation, `x + sin²(a·x)`, with a learned `a` for each feature.
struct Snake;

type View<'a> = ArrayViewD<'a, f32>;

impl CustomOp for Snake {
    fn name(&self) -> &str {
        "snake"
    }

    fn forward(&self, inputs: &[View], mut y: ArrayViewMutD<f32>) {
        y += &(&inputs[0] + (&inputs[0] * &inputs[1]).sin().pow2());
    }

    fn backward(&self, input: usize, inputs: &[View], dy: View, mut gradient: ArrayViewMutD<f32>) {
        let wave = (2.0 * &inputs[0] * &inputs[1]).sin() * &dy;
        gradient += &if input == 0 { wave * &inputs[1] + dy } else { (wave * &inputs[0]).sum_axis(Axis(0)) };
    }
}

/// From a photo and the number of its shop, to a class and a price.
struct Appraiser;

impl Module for Appraiser {
    fn record(&self, g: &mut Scope, photo: ValueId) -> Result<ValueId, Error> {
        let tower = Sequential::new().push(Conv2d::new(4, 3).bias(false)).push(BatchNorm::new()).push(Relu);
        let seen = g.layer("tower", tower.push(MaxPool2d::new(2)).push(Flatten), photo)?;
        let shop = g.layer("shop", Embedding::new(5, 3), g.input("shop")?)?;
        let both = g.concat(&[seen, shop], 1)?;
        let mixed = g.layer("mix", Linear::new(16), both)?;
        let frequency = g.param("frequency", &[16], Fill::Constant(1.0))?;
        let features = g.custom(Snake, &[mixed, frequency])?;
        let price = g.layer("price", Linear::new(1), features)?;
        g.output("price", price)?;
        g.layer("kind", Linear::new(3), features)
    }
}

fn main() -> Result<(), BoxError> {
    let file = Weights::open(concat!(env!("CARGO_MANIFEST_DIR"), "/pytorch.safetensors"))?;
    let floats = |key| Ok::<_, BoxError>(file.get(key).ok_or(key)?.to_array::<f32>()?);
    let whole =
        |key| floats(key).map(|array| array.iter().map(|&x| x as u32).collect::<ndarray::Array1<_>>());
    let samples = Samples::new(floats("photo")?, whole("kind")?)?
        .input("shop", Inputs::indices(whole("shop")?))?
        .target("price", floats("price")?)?;

    let mut network = Network::with_inputs(Appraiser, &[("photo", &[3, 8, 8]), ("shop", &[])], 0)?;
    network.load(&file)?;
    let price = Head::new("price", Mse).weight(0.5);
    let trainer = Trainer::new(network).loss(CrossEntropy::new()).head(price);
    let mut trainer = trainer.optimizer(Adam::new()).schedule(Constant(0.01)).batch_size(samples.count());

    for (step, &theirs) in floats("losses")?.iter().enumerate() {
        let ours = trainer.train(&samples)?.loss;
        println!("step {}: loss {ours:.6}, and in PyTorch {theirs:.6}", step + 1);
        assert!((ours - f64::from(theirs)).abs() < 1e-5);
    }
    Ok(())
}
