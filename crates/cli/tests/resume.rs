//! However and whenever `train` is ended, `--resume` finishes with the bytes of a run that never was.
#![cfg(unix)]

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use fatwood::datasets::Dataset;
use fatwood::ndarray::{Array1, Array3};

/// Batch statistics, augmentation, a cycle of rates and a best epoch all have to survive.
fn start(folder: &Path, flags: &str) -> Child {
    let model = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/basic");
    let job = "train --data data.npz --image-size 16 --batch-size 4 --epochs 6 --threads 1";
    let mut command = Command::new(env!("CARGO_BIN_EXE_fatwood"));
    command.args(job.split(' ').chain(flags.split(' '))).arg("--model").arg(model).current_dir(folder);
    command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
}

fn finish(child: Child, folder: &Path) -> BTreeMap<OsString, Vec<u8>> {
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap);
    files.map(|file| (file.file_name(), fs::read(file.path()).unwrap())).collect()
}

/// A folder with the data, and the files of a run that was left alone.
fn undisturbed() -> (tempfile::TempDir, BTreeMap<OsString, Vec<u8>>) {
    let folder = tempfile::tempdir().unwrap();
    let images = Array3::from_shape_fn((45, 9, 9), |(n, y, x)| ((n * 31 + y * x * (n % 7)) % 256) as u8);
    let labels = Array1::from_shape_fn(45, |n| n as u32 % 3);
    Dataset::new(images, labels).unwrap().save_npz(folder.path().join("data.npz")).unwrap();
    let files = finish(start(folder.path(), "--out whole"), &folder.path().join("whole"));
    (folder, files)
}

/// Waits until the run has logged so many bytes, or has ended.
fn wait_for(child: &mut Child, out: &Path, logged: u64) {
    let length = || out.join("metrics.jsonl").metadata().map_or(0, |file| file.len());
    while length() < logged && child.try_wait().unwrap().is_none() {
        sleep(Duration::from_micros(200));
    }
}

#[test]
fn kills_at_random_moments_change_no_byte() {
    let (folder, expected) = undisturbed();
    let whole = expected[&OsString::from("metrics.jsonl")].len() as u64;
    let random = RandomState::new();
    // With a checkpoint after every step, most kills land in the middle of writing one.
    for (name, every) in [("often", 0), ("seldom", 60)] {
        let flags = format!("--out {name} --resume --checkpoint-every {every}");
        let out = folder.path().join(name);
        let mut moments: Vec<_> =
            (0..6).map(|kill| random.hash_one((name, kill)) % whole).chain([0, whole]).collect();
        moments.sort_unstable();
        for &logged in &moments {
            let mut child = start(folder.path(), &flags);
            wait_for(&mut child, &out, logged);
            sleep(Duration::from_micros(random.hash_one(logged) % 5000));
            child.kill().unwrap();
            let output = child.wait_with_output().unwrap();
            let killed_or_done = matches!(output.status.code(), None | Some(0));
            assert!(killed_or_done, "{moments:?}: {}", String::from_utf8_lossy(&output.stderr));
        }
        assert!(finish(start(folder.path(), &flags), &out) == expected, "killed {name} at {moments:?}");
    }
}

#[test]
fn ctrl_c_stops_in_good_order() {
    let (folder, expected) = undisturbed();
    let mut child = start(folder.path(), "--out run --checkpoint-every 0");
    let out = folder.path().join("run");
    wait_for(&mut child, &out, 1);
    assert!(
        Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success()
    );
    let output = child.wait_with_output().unwrap();
    // On a busy machine the signal may come too late to stop anything.
    if !output.status.success() {
        assert_eq!(output.status.code(), Some(130));
        assert!(String::from_utf8_lossy(&output.stderr).contains("--resume"));
        assert!(out.join("checkpoint.safetensors").exists() && !out.join("model.safetensors").exists());
    }
    assert!(finish(start(folder.path(), "--out run --resume"), &out) == expected);
}
