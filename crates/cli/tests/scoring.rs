//! `train` and `eval` on messy data, on what a run held out, and on exports.

use std::fs;
use std::path::Path;
use std::process::Command;

use fatwood::ndarray::Array3;
use fatwood::video_io::{Channels, write_frame};
use serde_json::Value;
use tempfile::TempDir;

const TRAIN: &str = "train --model convnet --image-size 16 --epochs 1 --seed 3 --out run";

/// Twenty pictures in `photos`, and `list.csv`, which has two columns that could be their labels.
fn workplace() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut list = String::from("file,animal,day\n");
    for n in 0..20 {
        let animal = ["cat", "dog"][n % 2];
        let file = format!("photos/{animal}/{n}.png");
        let picture = Array3::from_shape_fn((16, 16, 3), |(y, x, c)| (n * 11 + y * x * c) as u8);
        write_frame(folder.path().join(&file), &picture, Channels::Last).unwrap();
        list += &format!("{file},{animal},day{}\n", n % 3);
    }
    fs::write(folder.path().join("list.csv"), list).unwrap();
    folder
}

/// Standard output if the command succeeds, and standard error.
fn fatwood(folder: &Path, args: &str) -> (Option<String>, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fatwood"));
    let output =
        command.args(args.split(' ')).current_dir(folder).env_remove("FATWOOD_LOG").output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.success().then_some(stdout), stderr)
}

#[track_caller]
fn eval(folder: &Path, args: &str) -> (Value, String) {
    let (stdout, stderr) = fatwood(folder, &format!("eval --json {args}"));
    (serde_json::from_str(&stdout.expect(&stderr)).unwrap(), stderr)
}

#[test]
fn the_validation_split_is_what_the_run_held_out_of_its_readable_samples() {
    let folder = workplace();
    let folder = folder.path();
    fs::write(folder.join("photos/cat/3.png"), "no picture").unwrap();
    let (stdout, stderr) = fatwood(folder, &format!("{TRAIN} --data photos"));
    assert!(stdout.is_none() && stderr.contains("3.png") && stderr.contains("--skip-bad"), "{stderr}");
    let (stdout, stderr) = fatwood(folder, &format!("{TRAIN} --data photos --skip-bad"));
    assert!(stdout.is_some() && stderr.contains("warning: skipped 1 sample with a fault"), "{stderr}");

    let mut settings = fatwood::runs::Training::resuming(folder.join("run")).unwrap();
    settings.data = folder.join("photos");
    let validated = settings.run().unwrap().kept.validation.unwrap();
    let (held, _) = eval(folder, "--model run --data photos --split val");
    assert_eq!((held["samples"].as_u64(), validated.samples), (Some(4), 4));
    assert!((held["loss"].as_f64().unwrap() - validated.loss).abs() < 1e-5, "{held} {validated:?}");

    let (all, stderr) = eval(folder, "--model run --data photos --skip-bad");
    assert!(all["samples"] == 20 && stderr.contains("trained on these samples"), "{stderr}");
    fs::remove_file(folder.join("photos/cat/3.png")).unwrap();
    fs::remove_file(folder.join("photos/cat/0.png")).unwrap();
    let (changed, stderr) = eval(folder, "--model run --data photos --split val");
    assert!(changed["samples"] == 19 && stderr.contains("warning: photos has no val split"), "{stderr}");
}

#[test]
fn a_run_keeps_its_column_of_labels_for_data_that_has_it() {
    let folder = workplace();
    let folder = folder.path();
    let (stdout, stderr) = fatwood(folder, &format!("{TRAIN} --data list.csv"));
    assert!(stdout.is_none() && stderr.contains("(animal, day)"), "{stderr}");
    let (stdout, stderr) = fatwood(folder, &format!("{TRAIN} --data list.csv --label-column animal"));
    assert!(stdout.is_some(), "{stderr}");
    assert_eq!(eval(folder, "--model run --data list.csv --split val").0["samples"], 4);
    assert_eq!(eval(folder, "--model run --data photos").0["classes"][1]["name"], "dog");
}

#[cfg(feature = "onnx")]
#[test]
fn an_export_scores_as_its_run_does() {
    let folder = workplace();
    let folder = folder.path();
    for args in [&format!("{TRAIN} --data photos"), "export run model.onnx"] {
        let (stdout, stderr) = fatwood(folder, args);
        assert!(stdout.is_some(), "{stderr}");
    }
    let loss =
        |args: &str| eval(folder, &format!("--data photos --model {args}")).0["loss"].as_f64().unwrap();
    let own = loss("run");
    assert!((loss("model.onnx") - own).abs() < 1e-4);
    assert!(
        (loss("model.onnx --resize 16 --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225") - own).abs() < 1e-4
    );
    fs::write(folder.join("swapped.txt"), "dog\ncat\n").unwrap();
    let accuracy =
        |args: &str| eval(folder, &format!("--data photos --model {args}")).0["accuracy"].as_f64().unwrap();
    assert!((accuracy("run") + accuracy("model.onnx --labels swapped.txt") - 1.0).abs() < 1e-9);
}
