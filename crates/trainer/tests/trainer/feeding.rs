//! What reaches the model, and what comes back from it.

use std::ops::ControlFlow;

use fatwood_trainer::ndarray::{Array1, ArrayViewD, array};
use fatwood_trainer::*;

use crate::support::{Scale, assert_fails, samples, trainer};

#[test]
fn drop_last_leaves_a_short_batch_out_of_training_alone() {
    let data = samples(&[1.0, 2.0, 3.0, 4.0, 5.0]);
    let mut trainer = trainer(0.0).drop_last(true);
    assert_eq!(trainer.train(&data).unwrap().samples, 4);
    assert_eq!(trainer.model_mut().seen(), [1.0, 2.0, 3.0, 4.0]);
    assert_eq!(trainer.test(&data).unwrap().samples, 5);
    assert_fails(trainer.train(&samples(&[1.0])), ErrorKind::Data, "1 samples leave no whole batch of 2");
}

#[test]
fn a_test_reports_each_batch() {
    let mut batches = Vec::new();
    let record = |batch: &Summary| batches.push((batch.samples, batch.loss));
    let whole = trainer(0.0).test_with(&samples(&[1.0, 3.0, 2.0]), record).unwrap();
    assert_eq!(batches, [(2, 5.0), (1, 4.0)]);
    assert_eq!(whole.loss, 14.0 / 3.0);
}

#[test]
fn the_predictions_are_those_before_the_update() {
    let mut trainer = trainer(0.1);
    assert!(trainer.predictions().is_empty());
    let mut seen = Vec::new();
    let record = |_: &Step, trainer: &mut Trainer<Scale>| {
        seen.extend(trainer.predictions().first().unwrap().iter().copied());
        ControlFlow::Continue(())
    };
    trainer.train_with(&samples(&[1.0, 2.0, 4.0]), record).unwrap();
    assert_eq!(seen, [1.0, 2.0, 2.0]);
}

#[test]
fn a_lent_batch_is_not_copied() {
    /// Fails unless the inputs lie at this address.
    struct Expect(usize);

    impl<M: Model> Ritual<M> for Expect {
        fn learn(&mut self, learner: &mut Learner<M>, batch: &Batch<'_>) -> Result<Score, Error> {
            assert_eq!(batch.inputs.as_ptr().addr(), self.0);
            learner.learn(batch)
        }
    }

    let loader = (array![1.0_f32, 2.0].into_dyn(), Array1::<f32>::zeros(2));
    let mut trainer = trainer(0.0).ritual(Expect(loader.0.as_ptr().addr()));
    let batches = Batches::lending(loader, 2, |(x, y)| {
        let x: ArrayViewD<'_, f32> = x.view();
        Ok(Some((x.into(), y.view().into())))
    });
    assert_eq!(trainer.train(batches).unwrap().samples, 4);
}
