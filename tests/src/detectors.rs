//! DETR against transformers, and files in the forms of Ultralytics'. `fixtures/make_detectors.py` made them.

use std::path::Path;

use fatwood::hub::Hub;
use fatwood::images::Resize;
use fatwood::models::{self, AnswerOptions, Classifier, Detection, Detector};
use fatwood::nn::Weights;
use fatwood::trainer::{Mode, Model};
use serde_json::{Value, json};

use crate::classifier::picture;
use crate::pytorch::values;
use crate::{assert_close, fixture, floats, read_json};

fn detr() -> Detector {
    Detector::open(fixture("detectors/detr")).unwrap()
}

/// The small DETR with these keys of a `file` changed.
fn edited(file: &str, changes: Value) -> Result<Detector, models::Error> {
    let folder = tempfile::tempdir().unwrap();
    for name in ["config.json", "preprocessor_config.json", "model.safetensors"] {
        std::fs::copy(fixture("detectors/detr").join(name), folder.path().join(name)).unwrap();
    }
    let mut keys = read_json(&folder.path().join(file));
    keys.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    std::fs::write(folder.path().join(file), keys.to_string()).unwrap();
    Detector::open(folder.path())
}

fn numbers(found: &Detection) -> Vec<f32> {
    [found.index as f32, found.prob].into_iter().chain(<[f32; 4]>::from(found.bounds)).collect()
}

/// Each of the `cases` has the shape of a picture, and its likeliest boxes.
#[track_caller]
fn assert_finds(model: &Detector, cases: &Value, tolerance: f32) {
    for case in cases.as_array().unwrap() {
        let [height, width] = serde_json::from_value(case["shape"].clone()).unwrap();
        let wanted = case["boxes"].as_array().unwrap();
        let mut options = AnswerOptions::default();
        options.threshold = Some(0.0);
        options.top = wanted.len().try_into().ok();
        let found = model.detect_frame_with(&picture(height, width), &options).unwrap();
        assert_eq!(found.len(), wanted.len());
        for (found, wanted) in found.iter().map(numbers).zip(wanted.iter().map(floats)) {
            assert_close(&found[..2], &wanted[..2], tolerance, 1.0, "a class and its probability");
            assert_close(&found[2..], &wanted[2..], tolerance, 1.0, "a box");
        }
    }
}

#[test]
fn detr_gives_transformers_boxes_for_pictures_of_any_shape() {
    let expected = read_json(&fixture("detectors/detr.json"));
    assert_finds(&detr(), &expected["plain"], 1e-4);
    // Two of this picture's five pass a half.
    assert_eq!(detr().detect_frame(&picture(64, 64)).unwrap().len(), 2);

    let model = edited("config.json", json!({"auxiliary_loss": true}));
    assert_finds(&model.unwrap(), &expected["auxiliary_loss"], 1e-4);
    let older = json!({"size": 96, "max_size": 160, "feature_extractor_type": "DetrFeatureExtractor"});
    let model = edited("preprocessor_config.json", older);
    assert_eq!(model.unwrap().framing(), detr().framing());
}

#[test]
fn the_real_detr_gives_what_transformers_gives() {
    let hub = Hub::new().hf_cache(Path::new(env!("CARGO_TARGET_TMPDIR")).join("huggingface"));
    let model = models::open("hf:facebook/detr-resnet-50").hub(hub).predictor().unwrap();
    let model = Detector::try_from(model).unwrap();
    assert_eq!((model.framing().shape_for([480, 640]), &model.labels()[17][..]), ([3, 800, 1066], "cat"));
    let model = model.with_size(Resize::ShortSide(192)).unwrap();
    assert_finds(&model, &read_json(&fixture("detectors/published.json")), 1e-3);
}

#[test]
fn detrs_gradients_match_and_its_early_layers_are_frozen() {
    let expected = Weights::open(fixture("detectors/gradients.safetensors")).unwrap();
    let mut network = detr().network().unwrap().clone();
    let x = values(&expected, "x");
    let mut gradient = network.forward(x.view(), Mode::Train { seed: 0 }).unwrap().mapv(f32::cos);
    // The loss is the sum of the logits' sines and of the boxes.
    gradient.slice_mut(fatwood::ndarray::s![.., .., 4..]).fill(1.0);
    network.backward(x.view(), gradient.view()).unwrap();
    let memory = network.memory();
    for (key, param) in memory.params().filter(|(key, _)| !memory.is_frozen(key)) {
        assert_close(
            &memory.gradient()[param.range()],
            values(&expected, key).as_slice().unwrap(),
            1e-3,
            0.01,
            key,
        );
    }
    let trains = |part: &str| memory.params().any(|(key, _)| key.contains(part) && !memory.is_frozen(key));
    assert_eq!(
        [".normalization.", ".embedder.", "stages.1.", "layer_norm"].map(trains),
        [false, false, true, true]
    );
}

#[test]
fn what_cannot_be_followed_is_refused_by_name() {
    let timms = |backbone| json!({"backbone_config": {"model_type": "timm_backbone", "backbone": backbone}});
    for (file, changes, words) in [
        ("config.json", json!({"position_embedding_type": "learned"}), "`position_embedding_type`"),
        ("config.json", json!({"architectures": ["DetrForSegmentation"]}), "DetrForSegmentation"),
        ("config.json", json!({"encoder_attention_heads": 3}), "cannot share 8 features"),
        ("config.json", json!({"num_queries": 0}), "`num_queries` cannot be 0"),
        ("config.json", json!({"decoder_layers": 1_000_000_000}), "at most 1024"),
        ("config.json", timms("convnext_tiny"), "`backbone_config.backbone`"),
        ("config.json", json!({"transformers_version": "9.0", "rotary": true}), "`rotary`"),
        ("preprocessor_config.json", json!({"pad_size": {"height": 200, "width": 200}}), "`pad_size`"),
        ("preprocessor_config.json", json!({"size": {"shortest_edge": 96}}), "a longest_edge"),
        ("preprocessor_config.json", json!({"size": 9000}), "from 1 to 4096"),
    ] {
        let error = edited(file, changes).unwrap_err().to_string();
        assert!(error.contains(words) && error.contains(file), "{error}");
    }
    assert!(Classifier::open(fixture("detectors/detr")).unwrap_err().to_string().contains("is a detector"));
    assert!(Detector::open(fixture("basic")).unwrap_err().to_string().contains("is a classifier"));
}

#[cfg(feature = "onnx")]
mod files {
    use fatwood::images::Frame;
    use fatwood::models::{Predictor, Question};
    use fatwood::ndarray::Array3;
    use fatwood::onnx::Graph;

    use super::*;

    fn yolo(name: &str) -> Result<Detector, models::Error> {
        Detector::open(fixture(&format!("detectors/{name}.onnx")))
    }

    /// It is halved, and lies between bars of 8 rows.
    fn black() -> Frame {
        Frame::from_array(Array3::zeros((96, 128, 3))).unwrap()
    }

    #[test]
    fn an_export_takes_every_shape_and_gives_the_same_boxes() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("detr.onnx");
        detr().export(&file).unwrap();
        let exported = Detector::open(&file).unwrap();
        assert_finds(&exported, &read_json(&fixture("detectors/detr.json"))["plain"], 1e-4);
        assert_eq!(exported.labels(), ["ant", "bee", "cat"]);
        assert!(
            exported.export(folder.path().join("again.onnx")).unwrap_err().to_string().contains("already")
        );

        let graph = Graph::open_without_fallback(&file).unwrap();
        let ports: Vec<_> = graph.inputs().iter().chain(graph.outputs()).map(ToString::to_string).collect();
        assert_eq!(ports, ["input [?, 3, ?, ?]", "logits [?, 5, 4]", "pred_boxes [?, 5, 4]"]);
        assert_eq!(
            graph.predict(fatwood::ndarray::Array4::zeros((2, 3, 9, 70)).view()).unwrap().shape(),
            [2, 5, 4]
        );
    }

    #[test]
    fn each_of_ultralytics_heads_gives_its_boxes_in_the_pictures_pixels() {
        // The graphs add their input's mean to the first number, and only the bars are not black.
        let shift = 2.0 * (114.0 / 255.0) / 4.0;
        let bee = [1.0, 0.6, 88.0, 4.0, 128.0, 84.0];
        let boxed = [[0.0, 0.9, 20.0 + shift, 34.0, 60.0 + shift, 54.0], bee];
        let stretched = [[0.0, 0.9, 20.0, 37.5, 60.0, 52.5], [1.0, 0.6, 88.0, 15.0, 136.0, 75.0]];
        let cases = ["columns", "batched", "dynamic", "pose", "anchors"].map(|name| (name, boxed));
        let finished = [[0.0, 0.9, 20.0 + shift, 34.0, 60.0, 54.0], bee];
        let others = [("finished", finished), ("shares", stretched), ("labelled-shares", stretched)];
        for (name, wanted) in cases.into_iter().chain(others) {
            let found = yolo(name).unwrap().detect_frame(&black()).unwrap();
            assert_close(
                &found.iter().flat_map(numbers).collect::<Vec<_>>(),
                wanted.as_flattened(),
                1e-5,
                1.0,
                name,
            );
            assert_eq!(found[1].label, "bee's");
        }

        let model = Predictor::from(yolo("batched").unwrap());
        let fitted = model.fit(&black()).unwrap();
        let options = [(0.25, 0.95), (0.1, 0.7), (0.7, 0.7), (0.9, 0.7)].map(|(threshold, iou)| {
            let mut options = AnswerOptions::default();
            options.threshold = Some(threshold);
            options.iou = Some(iou);
            options
        });
        let answers =
            model.answer_batch(&options.each_ref().map(|options| Question::new("", &fitted, options)));
        let counts: Vec<_> = answers.unwrap().into_iter().map(|answer| answer.boxes.unwrap().len()).collect();
        assert_eq!(counts, [3, 3, 1, 0]);
    }

    #[test]
    fn only_a_dynamic_file_takes_other_sizes_and_no_output_is_guessed_at() {
        let larger = |name| yolo(name).unwrap().with_size(Resize::ShortSide(120));
        assert_eq!(larger("dynamic").unwrap().framing().shape_for([50, 200]), [3, 32, 128]);
        assert!(larger("columns").unwrap_err().to_string().contains("takes images [1, 3, 64, 64]"));
        assert!(yolo("rotated").unwrap_err().to_string().contains("rotated boxes"));
        let error = yolo("misnamed").unwrap().detect_frame(&black()).unwrap_err().to_string();
        assert!(error.contains("gives [1, 6, 5], which are not the boxes of 1 classes"), "{error}");
    }
}
