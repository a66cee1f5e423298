//! CLIP and SigLIP against transformers. `fixtures/make_words.py` made the expected values.

use std::fs;
use std::path::{Path, PathBuf};

use fatwood::models::{Classifier, Embedder, ErrorKind, Problem, TextEmbedder, open};
use fatwood::ndarray::ArrayD;
use fatwood::nn::Weights;
use fatwood::runs::{Scoring, Training};
use fatwood::trainer::{Mode, Model};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::classifier::picture;
use crate::parity::python;
use crate::pytorch::values;
use crate::stored::stored;
use crate::{assert_close, fixture, floats, read_json};

const NAMES: [&str; 2] = ["clip", "siglip"];

fn model(name: &str) -> PathBuf {
    fixture("words").join(name)
}

fn expected() -> Value {
    read_json(&model("expected.json"))
}

fn strings(key: &str) -> Vec<String> {
    serde_json::from_value(expected()[key].take()).unwrap()
}

fn array(key: &str) -> ArrayD<f32> {
    values(&Weights::open(model("expected.safetensors")).unwrap(), key)
}

#[track_caller]
fn assert_matches(got: &[f32], key: &str) {
    assert_close(got, array(key).as_slice().unwrap(), 2e-5, 1.0, key);
}

fn copy_of(name: &str) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(model(name)).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    copy
}

fn edited(name: &str, file: &str, edit: impl FnOnce(&mut Value)) -> TempDir {
    let copy = copy_of(name);
    let mut json = read_json(&copy.path().join(file));
    edit(&mut json);
    fs::write(copy.path().join(file), json.to_string()).unwrap();
    copy
}

fn assert_tokens(model: impl AsRef<Path>, wanted: &Value) {
    let model = TextEmbedder::open(model).unwrap();
    let strings = strings("strings");
    assert_eq!(wanted.as_array().unwrap().len(), strings.len());
    for (text, wanted) in strings.iter().zip(wanted.as_array().unwrap()) {
        assert_eq!(json!(model.tokens(text).unwrap()), *wanted, "{text:?}");
    }
}

fn scores(model: &Classifier) -> Vec<f32> {
    model.label_frame(&picture(16, 16)).unwrap().probabilities().into()
}

fn worded(folder: impl AsRef<Path>) -> Classifier {
    Classifier::open(folder).unwrap().with_words(strings("words")).unwrap()
}

#[test]
fn tokens_are_transformers_from_any_of_a_tokenizers_files() {
    for name in NAMES {
        assert_tokens(model(name), &expected()[name]["tokens"]);
    }
    let siglip = copy_of("siglip");
    fs::remove_file(siglip.path().join("spiece.model")).unwrap();
    assert_tokens(&siglip, &expected()["siglip"]["tokens"]);

    let clip = copy_of("clip");
    let at = |name| clip.path().join(name);
    let pairs = read_json(&at("tokenizer.json"))["model"].take();
    fs::remove_file(at("tokenizer.json")).unwrap();
    assert!(TextEmbedder::open(&clip).unwrap_err().to_string().contains("there is no tokenizer"));
    let merges: Vec<[String; 2]> = serde_json::from_value(pairs["merges"].clone()).unwrap();
    let lines: Vec<_> = merges.iter().map(|pair| pair.join(" ")).collect();
    fs::write(at("vocab.json"), pairs["vocab"].to_string()).unwrap();
    fs::write(at("merges.txt"), format!("#version: 0.2\r\n{}\r\n", lines.join("\r\n"))).unwrap();
    assert_tokens(&clip, &expected()["clip"]["tokens"]);
}

#[test]
fn any_other_tokenizer_is_run_as_its_file_says() {
    let settings = json!({"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "_"});
    let folder = edited("siglip", "tokenizer_config.json", |all| *all = settings);
    let whole = json!({
        "version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": {"?": 0, "Dog!": 1, "cat": 2, "_": 3}, "unk_token": "?"},
    });
    fs::write(folder.path().join("tokenizer.json"), whole.to_string()).unwrap();
    let model = TextEmbedder::open(&folder).unwrap();
    assert_eq!(model.tokens("cat Dog! dog").unwrap(), [2, 1, 0]);
    assert_eq!(model.tokens(&"cat ".repeat(99)).unwrap(), [2; 64]);
}

#[test]
fn a_damaged_model_of_sentencepiece_is_an_error_and_no_panic() {
    let folder = copy_of("siglip");
    let path = folder.path().join("spiece.model");
    let whole = fs::read(&path).unwrap();
    let mut refused = 0;
    for at in (0..whole.len()).step_by(67) {
        let mut changed = whole.clone();
        changed[at] ^= 0x80 >> (at % 8);
        for bytes in [&changed[..], &whole[..at]] {
            fs::write(&path, bytes).unwrap();
            let tokens = TextEmbedder::open(&folder).and_then(|model| model.tokens("ﬁne e\u{302}\u{301} 犬"));
            refused += usize::from(tokens.is_err());
        }
    }
    assert!(refused > whole.len() / 67 * 9 / 10, "{refused}");
}

#[test]
fn both_towers_give_transformers_features() {
    for name in NAMES {
        let pictures = Embedder::open(model(name)).unwrap();
        let texts = pictures.text_embedder().unwrap().embed(&strings("strings")[..55]).unwrap();
        assert_matches(texts.as_slice().unwrap(), &format!("{name}/texts"));
        let larger = open(model(name)).embedder(Some(28)).unwrap();
        for (model, input, key) in [(pictures, "x", "pictures"), (larger, "larger", "larger")] {
            let features = model.embed_batch(array(input).into_dimensionality().unwrap().view()).unwrap();
            assert_matches(features.as_slice().unwrap(), &format!("{name}/{key}"));
        }
    }
    let masking = edited("siglip", "tokenizer_config.json", |all| all["model_input_names"] = Value::Null);
    let texts = TextEmbedder::open(&masking).unwrap().embed(&strings("words")).unwrap();
    assert_matches(texts.as_slice().unwrap(), "siglip/masked");
}

#[test]
fn labels_in_words_score_as_the_pipeline_does() {
    for (name, problem) in NAMES.into_iter().zip([Problem::SingleLabel, Problem::MultiLabel]) {
        let wanted = |key: &str| floats(&expected()[name][key]);
        let first = worded(model(name));
        assert_eq!(first.problem(), problem);
        assert_close(&scores(&first), &wanted("scores"), 1e-5, 0.0, name);
        let second = first.clone().with_template("{} again").unwrap().with_words(strings("words")).unwrap();
        assert_close(&scores(&second), &wanted("templated"), 1e-5, 0.0, name);

        let folder = tempfile::tempdir().unwrap();
        assert!(first.save(&folder).unwrap_err().to_string().contains("export"));
        first.export(folder.path().join("model.onnx")).unwrap();
        #[cfg(feature = "onnx")]
        assert_close(
            &scores(&Classifier::open(folder.path().join("model.onnx")).unwrap()),
            &wanted("scores"),
            1e-5,
            0.0,
            name,
        );
    }
}

#[cfg(feature = "gpu")]
#[test]
fn both_towers_run_on_a_gpu() {
    let device = fatwood::nn::Device::from(crate::gpu::open());
    for name in NAMES {
        let on_gpu = Classifier::open(model(name)).unwrap().with_device(device.clone());
        let on_gpu = on_gpu.with_words(strings("words")).unwrap();
        assert!(on_gpu.network().unwrap().device().is_gpu());
        assert_close(&scores(&on_gpu), &floats(&expected()[name]["scores"]), 1e-4, 0.0, name);
    }
}

#[test]
fn the_first_configurations_of_clip_are_read() {
    let old = edited("clip", "config.json", |config| {
        config["vision_config_dict"] = config["vision_config"].take();
        config["vision_config"] = json!({"hidden_size": 99});
        config["text_config_dict"] = Value::Null;
        config["transformers_version"] = Value::Null;
        let text = config["text_config"].as_object_mut().unwrap();
        let noise =
            json!({"eos_token_id": 2, "dropout": 0.0, "return_dict": true, "id2label": {"0": "LABEL_0"}});
        text.extend(noise.as_object().unwrap().clone());
    });
    assert_close(&scores(&worded(&old)), &floats(&expected()["clip"]["scores"]), 1e-5, 0.0, "clip");
}

#[test]
fn what_cannot_work_is_refused_with_its_cause() {
    let clip = Classifier::open(model("clip")).unwrap();
    let changed = |key: &str, value: Value| {
        Classifier::open(edited("siglip", "config.json", |config| config["text_config"][key] = value))
    };
    for (error, says) in [
        (clip.label_frame(&picture(9, 9)).unwrap_err(), "--labels"),
        (clip.clone().with_words(["alone"]).unwrap_err(), "two or more"),
        (clip.clone().with_words([""; 0]).unwrap_err(), "no labels"),
        (clip.with_template("a photo").unwrap_err(), "needs {}"),
        (changed("hidden_act", json!("relu")).unwrap_err(), "`text_config.hidden_act`"),
        (changed("num_attention_heads", json!(0)).unwrap_err(), "0 heads"),
    ] {
        assert!(error.to_string().contains(says), "{error}");
    }
    for other in [fixture("vit"), model("clip-classifier")] {
        assert_eq!(TextEmbedder::open(&other).unwrap_err().kind(), ErrorKind::Unsupported);
        assert_eq!(open(other).template("{}").build().unwrap_err().kind(), ErrorKind::Unsupported);
    }
}

#[test]
fn a_new_head_makes_transformers_classifier() {
    let [x, dy] = ["x", "dy"].map(array);
    for name in NAMES {
        let theirs = Classifier::open(model(&format!("{name}-classifier"))).unwrap();
        let mut ours = worded(model(name)).with_new_head(theirs.labels(), 0).unwrap();
        ours.network_mut().unwrap().copy_from(theirs.network().unwrap()).unwrap();
        let folder = tempfile::tempdir().unwrap();
        ours.save(&folder).unwrap();

        let mut network = Classifier::open(&folder).unwrap().into_network().unwrap();
        let y = network.forward(x.view(), Mode::Train { seed: 0 }).unwrap();
        assert_matches(y.as_slice().unwrap(), &format!("{name}/y"));
        network.backward(x.view(), dy.view()).unwrap();
        for (key, param) in network.memory().params() {
            assert_matches(&network.memory().gradient()[param.range()], &format!("{name}/{key}"));
        }
    }
}

fn tuned(name: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut training = Training::new(model(name), stored("photos"));
    training.out = Some(folder.path().into());
    training.epochs = Some(12);
    training.lr = Some(1e-2);
    training.image_size = Some(12);
    training.run().unwrap();
    folder
}

#[test]
fn it_is_scored_by_the_datas_class_names_and_fine_tuned() {
    for name in NAMES {
        let mut scoring = Scoring::new(model(name), stored("photos"));
        let untold = scoring.run().unwrap();
        let classes = untold.classes.iter().map(|class| &class.name);
        scoring.classifier = Some(Classifier::open(model(name)).unwrap().with_words(classes).unwrap());
        assert_eq!(scoring.run().unwrap().score.loss, untold.score.loss);
        assert_eq!(Scoring::new(tuned(name).path(), stored("photos")).run().unwrap().score.accuracy, 1.0);
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn transformers_loads_a_fine_tuned_tower() {
    for run in NAMES.map(tuned) {
        python("make_vit.py", "check", run.path());
        let wanted = floats(&read_json(&run.path().join("expected.json"))["probabilities"]);
        let ours = Classifier::open(&run).unwrap().label_frame(&picture(12, 12)).unwrap();
        assert_close(ours.probabilities(), &wanted, 1e-4, 0.0, "a run");
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn the_real_siglip_gives_transformers_tokens_and_scores() {
    const REAL: &str = "hf:google/siglip-base-patch16-224";
    let folder = tempfile::tempdir().unwrap();
    python("make_words.py", "real", folder.path());
    let wanted = read_json(&folder.path().join("expected.json"));
    assert_tokens(REAL, &wanted["tokens"]);
    let model = worded(REAL);
    for (index, wanted) in wanted["scores"].as_array().unwrap().iter().enumerate() {
        let ours = model.label_file(folder.path().join(format!("{index}.png"))).unwrap();
        let [ours, wanted] = [ours.probabilities(), &floats(wanted)]
            .map(|all| all.iter().map(|it| it.ln()).collect::<Vec<_>>());
        assert_close(&ours, &wanted, 5e-3, 0.0, "the logarithms of the scores");
    }
}
