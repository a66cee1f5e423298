//! Schedules, losses and optimizers against PyTorch's numbers.

use fatwood_trainer::ndarray::{Array2, ArrayD, array};
use fatwood_trainer::*;

use crate::support::*;

fn paces(schedule: &dyn Schedule) -> Vec<Pace> {
    schedule.check().unwrap();
    (0..32).map(|step| schedule.pace(Progress::new(step / 4, step % 4, 4))).collect()
}

#[test]
fn schedules_match() {
    let schedules: [(&str, &dyn Schedule); 10] = [
        ("annealing", &Annealing::new(0.2, 1.5)),
        ("step", &StepDecay::new(0.2, 3)),
        ("step_by_half", &StepDecay::new(0.2, 1).factor(0.5)),
        ("cosine", &Cosine::new(0.2, 8).floor(0.01)),
        ("restarts", &WarmRestarts::new(0.2, 3)),
        ("growing_restarts", &WarmRestarts::new(0.2, 1).growth(2).floor(0.01)),
        ("triangular", &Triangular::new(0.05, 0.2, 1.5)),
        ("one_cycle", &OneCycle::new(0.2, 8)),
        ("warmup_before", &Warmup::before(Cosine::new(0.2, 7), 1.5)),
        ("warmup_over", &Warmup::over(Cosine::new(0.2, 8), 1.5).start(0.1)),
    ];
    for (name, schedule) in schedules {
        let want = &PYTORCH[format!("schedules/{name}")];
        let paces = paces(schedule);
        assert_close(paces.iter().map(|pace| pace.rate), &floats(&want["rates"]), 2e-8, name);
        assert_close(
            paces.iter().map(|pace| pace.momentum.unwrap_or(0.5)),
            &floats(&want["momenta"]),
            1e-7,
            name,
        );
    }
}

#[test]
fn each_restart_may_be_lower() {
    let peaks =
        |schedule: WarmRestarts, epochs: [usize; 4]| epochs.map(|epoch| paces(&schedule)[4 * epoch].rate);
    assert_eq!(peaks(WarmRestarts::new(1.0, 2).decay(0.5), [0, 2, 4, 6]), [1.0, 0.5, 0.25, 0.125]);
    let growing = WarmRestarts::new(1.0, 1).growth(2).decay(0.5).floor(0.25);
    assert_eq!(peaks(growing, [0, 1, 3, 7]), [1.0, 0.5, 0.25, 0.25]);
}

#[test]
fn losses_and_metrics_match() {
    let case = &PYTORCH["losses"];
    let [outputs, values] =
        ["outputs", "values"].map(|key| ArrayD::from_shape_vec(vec![5, 3], floats(&case[key])).unwrap());
    let values = Targets::from(values);
    let classes = Targets::from(classes(&case["classes"]));
    let smoothed = CrossEntropy::new().label_smoothing(0.2);
    let weights = [0.5, 2.0, 1.25];
    let losses: [(&str, &dyn Loss, &Targets); 10] = [
        ("cross_entropy", &CrossEntropy::new(), &classes),
        ("smoothed", &smoothed, &classes),
        ("weighted", &CrossEntropy::new().class_weights(weights), &classes),
        ("smoothed_and_weighted", &smoothed.clone().class_weights(weights), &classes),
        ("binary", &BinaryCrossEntropy::new(), &values),
        ("binary_weighted", &BinaryCrossEntropy::new().positive_weight(3.0), &values),
        ("mse", &Mse, &values),
        ("l1", &L1, &values),
        ("huber", &Huber::new(), &values),
        ("wide_huber", &Huber::new().delta(2.5), &values),
    ];
    for (name, loss, targets) in losses {
        let mut gradient = ArrayD::from_elem(vec![5, 3], f32::NAN);
        let value = loss.differentiate(outputs.view(), targets, gradient.view_mut()).unwrap();
        assert_eq!(value, loss.measure(outputs.view(), targets).unwrap(), "{name}");
        assert_close([value], &floats(&case[name]["loss"]), 2e-7, name);
        assert_close(gradient, &floats(&case[name]["gradient"]), 2e-7, name);
        assert!(loss.measure((&outputs * f32::NAN).view(), targets).unwrap().is_nan(), "{name}");
    }
    let top = [1, 2, 3].map(|k| TopK(k).measure(outputs.view(), &classes).unwrap());
    assert_close(top, &floats(&case["top"]), 1e-7, "top k");
}

#[test]
fn equal_outputs_do_not_all_count_as_right() {
    let outputs = ArrayD::zeros(vec![4, 4]);
    let classes = array![0_u32, 1, 2, 3].into();
    assert_eq!([1, 2, 9].map(|k| TopK(k).measure(outputs.view(), &classes).unwrap()), [0.25, 0.5, 1.0]);
}

/// Compares both the fused path and the split one, which any ritual takes, and they must agree to the bit.
#[track_caller]
fn check(name: &str, configure: impl Fn(Trainer<Dense>) -> Trainer<Dense>) {
    let mut trainer = configure(dense_trainer());
    let want = &PYTORCH[format!("runs/{name}")];
    trainer.fit(3, &dense_samples(), None, &mut ()).unwrap();
    assert_close(trainer.model().memory.weights().to_vec(), &floats(&want["weights"]), 5e-6, name);
    assert_close([trainer.test(&dense_samples()).unwrap().loss], &floats(&want["loss"]), 5e-6, name);
    assert_eq!(trainer.model().memory.weights(), trained(configure(dense_trainer()).ritual(Plain)), "{name}");
}

#[test]
fn optimizers_match() {
    fn with(name: &str, rate: f64, optimizer: impl Optimizer + Copy + 'static) {
        check(name, |trainer| trainer.optimizer(optimizer).schedule(Constant(rate)));
    }
    with("nesterov", 0.1, Sgd::new().momentum(0.8).nesterov(true).weight_decay(0.1));
    with("amsgrad", 0.05, Adam::new().betas(0.8, 0.5).amsgrad(true));
    with("amsgrad_w", 0.05, AdamW::new().betas(0.8, 0.5).amsgrad(true));
    with("rms_prop", 0.01, RmsProp::new());
    with("rms_prop_momentum", 0.01, RmsProp::new().alpha(0.9).epsilon(1e-3).weight_decay(0.1).momentum(0.7));
    with("rms_prop_centered", 0.01, RmsProp::new().centered(true));
    with("rms_prop_both", 0.01, RmsProp::new().centered(true).momentum(0.7));
    with("adagrad", 0.01, Adagrad::new());
    with("adagrad_all", 0.1, Adagrad::new().rate_decay(0.2).weight_decay(0.1).initial_sum(0.3).epsilon(1e-3));
}

#[test]
fn groups_match() {
    check("groups", |trainer| {
        let trainer = trainer.optimizer(AdamW::new().weight_decay(0.5)).schedule(Constant(0.05));
        trainer
            .group(Group::layer("out").rate_factor(3.0))
            .group(Group::new(|_, shape| shape.len() == 1).weight_decay(0.0))
    });
}

#[test]
fn a_layer_that_is_unfrozen_counts_its_own_steps() {
    check("unfrozen", |trainer| {
        let mut trainer = trainer.optimizer(AdamW::new()).schedule(Constant(0.05));
        trainer.model_mut().memory.freeze(|name| name.starts_with("hidden."));
        trainer.train(&dense_samples()).unwrap();
        assert_eq!(trainer.model().memory.get("hidden.weight"), Dense::new().memory.get("hidden.weight"));
        trainer.model_mut().memory.freeze(|_| false);
        trainer
    });
}

#[test]
fn clipping_matches() {
    check("clip_norm", |trainer| trainer.clip(Clip::Norm(0.7)));
    check("clip_value", |trainer| trainer.clip(Clip::Value(0.1)));
    let mut trainer = trainer(1.0).clip(Clip::Value(0.5));
    assert_eq!(
        (steps(&mut trainer, &samples(&[2.0])).1[0].gradient_norm, trainer.model().w()),
        (Some(8.0), 0.5)
    );
}

#[test]
fn accumulated_batches_match_one_joined_batch() {
    check("joined", |trainer| trainer.accumulate(3));
    let loss = CrossEntropy::new().class_weights([0.5, 2.0, 1.25]).label_smoothing(0.1);
    check("joined_weighted", |trainer| trainer.accumulate(2).loss(loss.clone()));

    let rest = |trainer: Trainer<Dense>| {
        trained(
            trainer.schedule(OneCycle::new(0.2, 3)).regularizer(L1L2::new(0.01, 0.02)).clip(Clip::Norm(0.5)),
        )
    };
    assert_close(
        rest(dense_trainer().accumulate(2)),
        &rest(dense_trainer().batch_size(6)),
        1e-6,
        "with the rest",
    );
}

#[test]
fn decay_with_adam_is_adamw() {
    let adam = dense_trainer().optimizer(Adam::new()).regularizer(Decay::new(0.3));
    assert_close(
        trained(adam),
        &trained(dense_trainer().optimizer(AdamW::new().weight_decay(0.3))),
        5e-6,
        "decay",
    );
}

#[test]
fn settings_out_of_range_are_named_and_change_nothing() {
    let entropy = CrossEntropy::new;
    let new = dense_trainer;
    for (mut trainer, message) in [
        (new().schedule(Annealing::new(0.1, -1.0)), "half-life"),
        (new().schedule(StepDecay::new(0.1, 0)), "number of epochs"),
        (new().schedule(Warmup::before(Cosine::new(0.1, 0), 1.0)), "number of epochs"),
        (new().schedule(Warmup::over(Constant(0.1), f64::NAN)), "warm-up"),
        (new().schedule(WarmRestarts::new(0.1, 1).growth(0)), "growth"),
        (new().schedule(Triangular::new(0.1, 0.2, 0.0)), "number of epochs"),
        (new().schedule(OneCycle::new(0.1, 1).rise(1.5)), "rises"),
        (new().loss(entropy().label_smoothing(1.5)), "smoothing"),
        (new().loss(entropy().class_weights([1.0, 1.0])), "2 class weights for 3 classes"),
        (new().loss(entropy().class_weights([1.0, -1.0, 1.0])), "a class's weight"),
        (new().loss(entropy().class_weights([0.0; 3])), "above 0"),
        (new().metric(TopK(0)), "k of at least 1"),
        (new().clip(Clip::Norm(0.0)), "clipping"),
        (new().accumulate(0), "accumulate"),
        (new().group(Group::layer("hid")), "no layer or parameter `hid`"),
    ] {
        assert_fails(trainer.train(&dense_samples()), ErrorKind::Setting, message);
        assert_eq!(trainer.model().memory.weights(), Dense::new().memory.weights());
    }
    let data = Samples::new(arrays().0, Array2::from_elem((11, 3), 2.0_f32)).unwrap();
    assert_fails(new().loss(BinaryCrossEntropy::new()).train(&data), ErrorKind::Data, "from 0 to 1, not 2");
    assert_fails(new().loss(Huber::new().delta(0.0)).train(&data), ErrorKind::Setting, "delta");
}
