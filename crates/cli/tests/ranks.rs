//! `train` under a real `mpirun`, on loopback.
#![cfg(feature = "mpi")]

use std::fs;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use fatwood::datasets::Dataset;
use fatwood::ndarray::{Array1, Array3};
use serde_json::Value;
use tempfile::TempDir;

const FATWOOD: &str = env!("CARGO_BIN_EXE_fatwood");
/// 44 of the 56 samples train, so the last batch has two, and the later ranks get none of it.
const JOB: &str = "train --optimizer sgd --lr 0.02 --momentum 0.9 --batch-size 7 --validation 0.2";

fn workplace() -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, shift) in [("data.npz", 0), ("other.npz", 1)] {
        let images =
            Array3::from_shape_fn((56, 8, 8), |(n, y, x)| (n * 31 + y * x * (n % 4) * 9 + shift) as u8);
        let data = Dataset::new(images, Array1::from_shape_fn(56, |n| n as u32 % 4)).unwrap();
        data.save_npz(folder.path().join(name)).unwrap();
    }
    folder
}

/// One rank for each of `flags`. Each notes its process id.
fn mpirun(folder: &TempDir, flags: &[&str]) -> Command {
    let options = "--allow-run-as-root --oversubscribe --bind-to none --timeout 120 --mca btl self,tcp \
                   --mca btl_tcp_if_include 127.0.0.0/8 --mca mpi_yield_when_idle 1";
    let mut mpirun = Command::new("mpirun");
    mpirun.current_dir(folder).env("TMPDIR", folder.path()).args(options.split(' '));
    mpirun.env("FATWOOD_GPU", std::env::var("FATWOOD_GPU").unwrap_or_else(|_| "llvmpipe".into()));
    for (rank, flags) in flags.iter().enumerate() {
        let data = if flags.contains("--data") { "" } else { "--data data.npz" };
        let script = format!("echo $$ > pid-{rank}; exec \"$0\" {JOB} {data} {flags}");
        mpirun.args((rank > 0).then_some(":")).args(["-n", "1", "sh", "-c", &script, FATWOOD]);
    }
    mpirun
}

fn told(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into()
}

/// Every loss that the run logged, in training and in validation.
fn losses(folder: &TempDir, ranks: usize, flags: &str, out: &str) -> Vec<f64> {
    let output = mpirun(folder, &vec![&*format!("{flags} --out {out}"); ranks]).output().unwrap();
    let told = told(&output);
    let once = |text| told.matches(text).count() == 1;
    assert!(output.status.success() && once(" classes; ") && once("weights: "), "{told}");
    let metrics = fs::read_to_string(folder.path().join(out).join("metrics.jsonl")).unwrap();
    let lines = metrics.lines().map(|line| line.parse::<Value>().unwrap());
    lines.flat_map(|line| ["loss", "val_loss"].map(|key| line[key].as_f64())).flatten().collect()
}

#[track_caller]
fn assert_close(got: &[f64], wanted: &[f64]) {
    let close = got.iter().zip(wanted).all(|(got, wanted)| (got - wanted).abs() < 1e-4);
    assert!(close && got.len() == wanted.len() && got.len() >= 16, "{got:?}\n{wanted:?}");
}

#[test]
fn two_ranks_learn_boxes_as_one_does() {
    let folder = TempDir::new().unwrap();
    for n in 0..35 {
        let path = folder.path().join(format!("boxes/{n}.png"));
        let pixels = Array3::from_shape_fn((64, 64, 3), |(y, x, c)| (n * 31 + y * x * (n + c)) as u8);
        fatwood::video_io::write_frame(&path, &pixels, fatwood::video_io::Channels::Last).unwrap();
        fs::write(path.with_extension("txt"), format!("{} 0.5 0.5 0.{} 0.6", n % 2, 3 + n % 5)).unwrap();
    }
    // With frozen statistics, and as many cells for each box, a batch's loss is the mean of its shares'.
    let model = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/boxes/backbone");
    // At the job's own rate, the kinks of the loss would blow up the rounding.
    let recipe = "--freeze backbone --image-size 64 --augment none --epochs 4 --head-lr-factor 0.02";
    let flags = format!("--model {model} --data boxes {recipe}");
    let [one, two] = [1, 2].map(|ranks| losses(&folder, ranks, &flags, &format!("run-{ranks}")));
    assert_close(&two, &one);
}

#[test]
fn two_and_three_ranks_give_one_ranks_losses() {
    let folder = workplace();
    for (case, model) in ["mlp", "convnet --augment crop", "convnet --freeze backbone"].iter().enumerate() {
        let flags = format!("--model {model} --epochs 2");
        let [one, two, three] =
            [1, 2, 3].map(|ranks| losses(&folder, ranks, &flags, &format!("run-{case}-{ranks}")));
        assert_close(&two, &one);
        assert_close(&three, &one);
    }
}

#[test]
#[cfg(feature = "gpu")]
fn two_ranks_on_a_gpu_give_the_losses_of_one_on_the_cpu() {
    let folder = workplace();
    let flags = "--model mlp --epochs 2";
    assert_close(
        &losses(&folder, 2, &format!("{flags} --device gpu"), "gpu"),
        &losses(&folder, 1, flags, "cpu"),
    );
}

#[test]
fn a_killed_rank_ends_the_job_and_any_number_resume_it() {
    let folder = workplace();
    let flags = "--model mlp --epochs 12";
    let at = |name: &str| folder.path().join(name);
    let mut job = mpirun(&folder, &[&*format!("{flags} --out run --checkpoint-every 0"); 2]);
    let mut job = job.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    while !at("run/checkpoint.safetensors").exists() && job.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(1));
    }
    Command::new("sh").args(["-c", "kill -KILL $(cat pid-1)"]).current_dir(&folder).status().unwrap();
    let output = job.wait_with_output().unwrap();
    assert!(!output.status.success() && told(&output).contains("signal 9"), "{}", told(&output));
    assert!(!at("run/model.safetensors").exists());
    assert_close(&losses(&folder, 3, "--resume", "run"), &losses(&folder, 1, flags, "alone"));
}

#[test]
fn ranks_that_disagree_are_refused_before_anything_is_written() {
    let folder = workplace();
    for (flags, cause) in [
        ("--weight-decay 0.1", "disagree on weight_decay"),
        ("--data other.npz", "disagree on the data"),
        ("--init none.pth", "none.pth"),
    ] {
        let output = mpirun(&folder, &["--model mlp --out run", &format!("--model mlp --out run {flags}")])
            .output()
            .unwrap();
        assert!(!output.status.success() && told(&output).matches(cause).count() == 1, "{}", told(&output));
    }
    assert!(!folder.path().join("run").exists());
}
