//! Pretrained classifiers against timm and transformers.

use std::fs;
use std::num::NonZeroUsize;
use std::path::Path;

use fatwood::hub::Hub;
use fatwood::models::{Classifier, ErrorKind, Inputs, load};
use fatwood::ndarray::{Array3, Array4, Axis, array};
use fatwood::trainer::{Constant, Model, Samples, Sgd, Trainer};
use fatwood::video_io::{Channels, Frame};
use serde_json::json;

use crate::{assert_close, fixture, floats, read_json};

/// The picture of `fixtures/make.py`.
pub(crate) fn picture(height: usize, width: usize) -> Frame {
    let band = |(y, x, channel): (usize, usize, usize)| {
        let (a, b) = [(3, 1), (1, 4), (5, 2)][channel];
        ((x * a + y * b) % 510).abs_diff(255) as u8
    };
    Frame::from_array(Array3::from_shape_fn((height, width, 3), band)).unwrap()
}

#[test]
fn the_real_resnet18_gives_what_timm_gives() {
    let hub = Hub::new().hf_cache(Path::new(env!("CARGO_TARGET_TMPDIR")).join("huggingface"));
    let model = Classifier::open_with("hf:timm/resnet18.a1_in1k", &hub).unwrap();
    let top = model.label_frame(&picture(235, 250)).unwrap().top(5);
    let expected = read_json(&fixture("classifiers.json"));
    assert_eq!(json!(top.iter().map(|guess| &guess.label).collect::<Vec<_>>()), expected["timm"]["labels"]);
    let probabilities: Vec<_> = top.iter().map(|guess| guess.prob).collect();
    assert_close(&probabilities, &floats(&expected["timm"]["probabilities"]), 1e-4, 0.0, "resnet18");
}

#[test]
fn folders_give_what_transformers_gives() {
    for name in ["basic", "bottleneck"] {
        let model = Classifier::open(fixture(name)).unwrap();
        let prediction = model.label_frame(&picture(35, 46)).unwrap();
        assert_close(
            prediction.probabilities(),
            &floats(&read_json(&fixture("classifiers.json"))[name]),
            1e-5,
            0.0,
            name,
        );
        assert_eq!(model.labels()[10], "class 10");
        assert_eq!(prediction.top(99).len(), 12);
    }
}

fn edited(file: &str, edit: impl FnOnce(String) -> Vec<u8>) -> Result<Classifier, fatwood::models::Error> {
    edited_copy("basic", file, edit)
}

/// A copy of the fixture `name` in which `edit` has changed one file.
pub(crate) fn edited_copy(
    name: &str,
    file: &str,
    edit: impl FnOnce(String) -> Vec<u8>,
) -> Result<Classifier, fatwood::models::Error> {
    let folder = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(fixture(name)).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    fs::write(folder.path().join(file), edit(fs::read_to_string(folder.path().join(file)).unwrap())).unwrap();
    Classifier::open(folder.path())
}

#[test]
fn a_config_as_an_editor_saves_it_is_read() {
    let model = edited("config.json", |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into());
    assert_eq!(model.unwrap().labels().len(), 12);
}

#[test]
fn a_config_that_cannot_be_followed_is_refused_by_name() {
    let cases = [
        ("config.json", json!({"model_type": "swin"}), "\"swin\""),
        ("config.json", json!({"hidden_act": "gelu"}), "gelu"),
        ("config.json", json!({"depths": [1, 1]}), "no place for resnet.encoder.stages.1.layers.1"),
        ("config.json", json!({"depths": [1, 3]}), "lacks resnet.encoder.stages.1.layers.2"),
        ("config.json", json!({"depths": [1_u64 << 40]}), "1024 blocks"),
        (
            "config.json",
            json!({"id2label": {"0": "a"}}),
            "classifier.1.weight is [12, 12], but the model needs [1, 12]",
        ),
        ("config.json", json!({"id2label": {"7": "a"}}), "no gap"),
        ("preprocessor_config.json", json!({"crop_pct": 0}), "cannot crop"),
        ("preprocessor_config.json", json!({"crop_pct": 1.5}), "cannot crop"),
        ("preprocessor_config.json", json!({"image_std": [1, 0, 1]}), "cannot normalize"),
        (
            "preprocessor_config.json",
            json!({"image_processor_type": "DonutImageProcessor"}),
            "DonutImageProcessor",
        ),
    ];
    for (file, change, expected) in cases {
        let merge = |text: String| {
            let mut config: serde_json::Map<_, _> = serde_json::from_str(&text).unwrap();
            config.extend(change.as_object().unwrap().clone());
            serde_json::to_vec(&config).unwrap()
        };
        let message = edited(file, merge).unwrap_err().to_string();
        assert!(message.contains(expected), "{change}: {message}");
    }
    let timm = [
        (json!({"architecture": "resnet50d"}), "resnet101, resnet152"),
        (json!({"architecture": "resnet18", "model_args": {"stem_type": "deep"}}), "stem_type"),
        (json!({"architecture": "resnet18", "pretrained_cfg": {"crop_mode": "border"}}), "border"),
        (json!({"architecture": "resnet18", "num_classes": 1 << 21}), "num_classes"),
        (json!({"architecture": "resnet18", "model_args": {"global_pool": "max"}}), "global_pool"),
        (json!({"architecture": "vit_tiny_patch16_224", "global_pool": "avg"}), "global_pool"),
        (json!({"architecture": "vit_tiny_patch16_224", "model_args": {"img_size": 64}}), "img_size"),
        (json!({"architecture": "resnet18", "model_args": {"global_pool": "avg"}}), "the file lacks"),
        (json!({}), "neither"),
        (json!("<!DOCTYPE html>"), "config.json"),
    ];
    for (config, expected) in timm {
        let message = edited("config.json", |_| config.to_string().into()).unwrap_err().to_string();
        assert!(message.contains(expected), "{config}: {message}");
    }
}

#[test]
fn many_inputs_come_in_order_and_a_bad_one_is_named() {
    let root = tempfile::tempdir().unwrap();
    let model = Classifier::open(fixture("basic")).unwrap();
    let at = |name: &str| root.path().join(name);
    let names: Vec<_> =
        (0..19).map(|index| format!("photos/{index}.png")).chain(["photos/a/x.PNG".into()]).collect();
    for (index, name) in names.iter().chain([&"photos/.cache/0.png".into()]).enumerate() {
        fatwood::video_io::write_frame(at(name), &picture(20 + index, 40).view(), Channels::Last).unwrap();
    }
    fs::write(at("photos/notes.txt"), "not a picture").unwrap();
    fs::write(at("photos/9.png"), "not a picture").unwrap();
    fs::create_dir(at("empty")).unwrap();

    let results: Vec<_> =
        model.label_all(&Inputs::new([at("photos"), at("empty"), at("photos/3.png")])).collect();
    let expected = names.iter().map(String::as_str).chain(["empty", "photos/3.png"]);
    assert_eq!(results.len(), 22);
    for (result, name) in results.into_iter().zip(expected) {
        match result {
            Ok((origin, prediction)) => {
                assert_eq!((origin.path, prediction), (at(name), model.label_file(at(name)).unwrap()))
            }
            Err(error) => assert!(
                ["photos/9.png", "empty"].contains(&name) && error.to_string().contains(name),
                "{error}"
            ),
        }
    }
    let sparse = Inputs::new([at("photos")]).every(NonZeroUsize::new(8).unwrap());
    let frames: Vec<_> = model.label_all(&sparse).map(|result| result.unwrap().0.frame.unwrap()).collect();
    assert_eq!(frames, [0, 8, 16, 0]);
}

#[test]
fn load_gives_a_new_head_that_trains() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("w");
    let first = load("pytorch/vision", "resnet18").num_classes(7).build().unwrap();
    first.network().unwrap().save(&path).unwrap();
    let same = load("pytorch/vision", "resnet18").weights_file(&path).seed(1).build().unwrap();
    assert!(
        same.network().unwrap().memory().weights() == first.network().unwrap().memory().weights(),
        "the head must be kept"
    );
    let mut model =
        load("pytorch/vision:v0.20.0", "resnet18").weights_file(path).num_classes(2).seed(1).build().unwrap();
    let [old, new] = [&first, &model].map(|model| model.network().unwrap().memory());
    assert_eq!(new.get("layer4.1.conv2.weight"), old.get("layer4.1.conv2.weight"));
    assert_eq!(
        (new.get("fc.weight").unwrap().shape(), model.labels()),
        (&[2, 512][..], &["0", "1"].map(String::from)[..])
    );

    let mut images = Array4::zeros((2, 3, 40, 40));
    images.index_axis_mut(Axis(0), 1).fill(1.0);
    let samples = Samples::new(images, array![0_u32, 1]).unwrap();
    let mut trainer =
        Trainer::new(model.network_mut().unwrap()).optimizer(Sgd::new()).schedule(Constant(1e-3));
    let [before, after] = [0; 2].map(|_| trainer.train(&samples).unwrap().loss);
    assert!(after < before, "{before} became {after}");
}

#[test]
fn load_says_what_is_native() {
    for (repo, entry) in [("pytorch/vision", "alexnet"), ("someone/else", "resnet18")] {
        let error = load(repo, entry).seed(1).build().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unsupported && error.to_string().contains("resnet34, resnet50"),
            "{error}"
        );
    }
    let error = load("pytorch/vision", "resnet18").weights("IMAGENET1K_V2").build().unwrap_err();
    assert!(error.to_string().ends_with("it has DEFAULT, IMAGENET1K_V1"), "{error}");
}
