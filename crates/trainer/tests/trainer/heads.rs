//! Several inputs, outputs and targets.

use std::ops::Range;

use fatwood_trainer::ndarray::{Array1, ArrayD, ArrayViewD, array};
use fatwood_trainer::*;

use crate::support::{assert_fails, samples, trainer};

/// Its first output is `w[0] * x`, and `second` is `w[1] * extra`.
struct Pair {
    memory: Memory,
    outputs: [ArrayD<f32>; 2],
}

impl Model for Pair {
    fn memory(&self) -> &Memory {
        &self.memory
    }

    fn memory_mut(&mut self) -> &mut Memory {
        &mut self.memory
    }

    fn forward(&mut self, _: ArrayViewD<'_, f32>, _: Mode) -> Result<ArrayViewD<'_, f32>, BoxError> {
        Err("it has two inputs".into())
    }

    fn backward(&mut self, _: ArrayViewD<'_, f32>, _: ArrayViewD<'_, f32>) -> Result<(), BoxError> {
        Err("it has two inputs".into())
    }

    fn forward_named(&mut self, inputs: &NamedArrays<'_>, _: Mode) -> Result<NamedArrays<'_>, BoxError> {
        self.outputs[0] = inputs.get("").unwrap() * self.memory.weights()[0];
        self.outputs[1] = inputs.get("extra").ok_or("no extra")? * self.memory.weights()[1];
        Ok([("first", self.outputs[0].view()), ("second", self.outputs[1].view())].into())
    }

    fn backward_named(
        &mut self,
        inputs: &NamedArrays<'_>,
        gradients: &NamedArrays<'_>,
        done: &mut dyn FnMut(&mut Memory, Range<usize>),
    ) -> Result<(), BoxError> {
        for (index, [input, output]) in [["", ""], ["extra", "second"]].into_iter().enumerate() {
            self.memory.gradient_mut()[index] +=
                (inputs.get(input).unwrap() * gradients.get(output).unwrap()).sum();
        }
        done(&mut self.memory, 0..2);
        Ok(())
    }
}

fn pair(head: Head) -> Trainer<Pair> {
    let mut memory = Memory::new();
    memory.add("w", 2).unwrap();
    memory.set(&[1.0, 1.0]).unwrap();
    let trainer = Trainer::new(Pair { memory, outputs: Default::default() });
    trainer.loss(Mse).head(head).optimizer(Sgd::new()).schedule(Constant(0.01))
}

/// The second head's targets are each one less than its outputs, however the samples are shuffled.
fn data() -> Samples<'static> {
    let with_extra =
        samples(&[1.0, 2.0, 3.0, 2.0]).input("extra", Inputs::indices(array![4, 1, 2, 9])).unwrap();
    with_extra.target("second", array![3.0, 0.0, 1.0, 8.0]).unwrap()
}

#[test]
fn the_loss_is_the_weighted_sum_however_the_batches_come() {
    let new = || pair(Head::new("second", Mse).weight(0.5).metric(L1));
    let batches = Batches::of_samples([Ok::<_, Error>(data())], 1);
    let mut trainers = [new(), new().batch_size(3).accumulate(2), new()];
    let mut noisy = new().ritual(Noisy::new());
    let losses = [
        trainers[0].train(&data()),
        trainers[1].train(&data()),
        trainers[2].train(batches),
        noisy.train(&data()),
    ];
    assert!(losses.into_iter().all(|summary| (summary.unwrap().loss - (4.5 + 0.5)).abs() < 1e-6));
    for model in trainers.iter().map(Trainer::model).chain([noisy.model()]) {
        let error =
            Array1::from(model.memory.weights().to_vec()) - array![1.0 - 0.01 * 9.0, 1.0 - 0.01 * 4.0];
        assert!(error.abs().sum() < 1e-6, "{error}");
    }
    assert_eq!(trainers[2].predictions().get("second").unwrap(), array![4.0, 1.0, 2.0, 9.0].into_dyn());
}

#[test]
fn each_head_has_a_score_of_its_own() {
    let mut trainer = pair(Head::new("second", Huber::new()).weight(3.0).metric(L1)).batch_size(3);
    let second = trainer.test_head("second", &data()).unwrap();
    assert_eq!((second.loss, second.metric), (0.5, 1.0));
    assert!((trainer.test(&data()).unwrap().loss - (4.5 + 1.5)).abs() < 1e-6);
    assert_fails(trainer.test_head("third", &data()), ErrorKind::Setting, "no head `third`");
}

#[test]
fn nothing_goes_unused_in_silence() {
    let second = || Head::new("second", Mse);
    let unlabelled = samples(&[1.0]).input("extra", array![1.0]).unwrap();
    assert_fails(pair(second()).train(&unlabelled), ErrorKind::Data, "no targets `second`");
    assert_fails(
        pair(Head::new("other", Mse)).train(&data()),
        ErrorKind::Data,
        "no head for the targets `second`",
    );
    assert_fails(pair(second()).head(second()).train(&data()), ErrorKind::Setting, "a name of its own");
    assert_fails(pair(second().weight(-1.0)).train(&data()), ErrorKind::Setting, "a head's weight");
    assert_fails(trainer(0.1).train(&unlabelled), ErrorKind::Model, "no input `extra`");
    let labelled = samples(&[1.0]).target("second", array![1.0]).unwrap();
    assert_fails(trainer(0.1).head(second()).train(&labelled), ErrorKind::Data, "no output `second`");
    assert_fails(
        data().input("more", array![1.0]),
        ErrorKind::Data,
        "4 samples, but the inputs `more` are [1]",
    );
    assert_fails(data().target("second", array![1.0]), ErrorKind::Data, "a name of their own");
}
