//! MobileNets, EfficientNets and ConvNeXts against timm, torchvision and transformers.

mod case;
mod parity;

use std::path::Path;

use fatwood::hub::Hub;
use fatwood::models::{Architecture, Classifier, Embedder, ErrorKind, load};
use fatwood::nn::{Linear, Sequential, Weights};
use serde_json::{Value, json};

use self::case::{Case, inputs, logits, train};
use crate::classifier::picture;
use crate::{assert_close, fixture, floats, read_json};

#[test]
fn each_kind_gives_what_its_library_gives() {
    Case::stored().iter().for_each(Case::check);
}

#[test]
fn published_models_predict_and_train_as_in_timm() {
    let hub = Hub::new().hf_cache(Path::new(env!("CARGO_TARGET_TMPDIR")).join("huggingface"));
    for (name, expected) in read_json(&fixture("published.json")).as_object().unwrap() {
        let model = Classifier::open_with(format!("hf:timm/{name}"), &hub).unwrap();
        let top = model.label_frame(&picture(256, 287)).unwrap().top(5);
        assert_eq!(json!(top.iter().map(|guess| guess.index).collect::<Vec<_>>()), expected["classes"]);
        let probabilities: Vec<_> = top.iter().map(|guess| guess.prob).collect();
        assert_close(&probabilities, &floats(&expected["probabilities"]), 1e-4, 0.0, name);

        let mut model = model.with_image_size(96).unwrap();
        let losses = train(&mut model, 3, expected["rate"].as_f64().unwrap());
        assert_close(&losses, &floats(&expected["losses"]), 1e-4, 0.0, name);
        let after = model.logits(inputs(4, 96, 96).view()).unwrap();
        let after: Vec<_> = after.outer_iter().flat_map(|row| row.to_vec().into_iter().take(8)).collect();
        assert_close(&after, &floats(&expected["logits"]), 1e-3, 0.0, name);
    }
}

/// The case with three new classes, after a step of training.
fn tuned(case: &Case) -> Classifier {
    let folder = case.folder();
    let model = case.open(folder.path()).unwrap().with_new_head(["x", "y", "z"], 0).unwrap();
    let model = model.with_image_size(64).unwrap();
    let mut model = match case.name().starts_with("transformers mobilenet_v2") {
        true => model,
        false => model.with_stochastic_depth(0.2).unwrap(),
    };
    assert!(train(&mut model, 1, 1e-4)[0].is_finite());
    model
}

#[test]
fn each_kind_is_tuned_saved_and_exported() {
    for case in Case::stored().iter().filter(|case| case.name() != "tv_convnext_tiny") {
        let name = case.name();
        let model = tuned(case);
        let folder = tempfile::tempdir().unwrap();
        model.save(folder.path()).unwrap();
        let saved = Classifier::open(folder.path()).unwrap();
        assert_eq!(saved.labels(), ["x", "y", "z"], "{name}");
        assert_eq!(logits(&saved), logits(&model), "{name}");

        let x = inputs(2, 64, 64);
        let features = Embedder::new(saved).unwrap().embed_batch(x.view()).unwrap();
        let head_shape = &case.0["tensors"].as_array().unwrap().iter().nth_back(1).unwrap()[1];
        assert_eq!(features.ncols(), head_shape[1], "{name}");
        #[cfg(feature = "onnx")]
        {
            let path = folder.path().join("model.onnx");
            model.export(&path).unwrap();
            let [got, wanted] =
                [&Classifier::open(path).unwrap(), &model].map(|it| it.logits(x.view()).unwrap());
            assert_close(got.as_slice().unwrap(), wanted.as_slice().unwrap(), 1e-4, 0.0, name);
        }
    }
}

#[test]
fn stochastic_depth_changes_training_alone_and_is_saved() {
    for (name, key) in
        [("mobilenetv2_035", "/model_args/drop_path_rate"), ("transformers convnext", "/drop_path_rate")]
    {
        let folder = Case::named(name).folder();
        let model = Classifier::open(folder.path()).unwrap().with_image_size(64).unwrap();
        let mut plain = model.clone().with_stochastic_depth(0.0).unwrap();
        let mut dropping = model.clone().with_stochastic_depth(0.7).unwrap();
        assert_eq!(logits(&dropping), logits(&model));
        dropping.save(folder.path()).unwrap();
        assert_eq!(read_json(&folder.path().join("config.json")).pointer(key), Some(&json!(0.7)));

        let mut saved = Classifier::open(folder.path()).unwrap();
        assert!(saved.unapplied_keys().is_empty());
        let losses = train(&mut dropping, 2, 1e-4);
        assert_eq!(train(&mut saved, 2, 1e-4), losses);
        assert_ne!(train(&mut plain, 2, 1e-4), losses);
        assert_eq!(model.with_stochastic_depth(1.5).unwrap_err().kind(), ErrorKind::Config);
    }
    let resnet = Classifier::open(fixture("basic")).unwrap();
    assert_eq!(resnet.with_stochastic_depth(0.1).unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn torchvisions_rates_are_native_keywords() {
    let folder = Case::named("tv_efficientnet_b0").folder();
    let call =
        load("pytorch/vision", "efficientnet_b0").weights_file(folder.path().join("model.safetensors"));
    let model = call.kwarg("dropout", 0.4).kwarg("stochastic_depth_prob", 0).build().unwrap();
    let saved = tempfile::tempdir().unwrap();
    model.save(saved.path()).unwrap();
    let config = read_json(&saved.path().join("config.json"));
    assert_eq!(config["model_args"], json!({"drop_rate": 0.4, "drop_path_rate": 0.0}));
}

#[cfg(feature = "onnx")]
#[test]
fn a_graph_has_the_default_input_unless_it_is_given_the_weights_own() {
    let folder = Case::named("tv_efficientnet_b0").folder();
    let call = load("pytorch/vision", "efficientnet_b1").num_classes(2).hub(Hub::new().dir(folder.path()));
    let graph = call.clone().graph().unwrap();
    assert_eq!(graph.predict(inputs(1, 224, 224).view()).unwrap().shape(), [1, 2]);
    assert!(Classifier::open(graph.path()).is_err());
    let graph = call.input_shape([1, 3, 240, 240]).graph().unwrap();
    assert_eq!(Classifier::open(graph.path()).unwrap().preprocess().shape(), [3, 240, 240]);
}

#[test]
fn names_tell_the_libraries_apart() {
    let name = |typed: &str| typed.parse::<Architecture>().unwrap().name();
    assert_eq!(name("EfficientNet_B0"), "efficientnet_b0");
    assert_eq!(name("mobilenet_v2"), "tv_mobilenet_v2");
    let message = "convnext_huge".parse::<Architecture>().unwrap_err().to_string();
    assert!(message.contains("convnext_large, ") && message.contains("tf_efficientnet_*"), "{message}");

    let fitting = |case: &str, name: &str| {
        let folder = Case::named(case).folder();
        let weights = Weights::open(folder.path().join("model.safetensors")).unwrap();
        let architecture = name.parse::<Architecture>().unwrap().fitting(&weights);
        (architecture.name(), architecture.classes_in(&weights))
    };
    assert_eq!(fitting("tv_efficientnet_b0", "efficientnet_b0"), ("tv_efficientnet_b0", Some(5)));
    assert_eq!(fitting("convnext_tiny", "convnext_tiny"), ("convnext_tiny", Some(5)));

    let own = Architecture::new("mobilenet_v2", "fc", |classes| {
        Sequential::new().named("fc", Linear::new(classes))
    });
    assert_eq!(own.network(2, &[4], 0).unwrap().output_shape(), [2]);
}

fn edited(name: &str, change: &Value) -> Result<Classifier, fatwood::models::Error> {
    let mut case = Case::named(name);
    let config = &mut case.0["files"]["config.json"];
    let keys = if name.starts_with("transformers") { config } else { &mut config["model_args"] };
    keys.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
    Classifier::open(case.folder().path())
}

#[test]
fn a_configuration_that_cannot_be_followed_is_refused_by_name() {
    let cases = [
        ("mobilenetv2_035", json!({"output_stride": 16})),
        ("mobilenetv2_035", json!({"act_layer": "mish"})),
        ("mobilenetv2_035", json!({"drop_path_rate": -0.1})),
        ("mobilenetv2_035", json!({"depth_multiplier": 2})),
        ("convnext_tiny", json!({"use_grn": true})),
        ("convnext_tiny", json!({"depths": [1, 1, u64::MAX, 1]})),
        ("transformers convnext", json!({"num_stages": 0})),
        ("transformers mobilenet_v2", json!({"output_stride": 8})),
        ("transformers mobilenet_v2", json!({"depth_divisible_by": 0})),
        ("transformers mobilenet_v2", json!({"depth_multiplier": 1e300})),
        ("transformers efficientnet", json!({"pooling_type": "max"})),
        ("transformers efficientnet", json!({"depth_coefficient": 1e300})),
        ("transformers efficientnet", json!({"width_coefficient": 1e300})),
        ("transformers efficientnet", json!({"strides": [1]})),
        ("transformers efficientnet", json!({"kernel_sizes": [3, 0, 3, 3, 3, 3, 3]})),
        ("transformers efficientnet", json!({"hidden_dim": 8})),
        ("transformers timm_wrapper", json!({"quantization_config": {"bits": 4}})),
    ];
    for (name, change) in cases {
        let message = edited(name, &change).unwrap_err().to_string();
        assert!(message.contains(change.as_object().unwrap().keys().next().unwrap()), "{change}: {message}");
    }
}

#[test]
fn a_wrapped_network_has_its_classes_or_is_a_backbone() {
    let name = "transformers timm_wrapper";
    let numbered = json!({"0": "v", "1": "w", "2": "x", "3": "y", "4": "z"});
    let older =
        edited(name, &json!({"label_names": null, "num_classes": null, "id2label": numbered})).unwrap();
    assert_eq!(older.labels(), ["v", "w", "x", "y", "z"]);

    let mut case = Case::named(name);
    case.0["files"]["config.json"]["architectures"] = json!(["TimmWrapperModel"]);
    case.0["tensors"].as_array_mut().unwrap().retain(|row| !row[0].as_str().unwrap().contains("head.fc"));
    assert!(Classifier::open(case.folder().path()).unwrap().labels().is_empty());
    assert_eq!(tuned(&case).labels().len(), 3);
}
