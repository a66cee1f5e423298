//! What a run validates on, what it is shown, and that a stored run keeps both.

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use fatwood::datasets::Split;
use fatwood::models::{Architecture, Classifier};
use fatwood::nn::Network;
use fatwood::runs::{ErrorKind, Event, Recipe, Scoring, Training, Twins};
use fatwood::trainer::Model;
use fatwood::video_io::Resize;
use fatwood::weights::Weights;
use serde_json::Value;
use tempfile::TempDir;

use crate::{assert_close, fixture, read_json};

/// Its `photos` are twelve scenes of two classes, each as a PNG and again as a JPEG. Version 0.1.0 made the runs.
fn twins(name: &str) -> PathBuf {
    fixture("stored/1/twins").join(name)
}

fn on_twins(model: &str) -> (TempDir, Training) {
    let folder = tempfile::tempdir().unwrap();
    let mut training = Training::new(fixture(model), twins("photos"));
    training.out = Some(folder.path().join("run"));
    training.image_size = Some(16);
    training.epochs = Some(2);
    (folder, training)
}

/// The names of the held-out files, without their folders and extensions.
fn held_out(run: &Path) -> Vec<String> {
    let list = fs::read_to_string(run.join("held-out.txt")).unwrap();
    list.lines().map(|line| Path::new(line).file_stem().unwrap().to_str().unwrap().into()).collect()
}

fn are_pairs(names: &[String]) -> bool {
    !names.is_empty() && names.chunks(2).all(|pair| pair.len() == 2 && pair[0] == pair[1])
}

fn assert_same_weights(got: &Path, wanted: &Path) {
    let [got, wanted] = [got, wanted].map(|run| Weights::open(run.join("model.safetensors")).unwrap());
    for (key, wanted) in wanted.iter() {
        let [got, wanted] = [got.get(key).unwrap(), wanted].map(|tensor| tensor.to_array::<f32>().unwrap());
        assert_close(got.as_slice().unwrap(), wanted.as_slice().unwrap(), 1e-3, 1.0, key);
    }
}

#[test]
fn copies_are_held_out_together_and_eval_finds_them_again() {
    let (_folder, training) = on_twins("basic");
    let outcome = training.run().unwrap();
    assert!(are_pairs(&held_out(&outcome.folder)), "{:?}", held_out(&outcome.folder));
    let mut scoring = Scoring::new(&outcome.folder, &training.data);
    scoring.split = Some(Split::Val);
    let scored = scoring.run().unwrap().score;
    let validated = outcome.kept.validation.unwrap();
    assert!(scored.samples == validated.samples && (scored.loss - validated.loss).abs() < 1e-5);

    for pattern in [None, Some(r"^\d+")] {
        let (_folder, mut training) = on_twins("basic");
        training.copies = Some(Twins::Ignore);
        training.group_pattern = pattern.map(String::from);
        assert_eq!(are_pairs(&held_out(&training.run().unwrap().folder)), pattern.is_some());
    }
}

#[test]
fn other_data_is_validated_on_by_the_names_of_its_classes() {
    let (folder, mut training) = on_twins("basic");
    let other = folder.path().join("other");
    fs::create_dir_all(other.join("odd")).unwrap();
    fs::copy(fixture("stored/1/photos/red/0.png"), other.join("odd/new.png")).unwrap();
    training.val_data = Some(other.clone());
    let outcome = training.run().unwrap();
    assert_eq!((outcome.kept.train.samples, held_out(&outcome.folder)), (24, vec!["new".into()]));
    let loss = Scoring::new(&outcome.folder, &other).run().unwrap().score.loss;
    assert!((loss - outcome.kept.validation.unwrap().loss).abs() < 1e-5);

    fs::copy(other.join("odd/new.png"), other.join("odd/more.png")).unwrap();
    assert_eq!(Training::resuming(&outcome.folder).unwrap().run().unwrap_err().kind(), ErrorKind::Changed);
    fs::rename(other.join("odd"), other.join("third")).unwrap();
    training.overwrite = true;
    assert!(training.run().unwrap_err().to_string().contains("no class \"third\""));
}

#[test]
fn a_size_that_is_not_square_is_saved_repeated_and_exported() {
    for model in ["basic", "bottleneck", "vit", "dinov2", "convnet"] {
        let (_folder, mut training) = on_twins(model);
        if model == "convnet" {
            training.model = model.into();
        }
        training.image_width = Some(32);
        training.epochs = Some(1);
        let outcome = training.run().unwrap();
        let saved = Classifier::open(&outcome.folder).unwrap();
        assert_eq!(
            (saved.preprocess().shape(), saved.preprocess().resize()),
            ([3, 16, 32], Resize::Exact([16, 32]))
        );
        let mut scoring = Scoring::new(&outcome.folder, &training.data);
        scoring.split = Some(Split::Val);
        let loss = scoring.run().unwrap().score.loss;
        assert!((loss - outcome.kept.validation.unwrap().loss).abs() < 1e-5, "{model}");
        assert_eq!(Training::from_file(outcome.folder.join("run.json")).unwrap().image_width, Some(32));

        #[cfg(feature = "onnx")]
        {
            let best =
                |model: &Classifier| model.label_file(twins("photos/odd/1.png")).unwrap().top(1)[0].prob;
            let file = outcome.folder.join("model.onnx");
            saved.export(&file).unwrap();
            assert_close(&[best(&Classifier::open(file).unwrap())], &[best(&saved)], 1e-4, 1.0, model);
        }
    }
}

#[test]
fn averaged_weights_are_what_is_validated_and_kept() {
    let kept = |ema| {
        let (_folder, mut training) = on_twins("basic");
        training.ema = Some(ema);
        let outcome = training.run().unwrap();
        let mut scoring = Scoring::new(&outcome.folder, &training.data);
        scoring.split = Some(Split::Val);
        assert!((scoring.run().unwrap().score.loss - outcome.kept.validation.unwrap().loss).abs() < 1e-5);
        outcome.epochs[1]
    };
    let [plain, copied, averaged] = [0.0, 1e-30, 0.9].map(kept);
    assert_eq!((copied.train, copied.validation), (plain.train, plain.validation));
    assert!(averaged.train == plain.train && averaged.validation != plain.validation);
}

#[test]
fn long_filters_get_a_higher_rate_unless_the_edition_is_the_first() {
    let recipe = |factor: f32, edition| {
        let (folder, mut training) = on_twins("basic");
        let mut model = Classifier::open(&training.model).unwrap();
        let memory = model.network_mut().unwrap().memory_mut();
        let filters = memory.params().filter(|(_, param)| param.shape().len() == 4);
        for range in filters.map(|(_, param)| param.range()).collect::<Vec<_>>() {
            memory.weights_mut()[range].iter_mut().for_each(|weight| *weight *= factor);
        }
        training.model = folder.path().join("scaled");
        model.save(&training.model).unwrap();
        training.edition = edition;
        training.copies = Some(Twins::Ignore);
        let mut told = None;
        let stopped = training.run_with(|event| {
            let Event::Recipe(Recipe { settings, .. }) = event else { return ControlFlow::Continue(()) };
            told = Some([settings.lr, settings.head_lr_factor, settings.ema, settings.erase]);
            ControlFlow::Break(())
        });
        assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Stopped);
        told.unwrap()
    };
    assert_eq!(recipe(1.0, None), [1e-3, 10.0, 0.99, 0.25].map(Some));
    assert_eq!(recipe(30.0, None), [3e-3, 3.0, 0.99, 0.25].map(Some));
    assert_eq!(recipe(30.0, Some(1)), [Some(1e-3), Some(10.0), None, None]);
}

/// The stored run parts copies, and has the recipe of its version.
#[test]
fn a_run_of_the_first_version_repeats_and_resumes_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let mut repeated = Training::from_file(twins("run/run.json")).unwrap();
    repeated.out = Some(folder.path().join("repeated"));
    let repeated = repeated.run().unwrap().folder;
    assert_same_weights(&repeated, &twins("run"));
    assert!(!are_pairs(&held_out(&repeated)));

    // So does the repeat's own record.
    let mut again = Training::from_file(repeated.join("run.json")).unwrap();
    again.out = Some(folder.path().join("again"));
    assert_same_weights(&again.run().unwrap().folder, &twins("run"));

    // A program resumes with the settings that it began with, which leave the defaults open.
    let (_folder, mut resumed) = on_twins("basic");
    resumed.model = "fixtures/basic".into();
    resumed.resume = true;
    let out = resumed.out.as_ref().unwrap();
    fs::create_dir(out).unwrap();
    fs::copy(twins("run/run.json"), out.join("run.json")).unwrap();
    fs::write(out.join("metrics.jsonl"), "").unwrap();
    assert_same_weights(&resumed.run().unwrap().folder, &twins("run"));
}

/// Today a checkpoint brings its architecture's usual preprocessing.
#[test]
fn a_run_of_the_first_version_from_a_checkpoint_repeats_with_its_preprocessing() {
    let folder = tempfile::tempdir().unwrap();
    let init = folder.path().join("init.safetensors");
    let layers = "resnet18".parse::<Architecture>().unwrap().layers(2);
    Network::new(layers, &[3, 32, 32], 0).unwrap().save(&init).unwrap();
    let mut repeated = Training::from_file(twins("from-checkpoint.json")).unwrap();
    repeated.init = Some(init);
    repeated.out = Some(folder.path().join("run"));
    let preprocess = |record: &Path| -> Value { read_json(record)["preprocess"].take() };
    let record = repeated.run().unwrap().folder.join("run.json");
    assert_eq!(preprocess(&record), preprocess(&twins("from-checkpoint.json")));
}
