//! The command's contract: results on standard output, one message on standard error, and the exit status.

#[cfg(all(feature = "gpu", target_os = "linux"))]
mod gpu;
#[cfg(unix)]
mod outputs;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use fatwood::datasets::{self, Dataset, Split};
use fatwood::ndarray::{Array1, Array3, Array4};
use fatwood::nn::Network;
use fatwood::video_io::{Channels, write_frame};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A folder with `data.npz`, three frames in `frames` and a repository in `repo`.
fn workplace() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let images = Array3::from_shape_fn((12, 6, 5), |(n, y, x)| (n * 20 + y * x) as u8);
    Dataset::new(images, Array1::from_shape_fn(12, |n| n as u32 / 4))
        .unwrap()
        .save_npz(at("data.npz"))
        .unwrap();
    let clip = Array4::from_shape_fn((3, 16, 16, 3), |(n, y, _, c)| (n * 80 + y * c) as u8);
    for (index, frame) in clip.outer_iter().enumerate() {
        write_frame(at(&format!("frames/{index}.png")), &frame, Channels::Last).unwrap();
    }
    fs::create_dir(at("repo")).unwrap();
    fs::write(at("repo/hubconf.py"), "def tiny():\n    'A tiny model.'\ndef _hidden(): pass\n").unwrap();
    folder
}

fn with_model(folder: &Path) {
    let layers = "resnet18".parse::<fatwood::models::Architecture>().unwrap().layers(6);
    let network = Network::new(layers, &[3, 32, 32], 0).unwrap();
    network.save(folder.join("model/model.safetensors")).unwrap();
    let names = ["a", "b\u{1b}[2J", "c", "d", "e", "f"];
    let config = json!({"architecture": "resnet18", "num_classes": 6, "label_names": names, "input_size": [3, 32, 32]});
    fs::write(folder.join("model/config.json"), config.to_string()).unwrap();
}

fn command(folder: &TempDir, args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fatwood"));
    command
        .args(args.split(' '))
        .current_dir(folder)
        .env("TORCH_HOME", folder.path())
        .env_remove("FATWOOD_LOG");
    command.env("HF_HUB_CACHE", "hf").env("FATWOOD_DATA_DIR", "sets").env("FATWOOD_SEARCH_DIR", "stores");
    command.env("AWS_EC2_METADATA_DISABLED", "true");
    command
}

/// The exit code, standard output and standard error.
fn fatwood(folder: &TempDir, args: &str) -> (i32, String, String) {
    let output = command(folder, args).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

#[track_caller]
fn succeeds(folder: &TempDir, args: &str) -> String {
    let (code, stdout, stderr) = fatwood(folder, args);
    assert_eq!(code, 0, "{args}: {stderr}");
    stdout
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn train_needs_no_other_flag_and_never_replaces_a_run() {
    let folder = workplace();
    for run in ["convnet-data", "convnet-data-2"] {
        let stdout = succeeds(&folder, "train --model convnet --data data.npz");
        assert_eq!(
            stdout,
            format!("report: runs/{run}/report.html\nweights: runs/{run}/model.safetensors\n")
        );
    }
    let info =
        json_lines(&succeeds(&folder, "weights info runs/convnet-data/model.safetensors --json")).remove(0);
    let head =
        info["tensors"].as_array().unwrap().iter().find(|tensor| tensor["name"] == "9.weight").unwrap();
    assert_eq!(head["shape"], json!([3, 128]));
}

#[test]
fn train_passes_its_flags_on() {
    let folder = workplace();
    let flags = "--optimizer SGD --lr 0.5 --schedule cosine --momentum 0.25 --nesterov --weight-decay 0.125";
    succeeds(
        &folder,
        &format!(
            "train --model mlp --data data.npz --out run {flags} --batch-size 5 --epochs 1 --no-shuffle --seed 9"
        ),
    );
    let record: Value =
        serde_json::from_slice(&fs::read(folder.path().join("run/run.json")).unwrap()).unwrap();
    let expected = json!({
        "model": "mlp", "data": "data.npz", "init": null, "optimizer": "sgd", "lr": 0.5, "schedule": "cosine",
        "momentum": 0.25, "nesterov": true, "weight_decay": 0.125, "batch_size": 5, "epochs": 1, "shuffle": false, "seed": 9,
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&record["settings"][key], value, "{key}");
    }
}

#[test]
fn flags_overrule_a_config_and_the_run_serves_predict_and_eval() {
    let folder = workplace();
    let config = r#"{"model": "convnet", "data": "data.npz", "out": "run", "epochs": 9, "validation": 0.25}"#;
    fs::write(folder.path().join("job.json"), config).unwrap();
    let stdout = succeeds(&folder, "train --config job.json --epochs 2");
    assert!(stdout.starts_with("validation accuracy: ") && stdout.contains(" of 2\n"), "{stdout}");
    assert_eq!(succeeds(&folder, "train --resume --out run"), stdout);

    let labelled = json_lines(&succeeds(&folder, "predict --model run frames/0.png --json"));
    assert_eq!(labelled[0]["top"].as_array().unwrap().len(), 3);
    let scored = json_lines(&succeeds(&folder, "eval --model run --data data.npz --json --report page.html"))
        .remove(0);
    let headline = format!("accuracy: {:.2}% of 12 samples", 100.0 * scored["accuracy"].as_f64().unwrap());
    assert!(succeeds(&folder, "eval --model run --data data.npz").starts_with(&headline));
    assert!(fs::read_to_string(folder.path().join("page.html")).unwrap().contains("Worst mistakes"));
}

#[test]
fn data_export_normalizes_and_arranges() {
    let folder = workplace();
    assert_eq!(succeeds(&folder, "data export data.npz --normalize 1,2 --layout pytorch --out out.npz"), "");
    let images = datasets::load(folder.path().join("out.npz"), Split::Train).unwrap().images;
    assert_eq!(images.shape(), [12, 1, 6, 5]);
    assert!(images.as_f32().unwrap().outer_iter().all(|image| (image.std(0.0) - 1.0).abs() < 1e-5));
}

#[test]
fn hub_lists_and_explains_entries() {
    let folder = workplace();
    assert_eq!(succeeds(&folder, "hub list repo"), "tiny\n");
    assert_eq!(succeeds(&folder, "hub list repo --json"), "[\"tiny\"]\n");
    assert_eq!(succeeds(&folder, "hub help repo tiny"), "A tiny model.\n");
}

#[test]
fn predict_labels_what_it_can_and_names_the_rest() {
    let folder = workplace();
    with_model(folder.path());
    let (code, stdout, stderr) =
        fatwood(&folder, "predict --model model frames/1.png missing.jpg frames --every 2 --json");
    let lines = json_lines(&stdout);
    let places: Vec<_> = lines
        .iter()
        .map(|line| json!([line["input"], line["frame"], line["top"].as_array().map(Vec::len)]))
        .collect();
    assert_eq!(
        json!(places),
        json!([["frames/1.png", null, 5], ["frames/0.png", 0, 5], ["frames/2.png", 2, 5]])
    );
    assert!(
        code == 1
            && ["1 left out", "error: missing.jpg", "3 done, 1 failed"].iter().all(|it| stderr.contains(it)),
        "{stderr}"
    );

    let table = succeeds(&folder, "predict --model model frames/1.png --top 9");
    assert!(table.lines().count() == 7 && table.contains("%  b\\u{1b}[2J\n"), "{table}");
}

#[test]
#[cfg(feature = "video")]
fn predict_labels_a_video_with_time_stamps() {
    let folder = workplace();
    with_model(folder.path());
    succeeds(&folder, "video convert frames clip.mp4 --fps 4");
    assert_eq!(json_lines(&succeeds(&folder, "video info clip.mp4 --json"))[0]["frames"], 3);
    let lines = json_lines(&succeeds(&folder, "predict --model model clip.mp4 --every 2 --json"));
    assert_eq!(
        json!(lines.iter().map(|line| [&line["frame"], &line["time"]]).collect::<Vec<_>>()),
        json!([[0, 0.0], [2, 0.5]])
    );
}

#[test]
fn an_error_is_one_line_that_names_its_cause() {
    let folder = workplace();
    fs::write(folder.path().join("page.npz"), "<!DOCTYPE html><title>Sign in</title>").unwrap();
    let cases = [
        ("train --model mlp --data page.npz", "page.npz"),
        ("train --model mlp --data data.npz --init page.npz", "page.npz"),
        ("train --model mlp --data data.npz --lr -1", "learning rate"),
        ("train --model mlp --data data.npz --out data.npz", "not a folder"),
        ("train --resume --out repo", "no run to resume"),
        ("train --config page.npz", "page.npz"),
        ("data export data.npz --normalize 7 --out out.npz", "axis"),
        ("data fetch cifar", "fashion-mnist"),
        ("weights convert page.npz out.safetensors", "page.npz"),
        ("predict --model resnet18 frames", "with --weights"),
        ("hub help repo absent", "absent"),
        ("video info page.npz", "page.npz"),
    ];
    for (args, cause) in cases {
        let (code, stdout, stderr) = fatwood(&folder, args);
        assert!(
            code == 1 && stdout.is_empty() && stderr.lines().count() == 1 && stderr.contains(cause),
            "{args}: {stderr}"
        );
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 4, "an error left a file behind");
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let folder = workplace();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command(&folder, "hub list repo").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn embed_writes_a_row_for_each_picture_or_nothing() {
    let folder = workplace();
    with_model(folder.path());
    let (code, stdout, stderr) =
        fatwood(&folder, "embed --model model frames missing.png --out features.npy");
    assert!(code == 1 && stdout.is_empty() && stderr.contains("missing.png"), "{stderr}");
    assert!(!folder.path().join("features.npy").exists());

    let rows =
        succeeds(&folder, "embed --model model missing.png frames --every 2 --skip-bad --out features.npy");
    assert_eq!(json_lines(&rows)[1], json!({"row": 1, "input": "frames/2.png", "frame": 2}));
    let features = fatwood::video_io::read_tracks::<f32>(folder.path().join("features.npy")).unwrap();
    assert_eq!(features.shape(), [2, 512]);
}

#[test]
fn the_cache_is_listed_verified_and_removed() {
    let folder = workplace();
    // The SHA-256 of `abc`.
    let hash = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let blob = format!("hf/models--a--b/blobs/{hash}");
    let files = [
        &blob,
        "hub/checkpoints/net-ba7816bf.pth",
        "hub/a_b_main/hubconf.py",
        "sets/mnist/t10k-labels-idx1-ubyte.gz",
    ];
    for path in files.map(|file| folder.path().join(file)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "abc").unwrap();
    }
    assert_eq!(json_lines(&succeeds(&folder, "cache list --json"))[1]["bytes"], 3);
    let (code, stdout, stderr) = fatwood(&folder, "cache verify");
    assert_eq!(
        stdout,
        "damaged  dataset:mnist\n   good  hf:a/b\n   good  checkpoint:net-ba7816bf.pth\nno hash  repo:a_b_main\n"
    );
    assert!(code == 1 && stderr.contains("t10k-labels-idx1-ubyte.gz is damaged"), "{stderr}");

    assert_eq!(fatwood(&folder, "cache remove hf:a/b ../repo").0, 1);
    succeeds(&folder, "cache remove dataset:mnist checkpoint:net-ba7816bf.pth repo:a_b_main");
    assert_eq!(succeeds(&folder, "cache list"), "        3 B  hf:a/b\n");
    fs::write(folder.path().join(blob), "abd").unwrap();
    assert_eq!(fatwood(&folder, "cache verify hf:a/b").1, "damaged  hf:a/b\n");
}

#[test]
fn doctor_and_completions_describe_this_build() {
    let folder = workplace();
    let output = command(&folder, "doctor").env("FATWOOD_ISA", "portable").output().unwrap();
    let told = String::from_utf8(output.stdout).unwrap();
    assert!(told.contains("CPU: portable, without bf16") && told.contains("hub (not made yet)"), "{told}");
    assert_eq!(told.contains("libavcodec"), cfg!(feature = "video"));
    assert!(succeeds(&folder, "completions bash").contains("--image-size"));
}

#[test]
fn the_readmes_example_runs() {
    let folder = workplace();
    let lines = include_str!("../README.md").lines().filter_map(|line| line.strip_prefix("fatwood "));
    let printed: String = lines.map(|args| succeeds(&folder, args)).collect();
    assert!(printed.contains("accuracy") && printed.contains("2.png"), "{printed}");
    assert!(folder.path().join("model.onnx").exists());
}
