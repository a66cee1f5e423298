use std::ops::ControlFlow;
use std::path::Path;

use fatwood_trainer::*;

use crate::support::*;

/// Trains for so many batches, saves the state, and returns the weights.
fn interrupt<R: Ritual<Dense>>(mut trainer: Trainer<Dense, R>, batches: u64, path: &Path) -> Vec<f32> {
    let stop = |step: &Step, _: &mut _| match step.progress.step + 1 == batches {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    let error = std::iter::repeat_with(|| trainer.train_with(&dense_samples(), stop)).find_map(Result::err);
    assert_eq!(error.unwrap().kind(), ErrorKind::Stopped);
    fatwood_weights::save(path, trainer.state().unwrap().tensors()).unwrap();
    trainer.model().memory.weights().to_vec()
}

fn resumes_after_any_batch<R: Ritual<Dense>>(new: impl Fn() -> Trainer<Dense, R>) {
    let folder = tempfile::tempdir().unwrap();
    let mut whole = new();
    let history = whole.fit(3, &dense_samples(), None, &mut ()).unwrap();
    for batches in 1..=12 {
        let path = folder.path().join(format!("{batches}.safetensors"));
        let mut resumed = new();
        resumed.model_mut().memory.set(&interrupt(new(), batches, &path)).unwrap();
        resumed.restore(&Weights::open(&path).unwrap()).unwrap();
        let rest = resumed.fit(3, &dense_samples(), None, &mut ()).unwrap();
        assert_eq!(rest, history[(batches as usize - 1) / 4..], "after {batches}");
        assert_eq!(resumed.model().memory.weights(), whole.model().memory.weights(), "after {batches}");
    }
}

#[test]
fn a_run_resumes_to_the_bit_after_any_batch() {
    let new = || dense_trainer().shuffle(true).seed(5).schedule(OneCycle::new(0.05, 3));
    resumes_after_any_batch(new);
    resumes_after_any_batch(|| new().optimizer(AdamW::new().amsgrad(true)).accumulate(3));
    resumes_after_any_batch(|| new().optimizer(RmsProp::new().centered(true)).clip(Clip::Norm(0.5)));
    resumes_after_any_batch(|| new().clear_gradient(false).regularizer(L1L2::new(0.01, 0.01)));
    resumes_after_any_batch(|| {
        new().optimizer(Adagrad::new()).ritual(Noisy::new().inputs(0.1).gradient(0.01))
    });
    resumes_after_any_batch(|| new().accumulate(2).ritual(StochasticWeights::new(&Dense::new().memory)));
}

#[test]
fn a_state_that_does_not_fit_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.safetensors");
    interrupt(dense_trainer(), 2, &path);
    let file = Weights::open(&path).unwrap();
    for (mut trainer, message) in [
        (dense_trainer().optimizer(Adam::new()), "lacks trainer.optimizer.hidden.weight.exp_avg"),
        (dense_trainer().optimizer(Sgd::new()), "no place for trainer.optimizer"),
        (dense_trainer().batch_size(4), "begun with batch_size 3"),
    ] {
        assert_fails(trainer.restore(&file), ErrorKind::State, message);
        assert_eq!(trainer.progress(), Progress::default());
    }

    let newer = folder.path().join("newer.safetensors");
    let two = [2_i64];
    fatwood_weights::save(&newer, [("trainer.format", Tensor::from_slice(&[], &two).unwrap())]).unwrap();
    assert_fails(dense_trainer().restore(&Weights::open(newer).unwrap()), ErrorKind::State, "format 2");
}
