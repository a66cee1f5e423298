//! Whole runs, from a file to a run folder.

use std::collections::HashSet;
use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use fatwood::datasets::{self, Dataset, Split};
use fatwood::ndarray::{Array1, Array4, Axis, Slice};
use fatwood::runs::{ErrorKind, Event, OptimizerKind, Scoring, Training, load_network};
use serde_json::{Value, json};

use crate::read_json;

/// A run of `model` into `folder/run`, on 20 colour images of 3 classes that `spoil` may change.
pub(crate) fn training(
    folder: &Path,
    model: &str,
    spoil: impl FnOnce(&mut Array4<f32>, &mut Array1<u32>),
) -> Training {
    let mut images =
        Array4::from_shape_fn((20, 3, 9, 6), |(n, c, y, x)| ((n * 7 + c * 5 + y * x) % 11) as f32 / 11.0);
    let mut labels = Array1::from_shape_fn(20, |n| n as u32 % 3);
    spoil(&mut images, &mut labels);
    Dataset::new(images, labels).unwrap().save_npz(folder.join("data.npz")).unwrap();
    let mut training = Training::new(model, folder.join("data.npz"));
    (training.out, training.batch_size, training.epochs) = (Some(folder.join("run")), Some(8), Some(2));
    training
}

pub(crate) fn files(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn the_convnet_learns_fashion_mnist() {
    let folder = tempfile::tempdir().unwrap();
    let all = datasets::load("fashion-mnist", Split::Test).unwrap();
    let images = all.images.as_u8().unwrap();
    let first = Slice::from(..3000);
    let some = Dataset::new(
        images.slice_axis(Axis(0), first).to_owned(),
        all.labels.slice_axis(Axis(0), first).to_owned(),
    );
    some.unwrap().save_npz(folder.path().join("data.npz")).unwrap();
    let mut training = Training::new("convnet", folder.path().join("data.npz"));
    (training.out, training.batch_size, training.epochs) =
        (Some(folder.path().join("run")), Some(32), Some(2));
    training.copies = Some(fatwood::runs::Twins::Ignore);
    let accuracy = training.run().unwrap().kept.train.accuracy;
    assert!(accuracy > 0.75, "{accuracy}");
}

#[test]
fn a_run_folder_holds_its_settings_metrics_and_weights() {
    let folder = tempfile::tempdir().unwrap();
    let mut events = String::new();
    let note = |event: Event| {
        events += match event {
            Event::Start(_) => "S",
            Event::Step(_) => "s",
            Event::Epoch(_) => "E",
            _ => "",
        };
        ControlFlow::Continue(())
    };
    let outcome = training(folder.path(), "convnet", |_, _| ()).run_with(note).unwrap();
    assert_eq!((events.as_str(), outcome.test, outcome.kept.validation), ("SsssEsssE", None, None));
    let scored = Scoring::new(&outcome.folder, folder.path().join("data.npz")).run().unwrap();
    assert_eq!((scored.score.samples, scored.classes.len()), (20, 3));
    assert_eq!(files(&outcome.folder), ["metrics.jsonl", "model.safetensors", "report.html", "run.json"]);

    let record = read_json(&outcome.folder.join("run.json"));
    let facts = ["/format", "/input_shape", "/floats", "/classes", "/settings/schedule", "/settings/lr"];
    assert_eq!(
        json!(facts.map(|fact| record.pointer(fact))),
        json!([1, [3, 9, 6], true, ["0", "1", "2"], "one-cycle", 0.005])
    );
    let metrics = fs::read_to_string(outcome.folder.join("metrics.jsonl")).unwrap();
    let lines: Vec<Value> = metrics.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let places: Vec<_> = lines.iter().map(|line| [&line["epoch"], &line["step"]]).collect();
    assert_eq!(json!(places), json!([[1, 1], [1, 2], [1, 3], [1, null], [2, 4], [2, 5], [2, 6], [2, null]]));
    assert!((lines[7]["train_loss"].as_f64().unwrap() - outcome.kept.train.loss).abs() < 1e-12);
}

#[test]
fn the_seed_alone_decides_the_bytes() {
    for model in ["mlp", "convnet"] {
        let weights = |seed, threads| {
            let folder = tempfile::tempdir().unwrap();
            let mut training = training(folder.path(), model, |_, _| ());
            (training.seed, training.threads) = (seed, Some(threads));
            fs::read(training.run().unwrap().weights).unwrap()
        };
        assert!(weights(1, 1) == weights(1, 5) && weights(1, 1) != weights(2, 1), "{model}");
    }
}

#[test]
fn bad_data_or_settings_leave_nothing() {
    type Spoil = fn(&mut Array4<f32>, &mut Array1<u32>);
    type Change = fn(&mut Training);
    let (sound, same): (Spoil, Change) = (|_, _| (), |_| ());
    let cases: [(Spoil, Change, &str); _] = [
        (|x, _| x[[17, 1, 2, 3]] = f32::NAN, same, "data.npz: sample 17 holds NaN"),
        (|_, y| y[4] = u32::MAX, same, "data.npz[labels]: sample 4 has the label 4294967295"),
        (
            |x, y| (*x, *y) = (Array4::zeros((0, 3, 9, 6)), Array1::zeros(0)),
            same,
            "data.npz: the data is empty",
        ),
        (
            |x, _| *x = Array4::zeros((20, 1, 3, 30)),
            same,
            "data.npz: convnet cannot take samples of [1, 3, 30]: layer `5`",
        ),
        (sound, |t| t.batch_size = Some(0), "batch size"),
        (
            sound,
            |t| (t.model, t.batch_size) = ("resnet18".into(), Some(19)),
            "20 samples in batches of 19 leave one alone",
        ),
        (sound, |t| t.epochs = Some(0), "epochs"),
        (sound, |t| t.lr = Some(-1.0), "learning rate"),
        (sound, |t| t.weight_decay = Some(f64::NAN), "weight decay"),
        (sound, |t| t.momentum = Some(0.9), "sgd"),
        (|_, y| y.fill(0), same, "nothing to tell apart"),
        (sound, |t| t.patience = Some(2), "samples to validate on"),
        (sound, |t| t.validation = Some(1.0), "validation share"),
        (sound, |t| t.image_size = Some(8), "no image size"),
        (sound, |t| t.period = Some(2.0), "`cyclic` alone"),
        (sound, |t| t.label_smoothing = Some(2.0), "smoothing"),
        (sound, |t| t.class_weights = "1,2".parse().ok(), "2 class weights for 3 classes"),
        (sound, |t| t.model = "alexnet".into(), "mlp, convnet"),
    ];
    for (spoil, change, expected) in cases {
        let folder = tempfile::tempdir().unwrap();
        let mut training = training(folder.path(), "convnet", spoil);
        change(&mut training);
        let message = training.run().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
        assert_eq!(files(folder.path()), ["data.npz"]);
    }
}

#[test]
fn a_run_that_diverges_keeps_its_last_checkpoint_and_writes_no_model() {
    let folder = tempfile::tempdir().unwrap();
    let mut training = training(folder.path(), "mlp", |_, _| ());
    (training.optimizer, training.lr, training.batch_size) = (OptimizerKind::Sgd, Some(1e25), Some(20));
    let error = training.run().unwrap_err();
    assert!(
        error.kind() == ErrorKind::Diverged && error.to_string().starts_with("epoch 2, batch 1:"),
        "{error}"
    );
    assert_eq!(files(&folder.path().join("run")), ["checkpoint.safetensors", "metrics.jsonl", "run.json"]);
}

#[test]
fn a_run_is_replaced_only_on_request_and_first_weights_set_the_classes() {
    let folder = tempfile::tempdir().unwrap();
    let first = training(folder.path(), "mlp", |_, y| y[0] = 6).run().unwrap().weights;
    let bytes = fs::read(&first).unwrap();
    let mut again = training(folder.path(), "mlp", |_, _| ());
    assert_eq!(again.run().unwrap_err().kind(), ErrorKind::Folder);
    assert_eq!(fs::read(&first).unwrap(), bytes);

    (again.overwrite, again.init) = (true, Some(first.clone()));
    assert!(again.run().unwrap_err().to_string().contains("holds the weights that this run starts from"));
    (again.init, again.lr) = (None, Some(1e30));
    assert_eq!(again.run().unwrap_err().kind(), ErrorKind::Diverged);
    let kept = first.with_file_name("replaced/model.safetensors");
    let moved = folder.path().join("first.safetensors");
    assert_eq!(fs::read(&kept).unwrap(), bytes, "a failed run must not cost the earlier weights");

    fs::copy(&kept, &moved).unwrap();
    (again.init, again.lr) = (Some(moved), None);
    assert_eq!(load_network(again.run().unwrap().folder).unwrap().output_shape(), [7]);
    assert!(!kept.exists());
    assert_ne!(fs::read(&first).unwrap(), bytes);
}

#[test]
fn every_optimizer_runs_with_every_schedule_and_each_setting_has_an_effect() {
    let mut all = vec![json!({}), json!({"label_smoothing": 0.1}), json!({"class_weights": "balanced"})];
    all.extend([json!({"class_weights": [1, 2, 3]}), json!({"clip_norm": 0.01}), json!({"accumulate": 2})]);
    all.extend([json!({"warmup": 1}), json!({"head_lr_factor": 3}), json!({"freeze": "backbone"})]);
    all.extend([
        json!({"augment": "flip"}),
        json!({"augment": "crop"}),
        json!({"schedule": "cyclic", "period": 2}),
    ]);
    for optimizer in ["sgd", "adam", "amsgrad", "adamw", "rmsprop", "adagrad"] {
        for schedule in ["constant", "annealing", "step", "cosine", "warm-restarts", "cyclic"] {
            all.push(json!({"optimizer": optimizer, "schedule": schedule}));
        }
        all.push(json!({"optimizer": optimizer, "schedule": "one-cycle", "lr": 0.002}));
    }
    let mut seen = HashSet::new();
    for settings in all {
        let folder = tempfile::tempdir().unwrap();
        let Training { model, data, out, batch_size, epochs, .. } = training(folder.path(), "mlp", |_, _| ());
        let mut training: Training = serde_json::from_value(settings.clone()).unwrap();
        (training.model, training.data, training.out) = (model, data, out);
        (training.batch_size, training.epochs, training.threads) = (batch_size, epochs, Some(1));
        let outcome = training.run().unwrap_or_else(|error| panic!("{settings}: {error}"));
        assert!(seen.insert(fs::read(outcome.weights).unwrap()), "{settings} changes nothing");
    }
}

#[test]
fn a_runs_own_settings_repeat_it_and_a_wrong_setting_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let first = training(folder.path(), "mlp", |_, _| ()).run().unwrap();
    let mut again = Training::from_file(first.folder.join("run.json")).unwrap();
    again.out = Some(folder.path().join("again"));
    assert!(fs::read(again.run().unwrap().weights).unwrap() == fs::read(first.weights).unwrap());

    let file = folder.path().join("settings.json");
    for (text, expected) in [
        (r#"{"epoch": 3}"#, "unknown field `epoch`"),
        (r#"{"lr": "fast"}"#, "lr: "),
        (r#"{"schedule": "linear"}"#, "`linear` is not one of constant, "),
        (r#"{"format": 2}"#, "has the format 2"),
    ] {
        fs::write(&file, text).unwrap();
        let message = Training::from_file(&file).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
