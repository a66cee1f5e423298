//! Hub entries against PyTorch, and exports against onnxruntime: `cargo xtask parity`.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

use fatwood::hub::Hub;
use fatwood::models::{Architecture, Classifier, Load, Preprocess, load};
use fatwood::ndarray::{Array4, ArrayD};
use fatwood::video_io::Resize;
use fatwood::weights::{Tensor, Weights};
use serde_json::{Value, json};

use crate::classifier::picture;
use crate::{assert_close, fixture, floats};

fn interpreter() -> OsString {
    std::env::var_os("FATWOOD_TEST_PYTHON").expect("run this through `cargo xtask parity`")
}

fn python(task: &str, folder: &Path, detail: Value) -> String {
    let mut command = Command::new(interpreter());
    command.arg("-B").arg(fixture("onnx/make_onnx.py")).arg(task).arg(folder).arg(detail.to_string());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn entry(folder: &Path, name: &str) -> Load {
    let hub = Hub::new().dir(folder.join("hub")).python(interpreter());
    load(fixture("onnx/repo"), name).hub(hub).trust_repo(true)
}

fn arrays(folder: &Path, file: &str) -> Vec<ArrayD<f32>> {
    let weights = Weights::open(folder.join(file)).unwrap();
    (0..weights.len()).map(|index| weights.get(&index.to_string()).unwrap().to_array().unwrap()).collect()
}

#[track_caller]
fn assert_same(got: &ArrayD<f32>, wanted: &ArrayD<f32>, what: &str) {
    assert_eq!(got.shape(), wanted.shape(), "{what}");
    assert_close(got.as_slice().unwrap(), wanted.as_slice().unwrap(), 1e-4, 0.0, what);
}

/// PyTorch answers in a process of its own, for other inputs and another batch size than the export saw.
fn assert_loads(name: &str, args: &[Value], kwargs: Value, shapes: &[&[usize]]) {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let mut call = args.iter().cloned().fold(entry(folder, name), Load::arg);
    call = kwargs.as_object().unwrap().iter().fold(call, |call, (key, value)| call.kwarg(key, value.clone()));
    call = shapes.iter().copied().fold(call, Load::input_shape);
    let first = call.clone().graph().unwrap().path().to_owned();

    let no_python = Hub::new().dir(folder.join("hub")).python(folder.join("no-python"));
    let graph = call.hub(no_python).trust_repo(false).graph().unwrap();
    assert_eq!(graph.path(), first);
    python("entry", folder, json!({"entry": name, "args": args, "kwargs": kwargs, "shapes": shapes}));
    let got = graph.run(arrays(folder, "inputs.safetensors")).unwrap();
    let wanted = arrays(folder, "outputs.safetensors");
    assert_eq!(got.len(), wanted.len());
    got.into_iter().zip(&wanted).for_each(|(got, wanted)| assert_same(&got.into_f32(), wanted, name));
}

macro_rules! torchvision {
    ($($name:ident),*) => {$(
        #[test]
        #[ignore = "needs PyTorch"]
        fn $name() {
            assert_loads(stringify!($name), &[], json!({}), &[]);
        }
    )*};
}

torchvision!(mobilenet_v3_small, efficientnet_b0, convnext_tiny, lraspp_mobilenet_v3_large);

#[test]
#[ignore = "needs PyTorch"]
fn an_entry_with_arguments_and_several_inputs_and_outputs() {
    assert_loads(
        "pair",
        &[json!(16), json!(4)],
        json!({"gain": -2.5, "activation": "Tanh"}),
        &[&[1, 3], &[1, 5]],
    );
}

#[test]
#[ignore = "needs PyTorch"]
fn an_export_that_is_wrong_or_cannot_run_is_not_kept() {
    let folder = tempfile::tempdir().unwrap();
    for (name, says) in
        [("untraceable", "where PyTorch's holds"), ("determinant", "Det operator not supported")]
    {
        let message = entry(folder.path(), name).input_shape([1, 3, 3]).graph().unwrap_err().to_string();
        assert!(message.contains(says), "{message}");
    }
    assert!(
        fs::read_dir(folder.path().join("hub/onnx")).unwrap().all(|entry| entry.unwrap().path().is_file())
    );
}

/// As torchvision in GitHub's archive, which has no compiled operators.
#[test]
#[ignore = "needs PyTorch"]
fn a_package_may_describe_operators_that_were_never_built() {
    let folder = tempfile::tempdir().unwrap();
    let package = folder.path().join("repo/torchvision");
    let code = "import torch\n\
                @torch.library.register_fake('torchvision::nms')\n\
                def nms(boxes): pass\n\
                def own(): return torch.nn.Linear(3, 2)\n";
    fs::create_dir_all(&package).unwrap();
    fs::write(package.join("__init__.py"), code).unwrap();
    fs::write(package.with_file_name("hubconf.py"), "from torchvision import own").unwrap();
    let hub = Hub::new().dir(folder.path().join("hub")).python(interpreter());
    let call = load(folder.path().join("repo"), "own").hub(hub).trust_repo(true).input_shape([1, 3]);
    let outputs = call.graph().unwrap().run(vec![ArrayD::<f32>::zeros(vec![4, 3])]).unwrap();
    assert_eq!(outputs.into_iter().next().unwrap().into_f32().shape(), [4, 2]);
}

/// torchvision's own files cannot be assumed to be reachable, so random weights wait in its cache under their name.
#[test]
#[ignore = "needs PyTorch"]
fn published_weights_bring_their_preprocessing_and_names() {
    let folder = tempfile::tempdir().unwrap();
    let expected: Value = serde_json::from_str(&python("published", folder.path(), json!(null))).unwrap();
    let model = entry(folder.path(), "shufflenet_v2_x0_5").weights("DEFAULT").build().unwrap();
    assert_eq!(model.labels()[1], "goldfish");
    let prediction = model.label_frame(&picture(256, 287)).unwrap();
    assert_close(prediction.probabilities(), &floats(&expected), 1e-4, 0.0, "shufflenet");
}

#[test]
#[ignore = "needs onnxruntime"]
fn onnxruntime_runs_every_export() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let untrained = |architecture: Architecture| {
        let preprocess = Preprocess::builder(Resize::Exact([32, 32])).build().unwrap();
        (architecture.name(), Classifier::untrained(architecture, preprocess, ["a", "b", "c"], 0).unwrap())
    };
    let hub = Hub::new().hf_cache(Path::new(env!("CARGO_TARGET_TMPDIR")).join("huggingface"));
    let trained = ["hf:timm/resnet18.a1_in1k"].map(|name| (name, Classifier::open_with(name, &hub).unwrap()));
    // Of the many mobile networks and ConvNeXts, one of each kind stands for the rest.
    let chosen = [
        "mobilenetv2_050",
        "mobilenetv3_small_050",
        "tf_efficientnetv2_b0",
        "convnext_atto",
        "tv_convnext_tiny",
    ];
    let is_tried = |architecture: &Architecture| {
        let name = architecture.name();
        chosen.contains(&name)
            || !["mobilenet", "efficientnet", "convnext"].iter().any(|line| name.contains(line))
    };
    for (name, mut model) in Architecture::all().filter(is_tried).map(untrained).chain(trained) {
        model.export(folder.join("model.onnx")).unwrap();
        let [channels, height, width] = model.preprocess().shape();
        let wave = |(n, c, y, x)| ((n * 5 + c * 3 + y * y + x * 7) as f32).sin();
        let input = Array4::from_shape_fn((2, channels, height, width), wave);
        let tensor = Tensor::from_slice(input.shape(), input.as_slice().unwrap()).unwrap();
        fatwood::weights::save(folder.join("inputs.safetensors"), [("0", tensor)]).unwrap();
        python("onnxruntime", folder, json!(null));
        let ours = model.network_mut().unwrap().predict(input.view()).unwrap().to_owned();
        assert_same(&arrays(folder, "outputs.safetensors")[0], &ours, name);
    }
}
