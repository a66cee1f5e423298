//! Small files, written without the crate's help.

use std::fmt::Debug;
use std::io::{Cursor, Write};

use fatwood_datasets::{ErrorKind, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// The same cases on every run.
pub(crate) fn seeded() -> Config {
    Config { cases: 128, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

pub(crate) fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    folder
}

pub(crate) fn idx(code: u8, shape: &[u32], values: &[u8]) -> Vec<u8> {
    let lengths: Vec<_> = shape.iter().flat_map(|len| len.to_be_bytes()).collect();
    [&[0, 0, code, shape.len() as u8][..], &lengths, values].concat()
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub(crate) fn npy_with_header(header: &str, values: &[u8]) -> Vec<u8> {
    let len = (header.len() as u16 + 1).to_le_bytes();
    [b"\x93NUMPY\x01\x00", &len[..], header.as_bytes(), b"\n", values].concat()
}

pub(crate) fn npy(descriptor: &str, shape: &[usize], values: &[u8]) -> Vec<u8> {
    let shape: String = shape.iter().map(|len| format!("{len},")).collect();
    npy_with_header(
        &format!("{{'descr': '{descriptor}', 'fortran_order': False, 'shape': ({shape}), }}"),
        values,
    )
}

pub(crate) fn npz(method: CompressionMethod, arrays: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in arrays {
        zip.start_file(format!("{name}.npy"), SimpleFileOptions::default().compression_method(method))
            .unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// Asserts an error of this kind whose one line has each of `words`.
#[track_caller]
pub(crate) fn assert_refused<T: Debug>(result: Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.expect_err(&format!("expected an error with {words:?}"));
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
    assert!(!message.contains('\n'), "{message:?}");
    assert_eq!(error.kind(), kind, "{message}");
}
