use std::ops::ControlFlow;

use fatwood_trainer::Verdict::{Best, Stop, Wait};
use fatwood_trainer::ndarray::s;
use fatwood_trainer::*;

use crate::support::*;

#[test]
fn early_stopping_counts_epochs_since_the_best() {
    let losses = [f64::NAN, 3.0, 3.0, 2.0, 1.95, 2.5];
    let verdicts = |mut policy: EarlyStopping| {
        (losses.map(|loss| policy.observe(&Summary::new(1, loss, loss))), policy.best_epoch())
    };
    assert_eq!(verdicts(EarlyStopping::lowest_loss(2)), ([Wait, Best, Wait, Best, Best, Wait], Some(4)));
    assert_eq!(
        verdicts(EarlyStopping::lowest_loss(2).margin(0.1)),
        ([Wait, Best, Wait, Best, Wait, Stop], Some(3))
    );
    assert_eq!(verdicts(EarlyStopping::highest_metric(3)), ([Wait, Best, Wait, Wait, Stop, Stop], Some(1)));
}

#[test]
fn fit_stops_when_validation_worsens_and_restores_the_best() {
    let (x, y) = arrays();
    let mut trainer = dense_trainer();
    let wrong = Samples::new(x, (y + 1) % 3).unwrap();
    let mut seen = Vec::new();
    let mut callbacks = (EarlyStopping::lowest_loss(2).restore_best(true), |epoch: &Epoch| seen.push(*epoch));
    let history = trainer.fit(50, &dense_samples(), Some(&wrong), &mut callbacks).unwrap();
    let best = callbacks.0.best_epoch().unwrap();
    assert!(history == seen && history.len() == best + 3 && history[best].index == best, "{history:?}");
    assert_eq!(Some(trainer.test(&wrong).unwrap()), history[best].validation);
    assert_eq!(trainer.model().passes, 4.0 * (best + 1) as f32);
}

#[test]
fn a_callback_can_pause_a_run_or_fail_it() {
    struct AtSixth(fn() -> Result<ControlFlow<()>, Error>);

    impl Callback<Dense> for AtSixth {
        fn step(&mut self, step: &Step, _: &mut Trainer<Dense>) -> Result<ControlFlow<()>, Error> {
            if step.progress.step == 5 { self.0() } else { Ok(ControlFlow::Continue(())) }
        }
    }

    let mut trainer = dense_trainer();
    let mut pause = AtSixth(|| Ok(ControlFlow::Break(())));
    assert_eq!(trainer.fit(3, &dense_samples(), None, &mut pause).unwrap().len(), 1);
    assert_eq!(trainer.progress(), Progress::new(1, 2, 4));
    assert_eq!(trained(trainer), trained(dense_trainer()));

    let mut fail = AtSixth(|| Err(Error::other("the disk is full")));
    assert_fails(dense_trainer().fit(3, &dense_samples(), None, &mut fail), ErrorKind::Other, "disk is full");
}

#[test]
fn a_loader_can_lend_its_batches() {
    let mut trainer = dense_trainer();
    for _ in 0..3 {
        let batches = Batches::lending((arrays(), 0), 4, |((x, y), next)| {
            let rows = *next..11.min(*next + 3);
            *next = rows.end;
            Ok(Some((x.slice(s![rows.clone(), ..]).into(), y.slice(s![rows]).into())))
        });
        trainer.train(batches).unwrap();
    }
    assert_eq!(trainer.model().memory.weights(), trained(dense_trainer()));
}
