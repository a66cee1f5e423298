//! Fixtures, small files made on the spot, and comparisons.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};

use fatwood_weights::{DType, ErrorKind, Result, Weights};
use tempfile::TempDir;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

pub(crate) fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub(crate) fn open_fixture(name: &str) -> Weights {
    Weights::open(fixture(name)).unwrap()
}

pub(crate) fn fixture_bytes(name: &str) -> Vec<u8> {
    fs::read(fixture(name)).unwrap()
}

pub(crate) fn folder() -> TempDir {
    tempfile::tempdir().unwrap()
}

/// Opens `bytes` as a file called `input`.
pub(crate) fn open_bytes(bytes: &[u8]) -> Result<Weights> {
    let folder = folder();
    let path = folder.path().join("input");
    fs::write(&path, bytes).unwrap();
    Weights::open(path)
}

pub(crate) fn names(weights: &Weights) -> Vec<&str> {
    weights.iter().map(|(name, _)| name).collect()
}

pub(crate) type Snapshot = BTreeMap<String, (DType, Vec<usize>, Vec<u8>)>;

pub(crate) fn snapshot(weights: &Weights) -> Result<Snapshot> {
    weights.iter().map(|(name, t)| Ok((name.into(), (t.dtype(), t.shape().into(), t.to_bytes()?)))).collect()
}

#[track_caller]
pub(crate) fn assert_same(actual: &Weights, expected: &Weights) {
    assert_eq!(snapshot(actual).unwrap(), snapshot(expected).unwrap(), "{actual:?}");
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.unwrap_err();
    let message = error.to_string();
    assert_eq!(error.kind(), kind, "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
    assert!(!message.contains(char::is_control), "{message:?}");
}

pub(crate) fn zip(members: &[(impl AsRef<str>, impl AsRef<[u8]>)], method: CompressionMethod) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        writer.start_file(name.as_ref(), SimpleFileOptions::default().compression_method(method)).unwrap();
        writer.write_all(bytes.as_ref()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

pub(crate) fn unzip(archive: &[u8]) -> Vec<(String, Vec<u8>)> {
    let mut archive = ZipArchive::new(Cursor::new(archive)).unwrap();
    let member = |index| {
        let mut file = archive.by_index(index).ok()?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).unwrap();
        Some((file.name().unwrap().into_owned(), bytes))
    };
    (0..).map_while(member).collect()
}

/// A checkpoint whose pickle is made of `instructions`, with `values` as its one storage.
pub(crate) fn checkpoint(instructions: &[&[u8]], values: &[f32]) -> Vec<u8> {
    let pickle = [b"\x80\x02", &instructions.concat()[..], b"."].concat();
    let data = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    zip(&[("archive/data.pkl", pickle), ("archive/data/0", data)], CompressionMethod::Stored)
}

/// The instructions for a string.
pub(crate) fn text(text: &str) -> Vec<u8> {
    [b"X", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat()
}

/// The instructions for a view of a [`checkpoint`]'s storage, which they say has `len` elements.
pub(crate) fn tensor(len: i64, offset: i64, shape: &[i64], strides: &[i64]) -> Vec<u8> {
    let int = |number: &i64| [b"\x8a\x08", &number.to_le_bytes()[..]].concat();
    let tuple =
        |numbers: &[i64]| [b"(", &numbers.iter().flat_map(int).collect::<Vec<_>>()[..], b"t"].concat();
    let call = b"ctorch._utils\n_rebuild_tensor\n((U\x07storagectorch\nFloatStorage\nU\x010U\x03cpu";
    [&call[..], &int(&len), b"tQ", &int(&offset), &tuple(shape), &tuple(strides), b"tR"].concat()
}

pub(crate) fn safetensors(header: &str, data_len: usize) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes()[..], header.as_bytes(), &vec![0; data_len]].concat()
}
