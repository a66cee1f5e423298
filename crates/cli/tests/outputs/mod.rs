//! What holds for the output of every command.

mod answers;
mod boxes;
mod clips;
mod runs;
mod search;
#[cfg(feature = "serve")]
mod serve;
mod signals;
mod text;

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use fatwood::ndarray::Array4;
use tempfile::TempDir;

use crate::{command, fatwood, succeeds, workplace};

/// Each command that writes one file, with `{}` for the file's name before its extension.
const WRITERS: [(&str, &str); 6] = [
    ("export run {}", "onnx"),
    ("embed --model run frames --out {}", "npy"),
    ("eval --model run --data data.npz --report {}", "html"),
    ("data export data.npz --out {}", "npz"),
    ("data info data.npz --sheet {}", "png"),
    ("weights convert run/model.safetensors {}", "safetensors"),
];

/// A workplace with a finished `run`, a `clip.npy`, and the frames as a dataset in `list.csv`.
fn trained() -> TempDir {
    let folder = workplace();
    succeeds(&folder, "train --model mlp --data data.npz --epochs 1 --out run");
    fatwood::files::npy::save(folder.path().join("clip.npy"), &Array4::<u8>::zeros((4, 3, 8, 8))).unwrap();
    let list = "file,label\nframes/0.png,a\nframes/1.png,b\nframes/2.png,b\n";
    fs::write(folder.path().join("list.csv"), list).unwrap();
    folder
}

/// Every file below `folder`, hidden ones too.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(contents(&path));
        }
        files.insert(path.clone(), fs::read(path).unwrap_or_default());
    }
    files
}

#[track_caller]
fn assert_refused(folder: &TempDir, args: &str, words: &str) {
    let before = contents(folder.path());
    let (code, _, stderr) = fatwood(folder, args);
    assert!(code == 1 && stderr.contains(words), "{args}: {stderr}");
    assert!(contents(folder.path()) == before, "{args} changed a file");
}

#[test]
fn no_output_replaces_an_input_or_a_runs_file() {
    let folder = trained();
    let at = |name| folder.path().join(name);
    fs::create_dir(at("model")).unwrap();
    for name in ["config.json", "model.safetensors"] {
        fs::copy(at("run").join(name), at("model").join(name)).unwrap();
    }
    symlink("model/model.safetensors", at("link.onnx")).unwrap();
    fs::hard_link(at("model/model.safetensors"), at("hard.npy")).unwrap();
    fs::create_dir(at("splits")).unwrap();
    for name in ["splits/train.npz", "splits/test.npz"] {
        fs::copy(at("data.npz"), at(name)).unwrap();
    }
    for (args, words) in [
        ("data export data.npz --out ./data.npz", "replace the input"),
        ("data export splits --split test --out splits/train.npz", "part of the data"),
        ("data info list.csv --sheet frames/1.png", "both an input and the output"),
        ("video convert clip.npy new/../clip.npy --frames 2", "replace the input"),
        ("video draw clip.npy hard.npy hard.npy", "replace the input"),
        ("embed --model run clip.npy --out clip.npy", "replace the input"),
        ("embed --model model frames --out hard.npy", "both an input and the output"),
        ("export model link.onnx", "both an input and the output"),
        ("weights convert model/model.safetensors model/model.safetensors", "replace the input"),
        ("weights convert model/model.safetensors run/model.safetensors", "run's own files"),
        ("eval --model run --data data.npz --report run/report.html", "run's own files"),
        ("train --config run/config.json --out run --overwrite", "config.json"),
    ] {
        assert_refused(&folder, args, words);
    }
    for _ in 0..2 {
        succeeds(&folder, "export run run/model.onnx");
        succeeds(&folder, "embed --model run frames --out frames/features.npy");
    }
}

#[test]
fn every_writer_refuses_a_false_extension_and_a_place_that_it_cannot_write_to() {
    let folder = trained();
    for (args, extension) in WRITERS {
        assert_refused(&folder, &args.replace("{}", "out.pth"), &format!(".{extension}"));
        let blocked = args.replace("{}", &format!("list.csv/out.{extension}"));
        assert_refused(&folder, &blocked, "list.csv is not a folder");
    }
    // The output's fault is found before that of the data.
    for args in [
        "embed --model run absent.png --out list.csv/out.npy",
        "eval --model run --data absent/ --report list.csv/out.html",
        "data export absent/ --out list.csv/out.npz",
        "data info absent/ --sheet list.csv/out.png",
        "train --model mlp --data absent/ --out list.csv/run",
    ] {
        assert_refused(&folder, args, "list.csv is not a folder");
    }
}

#[test]
fn every_writer_makes_folders_follows_links_and_keeps_rights() {
    let folder = trained();
    for (args, extension) in WRITERS.into_iter().chain([("video convert frames {}", "npy")]) {
        let name = format!("{}/new/out.{extension}", args.len());
        let target = folder.path().join(&name);
        succeeds(&folder, &args.replace("{}", &name));
        let written = fs::read(&target).unwrap();

        fs::write(&target, "old").unwrap();
        fs::set_permissions(&target, Permissions::from_mode(0o640)).unwrap();
        let link = format!("{}.{extension}", args.len());
        symlink(&name, folder.path().join(&link)).unwrap();
        succeeds(&folder, &args.replace("{}", &link));
        assert!(folder.path().join(link).is_symlink() && fs::read(&target).unwrap() == written, "{args}");
        assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o640, "{args}");
    }
}

#[test]
fn a_closed_pipe_costs_no_output() {
    let folder = trained();
    for (args, extension) in WRITERS {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let name = format!("out.{extension}");
        let status = command(&folder, &args.replace("{}", &name)).stdout(writer).status().unwrap();
        assert!(status.success() && folder.path().join(name).exists(), "{args}");
    }
}

#[test]
fn a_pipe_is_refused_as_settings_or_as_a_model() {
    let folder = workplace();
    assert!(
        std::process::Command::new("mkfifo").arg(folder.path().join("pipe.onnx")).status().unwrap().success()
    );
    for args in [
        "train --config pipe.onnx",
        "train --model mlp --data data.npz --init pipe.onnx",
        #[cfg(feature = "onnx")]
        "predict --model pipe.onnx frames",
    ] {
        let (code, _, stderr) = fatwood(&folder, args);
        assert!(
            code == 1 && stderr.contains("pipe.onnx") && stderr.contains("pipe or device"),
            "{args}: {stderr}"
        );
    }
}
