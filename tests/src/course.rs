//! A stopped run is used as it is, finished early, or given more epochs.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use fatwood::datasets::Dataset;
use fatwood::models::{Classifier, Preprocess};
use fatwood::ndarray::{Array1, Array2};
use fatwood::runs::{Event, Freeze, OptimizerKind, Scoring, Training, export, load_network};
use fatwood::video_io::Resize;

use crate::read_json;
use crate::runs::files;
use crate::stored::{copy_of, stored};
use crate::tuning::tuning;

/// Stops a run so many `steps` after the end of an `epoch`.
pub(crate) fn stop(training: &Training, epoch: usize, steps: usize) {
    let mut since = (epoch == 0).then_some(0);
    let outcome = training.run_with(|event| {
        match event {
            Event::Epoch(ended) if ended.number == epoch => since = Some(0),
            Event::Step(_) => since = since.map(|since| since + 1),
            _ => return ControlFlow::Continue(()),
        }
        if since == Some(steps) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    assert!(outcome.is_err());
}

fn resuming(run: &Path, change: impl FnOnce(&mut Training)) -> Training {
    let mut training = Training::resuming(run).unwrap();
    change(&mut training);
    training
}

fn scores(model: &Path, picture: &Path) -> Vec<f32> {
    Classifier::open(model).unwrap().label_file(picture).unwrap().probabilities().into()
}

fn weights(run: &Path) -> Vec<u8> {
    fs::read(run.join("model.safetensors")).unwrap()
}

#[test]
fn a_stopped_run_is_the_model_that_finishing_it_gives() {
    let changes: [fn(&mut Training); 7] = [
        |_| (),
        |t| (t.ema, t.image_width) = (Some(0.9), Some(32)),
        |t| (t.model, t.freeze, t.image_width) = (crate::fixture("vit"), Freeze::Backbone, Some(32)),
        |t| t.freeze = Freeze::Backbone,
        |t| t.model = "convnet".into(),
        |t| (t.model, t.freeze) = ("convnet".into(), Freeze::Backbone),
        |t| {
            let file = t.data.with_file_name("first.onnx");
            Classifier::open(&t.model).unwrap().with_image_size(24).unwrap().export(&file).unwrap();
            t.model = if cfg!(feature = "onnx") { file } else { t.model.clone() };
        },
    ];
    for change in changes {
        let folder = tempfile::tempdir().unwrap();
        let mut training = tuning(folder.path());
        change(&mut training);
        let run = folder.path().join("run");
        let picture = training.data.join("red/0.png");
        stop(&training, 2, 1);
        let stopped = scores(&run, &picture);
        let score = Scoring::new(&run, &training.data).run().unwrap().score;
        export(&run, folder.path().join("stopped.onnx"), &training.hub).unwrap();

        let outcome = resuming(&run, |t| t.finish = true).run().unwrap();
        assert_eq!(outcome.epochs.len(), 2);
        assert_eq!(scores(&run, &picture), stopped, "{training:?}");
        assert_eq!(Scoring::new(&run, &training.data).run().unwrap().score, score);
        #[cfg(feature = "onnx")]
        crate::assert_close(
            &scores(&folder.path().join("stopped.onnx"), &picture),
            &stopped,
            1e-4,
            1.0,
            "export",
        );
        assert_eq!(Training::resuming(&run).unwrap().run().unwrap().epochs.len(), 2);
    }
}

#[test]
fn a_run_that_is_going_or_was_killed_gives_its_best_epoch() {
    let folder = tempfile::tempdir().unwrap();
    let mut training = tuning(folder.path());
    training.epochs = Some(4);
    let [run, killed] = ["run", "killed"].map(|name| folder.path().join(name));
    let picture = training.data.join("red/0.png");
    let mut going = Vec::new();
    let watch = |event: Event| {
        if matches!(event, Event::Step(step) if step.progress.epoch == 3 && going.is_empty()) {
            going = scores(&run, &picture);
            // As after a kill with no checkpoint, in the middle of a line.
            fs::create_dir(&killed).unwrap();
            for name in files(&run).into_iter().filter(|name| name != "checkpoint.safetensors") {
                let bytes = fs::read(run.join(&name)).unwrap();
                fs::write(
                    killed.join(&name),
                    &bytes[..bytes.len() - 5 * usize::from(name == "metrics.jsonl")],
                )
                .unwrap();
            }
        }
        ControlFlow::Continue(())
    };
    let whole = training.run_with(watch).unwrap();
    assert_eq!(scores(&killed, &picture), going);
    assert_eq!(resuming(&killed, |t| t.epochs = Some(1)).run().unwrap().epochs, whole.epochs[..3]);
    assert_eq!(scores(&killed, &picture), going);
}

#[test]
fn more_epochs_at_a_constant_rate_are_those_of_a_longer_run() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let mut training = tuning(folder.path());
    training.optimizer = OptimizerKind::Sgd;
    training.lr = Some(0.01);
    training.validation = Some(0.0);
    let with = |epochs, out| {
        let mut training = training.clone();
        (training.epochs, training.out) = (Some(epochs), Some(at(out)));
        training
    };
    let long = with(3, "long").run().unwrap();
    with(1, "finished").run().unwrap();
    stop(&with(2, "stopped"), 1, 1);
    // With nothing validated, the epoch is completed.
    stop(&with(9, "early"), 1, 1);
    assert_eq!(resuming(&at("early"), |t| t.finish = true).run().unwrap().epochs, long.epochs[..2]);
    for run in ["finished", "stopped", "early"].map(at) {
        assert_eq!(resuming(&run, |t| t.epochs = Some(3)).run().unwrap().epochs, long.epochs);
        assert!(weights(&run) == weights(&long.folder) && files(&run) == files(&long.folder), "{run:?}");
        assert_eq!(read_json(&run.join("run.json"))["settings"]["epochs"], 3);
    }
}

#[test]
fn a_finished_model_stays_at_hand_while_it_gets_more_epochs() {
    let folder = tempfile::tempdir().unwrap();
    let mut training = tuning(folder.path());
    (training.epochs, training.freeze) = (Some(2), Freeze::Backbone);
    let run = training.run().unwrap().folder;
    let picture = training.data.join("red/0.png");
    let before = scores(&run, &picture);
    stop(&resuming(&run, |t| t.epochs = Some(4)), 0, 1);
    assert_eq!([scores(&run, &picture), scores(&run.join("replaced"), &picture)], [&before[..]; 2]);
    assert_eq!(Training::resuming(&run).unwrap().run().unwrap().epochs.len(), 4);
    assert!(!run.join("replaced").exists());
}

#[test]
fn an_average_is_what_a_checkpoint_gives_and_goes_on_with_more_epochs() {
    let folder = tempfile::tempdir().unwrap();
    let mut training = tuning(folder.path());
    (training.lr, training.validation, training.ema) = (Some(0.01), Some(0.0), Some(0.9));
    let picture = training.data.join("red/0.png");
    let [stopped, finished] = ["run", "finished"].map(|name| folder.path().join(name));
    stop(&training, 1, 0);
    (training.epochs, training.out) = (Some(1), Some(finished.clone()));
    training.run().unwrap();
    assert_eq!(scores(&stopped, &picture), scores(&finished, &picture));

    resuming(&stopped, |t| t.finish = true).run().unwrap();
    resuming(&finished, |t| t.epochs = Some(2)).run().unwrap();
    stop(&resuming(&stopped, |t| t.epochs = Some(2)), 0, 2);
    Training::resuming(&stopped).unwrap().run().unwrap();
    assert!(weights(&stopped) == weights(&finished));
}

#[test]
fn a_frozen_run_refuses_a_backbone_that_has_changed() {
    let folder = tempfile::tempdir().unwrap();
    let mut training = tuning(folder.path());
    let preprocess = Preprocess::builder(Resize::ShortSide(8)).build().unwrap();
    let save = |seed| {
        let model = Classifier::untrained("convnet".parse().unwrap(), preprocess.clone(), ["a", "b"], seed);
        model.unwrap().save(folder.path().join("first")).unwrap();
    };
    save(0);
    (training.model, training.freeze, training.image_size) =
        (folder.path().join("first"), Freeze::Backbone, None);
    stop(&training, 1, 0);
    save(1);
    let error = Classifier::open(folder.path().join("run")).unwrap_err().to_string();
    assert!(error.contains("first: its weights have changed"), "{error}");
}

#[test]
fn a_stopped_run_on_floats_is_scored() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("rows.npz");
    let rows = Array2::from_shape_fn((12, 3), |(n, x)| (n % 2 * x) as f32);
    Dataset::new(rows, Array1::from_shape_fn(12, |n| n as u32 % 2)).unwrap().save_npz(&data).unwrap();
    let mut training = Training::new("mlp", &data);
    let run = training.out.insert(folder.path().join("run")).clone();
    stop(&training, 1, 0);
    let score = Scoring::new(&run, &data).run().unwrap().score;
    assert_eq!(load_network(&run).unwrap().output_shape(), [2]);
    resuming(&run, |t| t.finish = true).run().unwrap();
    assert_eq!(Scoring::new(&run, &data).run().unwrap().score, score);
}

#[test]
fn the_first_versions_runs_are_used_finished_and_continued() {
    let picture = stored("photos/red/0.png");
    for name in ["unfinished", "frozen/stopped", "dropout/stopped"] {
        let run = copy_of(name);
        let stopped = scores(run.path(), &picture);
        let early = resuming(run.path(), |t| t.finish = true).run().unwrap();
        assert!(early.kept.validation.is_none() || scores(run.path(), &picture) == stopped, "{name}");
        assert_eq!(resuming(run.path(), |t| t.epochs = Some(4)).run().unwrap().epochs.len(), 4);
        assert!(read_json(&run.path().join("run.json")).get("fatwood").is_none());
    }
}

#[test]
fn settings_are_read_from_yaml_and_toml() {
    let folder = tempfile::tempdir().unwrap();
    let read = |name: &str, text: &str| {
        fs::write(folder.path().join(name), text).unwrap();
        Training::from_file(folder.path().join(name))
            .map(|it| serde_json::json!(it))
            .map_err(|it| it.to_string())
    };
    let json =
        read("a.json", r#"{"model": "mlp", "lr": 0.001, "warmup": 2, "preprocess": {"crop": [4, 5]}}"#);
    assert_eq!(
        read(
            "a.YML",
            "\u{feff}model: mlp # a note\r\nlr: 1e-3\r\nwarmup: 2\r\npreprocess:\r\n  crop: [4, 5]"
        ),
        json
    );
    assert_eq!(read("a.toml", "model = 'mlp'\nlr = 1e-3\nwarmup = 2\n[preprocess]\ncrop = [4, 5]"), json);
    assert!(read("b.yaml", "epochs: many").unwrap_err().contains("b.yaml: epochs: "));
    assert!(read("b.toml", "seed = 1\nmodel = mlp").unwrap_err().contains("b.toml: line 2: "));
}
