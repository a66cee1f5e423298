//! A training step allocates nothing. This is a binary of its own, because it counts for the whole process.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};

use fatwood::models::{convnet, mlp};
use fatwood::ndarray::{Array1, Array2, Array4, ArrayViewD, ArrayViewMutD};
use fatwood::nn::*;
use fatwood::trainer::{
    Accuracy, Clip, CrossEntropy, Group, Head, Inputs, L1L2, Model, Mse, Noisy, OneCycle, Ritual, Samples,
    StochasticWeights, Trainer,
};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Double;

impl CustomOp for Double {
    fn name(&self) -> &str {
        "double"
    }

    fn forward(&self, inputs: &[ArrayViewD<'_, f32>], mut output: ArrayViewMutD<'_, f32>) {
        output.scaled_add(2.0, &inputs[0]);
    }

    fn backward(
        &self,
        _: usize,
        _: &[ArrayViewD<'_, f32>],
        dy: ArrayViewD<'_, f32>,
        mut dx: ArrayViewMutD<'_, f32>,
    ) {
        dx.scaled_add(2.0, &dy);
    }
}

struct TwoHeads;

impl Module for TwoHeads {
    fn record(&self, g: &mut Scope, photo: ValueId) -> Result<ValueId, Error> {
        let seen = g.layer("tower", convnet(4), photo)?;
        let shop = g.layer("shop", Embedding::new(5, 4), g.input("shop")?)?;
        let both = g.concat(&[seen, shop], 1)?;
        let price = g.layer("price", Sequential::new().push(Softmax::new(1)).push(Linear::new(1)), both)?;
        g.output("price", price)?;
        g.custom(Double, &[both])
    }
}

#[test]
fn steps_after_the_first_epoch_allocate_nothing() {
    let block =
        Sequential::new().push(Conv2d::new(8, 3).padding(1)).push(BatchNorm::new()).push(Dropout::new(0.2));
    let residual = Sequential::new()
        .push(Conv2d::new(8, 3).stride(2))
        .push(Residual::new(block))
        .push(MaxPool2d::new(3).stride(2))
        .push(GlobalAvgPool)
        .push(Flatten);
    let images = Array4::from_shape_fn((150, 3, 16, 16), |(n, c, y, x)| (n * c + y * x) as u8);
    let samples = Samples::new(Inputs::pixels(images), Array1::from_shape_fn(150, |n| n as u32 % 8)).unwrap();

    let new = |layers| {
        let network = Network::new(layers, samples.input_shape(), 0).unwrap().with_cpu(Cpu::with_threads(2));
        Trainer::new(network).batch_size(32).metric(Accuracy).schedule(OneCycle::new(1e-3, 2))
    };
    let attention = Attention::new(2).projections(["query", "key", "value"]);
    let mixing =
        Sequential::new().push(LayerNorm::new()).push(attention).push(Gelu).push(LayerScale::new(0.1));
    let patches = Sequential::new().push(Conv2d::new(8, 4).stride(4)).push(Tokens::new().grid(3));
    let transformer = patches.push(Residual::new(mixing)).push(TokenPool::ClassAndMean);
    for layers in [mlp(8), convnet(8), residual.clone(), transformer] {
        check(new(layers), &samples);
    }

    let mut tuning = new(residual.clone().named("fc", Linear::new(8)));
    tuning.model_mut().freeze(|key| !key.starts_with("fc"));
    check(tuning, &samples);

    let shops = Inputs::indices(Array1::from_shape_fn(150, |n| n as u32 % 5));
    let named =
        samples.clone().input("shop", shops).unwrap().target("price", Array2::<f32>::ones((150, 1))).unwrap();
    let network =
        Network::with_inputs(TwoHeads, &[("photo", samples.input_shape()), ("shop", &[])], 0).unwrap();
    check(Trainer::new(network).batch_size(32).head(Head::new("price", Mse)), &named);

    let split = || {
        let loss = CrossEntropy::new().label_smoothing(0.1).class_weights(1..9);
        let trainer = new(residual.clone()).loss(loss).regularizer(L1L2::new(0.0, 1e-4)).accumulate(2);
        trainer.clip(Clip::Norm(1.0)).group(Group::layer("0").rate_factor(0.1))
    };
    check(split().ritual(Noisy::new().inputs(0.1).gradient(0.01)), &samples);
    check(split().ritual(StochasticWeights::new(split().model().memory())), &samples);
}

#[track_caller]
fn check(mut trainer: Trainer<Network, impl Ritual<Network>>, samples: &Samples) {
    let mut steps = 0;
    let [first, second] = [0; 2].map(|_| {
        let before = ALLOCATIONS.load(Ordering::Relaxed);
        let count = |_: &_, _: &mut _| {
            steps += 1;
            ControlFlow::Continue(())
        };
        trainer.train_with(samples, count).unwrap();
        ALLOCATIONS.load(Ordering::Relaxed) - before
    });
    assert!(first > 0 && second == 0 && steps == 10, "{first} allocations, then {second}, in {steps} steps");
}
