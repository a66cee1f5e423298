use std::ops::ControlFlow;

use fatwood::ndarray::{ArrayD, s};
use fatwood::nn::{BatchNorm, Conv2d, Dropout, Flatten, Linear, Network, Relu, Sequential};
use fatwood::trainer::*;

use crate::{arrays, on_ranks, samples, trainer};

/// Every step's and every test's figures in two epochs, and then the weights.
fn figures<R: Ritual<Network>>(mut trainer: Trainer<Network, R>, data: &Samples) -> Vec<f32> {
    let mut figures = Vec::new();
    while trainer.progress().epoch < 2 {
        let record = |step: &Step, _: &mut _| {
            figures.extend([step.samples as f64, step.loss, step.metric, step.gradient_norm.unwrap_or(0.0)]);
            ControlFlow::Continue(())
        };
        trainer.train_with(data, record).unwrap();
        let test = trainer.test(data).unwrap();
        figures.extend([test.samples as f64, test.loss, test.metric]);
    }
    figures
        .into_iter()
        .map(|figure| figure as f32)
        .chain(trainer.model().memory().weights().to_vec())
        .collect()
}

#[track_caller]
fn assert_close(got: &[f32], want: &[f32]) {
    assert_eq!(got.len(), want.len());
    for (index, (got, want)) in got.iter().zip(want).enumerate() {
        assert!((got - want).abs() <= 1e-5 * want.abs().max(0.2), "[{index}] is {got}, not {want}");
    }
}

fn bits(values: &[f32]) -> u64 {
    values.iter().fold(0, |hash, value| hash.wrapping_mul(31).wrapping_add(value.to_bits().into()))
}

/// The ranks must give one rank's figures within rounding, and each other's to the bit.
#[track_caller]
fn same_as_alone<R: Ritual<Network>>(
    ranks: &Ranks,
    set_up: impl Fn(Trainer<Network>) -> Trainer<Network, R>,
) {
    // The last batch has one sample, so some shares are empty.
    let [together, alone] =
        [ranks, &Ranks::default()].map(|ranks| figures(set_up(trainer(ranks)), &samples(22)));
    assert_close(&together, &alone);
    ranks.agree("the figures", bits(&together)).unwrap();
}

fn every_setting_gives_one_ranks_figures(ranks: &Ranks) -> Result<(), BoxError> {
    let weighted = CrossEntropy::new().class_weights([0.0, 2.0, 0.5]);
    same_as_alone(ranks, |trainer| trainer);
    same_as_alone(ranks, |trainer| trainer.batch_size(2).schedule(Constant(0.005)));
    same_as_alone(ranks, |trainer| trainer.accumulate(3).loss(weighted.clone()));
    same_as_alone(ranks, |trainer| trainer.clip(Clip::Norm(0.5)).regularizer(L1L2::new(0.0, 1e-3)));
    same_as_alone(ranks, |trainer| trainer.clear_gradient(false).schedule(Constant(0.005)));
    same_as_alone(ranks, |trainer| trainer.ritual(Noisy::new().gradient(1e-5)));
    same_as_alone(ranks, |mut trainer| {
        trainer.model_mut().memory_mut().freeze(|name| ["0.bias", "4.weight"].contains(&name));
        trainer
    });
    Ok(())
}

#[test]
fn two_ranks_equal_one() {
    on_ranks(2, every_setting_gives_one_ranks_figures);
}

#[test]
fn three_ranks_equal_one() {
    on_ranks(3, every_setting_gives_one_ranks_figures);
}

#[test]
fn ready_made_shares_may_be_uneven_or_empty() {
    on_ranks(2, |ranks| {
        let (x, y) = arrays(14);
        let mut together = trainer(ranks);
        let shares = [[0..1, 7..7], [1..7, 7..14]][ranks.rank()].clone();
        let summary = together
            .train(Batches::new(shares.map(|rows| (x.slice(s![rows.clone(), ..]), y.slice(s![rows]))), 2))?;
        let mut alone = trainer(&Ranks::default()).shuffle(false);
        assert_close(&[summary.loss as f32], &[alone.train(&samples(14))?.loss as f32]);
        assert_close(together.model().memory().weights(), alone.model().memory().weights());
        Ok(())
    });
}

#[test]
fn a_checkpoint_passes_between_one_rank_and_several() {
    on_ranks(2, |ranks| {
        let folder = tempfile::tempdir()?;
        let data = samples(30);
        let alone = Ranks::default();
        let new = |ranks| trainer(ranks).accumulate(2);
        let mut whole = new(&alone);
        whole.fit(2, &data, None, &mut ())?;

        // One rank can stop in the middle of a group, but several have no one state there.
        for (before, after, batches, works) in
            [(&alone, ranks, 3, true), (ranks, &alone, 2, true), (ranks, &alone, 3, false)]
        {
            let mut first = new(before);
            let mut second = new(after);
            let path = folder.path().join("state");
            // The last rank alone asks for the stop.
            let last = before.rank() + 1 == before.count();
            let stop = |step: &Step, _: &mut _| match last && step.progress.batch + 1 == batches {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            };
            assert_eq!(first.train_with(&data, stop).unwrap_err().kind(), ErrorKind::Stopped);
            if !works {
                assert_eq!(first.state().unwrap_err().kind(), ErrorKind::State);
                continue;
            }
            fatwood::weights::save(&path, first.state()?.tensors())?;
            second.model_mut().memory_mut().set(first.model().memory().weights())?;
            second.restore(&Weights::open(&path)?)?;
            second.fit(2, &data, None, &mut ())?;
            assert_close(second.model().memory().weights(), whole.model().memory().weights());
        }
        Ok(())
    });
}

#[test]
fn batch_normalization_matches_ddp() {
    on_ranks(2, |ranks| {
        let file = Weights::open(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/ddp.safetensors"))?;
        let floats = |tensor: Tensor| {
            let mut values = ArrayD::zeros(tensor.shape());
            tensor.read_f32_into(values.as_slice_mut().unwrap()).map(|()| values).unwrap()
        };
        let [x, y] = ["x", "y"].map(|key| floats(file.get(key).unwrap()));
        let data = Samples::new(x, y.flatten().mapv(|class| class as u32))?;
        let layers =
            Sequential::new().push(Conv2d::new(3, 3)).push(BatchNorm::new()).push(Relu).push(Flatten);
        let network = Network::from_weights(layers.push(Linear::new(3)), data.input_shape(), &file)?;
        let trainer = Trainer::new(network).ranks(ranks).batch_size(6).shuffle(false);
        let mut trainer = trainer.optimizer(Sgd::new().momentum(0.9)).schedule(Constant(0.05));
        trainer.fit(2, &data, None, &mut ())?;
        for (key, tensor) in trainer.model().tensors()? {
            let [got, want] = [tensor, file.get(&format!("last/{key}")).unwrap()].map(floats);
            assert_close(got.as_slice().unwrap(), want.as_slice().unwrap());
        }
        Ok(())
    });
}

#[test]
fn each_rank_has_its_own_dropout_and_its_share_of_the_cores() {
    struct Loss(f64);

    impl Ritual<Network> for &mut Loss {
        fn learn(&mut self, learner: &mut Learner<Network>, batch: &Batch) -> Result<Score, Error> {
            learner.learn(batch).inspect(|score| self.0 = score.loss)
        }
    }

    on_ranks(2, |ranks| {
        let network =
            Network::new(Sequential::new().push(Dropout::new(0.5)).push(Linear::new(3)), &[200], 0)?;
        let mut own = Loss(0.0);
        Trainer::new(network).ranks(ranks).ritual(&mut own).train(Batches::new([arrays(2)], 1))?;
        assert!(ranks.agree("the loss on the same samples", own.0).is_err());
        assert_eq!(ranks.threads(), (Ranks::default().threads() / 2).max(1));
        Ok(())
    });
}
