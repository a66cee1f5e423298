use fatwood::trainer::*;

use crate::{arrays, launch, on_ranks, samples, trainer};

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, message: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(message), "{:?}: {error}", error.kind());
}

#[test]
fn one_ranks_error_reaches_all_and_spares_the_weights() {
    on_ranks(3, |ranks| {
        let (mut x, y) = arrays(7);
        let mut trainer = trainer(ranks).shuffle(false);
        trainer.train(&samples(7))?;
        let before = trainer.model().memory().weights().to_vec();
        x[[6, 0]] = f32::NAN;
        let spoilt = Samples::new(x, y)?;
        assert_fails(
            trainer.train(&spoilt),
            ErrorKind::NotFinite,
            "epoch 2, batch 1: rank 2: the loss is NaN",
        );
        assert_fails(trainer.test(&spoilt), ErrorKind::NotFinite, "rank 2");

        let batch = if ranks.rank() == 1 { Err("no such file") } else { Ok(arrays(2)) };
        assert_fails(trainer.train(Batches::fallible([batch], 1)), ErrorKind::Other, "rank 1: no such file");
        assert_fails(trainer.train(Batches::new([arrays(0)], 1)), ErrorKind::Data, "no samples");
        assert_eq!(trainer.model().memory().weights(), before);
        Ok(trainer.train(&samples(7)).map(drop)?)
    });
}

#[test]
fn ranks_that_disagree_are_refused() {
    on_ranks(2, |ranks| {
        let rank = ranks.rank();
        let data = samples(9);
        let mut frozen = trainer(ranks);
        frozen.model_mut().memory_mut().freeze(|_| rank == 1);
        for (mut trainer, data, message) in [
            (trainer(ranks).seed(rank as u64), &data, "seed: rank 0 has 0, but rank 1 has 1"),
            (trainer(ranks).batch_size(5 + rank), &data, "batch_size"),
            (trainer(ranks).schedule(Constant(rank as f64)), &data, "the learning rate"),
            (trainer(ranks), &samples(9 + rank), "the number of samples"),
            (frozen, &data, "the model"),
        ] {
            assert_fails(trainer.train(data), ErrorKind::Ranks, message);
        }
        Ok(())
    });
}

/// The job must fail before `mpirun`'s time is up, and tell `cause` once.
#[track_caller]
fn ends_the_job(cause: &str, job: impl FnOnce(&Ranks) -> Result<(), BoxError>) {
    let output = launch(3, job);
    let told = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap()).concat();
    assert!(
        !output.status.success() && told.matches(cause).count() == 1 && !told.contains("time limit"),
        "{told}"
    );
}

#[test]
fn an_error_that_all_ranks_have_is_told_once() {
    ends_the_job("batch size must be", |ranks| {
        Ok(trainer(ranks).batch_size(0).train(&samples(9)).map(drop)?)
    });
}

#[test]
fn a_rank_that_fails_alone_ends_the_job() {
    ends_the_job("the disk is full", |ranks| match ranks.rank() {
        1 => Err("the disk is full".into()),
        _ => Ok(trainer(ranks).train(&samples(9)).map(drop)?),
    });
}

#[test]
fn a_rank_that_panics_ends_the_job() {
    ends_the_job("a bug", |ranks| {
        assert!(ranks.rank() != 2, "a bug");
        Ok(trainer(ranks).train(&samples(9)).map(drop)?)
    });
}
