//! The loop's contract, on a model whose every number can be worked out by hand.

use std::ops::ControlFlow;

use fatwood_trainer::ndarray::{Array1, Array2, array, s};
use fatwood_trainer::*;

use crate::support::{Scale, assert_fails, samples, steps, trainer};

#[test]
fn means_are_weighted_by_samples_and_the_penalty_stands_beside_them() {
    let mut trainer = trainer(0.0).regularizer(L1L2::new(0.5, 0.25));
    let (summary, steps) = steps(&mut trainer, &samples(&[1.0, 3.0, 5.0]));
    assert_eq!(steps.iter().map(|step| (step.samples, step.loss)).collect::<Vec<_>>(), [(2, 5.0), (1, 25.0)]);
    assert_eq!(
        (summary.samples, summary.loss, summary.metric, summary.penalty),
        (3, 35.0 / 3.0, 35.0 / 3.0, 0.75)
    );
}

#[test]
fn the_metric_is_measured_while_the_loss_is_minimised() {
    let logits = array![[2.0, 0.0], [0.0, 2.0], [1.0, 1.0], [0.0, 2.0]];
    let mut trainer = trainer(0.0).loss(CrossEntropy::new()).metric(Accuracy).batch_size(3);
    let summary = trainer.train(&Samples::new(&logits, array![0_u32, 1, 0, 0]).unwrap()).unwrap();
    let loss = (3.0 * (1.0 + (-2.0_f64).exp()).ln() + 2.0 + 2.0_f64.ln()) / 4.0;
    assert!(summary.metric == 0.75 && (summary.loss - loss).abs() < 1e-7, "{summary:?}");
}

#[test]
fn the_order_depends_on_the_seed_and_the_epoch_alone() {
    let x: Vec<f32> = (0..40).map(|i| i as f32).collect();
    let orders = |seed, batch_size| {
        let mut trainer = trainer(0.0).shuffle(true).seed(seed).batch_size(batch_size);
        [0; 2].map(|_| trainer.train(&samples(&x)).map(|_| trainer.model_mut().seen()).unwrap())
    };
    let [mut first, second] = orders(1, 3);
    assert_eq!([first.clone(), second.clone()], orders(1, usize::MAX));
    assert!(first != x && first != second && first != orders(2, 3)[0] && second != orders(2, 3)[0]);
    first.sort_by(f32::total_cmp);
    assert_eq!(first, x);
}

#[test]
fn pixels_are_scaled_and_any_layout_is_read() {
    let pixels = array![[0_u8, 51, 102], [153, 204, 255]];
    let mut trainer = trainer(0.0);
    let turned = pixels.slice(s![.., ..;-1]).reversed_axes();
    trainer.train(&Samples::new(Inputs::pixels(turned), Array2::<f32>::zeros((3, 2))).unwrap()).unwrap();
    assert_eq!(trainer.model_mut().seen(), [0.4, 1.0, 0.2, 0.8, 0.0, 0.6]);
}

#[test]
fn a_schedule_sees_the_fraction_of_the_epoch() {
    let mut trainer = trainer(0.0).schedule(|progress: Progress| progress.epochs());
    let data = samples(&[0.0; 7]);
    let rates: Vec<_> = (0..2).flat_map(|_| steps(&mut trainer, &data).1).map(|step| step.rate).collect();
    assert_eq!(rates, [0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 1.75]);
    assert_eq!(trainer.progress(), Progress::new(2, 0, 4));
}

#[test]
fn one_cycle_is_finite_on_the_shortest_runs_and_past_its_end() {
    for (batches, rise) in (1..12).flat_map(|batches| [0.0, 0.25, 0.3, 1.0].map(|rise| (batches, rise))) {
        for (epoch, batch) in (0..3).flat_map(|epoch| (0..batches).map(move |batch| (epoch, batch))) {
            let rate = OneCycle::new(1.0, 1).rise(rise).pace(Progress::new(epoch, batch, batches)).rate;
            assert!(rate > 0.0 && rate <= 1.0, "{rate} at {epoch}, {batch} of {batches}, rising for {rise}");
        }
    }
}

#[test]
fn testing_changes_nothing() {
    let mut trainer = trainer(0.125).shuffle(true);
    let data = samples(&[1.0, 1.0, 2.0]);
    trainer.train(&data).unwrap();
    let state = |t: &Trainer<Scale>| (t.model().w(), t.model().memory.gradient()[0], t.progress());
    let before = state(&trainer);
    let w = f64::from(trainer.model().w());
    trainer.model_mut().passes.clear();
    assert!((trainer.test(&data).unwrap().loss - 2.0 * w * w).abs() < 1e-7);
    assert_eq!(state(&trainer), before);
    assert_eq!(trainer.model().passes, [(vec![1.0, 1.0], Mode::Eval), (vec![2.0], Mode::Eval)]);
}

#[test]
fn a_loss_that_is_not_finite_never_reaches_the_weights() {
    let mut trainer = trainer(0.125);
    trainer.train(&samples(&[1.0])).unwrap();
    assert_fails(
        trainer.train(&samples(&[1.0, 1.0, f32::NAN])),
        ErrorKind::NotFinite,
        "epoch 2, batch 2: the loss is NaN",
    );
    assert_eq!(trainer.model().w(), 0.75 * 0.75);
    assert_fails(
        trainer.test(&samples(&[f32::INFINITY])),
        ErrorKind::NotFinite,
        "test batch 1: the loss is inf",
    );
}

#[test]
fn accumulated_gradients_are_regularized_once() {
    let mut trainer = trainer(0.0).clear_gradient(false).regularizer(L1L2::new(10.0, 0.0));
    trainer.train(&samples(&[1.0; 6])).unwrap();
    assert_eq!(trainer.model().memory.gradient(), [3.0 * 2.0 + 10.0]);
    trainer.zero_gradient();
    trainer.train(&samples(&[1.0; 4])).unwrap();
    assert_eq!(trainer.model().memory.gradient(), [2.0 * 2.0 + 10.0]);
}

#[test]
fn a_regularizer_can_cover_one_parameter() {
    let mut memory = Memory::new();
    let [_, second] = ["first", "second"].map(|name| memory.add(name, [2]).unwrap());
    memory.set(&[5.0, 5.0, -2.0, 0.0]).unwrap();
    let regularizer = L1L2::new(1.0, 0.25).on(&second);
    regularizer.add_gradient(&mut memory);
    assert_eq!((regularizer.penalty(&memory), memory.gradient()), (3.0, &[0.0, 0.0, -2.0, 0.0][..]));
}

#[test]
fn a_ritual_replaces_learn_and_update() {
    /// Learns from each batch and from its double, and updates on every second batch.
    struct Twice;

    impl Ritual<Scale> for Twice {
        fn learn(&mut self, learner: &mut Learner<Scale>, batch: &Batch) -> Result<Score, Error> {
            learner.learn(&Batch::new((&batch.inputs * 2.0).view(), batch.targets.view()))?;
            learner.learn(batch)
        }

        fn update(&mut self, learner: &mut Learner<Scale>) -> Result<(), Error> {
            if learner.progress().step % 2 == 1 { learner.update() } else { Ok(()) }
        }
    }

    let mut trainer = trainer(0.0625).regularizer(L1L2::new(0.0, 1.0)).ritual(Twice);
    assert_eq!(trainer.train(&samples(&[1.0; 4])).unwrap().loss, 1.0);
    assert_eq!(trainer.model().w(), 1.0 - 0.0625 * (8.0 + 2.0 + 2.0));
    let modes: Vec<_> = trainer.model().passes.iter().map(|&(_, mode)| mode).collect();
    assert!((1..4).all(|i| !modes[..i].contains(&modes[i])), "each pass needs its own seed: {modes:?}");
}

#[test]
fn batches_from_an_iterator_come_in_order_and_may_differ_in_size() {
    let pair = |len: usize| (Array1::from_elem(len, len as f32), Array1::<f32>::zeros(len));
    let mut trainer = trainer(0.0).shuffle(true);
    let mut endless = (1..).map(pair);
    assert_eq!(trainer.train(Batches::new(&mut endless, 2)).unwrap().loss, 3.0);
    assert_eq!(trainer.test(Batches::new(&mut endless, 1)).unwrap().loss, 9.0);
    assert_eq!(trainer.model_mut().seen(), [1.0, 2.0, 2.0, 3.0, 3.0, 3.0]);

    assert_fails(
        trainer.train(Batches::new([1, 2].map(pair), 5)),
        ErrorKind::Data,
        "ended after 2 of 5 batches",
    );
    assert_fails(trainer.train(Batches::new([1].map(pair), 1)), ErrorKind::Data, "begun with 5 batches");
    assert_eq!(trainer.end_epoch().samples, 3);
    assert_fails(trainer.train(Batches::new([1].map(pair), 0)), ErrorKind::Data, "empty");
    assert_fails(
        trainer.train(Batches::new([1, 0].map(pair), 2)),
        ErrorKind::Data,
        "batch 2: the data is empty",
    );
    trainer.end_epoch();
    let error = trainer.train(Batches::fallible([Ok(pair(1)), Err(std::fmt::Error)], 2)).unwrap_err();
    assert!(error.downcast_ref::<std::fmt::Error>().is_some(), "{error}");
}

#[test]
fn a_callback_can_stop_the_epoch() {
    let mut trainer = trainer(0.125);
    assert_fails(
        trainer.train_with(&samples(&[1.0; 9]), |_, _| ControlFlow::Break(())),
        ErrorKind::Stopped,
        "batch 1",
    );
    assert_eq!(trainer.model().w(), 0.75);
}

#[test]
fn prepare_zeroes_the_counters_and_reset_also_the_optimizer() {
    let mut trainer = trainer(0.125).optimizer(Sgd::new().momentum(0.5));
    let data = samples(&[1.0]);
    trainer.train(&data).unwrap();
    assert_eq!((trainer.prepare(Scale::new(1.0)).w(), trainer.progress()), (0.75, Progress::default()));
    trainer.train(&data).unwrap();
    assert_eq!(trainer.model().w(), 1.0 - 0.125 * (0.5 * 2.0 + 2.0));

    trainer.reset();
    assert_eq!((trainer.progress(), trainer.model().memory.gradient()), (Progress::default(), &[0.0][..]));
    trainer.train(&data).unwrap();
    assert_eq!(trainer.model().w(), 0.625 * 0.75);
}

#[test]
fn bad_data_and_settings_are_errors() {
    let x = Array2::<f32>::ones((3, 2));
    let data = samples(&[1.0]);
    assert_fails(Samples::new(&x, array![0_u32, 1]), ErrorKind::Data, "3 inputs but 2 targets");
    assert_fails(Samples::new(Array2::<f32>::ones((3, 0)), &x), ErrorKind::Data, "no values");
    let classes = Samples::new(&x, array![0_u32, 2, 1]).unwrap();
    assert_fails(
        trainer(0.1).loss(CrossEntropy::new()).train(&classes),
        ErrorKind::Data,
        "label 2 is out of range",
    );
    assert_fails(trainer(0.1).train(&classes), ErrorKind::Data, "needs values");
    assert_fails(trainer(0.1).loss(CrossEntropy::new()).train(&data), ErrorKind::Data, "need classes");
    assert_fails(
        trainer(0.1).train(&Samples::new(&x, array![1.0, 2.0, 3.0]).unwrap()),
        ErrorKind::Data,
        "[2, 2]",
    );

    assert_fails(trainer(0.1).batch_size(0).train(&data), ErrorKind::Setting, "batch size");
    assert_fails(trainer(f64::NAN).train(&data), ErrorKind::Setting, "learning rate");
    assert_fails(
        trainer(0.1).optimizer(Sgd::new().nesterov(true)).train(&data),
        ErrorKind::Setting,
        "Nesterov",
    );
    assert_fails(
        trainer(0.1).optimizer(Adam::new().betas(0.9, 1.0)).train(&data),
        ErrorKind::Setting,
        "betas",
    );
}
