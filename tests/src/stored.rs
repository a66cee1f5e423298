//! What earlier versions stored must keep opening. The files in `fixtures/stored` are never written again.

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use fatwood::hub::Hub;
use fatwood::models::{AnswerOptions, Classifier, Inputs};
use fatwood::runs::{Event, Scoring, Training};
use fatwood::weights::Weights;
use serde_json::{Value, json};

use crate::runs::files;
use crate::{assert_close, fixture, floats, read_json};

pub(crate) fn stored(name: &str) -> PathBuf {
    fixture("stored/1").join(name)
}

/// A copy of the run that was stopped in its second epoch.
fn unfinished() -> tempfile::TempDir {
    copy_of("unfinished")
}

pub(crate) fn copy_of(run: &str) -> tempfile::TempDir {
    let from = stored(run);
    let copy = tempfile::tempdir().unwrap();
    for name in files(&from) {
        fs::copy(from.join(&name), copy.path().join(name)).unwrap();
    }
    copy
}

fn assert_labels_as_then(model: Classifier) {
    let then = read_json(&stored("prediction.json"));
    let now = model.label_file(stored("photos/red/0.png")).unwrap().top(2);
    for (now, then) in now.iter().zip(then["top"].as_array().unwrap()) {
        assert_eq!(then["label"], *now.label);
        assert_close(&[now.prob], &[then["prob"].as_f64().unwrap() as f32], 1e-3, 1.0, &now.label);
    }
}

#[test]
fn a_run_and_its_export_label_as_they_did() {
    assert_labels_as_then(Classifier::open(stored("run")).unwrap());
    #[cfg(feature = "onnx")]
    assert_labels_as_then(Classifier::open(stored("model.onnx")).unwrap());
    assert_eq!(Scoring::new(stored("run"), stored("photos")).run().unwrap().score.samples, 12);
}

#[test]
fn a_checkpoint_goes_on_to_the_stored_run() {
    let folder = unfinished();
    let training = Training::resuming(folder.path()).unwrap();
    let mut resumed_at = 0;
    let outcome = training.run_with(|event| {
        if let Event::Start(plan) = event {
            resumed_at = plan.done;
        }
        ControlFlow::Continue(())
    });
    assert_eq!((resumed_at, outcome.unwrap().epochs.len()), (3, 3));
    assert_labels_as_then(Classifier::open(folder.path()).unwrap());
}

/// A frozen run stores a checksum of the weight row, and one with dropout must meet the masks that it would have.
#[test]
fn frozen_and_dropout_runs_go_on_to_their_stored_weights() {
    for (name, stopped_at) in [("frozen", 2), ("dropout", 4)] {
        let folder = copy_of(&format!("{name}/stopped"));
        let mut resumed_at = 0;
        let outcome = Training::resuming(folder.path()).unwrap().run_with(|event| {
            if let Event::Start(plan) = event {
                resumed_at = plan.done;
            }
            ControlFlow::Continue(())
        });
        let got = Weights::open(outcome.unwrap().weights).unwrap();
        let wanted = Weights::open(stored(name).join("final/model.safetensors")).unwrap();
        assert_eq!((resumed_at, got.len()), (stopped_at, wanted.len()));
        for (key, wanted) in wanted.iter() {
            let [got, wanted] =
                [got.get(key).unwrap(), wanted].map(|tensor| tensor.to_array::<f32>().unwrap());
            assert_close(got.as_slice().unwrap(), wanted.as_slice().unwrap(), 1e-4, 1.0, key);
        }
    }
}

/// The classes, probabilities and edges of an answer in JSON.
fn numbers(answer: &Value) -> Vec<f32> {
    let found = answer.get("boxes").unwrap_or(&answer["top"]).as_array().unwrap();
    let numbers = |found: &Value| {
        let edges = found.get("box").map(floats).unwrap_or_default();
        [floats(&json!([found["index"], found["prob"]])), edges].concat()
    };
    found.iter().flat_map(numbers).collect()
}

#[test]
fn each_kind_of_model_answers_as_it_did() {
    let kinds = stored("kinds");
    let answers = fs::read_to_string(kinds.join("answers.jsonl")).unwrap();
    let models = ["boxes", "boxes.onnx", "multi-label", "tuned", "int8.onnx"];
    assert_eq!(answers.lines().count(), models.len());
    for (name, then) in models.into_iter().zip(answers.lines()) {
        if !cfg!(feature = "onnx") && (name.ends_with(".onnx") || name == "tuned") {
            continue;
        }
        let then: Value = serde_json::from_str(then).unwrap();
        let mut options = AnswerOptions::default();
        options.top = 2.try_into().ok();
        options.threshold = then.get("boxes").map(|_| 0.0);
        let model = fatwood::models::open(kinds.join(name)).predictor().unwrap();
        let inputs = Inputs::new([kinds.join(then["input"].as_str().unwrap())]);
        let now = serde_json::to_value(model.answer_all(&inputs, &options).unwrap().next()).unwrap();
        assert_eq!(now["labels"], then["labels"], "{name}");
        assert_close(&numbers(&now), &numbers(&then), 1e-3, 1.0, name);
    }
}

#[test]
fn a_detectors_checkpoint_goes_on() {
    let folder = copy_of("kinds/boxes-stopped");
    let mut resumed_at = 0;
    let outcome = Training::resuming(folder.path()).unwrap().run_with(|event| {
        if let Event::Start(plan) = event {
            resumed_at = plan.done;
        }
        ControlFlow::Continue(())
    });
    let epochs = outcome.unwrap().epochs;
    assert!(resumed_at >= 3 && epochs.len() == 12);
    assert!(epochs[11].train.loss < epochs[2].train.loss);
}

#[test]
fn the_caches_serve_with_no_request_and_no_python() {
    let hub = Hub::new().dir(stored("torch")).hf_cache(stored("huggingface")).offline(true).python("none");
    assert_labels_as_then(Classifier::open_with("hf:owner/tiny", &hub).unwrap());
    assert_eq!(hub.list("owner/nets:main").unwrap(), ["twice"]);
    assert_eq!(hub.load_state_dict_from_url("http://127.0.0.1:8765/small.pth").unwrap().len(), 4);
    assert_eq!(
        hub.cached().unwrap().iter().map(|entry| entry.verify().unwrap()).collect::<Vec<_>>(),
        [1, 0, 0, 0]
    );
    #[cfg(feature = "onnx")]
    {
        let graph =
            fatwood::models::load("owner/nets:main", "twice").input_shape([1, 2]).hub(hub).graph().unwrap();
        let input = fatwood::ndarray::array![[1.0, -3.0]];
        assert_eq!(graph.predict(input.view()).unwrap().as_slice().unwrap(), [2.0, -6.0]);
    }
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let resume = |folder: &Path| {
        Training::resuming(folder).and_then(|training| training.run()).unwrap_err().to_string()
    };
    let folder = unfinished();
    let record = folder.path().join("run.json");
    let path = folder.path();
    fs::write(&record, fs::read_to_string(&record).unwrap().replace("\"format\": 1", "\"format\": 2"))
        .unwrap();
    let scored = Scoring::new(path, stored("photos")).run().unwrap_err().to_string();
    for message in [resume(path), scored, Classifier::open(path).unwrap_err().to_string()] {
        assert!(message.contains("format 2") && message.contains(&*path.to_string_lossy()), "{message}");
    }
}
