use fatwood_trainer::ndarray::{Array1, Array2, ArrayD, ArrayViewD};
use fatwood_trainer::*;

use crate::support::*;

const MANY: usize = 10_000;

/// Answers with its inputs, and gives each weight a gradient of its own value in that pass.
struct Probe {
    memory: Memory,
    outputs: ArrayD<f32>,
}

impl Model for Probe {
    fn memory(&self) -> &Memory {
        &self.memory
    }

    fn memory_mut(&mut self) -> &mut Memory {
        &mut self.memory
    }

    fn forward(&mut self, x: ArrayViewD<f32>, _: Mode) -> Result<ArrayViewD<'_, f32>, BoxError> {
        self.outputs = x.to_owned();
        Ok(self.outputs.view())
    }

    fn backward(&mut self, _: ArrayViewD<f32>, _: ArrayViewD<f32>) -> Result<(), BoxError> {
        let (weights, gradient) = self.memory.rows_mut();
        gradient.iter_mut().zip(weights).for_each(|(gradient, weight)| *gradient += *weight);
        Ok(())
    }
}

/// Every weight is 1, and the rate is 0.
fn probe() -> Trainer<Probe> {
    let mut memory = Memory::new();
    memory.add("free", [MANY]).unwrap();
    memory.add("frozen", [1]).unwrap();
    memory.weights_mut().fill(1.0);
    memory.freeze(|name| name == "frozen");
    let trainer = Trainer::new(Probe { memory, outputs: Default::default() });
    trainer.loss(Mse).optimizer(Sgd::new()).schedule(Constant(0.0))
}

fn zeros() -> Samples<'static> {
    Samples::new(Array2::<f32>::zeros((1, MANY)), Array2::<f32>::zeros((1, MANY))).unwrap()
}

fn gradient<R: Ritual<Probe>>(trainer: &Trainer<Probe, R>) -> Array1<f32> {
    trainer.model().memory.gradient()[..MANY].to_vec().into()
}

#[test]
fn inputs_and_targets_get_independent_noise_in_training_only() {
    for (inputs, targets) in [(0.5, 0.0), (0.0, 0.5), (0.3, 0.4)] {
        let mut trainer = probe().ritual(Noisy::new().inputs(inputs).targets(targets));
        let losses = [0; 2].map(|_| trainer.train(&zeros()).unwrap().loss);
        assert_close(losses, &[0.25; 2], 0.012, "the variance");
        assert_close([trainer.model().outputs.std(0.0)], &[inputs as f32], 0.012, "the inputs' deviation");
        assert!(losses[0] != losses[1] && trainer.test(&zeros()).unwrap().loss == 0.0);
    }
}

#[test]
fn the_gradients_noise_fades_and_spares_what_is_frozen() {
    let mut trainer = probe().ritual(Noisy::new().gradient(0.3));
    for updates in 0..4_u8 {
        trainer.train(&zeros()).unwrap();
        let noisy = gradient(&trainer);
        let variance = 0.3 / f32::from(1 + updates).powf(0.55);
        assert_close(
            [noisy.mean().unwrap(), noisy.var(0.0) / variance],
            &[1.0, 1.0],
            0.04,
            "mean and variance",
        );
    }
    assert_eq!(trainer.model().memory.gradient()[MANY], 4.0);
    assert_eq!(trained(dense_trainer().ritual(Noisy::new())), trained(dense_trainer()));
}

#[test]
fn a_pass_sees_distorted_weights_and_the_clean_ones_survive_it() {
    let mut trainer = probe().ritual(StochasticWeights::new(&probe().model().memory));
    trainer.train(&zeros()).unwrap();
    let seen = gradient(&trainer);
    let [low, high] = [f32::min, f32::max].map(|pick| seen.iter().copied().reduce(pick).unwrap());
    assert_close(
        [low, high, seen.mean().unwrap(), seen.var(0.0)],
        &[0.5, 2.0, 1.25, 0.1875],
        0.01,
        "U(0.5, 2)",
    );
    assert_eq!(trainer.model().memory.gradient()[MANY], 1.0);
    assert_fails(trainer.train(&samples(&[f32::NAN])), ErrorKind::NotFinite, "NaN");
    assert!(trainer.model().memory.weights().iter().all(|&weight| weight == 1.0));
}

#[test]
fn each_layer_is_clipped_to_half_its_first_deviation() {
    let first = Dense::new().memory;
    let mut last = Dense::new().memory;
    last.set(&trained(dense_trainer().ritual(StochasticWeights::new(&first).bound("out.bias", 0.01))))
        .unwrap();
    let largest = |name| last.get(name).unwrap().fold(0.0, |largest, weight| weight.abs().max(largest));
    for name in ["hidden.weight", "out.weight"] {
        assert_close([largest(name)], &[first.get(name).unwrap().std(0.0) / 2.0], 1e-6, name);
    }
    assert!(largest("out.bias") == 0.01 && largest("hidden.bias") > largest("hidden.weight"));

    let idle = StochasticWeights::new(&first).gamma(1.0).bound_factor(1e9);
    assert_eq!(trained(dense_trainer().ritual(idle)), trained(dense_trainer()));
}

#[test]
fn bad_rituals_are_errors() {
    fn fails(ritual: impl Ritual<Dense>, kind: ErrorKind, message: &str) {
        assert_fails(dense_trainer().ritual(ritual).train(&dense_samples()), kind, message);
    }
    let stochastic = || StochasticWeights::new(&Dense::new().memory);
    fails(Noisy::new().inputs(-1.0), ErrorKind::Setting, "noise");
    fails(Noisy::new().targets(0.1), ErrorKind::Data, "not classes");
    fails(stochastic().gamma(0.0), ErrorKind::Setting, "gamma");
    fails(stochastic().bound("out.bias", f64::NAN), ErrorKind::Setting, "`out.bias`");
    fails(stochastic().bound("fc.weight", 1.0), ErrorKind::Setting, "no parameter `fc.weight`");
}
