//! Commands that are ended from outside.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::Duration;

use fatwood::ndarray::Array4;

use super::contents;
use crate::{command, workplace};

/// Once `ready`, sends the signals a few milliseconds apart, and waits for the end.
fn signal(mut child: Child, ready: impl Fn() -> bool, signals: &[&str]) -> ExitStatus {
    while !ready() {
        assert!(child.try_wait().unwrap().is_none(), "it ended by itself");
        sleep(Duration::from_millis(1));
    }
    let kills: Vec<_> = signals.iter().map(|name| format!("kill -{name} {}", child.id())).collect();
    Command::new("sh").args(["-c", &kills.join("; sleep 0.002; ")]).stderr(Stdio::null()).status().unwrap();
    child.wait().unwrap()
}

#[test]
fn a_signal_leaves_no_partial_file_or_folder() {
    let folder = workplace();
    fatwood::files::npy::save(folder.path().join("clip.npy"), &Array4::<u8>::zeros((50_000, 3, 2, 2)))
        .unwrap();
    let out = folder.path().join("out");
    fs::create_dir(&out).unwrap();
    fs::write(out.join("old.npy"), "old").unwrap();
    let before = contents(&out);
    for name in ["old.npy", "new/frames"] {
        let args = format!("video convert clip.npy out/{name} --size 64x64 --dtype u8");
        let child = command(&folder, &args).spawn().unwrap();
        let status = signal(child, || out.read_dir().unwrap().count() > 1, &["TERM", "TERM", "INT"]);
        assert!(matches!(status.signal(), Some(2 | 15)), "{name}: {status}");
        assert!(contents(&out) == before, "{name}");
    }
}

#[test]
fn a_repeated_sigterm_still_saves_the_checkpoint() {
    let folder = workplace();
    let args =
        "train --model convnet --data data.npz --image-size 96 --batch-size 1 --epochs 99999 --out run";
    let child = command(&folder, args).stderr(Stdio::null()).spawn().unwrap();
    let logged = || folder.path().join("run/metrics.jsonl").metadata().is_ok_and(|file| file.len() > 0);
    assert_eq!(signal(child, logged, &["TERM", "TERM", "INT", "TERM"]).code(), Some(130));
    let names: Vec<_> = contents(&folder.path().join("run")).into_keys().collect();
    let wanted = ["checkpoint.safetensors", "metrics.jsonl", "run.json"];
    assert_eq!(names, wanted.map(|name| folder.path().join("run").join(name)));
}
