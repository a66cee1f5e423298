//! Vision transformers against transformers and timm. `fixtures/make_vit.py` made the expected values.

use std::path::Path;

use fatwood::models::{Classifier, Embedder, ErrorKind, Inputs};
use fatwood::ndarray::Axis;
use fatwood::nn::{Cpu, Isa, Network, Weights};
use fatwood::trainer::{Mode, Model};
use fatwood::video_io::{Channels, read_tracks, write_frame};
use serde_json::json;

use crate::classifier::{edited_copy, picture};
use crate::parity::python;
use crate::pytorch::values;
use crate::{assert_close, fixture, floats, read_json};

fn open(name: &str) -> Classifier {
    Classifier::open(fixture(name)).unwrap()
}

fn network(model: Classifier) -> Network {
    model.into_network().unwrap()
}

#[track_caller]
fn assert_matches(got: &[f32], key: &str) {
    let want = values(&Weights::open(fixture("vit.safetensors")).unwrap(), key);
    assert_close(got, want.as_slice().unwrap(), 1e-5, 1.0, key);
}

#[test]
fn outputs_and_gradients_match_whatever_is_frozen() {
    let expected = Weights::open(fixture("vit.safetensors")).unwrap();
    let [x, dy] = ["x", "dy"].map(|key| values(&expected, key));
    let cases: [&[&str]; 4] = [
        &[],
        &["embeddings", "layer.0."],
        &["embeddings", "layer.0.attention", "layer.0.norm1", "layer.0.layernorm_before"],
        &["cls_token", "key.weight", "lambda1", "layernorm.bias", "layer.1.mlp", "intermediate"],
    ];
    for (name, isa) in ["vit", "dinov2"]
        .into_iter()
        .flat_map(|name| Isa::available().into_iter().map(move |isa| (name, isa)))
    {
        let mut network = network(open(name)).with_cpu(Cpu::with_threads(2).with_isa(isa));
        assert_matches(network.predict(x.view()).unwrap().as_slice().unwrap(), &format!("{name}/y"));
        for frozen in cases {
            network.freeze(|key| frozen.iter().any(|part| key.contains(part)));
            network.memory_mut().gradient_mut().fill(0.0);
            let y = network.forward(x.view(), Mode::Train { seed: 0 }).unwrap();
            assert_matches(y.as_slice().unwrap(), &format!("{name}/y"));
            network.backward(x.view(), dy.view()).unwrap();
            for (key, param) in network.memory().params() {
                let gradient = &network.memory().gradient()[param.range()];
                match network.memory().is_frozen(key) {
                    true => assert!(gradient.iter().all(|&value| value == 0.0), "{key}"),
                    false => assert_matches(gradient, &format!("{name}/{key}")),
                }
            }
        }
    }
}

#[test]
fn another_image_size_resamples_the_positions_and_is_saved() {
    let x = values(&Weights::open(fixture("vit.safetensors")).unwrap(), "larger");
    let folder = tempfile::tempdir().unwrap();
    open("vit").with_image_size(28).unwrap().save(folder.path()).unwrap();
    assert_eq!(read_json(&folder.path().join("config.json"))["image_size"], 28);
    let mut network = network(Classifier::open(folder.path()).unwrap());
    assert_matches(network.predict(x.view()).unwrap().as_slice().unwrap(), "vit/larger");
    let error = open("vit").with_image_size(3).unwrap_err();
    assert!(error.to_string().contains("cannot slide a 4x4 window"), "{error}");
}

#[test]
fn features_are_the_class_token() {
    for (name, frame) in [("vit", picture(16, 16)), ("dinov2-backbone", picture(20, 27))] {
        let features = Embedder::open(fixture(name)).unwrap().embed_frame(&frame).unwrap();
        assert_matches(features.as_slice().unwrap(), &format!("{name}/features"));
    }
}

#[test]
fn a_backbone_labels_nothing_until_it_gets_a_head() {
    let backbone = open("dinov2-backbone");
    let frame = picture(20, 27);
    let error = backbone.label_frame(&frame).unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains("backbone"), "{error}");

    let folder = tempfile::tempdir().unwrap();
    backbone.save(folder.path()).unwrap();
    let model = Classifier::open(folder.path()).unwrap().with_new_head(["a", "b"], 0).unwrap();
    model.save(folder.path()).unwrap();
    let again = Classifier::open(folder.path()).unwrap();
    assert_eq!(again.label_frame(&frame).unwrap(), model.label_frame(&frame).unwrap());
    let features = Embedder::new(again).unwrap().embed_frame(&frame).unwrap().to_vec();
    assert_eq!(features.len(), 24);
    assert_matches(&features[..12], "dinov2-backbone/features");
}

#[test]
fn many_inputs_give_a_row_each_and_a_bad_one_is_named() {
    let root = tempfile::tempdir().unwrap();
    let model = Embedder::open(fixture("basic")).unwrap();
    let at = |index: usize| root.path().join(format!("{index}.png"));
    (0..11)
        .for_each(|index| write_frame(at(index), &picture(20 + index, 40).view(), Channels::Last).unwrap());
    std::fs::write(at(4), "not a picture").unwrap();
    let inputs = Inputs::new([root.path()]);
    assert!(model.embed_all(&inputs).unwrap_err().to_string().contains("4.png"));

    let embeddings = model.embed_all_with(&inputs, |_| Ok(())).unwrap();
    embeddings.save(root.path().join("features.npy")).unwrap();
    let saved = read_tracks::<f32>(root.path().join("features.npy")).unwrap();
    assert_eq!(saved.shape(), [10, 12]);
    for (row, index) in (0..11).filter(|&index| index != 4).enumerate() {
        assert_eq!(embeddings.origins[row].path, at(index));
        assert_eq!(saved.index_axis(Axis(0), row), model.embed_file(at(index)).unwrap().into_dyn());
    }
}

#[test]
fn a_config_that_cannot_be_followed_is_refused_by_name() {
    let cases = [
        ("vit", "config.json", json!({"hidden_act": "gelu_new"}), "gelu_new"),
        ("vit", "config.json", json!({"num_attention_heads": 5}), "among 5 heads"),
        ("vit", "config.json", json!({"num_hidden_layers": 1}), "no place for vit.encoder.layer.1"),
        ("vit", "config.json", json!({"num_hidden_layers": 1_u64 << 40}), "1024 blocks"),
        ("vit", "config.json", json!({"num_channels": 1}), "`num_channels` of 1"),
        ("vit", "config.json", json!({"hidden_dropout_prob": 2}), "probability"),
        ("vit", "preprocessor_config.json", json!({"size": 20}), "`image_size` is [16, 16]"),
        ("vit", "preprocessor_config.json", json!({"size": {"shortest_edge": 16}}), "without a crop"),
        ("dinov2", "config.json", json!({"use_swiglu_ffn": true}), "use_swiglu_ffn"),
        ("dinov2", "config.json", json!({"patch_size": 0}), "cannot have a weight"),
        ("dinov2", "preprocessor_config.json", json!({"crop_size": "16"}), "`crop_size` cannot be"),
    ];
    for (name, file, change, expected) in cases {
        let merge = |text: String| {
            let mut config: serde_json::Map<_, _> = serde_json::from_str(&text).unwrap();
            config.extend(change.as_object().unwrap().clone());
            serde_json::to_vec(&config).unwrap()
        };
        let message = edited_copy(name, file, merge).unwrap_err().to_string();
        assert!(message.contains(expected), "{change}: {message}");
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn timm_and_transformers_load_what_is_saved_and_agree() {
    let agrees = |task: &str, folder: &Path| {
        python("make_vit.py", task, folder);
        let expected = read_json(&folder.join("expected.json"));
        let model = Classifier::open(folder).unwrap();
        let side = expected["side"].as_u64().unwrap() as usize;
        let prediction = model.label_frame(&picture(side, side)).unwrap();
        assert_close(prediction.probabilities(), &floats(&expected["probabilities"]), 1e-4, 0.0, task);
        model
    };
    let from_timm = agrees("timm", tempfile::tempdir().unwrap().path());
    let preprocess = from_timm.preprocess().with_size([64, 64]).unwrap();
    let fresh = Classifier::untrained("vit_tiny_patch16_224".parse().unwrap(), preprocess, ["a"], 0).unwrap();
    for model in [from_timm, fresh, open("vit"), open("dinov2-backbone")] {
        let folder = tempfile::tempdir().unwrap();
        model
            .with_new_head(["a", "b", "c"], 0)
            .unwrap()
            .with_image_size(48)
            .unwrap()
            .save(folder.path())
            .unwrap();
        agrees("check", folder.path());
    }
}
