//! `run`, ONNX files in `train`, and checkpoints of a user's own.
#![cfg(feature = "onnx")]

use std::fs;
use std::path::Path;
use std::process::Command;

use fatwood::files::npy;
use fatwood::models::{Architecture, Checkpoint, Classifier, Preprocess, open};
use fatwood::ndarray::{Array3, Array4, ArrayD};
use fatwood::nn::{Conv2d, Flatten, GlobalAvgPool, Network, Sequential, Tanh};
use fatwood::video_io::{Channels, Resize, write_frame};
use fatwood::weights;
use serde_json::Value;
use tempfile::TempDir;

const FOREIGN: &str = "--resize 4x5 --mean 0,0,0 --std 1,1,1";

/// Twelve pictures in `photos`, of three classes, and the fixtures that PyTorch exported.
fn workplace() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for n in 0..12 {
        let picture = Array3::from_shape_fn((16, 16, 3), |(y, x, c)| (n * 11 + y * x * c) as u8);
        let file = format!("photos/{}/{n}.png", ["ant", "bee", "cat"][n % 3]);
        write_frame(folder.path().join(file), &picture, Channels::Last).unwrap();
    }
    for name in ["plain.onnx", "quirky.onnx", "product.onnx"] {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/onnx");
        fs::copy(fixtures.join(name), folder.path().join(name)).unwrap();
    }
    folder
}

/// Standard output if the command succeeds, and otherwise standard error.
fn fatwood(folder: &Path, args: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fatwood"));
    let output = command.args(args.split(' ')).current_dir(folder).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(stdout) } else { Err(stderr) }
}

#[track_caller]
fn assert_refused(folder: &Path, args: &str, says: &str) {
    let message = fatwood(folder, args).unwrap_err();
    assert!(message.contains(says), "{message}");
}

fn loss(folder: &Path, model: &str) -> f64 {
    let json = fatwood(folder, &format!("eval --json --data photos --model {model}")).unwrap();
    serde_json::from_str::<Value>(&json).unwrap()["loss"].as_f64().unwrap()
}

fn untrained(architecture: &str, side: usize, seed: u64) -> Classifier {
    let preprocess = Preprocess::builder(Resize::ShortSide(side)).build().unwrap();
    Classifier::untrained(architecture.parse().unwrap(), preprocess, ["ant", "bee", "cat"], seed).unwrap()
}

/// The first array of an archive that is not compressed.
fn first_array(path: &Path) -> ArrayD<f32> {
    let bytes = fs::read(path).unwrap();
    let start = bytes.windows(npy::MAGIC.len()).position(|bytes| bytes == npy::MAGIC).unwrap();
    let reader = &mut &bytes[start..];
    npy::Header::read(reader).unwrap().read_array(reader, 0).unwrap()
}

type Rename<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Saves each network's tensors under the keys that its function makes of their own.
fn save_as(path: &Path, parts: &[(&Network, Rename)]) {
    let mut tensors = Vec::new();
    for (network, rename) in parts {
        let own = network.tensors().unwrap().into_iter();
        tensors.extend(own.filter_map(|(key, tensor)| Some((rename(&key)?, tensor))));
    }
    weights::save(path, tensors).unwrap();
}

#[test]
fn run_gives_a_native_models_logits_and_so_does_its_export() {
    let folder = workplace();
    let folder = folder.path();
    let model = untrained("convnet", 8, 0);
    model.save(folder.join("native")).unwrap();
    model.export(folder.join("model.onnx")).unwrap();
    let input = Array4::from_shape_fn((2, 3, 8, 8), |(n, c, y, x)| (n + c * y) as f32 - x as f32);
    npy::save(folder.join("in.npy"), &input).unwrap();
    let wanted = model.logits(input.view()).unwrap().into_dyn();
    for model in ["native", "model.onnx --no-fallback"] {
        let printed =
            fatwood(folder, &format!("run --model {model} in.npy --out out.npz --repeat 3")).unwrap();
        assert!(printed.starts_with("output [2, 3]\ntime: "), "{printed}");
        assert!((first_array(&folder.join("out.npz")) - &wanted).abs().sum() < 1e-4);
    }
    assert_refused(
        folder,
        "run --model model.onnx out.npz --out again.npz",
        "takes input [?, 3, 8, 8], not [2, 3]",
    );
    assert_refused(folder, "run --model native photos/ant/0.png --out again.npz", "neither .npy nor .npz");
    npy::save(folder.join("bytes.npy"), &input.mapv(|_| 7_u8)).unwrap();
    assert_refused(folder, "run --model native bytes.npy --out again.npz", "not integers");
    assert!(!folder.join("again.npz").exists());
}

#[test]
fn an_export_trains_as_its_source_does() {
    let folder = workplace();
    let folder = folder.path();
    let model = untrained("convnet", 8, 0);
    model.save(folder.join("native")).unwrap();
    model.export(folder.join("model.onnx")).unwrap();
    for (model, out) in [("native", "a"), ("model.onnx", "b")] {
        let how = "--data photos --epochs 2 --optimizer sgd --lr 0.3 --batch-size 5 --validation 0";
        fatwood(folder, &format!("train --model {model} {how} --out {out}")).unwrap();
        fatwood(folder, &format!("embed --model {out} photos --out {out}.npy")).unwrap();
    }
    fatwood(folder, "export b b.onnx").unwrap();
    let [before, native, tuned, exported] = ["native", "a", "b", "b.onnx"].map(|model| loss(folder, model));
    assert!(
        (before - native).abs() > 1e-3 && (native - tuned).abs() < 1e-5 && (tuned - exported).abs() < 1e-6
    );
    let [native, tuned] = ["a.npy", "b.npy"].map(|name| npy::load::<f32>(folder.join(name)).unwrap());
    assert!(tuned.shape() == [12, 128] && (native - tuned).abs().sum() < 1e-2);
}

/// One has no linear head, and the other also has channels last, a softmax and batches of exactly two.
#[test]
fn foreign_files_of_one_network_train_alike() {
    let folder = workplace();
    let folder = folder.path();
    assert_refused(folder, "train --model plain.onnx --data photos", "--resize");
    for name in ["plain", "quirky"] {
        let how = "--data photos --epochs 2 --optimizer sgd --lr 0.1 --batch-size 5";
        fatwood(folder, &format!("train --model {name}.onnx {FOREIGN} {how} --out {name}")).unwrap();
    }
    assert!((loss(folder, "plain") - loss(folder, "quirky")).abs() < 1e-5);
    fatwood(folder, &format!("embed --model plain.onnx {FOREIGN} photos --out rows.npy")).unwrap();
    assert_eq!(npy::load::<f32>(folder.join("rows.npy")).unwrap().shape(), [12, 4]);

    let weights = fs::read(folder.join("plain/model.safetensors")).unwrap();
    fs::remove_file(folder.join("plain/model.safetensors")).unwrap();
    assert_refused(folder, "predict --model plain photos", "not finished");
    fatwood(folder, "train --resume --out plain").unwrap();
    assert_eq!(fs::read(folder.join("plain/model.safetensors")).unwrap(), weights);
}

#[test]
fn an_operator_without_a_gradient_is_named_and_can_be_frozen() {
    let folder = workplace();
    let folder = folder.path();
    let train = format!("train --model product.onnx {FOREIGN} --data photos --epochs 1 --out run");
    let message = fatwood(folder, &train).unwrap_err();
    assert!(message.contains("ReduceProd") && message.contains("--freeze backbone"), "{message}");
    assert!(!folder.join("run").exists());
    fatwood(folder, &format!("{train} --freeze backbone")).unwrap();
    assert_eq!(Classifier::open(folder.join("run")).unwrap().labels(), ["ant", "bee", "cat"]);
}

#[test]
fn a_backbones_export_gets_a_head() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("backbone.onnx");
    let layers = Sequential::new().push(Conv2d::new(5, 3)).push(Tanh).push(GlobalAvgPool).push(Flatten);
    let preprocess = Preprocess::builder(Resize::ShortSide(6)).build().unwrap();
    fatwood::models::export(&Network::new(layers, &[3, 6, 6], 0).unwrap(), Some(&preprocess), &[], &path)
        .unwrap();
    let model = Classifier::open(path).unwrap().with_new_head(["a", "b"], 0).unwrap();
    model.save(folder.path()).unwrap();
    let input = Array4::from_shape_fn((3, 3, 6, 6), |(n, c, y, x)| (n + c * y + x) as f32 / 9.0);
    let saved = Classifier::open(folder.path()).unwrap();
    assert!((saved.logits(input.view()).unwrap() - model.logits(input.view()).unwrap()).abs().sum() < 1e-5);
}

#[test]
fn a_checkpoint_is_found_among_others_and_scored_with_its_labels() {
    let folder = workplace();
    let folder = folder.path();
    let models = [0, 1].map(|seed| untrained("convnet", 8, seed));
    let [plain, averaged] = [0, 1].map(|index| models[index].network().unwrap());
    models[0].save(folder.join("plain")).unwrap();
    models[1].save(folder.join("averaged")).unwrap();
    let compiled = |key: &str| Some(format!("model._orig_mod.{}", key.replace("9.", "9.1.")));
    save_as(
        &folder.join("last.safetensors"),
        &[(plain, &compiled), (averaged, &|key| Some(format!("ema.{key}")))],
    );
    fs::write(folder.join("names.txt"), "\u{feff}ant\r\nbee\r\ncat\r\n").unwrap();

    let own = "convnet --weights last.safetensors --labels names.txt --resize 8 --mean 0,0,0 --std 1,1,1";
    assert_eq!(loss(folder, own), loss(folder, "averaged"));
    assert_eq!(loss(folder, &format!("{own} --weights-prefix model")), loss(folder, "plain"));
    fatwood(folder, &format!("export --model {own} own.onnx")).unwrap();
    assert!((loss(folder, "own.onnx") - loss(folder, "averaged")).abs() < 1e-5);
    assert_refused(
        folder,
        &format!("predict --model {own} --weights-prefix net photos"),
        "under `model`, `ema`",
    );
    assert_refused(folder, "predict --model last.safetensors photos", "--weights last.safetensors");
    assert_refused(folder, "predict --model resnet18 photos", "with --weights");
    assert_refused(
        folder,
        "train --model timm/resnet18.a1_in1k --data photos",
        "`hf:timm/resnet18.a1_in1k`?",
    );
}

#[test]
fn a_head_of_several_layers_is_replaced_but_not_guessed() {
    let folder = workplace();
    let folder = folder.path();
    let model = untrained("convnet", 8, 5);
    let network = model.network().unwrap();
    let again = |key: &str| Some(format!("9.2.{}", key.strip_prefix("9.")?));
    save_as(
        &folder.join("deep.safetensors"),
        &[(network, &|key| Some(key.replace("9.", "9.0."))), (network, &again)],
    );
    let own = "--model convnet --weights deep.safetensors --resize 8";
    assert_refused(folder, &format!("predict {own} photos"), "not one linear layer");
    fatwood(folder, &format!("embed {own} photos --out rows.npy")).unwrap();
    fatwood(folder, &format!("train {own} --data photos --freeze backbone --epochs 1 --out run")).unwrap();
    let tuned = Classifier::open(folder.join("run")).unwrap();
    let first = |network: &Network| network.tensors().unwrap()[0].1.to_bytes().unwrap();
    assert_eq!(first(tuned.network().unwrap()), first(network));
}

#[test]
fn torchvisions_keys_choose_its_network_whatever_stands_in_its_classifier() {
    let folder = workplace();
    let folder = folder.path();
    let model = untrained("tv_efficientnet_b0", 32, 0);
    let network = model.network().unwrap();
    save_as(
        &folder.join("bare.safetensors"),
        &[(network, &|key| Some(key.replace("classifier.1", "classifier")))],
    );
    let bare = open("efficientnet_b0").weights(folder.join("bare.safetensors")).build().unwrap();
    assert_eq!(bare.labels().len(), 3);

    let again = |key: &str| Some(format!("classifier.3.{}", key.strip_prefix("classifier.1.")?));
    save_as(&folder.join("deep.safetensors"), &[(network, &|key| Some(key.into())), (network, &again)]);
    assert_refused(
        folder,
        "predict --model efficientnet_b0 --weights deep.safetensors photos",
        "not one linear",
    );
    let how = "--data photos --image-size 32 --epochs 1 --drop-path 0.25 --out run";
    fatwood(folder, &format!("train --model efficientnet_b0 --init deep.safetensors {how}")).unwrap();
    assert!(
        fs::read_to_string(folder.join("run/config.json")).unwrap().contains(r#""drop_path_rate": 0.25"#)
    );
    assert_eq!(fatwood::runs::load_network(folder.join("run")).unwrap().head(), Some("classifier.1"));
}

#[test]
fn a_transformers_checkpoint_keeps_its_size_or_is_resampled() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("vit.safetensors");
    let architecture: Architecture = "vit_tiny_patch16_224".parse().unwrap();
    let model = untrained(architecture.name(), 48, 0);
    model.network().unwrap().save(&path).unwrap();
    assert_eq!(open(architecture.name()).weights(&path).build().unwrap().preprocess().shape(), [3, 48, 48]);

    let mut smaller = architecture.network(3, &[3, 32, 32], 1).unwrap();
    Checkpoint::open(architecture, &path, None).unwrap().load_into(&mut smaller).unwrap();
    let input = Array4::from_shape_fn((1, 3, 32, 32), |(_, c, y, x)| (c * y + x) as f32 / 50.0);
    let wanted = model.with_image_size(32).unwrap().logits(input.view()).unwrap();
    assert_eq!(smaller.infer(input.view()).unwrap(), wanted.into_dyn());
}

#[test]
fn a_models_folder_may_have_a_familys_name() {
    let folder = workplace();
    let train = |args: &str| {
        fatwood(folder.path(), &format!("train --data photos --epochs 1 --image-size 16 {args}")).unwrap()
    };
    train("--model convnet --out convnext_tiny");
    train("--model convnext_tiny --out tuned");
    let config = fs::read(folder.path().join("tuned/config.json")).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&config).unwrap()["architecture"], "convnet");
}

#[test]
fn a_quantized_model_scores_as_its_original_and_the_command_says_how_near() {
    let folder = &workplace();
    let folder = folder.path();
    untrained("convnet", 16, 1).export(folder.join("floats.onnx")).unwrap();
    fs::write(folder.join("photos/ant/broken.png"), "no picture").unwrap();
    let quantize = "quantize --model floats.onnx --data photos --out int8.onnx";
    let json = fatwood(folder, &format!("{quantize} --agreement 0 --json")).unwrap();
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!([&json["calibrated"], &json["checked"]], [6, 6]);
    assert!(json["share"] == 1.0 && json["similarity"].as_f64().unwrap() > 0.99, "{json}");
    fs::remove_file(folder.join("photos/ant/broken.png")).unwrap();
    assert!((loss(folder, "int8.onnx") - loss(folder, "floats.onnx")).abs() < 0.01);
    assert_refused(folder, "train --model int8.onnx --data photos --out tuned", "gradient");
    let size = |name: &str| fs::metadata(folder.join(name)).unwrap().len();
    assert!(size("int8.onnx") < size("floats.onnx") / 3);

    let told = fatwood(folder, &format!("{quantize} --pictures 4")).unwrap();
    assert!(told.contains("agreement with f32 on 2 pictures that it was not calibrated on"), "{told}");
    assert_refused(folder, &format!("{quantize} --agreement 97"), "from 0 to 1, not 97");
    assert_refused(
        folder,
        "quantize --model floats.onnx --data photos/ant/0.png --out b.onnx",
        "2 pictures or more",
    );
    assert_refused(folder, "quantize --model int8.onnx --data photos --out b.onnx", "quantized already");
    assert_refused(folder, "quantize --model floats.onnx --data photos --out floats.onnx", "floats.onnx");
}
