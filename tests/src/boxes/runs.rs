//! Whole runs on pictures of red and blue rectangles.

use std::fs;
use std::path::Path;

use fatwood::images::Frame;
use fatwood::models::{AnswerOptions, Detector};
use fatwood::ndarray::{Array3, s};
use fatwood::runs::{ErrorKind, Freeze, Measure, Scoring, Training};
use fatwood::trainer::Model;
use fatwood::weights::Weights;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

use super::save;
use crate::course::stop;
use crate::{assert_close, fixture, read_json};

/// YOLO's layout, with one rectangle in each half of a picture.
fn rectangles() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut random = ChaCha8Rng::seed_from_u64(0);
    fs::write(folder.path().join("classes.txt"), "<red>\nblue\n").unwrap();
    for (split, count) in [("train", 16), ("val", 4), ("test", 4)] {
        for index in 0..count {
            let mut pixels = Array3::from_shape_simple_fn((64, 96, 3), || random.random_range(0..60));
            let mut rows = String::new();
            for half in [0, 48] {
                let class = random.random_range(0..2);
                let [height, width] = [(); 2].map(|()| random.random_range(18..36));
                let top = random.random_range(0..64 - height);
                let left = half + random.random_range(0..48 - width);
                pixels.slice_mut(s![top..top + height, left..left + width, 2 * class]).fill(230);
                let [x, width] = [2 * left + width, 2 * width].map(|twice| twice as f32 / 192.0);
                let [y, height] = [2 * top + height, 2 * height].map(|twice| twice as f32 / 128.0);
                rows += &format!("{class} {x} {y} {width} {height}\n");
            }
            let path = folder.path().join(format!("{split}/{index}.png"));
            save(&path, &Frame::from_array(pixels).unwrap());
            fs::write(path.with_extension("txt"), rows).unwrap();
        }
    }
    folder
}

fn training(model: &str, data: &TempDir, out: &Path, epochs: usize) -> Training {
    let mut training = Training::new(fixture(model), data.path());
    training.out = Some(out.into());
    training.epochs = Some(epochs);
    training.image_size = Some(96);
    training.threads = Some(1);
    training
}

/// The classes, probabilities and edges of the likeliest boxes.
fn numbers(model: &Path, data: &TempDir) -> Vec<f32> {
    let mut options = AnswerOptions::default();
    options.threshold = Some(0.0);
    options.top = 2.try_into().ok();
    let picture = Frame::open(data.path().join("test/0.png")).unwrap();
    let found = Detector::open(model).unwrap().detect_frame_with(&picture, &options).unwrap();
    found
        .iter()
        .flat_map(|it| [it.index as f32, it.prob].into_iter().chain(<[f32; 4]>::from(it.bounds)))
        .collect()
}

#[test]
fn a_classifier_learns_boxes_and_its_run_is_scored_and_exported() {
    let data = rectangles();
    let run = tempfile::tempdir().unwrap();
    let mut training = training("boxes/backbone", &data, run.path(), 40);
    training.validate_every = 10;
    let outcome = training.run().unwrap();
    let test = outcome.test.unwrap();
    assert!(
        test.map50 > Some(0.9) && test.map > Some(0.5) && outcome.kept.keep_by == Measure::Map,
        "{test:?}"
    );
    assert!(outcome.kept.train.accuracy > 0.8);
    assert_eq!(read_json(&run.path().join("run.json"))["input_shape"], serde_json::json!([3, 64, 96]));

    let mut scoring = Scoring::new(run.path(), data.path());
    scoring.report = Some(run.path().join("again.html"));
    assert!((scoring.run().unwrap().score.map.unwrap() - test.map.unwrap()).abs() < 1e-6);
    for page in [outcome.report, scoring.report.unwrap()].map(|path| fs::read_to_string(path).unwrap()) {
        assert!(
            ["Precision against recall", "Worst misses", "&lt;red&gt;"]
                .iter()
                .all(|words| page.contains(words))
        );
        assert!(!page.contains("<red>") && !page.contains("NaN") && !page.contains("accuracy"));
    }

    let file = run.path().join("boxes.onnx");
    fatwood::runs::export(run.path(), &file, &training.hub).unwrap();
    #[cfg(feature = "onnx")]
    assert_close(&numbers(&file, &data), &numbers(run.path(), &data), 1e-5, 1.0, "the export");
}

#[test]
fn a_stopped_run_finds_boxes_and_resumes_to_the_same_bytes() {
    let data = rectangles();
    for model in ["boxes/backbone", "detectors/detr"] {
        let [whole, stopped, finished] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        training(model, &data, whole.path(), 2).run().unwrap();
        stop(&training(model, &data, stopped.path(), 2), 1, 1);
        let unfinished = numbers(stopped.path(), &data);
        let mut resumed = Training::resuming(stopped.path()).unwrap();
        resumed.threads = Some(2);
        resumed.run().unwrap();
        for file in ["model.safetensors", "metrics.jsonl", "config.json"] {
            assert!(
                fs::read(whole.path().join(file)).unwrap() == fs::read(stopped.path().join(file)).unwrap(),
                "{file}"
            );
        }

        stop(&training(model, &data, finished.path(), 2), 1, 1);
        let mut finishing = Training::resuming(finished.path()).unwrap();
        finishing.finish = true;
        finishing.run().unwrap();
        assert_close(&unfinished, &numbers(finished.path(), &data), 1e-6, 1.0, model);
        assert_eq!(Detector::open(whole.path()).unwrap().labels(), ["<red>", "blue"]);
    }
}

#[test]
fn the_first_layers_of_a_pretrained_backbone_do_not_learn() {
    let data = rectangles();
    let run = tempfile::tempdir().unwrap();
    training("boxes/backbone", &data, run.path(), 1).run().unwrap();
    let before = Weights::open(fixture("boxes/backbone/model.safetensors")).unwrap();
    let after = Weights::open(run.path().join("model.safetensors")).unwrap();
    for (key, tensor) in before.iter().filter(|(key, _)| key.ends_with("convolution.weight")) {
        let learnt = after.get(&format!("backbone.body.{key}")).unwrap();
        let moved = tensor.to_array::<f32>().unwrap() - learnt.to_array::<f32>().unwrap();
        let is_first = key.contains("embedder") || key.contains("stages.0");
        assert_eq!(moved.iter().all(|&step| step == 0.0), is_first, "{key}");
    }
}

#[test]
fn a_frozen_backbone_keeps_the_classifiers_weights_and_statistics() {
    let data = rectangles();
    let run = tempfile::tempdir().unwrap();
    let mut training = training("boxes/backbone", &data, run.path(), 1);
    training.freeze = Freeze::Backbone;
    training.run().unwrap();
    let detector = Detector::open(run.path()).unwrap();
    let classifier = fatwood::models::Classifier::open(fixture("boxes/backbone")).unwrap();
    let ours = detector.network().unwrap().tensors().unwrap();
    let theirs = classifier.network().unwrap().tensors().unwrap();
    let kept = theirs.iter().filter(|(key, _)| key.starts_with("resnet.") && !key.ends_with("tracked"));
    for (key, tensor) in kept {
        let (_, own) = ours.iter().find(|(own, _)| *own == format!("backbone.body.{key}")).unwrap();
        assert!(own.to_bytes().unwrap() == tensor.to_bytes().unwrap(), "{key}");
    }
    let bias = detector.network().unwrap().memory().get("head.regression_head.bbox_ctrness.bias").unwrap();
    assert_ne!(bias.sum(), 0.0);
}

#[test]
fn every_convolutional_family_can_be_a_backbone() {
    for name in ["resnet18", "mobilenetv3_small_100", "tf_efficientnet_b0", "convnext_atto"] {
        let architecture: fatwood::models::Architecture = name.parse().unwrap();
        let model = fatwood::models::Classifier::untrained(
            architecture,
            architecture.preprocess().unwrap(),
            ["a", "b"],
            0,
        );
        let detector =
            fatwood::models::Predictor::from(model.unwrap()).into_detector(["a"], [50, 90], 0).unwrap();
        assert_eq!(detector.network().unwrap().output_shape(), [8 * 12 + 4 * 6 + 2 * 3, 1], "{name}");
    }
}

#[test]
fn what_does_not_go_with_boxes_is_refused_before_anything_is_written() {
    let data = rectangles();
    let out = data.path().join("run");
    type Change = fn(&mut Training);
    let cases: [(Change, ErrorKind, &str); 6] = [
        (|it| it.mixup = Some(0.2), ErrorKind::Setting, "takes no --mixup"),
        (|it| it.calibrate = true, ErrorKind::Setting, "takes no --calibrate"),
        (|it| it.keep_by = Some(Measure::Auc), ErrorKind::Setting, "gets no ROC AUC"),
        (|it| it.model = fixture("vit"), ErrorKind::Model, "needs a backbone with images"),
        (|it| it.model = "convnet".into(), ErrorKind::Model, "needs a backbone with images"),
        (|it| it.data = fixture("stored/1/photos"), ErrorKind::Data, "has no boxes"),
    ];
    for (change, kind, words) in cases {
        let mut training = training("boxes/backbone", &data, &out, 1);
        training.boxes = Some(true);
        change(&mut training);
        let error = training.run().unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words) && !out.exists(), "{error}");
    }
    let error = Scoring::new(fixture("basic"), data.path()).run().unwrap_err();
    assert!(error.to_string().contains("the model is a classifier"), "{error}");
}
