//! `--device gpu`, on the adapter that `FATWOOD_GPU` names, and by default on Mesa's software Vulkan.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::{command, json_lines, succeeds, workplace};

const JOB: &str = "train --model convnet --data data.npz --batch-size 4 --epochs 4 --threads 1";

fn with_adapter(folder: &TempDir, args: &str) -> Command {
    let mut command = command(folder, args);
    command.env("FATWOOD_GPU", std::env::var("FATWOOD_GPU").unwrap_or_else(|_| "llvmpipe".into()));
    command
}

#[track_caller]
fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let told = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !told.contains("error"), "{told}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_killed_run_resumes_to_the_same_bytes_and_scores_as_on_the_cpu() {
    let folder = workplace();
    let on_gpu = |args: &str| with_adapter(&folder, &format!("{args} --device gpu"));
    let read = |name: &str| fs::read(folder.path().join(name)).unwrap();
    printed(&mut on_gpu(&format!("{JOB} --out whole")));

    let resuming = || on_gpu(&format!("{JOB} --out run --resume --checkpoint-every 0"));
    let mut child = resuming().stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !folder.path().join("run/checkpoint.safetensors").exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(1));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    printed(&mut resuming());
    for file in ["model.safetensors", "metrics.jsonl"] {
        assert!(read(&format!("run/{file}")) == read(&format!("whole/{file}")), "{file}");
    }

    let scoring = "eval --model run --data data.npz --json";
    let [got, want] = [printed(&mut on_gpu(scoring)), succeeds(&folder, scoring)]
        .map(|text| json_lines(&text)[0]["loss"].as_f64().unwrap());
    assert!((got - want).abs() < 1e-4, "{got}, {want}");
}

#[test]
fn doctor_lists_checks_and_times_a_gpu() {
    let folder = workplace();
    let listed = printed(&mut with_adapter(&folder, "doctor"));
    assert!(listed.contains("adapter #0: ") && listed.contains("passes its check"), "{listed}");
    let checked = printed(&mut with_adapter(&folder, "doctor --gpu --only pooling"));
    assert!(checked.contains("pooling: right") && checked.contains("max pool gradient"), "{checked}");
}

#[test]
fn with_no_driver_or_no_such_adapter_there_is_one_message_and_no_run() {
    let folder = workplace();
    for (variable, fault) in
        [("VK_ICD_FILENAMES", "Vulkan driver"), ("FATWOOD_GPU", "`none.json` in its name")]
    {
        let mut training = with_adapter(&folder, &format!("{JOB} --out run --device gpu"));
        let output = training.env(variable, "none.json").output().unwrap();
        let told = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1) && told.contains(fault) && told.lines().count() == 1,
            "{told}"
        );
        assert!(!folder.path().join("run").exists());
    }
}
