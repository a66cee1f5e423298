//! Inputs, outputs and `.npy`, on real files.
#![cfg(unix)]

mod inputs;
mod npy;
mod outputs;

use std::fmt::Debug;
use std::io;
use std::path::Path;

/// The sorted names in a folder, hidden ones too.
fn names(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn make_pipe(path: &Path) {
    assert!(std::process::Command::new("mkfifo").arg(path).status().unwrap().success());
}

#[track_caller]
fn assert_refused(result: io::Result<impl Debug>, kind: io::ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}
