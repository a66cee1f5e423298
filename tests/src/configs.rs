//! Each key of a configuration is honoured, known to change nothing, or refused by name.

use std::fs;
use std::path::Path;

use fatwood::models::{Classifier, Error, ErrorKind, Preprocess};
use fatwood::nn::Weights;
use fatwood::video_io::{Filter, Resize};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::classifier::picture;
use crate::tuning::tuning;
use crate::{fixture, read_json};

pub(crate) const CONFIG: &str = "config.json";
const PROCESSOR: &str = "preprocessor_config.json";

/// Merges objects at any depth.
fn merge(into: &mut Value, change: &Value) {
    match (into.as_object_mut(), change.as_object()) {
        (Some(into), Some(change)) if !change.is_empty() => {
            change.iter().for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value))
        }
        _ => *into = change.clone(),
    }
}

pub(crate) fn edit(path: &Path, change: &Value) {
    let mut json = if path.exists() { read_json(path) } else { Value::Null };
    merge(&mut json, change);
    fs::write(path, json.to_string()).unwrap();
}

/// A copy of a fixture, or a small model in `timm`'s form, with a `change` to one file.
pub(crate) fn changed(name: &str, file: &str, change: &Value) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    if name == "timm" {
        let preprocess = Preprocess::builder(Resize::ShortSide(8)).build().unwrap();
        let model = Classifier::untrained("convnet".parse().unwrap(), preprocess, ["a", "b", "c"], 0);
        model.unwrap().save(folder.path()).unwrap();
    } else {
        for entry in fs::read_dir(fixture(name)).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
        }
    }
    edit(&folder.path().join(file), change);
    folder
}

fn open(name: &str, file: &str, change: Value) -> Result<Classifier, Error> {
    Classifier::open(changed(name, file, &change))
}

fn scores(model: Result<Classifier, Error>) -> Vec<f32> {
    model.unwrap().label_frame(&picture(35, 46)).unwrap().probabilities().into()
}

/// What a processor with only these `settings` does.
fn preprocess(class: &str, settings: Value) -> Result<Preprocess, Error> {
    let folder = changed("basic", PROCESSOR, &settings);
    fs::write(folder.path().join(PROCESSOR), settings.to_string()).unwrap();
    edit(&folder.path().join(PROCESSOR), &json!({"image_processor_type": format!("{class}ImageProcessor")}));
    Ok(Classifier::open(folder)?.preprocess().clone())
}

#[test]
fn a_value_of_any_other_type_changes_nothing_or_names_its_key() {
    let files = [("timm", CONFIG), ("basic", CONFIG), ("vit", CONFIG), ("dinov2", CONFIG)];
    for (name, file) in files.into_iter().chain([("basic", PROCESSOR), ("dinov2", PROCESSOR)]) {
        let folder = changed(name, "other.json", &json!({}));
        let path = folder.path().join(file);
        let original = read_json(&path);
        let wanted = scores(Classifier::open(&folder));
        let inner = original["pretrained_cfg"].as_object().into_iter().flatten();
        let keys = original.as_object().unwrap().keys().map(|key| (false, key));
        for (is_inner, key) in keys.chain(inner.map(|(key, _)| (true, key))) {
            for value in [json!("n/a"), json!([["n/a"]]), json!({"n/a": []})] {
                let mut config = original.clone();
                (if is_inner { &mut config["pretrained_cfg"] } else { &mut config })[key] = value.clone();
                fs::write(&path, config.to_string()).unwrap();
                match Classifier::open(&folder) {
                    Ok(model) => assert_eq!(scores(Ok(model)), wanted, "{name}: {key} of {value}"),
                    Err(error) => {
                        let message = error.to_string();
                        assert!(message.contains(key) && message.contains(file), "{name}: {key}: {message}")
                    }
                }
            }
        }
    }
}

#[test]
fn what_cannot_be_followed_is_refused_by_name() {
    let cases = [
        ("vit", CONFIG, json!({"rotary": true, "transformers_version": "9.0.0"}), "`rotary`"),
        ("vit", CONFIG, json!({"rotary": true, "transformers_version": null}), "`rotary`"),
        ("vit", CONFIG, json!({"is_causal": true}), "`is_causal`"),
        ("vit", CONFIG, json!({"head_dim": 3}), "`head_dim`"),
        ("vit", CONFIG, json!({"pruned_heads": {"0": [1]}}), "`pruned_heads`"),
        ("vit", CONFIG, json!({"auto_map": {"AutoModel": "mine.Model"}}), "`auto_map`"),
        ("vit", CONFIG, json!({"quantization_config": {"bits": 4}}), "`quantization_config`"),
        ("vit", CONFIG, json!({"patch_size": [2, 8]}), "`patch_size`"),
        ("vit", CONFIG, json!({"problem_type": "ranking"}), "`problem_type`"),
        ("vit", CONFIG, json!({"num_labels": 99}), "`num_labels`"),
        ("vit", PROCESSOR, json!({"size": {"height": 8, "width": 32}}), "`image_size`"),
        ("vit", PROCESSOR, json!({"size": {"longest_edge": 16}}), "`size.longest_edge`"),
        ("vit", PROCESSOR, json!({"do_pad": true, "pad_size": 20}), "`pad_size`"),
        ("vit", PROCESSOR, json!({"image_mean": [0.5, 0.5]}), "`image_mean`"),
        ("vit", PROCESSOR, json!({"resample": 4}), "`resample`"),
        ("timm", CONFIG, json!({"pretrained_cfg": {"bgr": true}}), "`pretrained_cfg.bgr`"),
        ("timm", CONFIG, json!({"pretrained_cfg": {"label_offset": 1}}), "`pretrained_cfg.label_offset`"),
        ("timm", CONFIG, json!({"model_args": {"num_heads": 2}}), "`model_args.num_heads`"),
        ("timm", CONFIG, json!({"model_args": {"num_classes": 2}}), "`model_args.num_classes`"),
        ("timm", CONFIG, json!({"label_names": ["background", "a", "b", "c"]}), "`label_names`"),
    ];
    for (name, file, change, expected) in cases {
        let message = open(name, file, change.clone()).unwrap_err().to_string();
        assert!(message.contains(expected), "{change}: {message}");
    }
}

#[test]
fn other_spellings_and_harmless_keys_give_the_same_scores() {
    let cases = [
        ("vit", CONFIG, json!({"patch_size": [4, 4], "image_size": [16, 16], "head_dim": 4})),
        ("vit", CONFIG, json!({"my_note": "x", "transformers_version": null})),
        ("vit", CONFIG, json!({"rotary": true, "transformers_version": "4.40.0.dev0"})),
        (
            "vit",
            CONFIG,
            json!({"_name_or_path": "x", "top_k": 50, "pruned_heads": {}, "transformers_version": null}),
        ),
        (
            "vit",
            PROCESSOR,
            json!({"size": [16, 16], "do_pad": true, "do_center_crop": null, "crop_pct": 0.5}),
        ),
        ("timm", CONFIG, json!({"trained_by": "me", "pretrained_cfg": {"mean": 0, "std": [1]}})),
        (
            "timm",
            CONFIG,
            json!({"model_args": {"global_pool": "fast", "drop_rate": 0.1}, "label_names": [7, 8, 9]}),
        ),
    ];
    for (name, file, change) in cases {
        let wanted = scores(open(name, "other.json", json!({})));
        assert_eq!(scores(open(name, file, change.clone())), wanted, "{change}");
    }
    let count = Classifier::open(fixture("vit")).unwrap().labels().len();
    let counted = open("vit", CONFIG, json!({"id2label": null, "num_labels": count})).unwrap();
    assert_eq!(counted.labels()[count - 1], format!("LABEL_{}", count - 1));
    let dropping = open("timm", CONFIG, json!({"model_args": {"drop_rate": 0, "drop_path_rate": 0.1}}));
    assert_eq!(dropping.unwrap().unapplied_keys(), ["model_args.drop_path_rate"]);
}

#[test]
fn timms_harmless_arguments_get_as_far_as_the_weights() {
    let cases = [
        ("resnet18", json!({"output_stride": 32, "global_pool": "fast"}), ErrorKind::Network),
        ("resnet18", json!({"output_stride": 16}), ErrorKind::Unsupported),
        ("vit_tiny_patch16_224", json!({"dynamic_img_size": true, "mlp_ratio": 4.0}), ErrorKind::Network),
        ("vit_tiny_patch16_224", json!({"dynamic_img_pad": true}), ErrorKind::Unsupported),
    ];
    for (architecture, arguments, kind) in cases {
        let size = json!({"input_size": [3, 32, 32]});
        let change = json!({"architecture": architecture, "model_args": arguments, "pretrained_cfg": size});
        let error = open("timm", CONFIG, change).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
    }
}

#[test]
fn a_processors_steps_are_followed() {
    let cases = [
        ("ConvNext", json!({"size": 32, "do_center_crop": true, "crop_size": 16}), Resize::ShortSide(36), 16),
        (
            "ConvNext",
            json!({"size": 32, "crop_size": 16, "do_pad": true, "pad_size": 64}),
            Resize::ShortSide(36),
            32,
        ),
        ("Bit", json!({"size": 36, "crop_size": 32}), Resize::ShortSide(36), 32),
        ("Bit", json!({"size": 36, "crop_size": 32, "default_to_square": true}), Resize::Exact([36; 2]), 32),
        (
            "ViT",
            json!({"size": 256, "do_center_crop": true, "default_to_square": false}),
            Resize::ShortSide(256),
            224,
        ),
    ];
    for (class, settings, resize, side) in cases {
        let got = preprocess(class, settings.clone()).unwrap();
        assert_eq!((got.resize(), got.shape()), (resize, [3, side, side]), "{settings}");
    }
    let scalar = preprocess("ViT", json!({"image_mean": 0.25, "image_std": [2]})).unwrap();
    assert_eq!((scalar.mean(), scalar.std()), (&[0.25; 3][..], &[2.0; 3][..]));
    let nulls = preprocess("Bit", json!({"do_normalize": null, "resample": null})).unwrap();
    assert_eq!((nulls.mean(), nulls.filter()), (&[0.0; 3][..], Filter::Bicubic));
}

#[test]
fn a_processor_among_several_parts_is_preferred_and_saved() {
    let parts = json!({"processor_class": "Any", "image_processor": {"size": [20, 20], "image_processor_type": "ViTImageProcessor"}});
    let folder = changed("basic", "processor_config.json", &parts);
    let model = Classifier::open(&folder).unwrap();
    assert_eq!(model.preprocess().resize(), Resize::Exact([20; 2]));
    let other = tempfile::tempdir().unwrap();
    for target in [&folder, &other] {
        model.clone().with_image_size(30).unwrap().save(target).unwrap();
        assert_eq!(Classifier::open(target).unwrap().preprocess().resize(), Resize::Exact([30; 2]));
    }
}

#[test]
fn weights_under_the_keys_of_transformers_5_are_read() {
    let attention =
        [("attention.query", "q_proj"), ("attention.key", "k_proj"), ("attention.value", "v_proj")];
    let vit = [("encoder.layer", "layers"), ("intermediate.dense", "mlp.fc1"), ("output.dense", "mlp.fc2")];
    for (name, own) in [("vit", &vit[..]), ("dinov2", &[])] {
        let folder = changed(name, "other.json", &json!({}));
        let pairs = [&attention[..], &[("attention.output.dense", "attention.o_proj")], own].concat();
        let renamed =
            |key: &str| Some(pairs.iter().fold(key.to_owned(), |key, (old, new)| key.replace(old, new)));
        let weights =
            Weights::open(fixture(name).join("model.safetensors")).unwrap().rename(renamed).unwrap();
        assert!(weights.iter().any(|(key, _)| key.contains("0.attention.q_proj.")));
        fatwood::weights::save(folder.path().join("model.safetensors"), weights.iter()).unwrap();
        assert_eq!(scores(Classifier::open(folder)), scores(Classifier::open(fixture(name))));
    }
}

#[test]
fn a_tuned_model_drops_what_is_no_longer_true_and_keeps_the_rest() {
    let stale =
        json!({"problem_type": "regression", "dtype": "bfloat16", "torch_dtype": "float16", "my_note": 7});
    let base = changed("basic", CONFIG, &stale);
    let folder = tempfile::tempdir().unwrap();
    let mut training = tuning(folder.path());
    training.model = base.path().into();
    training.epochs = Some(1);
    let run = training.run().unwrap().folder;
    let config = read_json(&run.join(CONFIG));
    let got = ["problem_type", "dtype", "torch_dtype", "my_note"].map(|key| &config[key]);
    assert_eq!(json!(got), json!(["single_label_classification", "float32", "float32", 7]));

    // As version 0.1.0 left a run: with keys of its base that it had passed over.
    let wanted = scores(Classifier::open(&run));
    let stale = json!({"problem_type": "multi_label_classification", "is_causal": true, "transformers_version": null});
    edit(&run.join(CONFIG), &stale);
    edit(&run.join(PROCESSOR), &json!({"do_center_crop": true, "crop_size": 12}));
    assert_eq!(scores(Classifier::open(&run)), wanted);

    let source =
        json!({"pretrained_cfg": {"url": "u", "custom_load": true, "pool_size": [7, 7], "license": "mit"}});
    open("timm", CONFIG, source).unwrap().with_image_size(9).unwrap().save(&base).unwrap();
    let config = read_json(&base.path().join(CONFIG));
    let got = ["url", "custom_load", "pool_size", "license"].map(|key| &config["pretrained_cfg"][key]);
    assert_eq!(json!(got), json!([null, null, null, "mit"]));
}

#[test]
fn a_name_that_is_nearly_a_models_gets_a_hint() {
    let page = "https://huggingface.co/timm/resnet18.a1_in1k/tree/main";
    for name in ["timm/resnet18.a1_in1k", "hf-hub:timm/resnet18.a1_in1k", page] {
        let message = Classifier::open(name).unwrap_err().to_string();
        assert!(message.ends_with("did you mean `hf:timm/resnet18.a1_in1k`?"), "{message}");
    }
    let message = Classifier::open(fixture("vit/model.safetensors")).unwrap_err().to_string();
    assert!(message.ends_with("vit`?"), "{message}");
}
