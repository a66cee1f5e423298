//! Nine steps of training against PyTorch's, in float64: each loss, the final state, and the outputs after it.

use std::ops::ControlFlow;

use fatwood::ndarray::{ArrayD, Ix1};
use fatwood::nn::*;
use fatwood::trainer::*;

use crate::{assert_close, fixture};

fn normed(channels: usize, kernel: usize, stride: usize) -> Sequential {
    Sequential::new()
        .push(Conv2d::new(channels, kernel).stride(stride).padding(kernel / 2))
        .push(BatchNorm::new())
}

pub(crate) fn layers(kind: &str) -> Sequential {
    let main = |layers| Residual::new(Sequential::new().named("main", layers));
    let new = Sequential::new();
    match kind {
        "dense" => new.named("hidden", Linear::new(7)).push(Relu).named("out", Linear::new(3)),
        "pooled" => new
            .push(Conv2d::new(5, (3, 2)).stride((2, 1)).padding((1, 2)))
            .push(Relu)
            .push(MaxPool2d::new(2))
            .push(Conv2d::new(4, 3).padding(1).bias(false))
            .push(MaxPool2d::new(3).stride(2).padding(1))
            .push(Relu)
            .push(Flatten)
            .push(Linear::new(3).bias(false)),
        "residual" => new
            .push(normed(4, 3, 1))
            .push(Relu)
            .push(MaxPool2d::new(2))
            .push(main(normed(4, 3, 1)))
            .push(Relu)
            .push(main(normed(6, 3, 2)).shortcut(Sequential::new().named("shortcut", normed(6, 1, 2))))
            .push(AvgPool2d::new(2).stride(1).padding(1))
            .push(BatchNorm::new().epsilon(0.01).momentum(0.3))
            .push(Relu)
            .push(GlobalAvgPool)
            .push(Flatten)
            .push(BatchNorm::new())
            .push(Linear::new(3)),
        _ => new
            .push(BatchNorm::new())
            .push(Conv2d::new(3, 2))
            .push(MaxPool2d::new((1, 2)))
            .push(Relu)
            .push(Conv2d::new(2, 1).padding(1)),
    }
}

pub(crate) fn values(file: &Weights, key: &str) -> ArrayD<f32> {
    let tensor = file.get(key).unwrap_or_else(|| panic!("no tensor {key}"));
    let mut values = ArrayD::zeros(tensor.shape());
    tensor.read_f32_into(values.as_slice_mut().unwrap()).unwrap();
    values
}

fn check(name: &str, kind: &str, configure: impl Fn(Trainer<Network>) -> Trainer<Network>) {
    let expected = Weights::open(fixture("training.safetensors")).unwrap();
    let init = Weights::open(fixture(&format!("{kind}.safetensors"))).unwrap();
    let [x, y] = ["x", "y"].map(|key| values(&expected, &format!("{kind}/{key}")));
    let targets =
        y.mapv(|class| class as u32).into_dimensionality::<Ix1>().map_or(y.view().into(), Targets::from);
    let samples = Samples::new(&x, targets).unwrap();

    for isa in Isa::available() {
        let compare = |key: &str, got: ArrayD<f32>| {
            let want = values(&expected, &format!("{name}/{key}"));
            let what = format!("{name}/{key} on {isa}");
            assert_eq!(got.shape(), want.shape(), "{what}");
            assert_close(got.as_slice().unwrap(), want.as_slice().unwrap(), 2e-5, 1.0, &what);
        };
        let network = Network::from_weights(layers(kind), samples.input_shape(), &init).unwrap();
        let network = network.with_cpu(Cpu::with_threads(2).with_isa(isa));
        let mut trainer = configure(Trainer::new(network).batch_size(4).shuffle(false));
        let mut steps = Vec::new();
        for _ in 0..3 {
            let record = |step: &Step, _: &mut _| {
                steps.push(*step);
                ControlFlow::Continue(())
            };
            trainer.train_with(&samples, record).unwrap();
            // Testing between epochs must change nothing, and must not leave stale packed weights behind.
            trainer.test(&samples).unwrap();
        }
        let column =
            |pick: fn(&Step) -> f64| ArrayD::from_shape_fn(vec![steps.len()], |i| pick(&steps[i[0]]) as f32);
        compare("losses", column(|step| step.loss));
        compare("penalties", column(|step| step.penalty));
        compare("outputs", trainer.model_mut().predict(x.view()).unwrap().to_owned());

        let folder = tempfile::tempdir().unwrap();
        trainer.model().save(folder.path().join("saved")).unwrap();
        let saved = Weights::open(folder.path().join("saved")).unwrap();
        assert_eq!(saved.len(), init.len());
        for (key, tensor) in init.iter() {
            assert_eq!(saved.get(key).map(|saved| saved.dtype()), Some(tensor.dtype()), "{key}");
            compare(&format!("state/{key}"), values(&saved, key));
        }
    }
}

fn momentum(trainer: Trainer<Network>) -> Trainer<Network> {
    trainer.optimizer(Sgd::new().momentum(0.9)).schedule(Constant(0.05))
}

#[test]
fn layers_match() {
    check("pooled", "pooled", momentum);
    check("residual", "residual", momentum);
    check("image", "image", |trainer| momentum(trainer).loss(Mse));
}

#[test]
fn optimizers_match() {
    check("defaults", "dense", |trainer| trainer);
    let sgd = Sgd::new().weight_decay(0.1);
    check("sgd", "dense", |t| t.optimizer(sgd).schedule(Constant(0.1)));
    check("nesterov", "dense", |t| t.optimizer(sgd.momentum(0.8).nesterov(true)).schedule(Constant(0.1)));
    let adam = Adam::new().betas(0.7, 0.9).epsilon(1e-3).weight_decay(0.1);
    check("adam", "dense", |t| t.optimizer(adam).schedule(Constant(0.02)));
    check("adamw", "dense", |t| t.optimizer(AdamW::new()).schedule(Constant(0.05)));
}

#[test]
fn regularizers_match() {
    check("l1l2", "dense", |trainer| momentum(trainer).regularizer(L1L2::new(0.01, 0.03)));
}

#[test]
fn schedules_match() {
    check("annealing", "dense", |t| t.optimizer(Sgd::new()).schedule(Annealing::new(0.2, 2.0)));
    check("cosine", "dense", |t| t.optimizer(Sgd::new()).schedule(Cosine::new(0.2, 3).floor(0.01)));
    check("cycle_sgd", "dense", |t| t.optimizer(Sgd::new()).schedule(OneCycle::new(0.2, 3)));
    check("cycle_adamw", "dense", |t| t.optimizer(AdamW::new()).schedule(OneCycle::new(0.05, 3)));
}
