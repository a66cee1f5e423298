//! Fine-tuning on class folders, and scoring the result.

use std::fs;
use std::path::Path;

use fatwood::models::Classifier;
use fatwood::ndarray::Array3;
use fatwood::nn::Weights;
use fatwood::runs::{Augmentation, ErrorKind, Freeze, Scoring, Training};
use fatwood::video_io::{Channels, write_frame};

use crate::fixture;
use crate::runs::files;

const COLOURS: [&str; 3] = ["red", "green", "blue"];

/// A value of a speckled picture in which one channel is the brightest.
fn speckle(colour: usize, number: usize, (y, x, channel): (usize, usize, usize)) -> u8 {
    ((number * 37 + y * x * 11 + channel * 53) % 97 + 150 * usize::from(channel == colour)) as u8
}

/// Writes pictures of mixed sizes into a folder for each colour.
fn photos(folder: &Path, numbers: std::ops::Range<usize>) {
    for (colour, name) in COLOURS.into_iter().enumerate() {
        for number in numbers.clone() {
            let shape = (20 + number % 5, 30 - number % 7, 3);
            let pixels = Array3::from_shape_fn(shape, |at| speckle(colour, number, at));
            write_frame(folder.join(format!("{name}/{number}.png")), &pixels, Channels::Last).unwrap();
        }
    }
}

/// A run of a tiny pretrained ResNet on ten photos of each colour, into `folder/run`.
pub(crate) fn tuning(folder: &Path) -> Training {
    photos(&folder.join("photos"), 0..10);
    let mut training = Training::new(fixture("basic"), folder.join("photos"));
    (training.out, training.image_size, training.threads) = (Some(folder.join("run")), Some(24), Some(1));
    training
}

fn tensors(path: &Path) -> Vec<(String, Vec<f32>)> {
    let weights = Weights::open(path).unwrap();
    let floats = weights.iter().filter(|(key, _)| !key.ends_with("tracked"));
    floats
        .map(|(key, tensor)| (key.into(), tensor.to_array::<f32>().unwrap().into_iter().collect()))
        .collect()
}

#[test]
fn the_real_resnet18_learns_colours_and_labels_new_pictures() {
    let folder = tempfile::tempdir().unwrap();
    let mut training = tuning(folder.path());
    (training.model, training.freeze) = ("hf:timm/resnet18.a1_in1k".into(), Freeze::Backbone);
    let run = training.run().unwrap();
    assert_eq!(
        files(&run.folder),
        ["config.json", "held-out.txt", "metrics.jsonl", "model.safetensors", "report.html", "run.json"]
    );
    assert_eq!((run.kept.train.samples, run.kept.validation.unwrap().samples), (24, 6));

    photos(&folder.path().join("new"), 20..21);
    let model = Classifier::open(&run.folder).unwrap();
    assert_eq!(
        (model.labels(), model.preprocess().shape()),
        (&["blue", "green", "red"].map(String::from)[..], [3, 24, 24])
    );
    for colour in COLOURS {
        let prediction = model.label_file(folder.path().join(format!("new/{colour}/20.png"))).unwrap();
        assert_eq!(prediction.top(1)[0].label, colour);
    }
}

#[test]
fn a_frozen_backbone_keeps_its_weights_and_statistics() {
    let before = tensors(&fixture("basic/model.safetensors"));
    for (freeze, augment) in
        [(Freeze::Backbone, None), (Freeze::Backbone, Some(Augmentation::CropFlip)), (Freeze::None, None)]
    {
        let folder = tempfile::tempdir().unwrap();
        let mut training = tuning(folder.path());
        (training.freeze, training.augment, training.epochs) = (freeze, augment, Some(2));
        for tensor @ (key, _) in &tensors(&training.run().unwrap().weights) {
            let frozen = freeze == Freeze::Backbone && !key.starts_with("classifier");
            assert_eq!(before.contains(tensor), frozen, "{key} with {freeze} frozen");
        }
    }
}

#[test]
fn the_best_epoch_is_kept_and_patience_ends_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let mut training = tuning(folder.path());
    let at = |path: &str| folder.path().join(path);
    // With the names of the validation classes in the wrong order, learning makes the score worse.
    training.data = at("split");
    photos(&at("split/val"), 10..12);
    fs::rename(at("photos"), at("split/train")).unwrap();
    for (from, to) in [("red", "was-red"), ("green", "red"), ("blue", "green"), ("was-red", "blue")] {
        fs::rename(at("split/val").join(from), at("split/val").join(to)).unwrap();
    }
    (training.model, training.patience, training.epochs) = ("convnet".into(), Some(2), Some(20));
    let run = training.run().unwrap();
    let best = run.kept.validation.unwrap();
    let last = run.epochs.last().unwrap();
    assert!(last.number == run.kept.number + 2 && last.number < 20, "{run:?}");
    assert!(run.epochs.iter().all(|epoch| epoch.validation.unwrap().accuracy <= best.accuracy));

    let scored = Scoring::new(&run.folder, at("split")).run().unwrap();
    assert!((scored.score.loss - best.loss).abs() < 1e-5 && best.loss < last.validation.unwrap().loss - 1e-3);
    let report = fs::read_to_string(run.report).unwrap();
    let is_shown = |name: &String| report.contains(&format!("alt=\"{name}\""));
    assert!(!scored.mistakes.is_empty() && scored.mistakes.iter().all(|mistake| is_shown(&mistake.name)));
}

#[test]
fn scoring_matches_classes_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let mut training = tuning(folder.path());
    let other = folder.path().join("other");
    training.model = "convnet".into();
    let run = training.run().unwrap();
    photos(&other, 20..23);
    fs::remove_dir_all(other.join("blue")).unwrap();
    let scored = Scoring::new(&run.folder, &other).run().unwrap();
    let counts: Vec<_> =
        scored.classes.iter().map(|class| (class.name.as_str(), class.samples, class.right)).collect();
    assert_eq!(counts, [("blue", 0, 0), ("green", 3, 3), ("red", 3, 3)]);

    fs::rename(other.join("red"), other.join("pink")).unwrap();
    let error = Scoring::new(&run.folder, &other).run().unwrap_err();
    assert!(error.kind() == ErrorKind::Data && error.to_string().contains("no class \"pink\""), "{error}");
}

#[test]
fn all_bad_files_are_named_before_anything_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let training = tuning(folder.path());
    (0..10)
        .for_each(|number| fs::write(training.data.join(format!("red/{number}.png")), "no picture").unwrap());
    let message = training.run().unwrap_err().to_string();
    assert!((0..10).all(|number| message.contains(&format!("red/{number}.png"))), "{message}");
    assert_eq!(files(folder.path()), ["photos"]);
}

#[test]
#[cfg(feature = "video")]
fn a_clip_counts_once() {
    let folder = tempfile::tempdir().unwrap();
    for ((colour, name), number) in
        COLOURS.into_iter().enumerate().flat_map(|class| (0..3).map(move |n| (class, n)))
    {
        let clip = fatwood::ndarray::Array4::from_shape_fn((6, 16, 16, 3), |(t, y, x, c)| {
            speckle(colour, number + t, (y, x, c))
        });
        let path = folder.path().join(format!("clips/{name}/{number}.mp4"));
        fatwood::video_io::write_video(
            path,
            &clip,
            &fatwood::video_io::WriteOptions::new().channels(Channels::Last),
        )
        .unwrap();
    }
    let mut training = Training::new("convnet", folder.path().join("clips"));
    (training.out, training.image_size, training.frames) = (Some(folder.path().join("run")), Some(8), 5);
    let run = training.run().unwrap();
    assert_eq!((run.kept.train.samples, run.kept.validation.unwrap().samples), (30, 3));
    assert_eq!(crate::read_json(&run.folder.join("run.json"))["settings"]["frames"], 5);
    // 45 frames, so a clip straddles two batches.
    let score = Scoring::new(&run.folder, &training.data).run().unwrap().score;
    assert_eq!((score.samples, score.accuracy), (9, 1.0));
}
