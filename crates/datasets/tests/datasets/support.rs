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

/// A table with commas and a header, as it is and as spreadsheets and editors save it.
pub(crate) fn as_people_save(table: &str) -> Vec<Vec<u8>> {
    let (header, rows) = table.split_once('\n').unwrap();
    let texts = [
        table.into(),
        table.trim_end().into(),
        table.replace(',', ";").replace('\n', "\r\n"),
        table.replace(',', "\t").replace('\n', "\r"),
        table.replace(',', " , "),
        table.replace('\n', ",,\n\n,,\n"),
        table.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect(),
        format!("\u{feff}{}\n{rows}", header.to_uppercase()),
        format!("My data, week 3\n\n{table}"),
        format!("sep=;\n{}", table.replace(',', ";")),
    ];
    let utf16 = format!("\u{feff}{table}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    texts.map(String::into_bytes).into_iter().chain([utf16]).collect()
}

/// A folder of pictures, each of which is filled with its place in `names`.
#[cfg(feature = "images")]
pub(crate) fn pictures(names: &[impl AsRef<std::path::Path>]) -> TempDir {
    use fatwood_video_io::{Channels, write_frame};
    let folder = TempDir::new().unwrap();
    for (place, name) in names.iter().enumerate() {
        let picture = ndarray::Array3::from_elem([6 + place % 3, 8, 3], place as u8);
        write_frame(folder.path().join(name), &picture, Channels::Last).unwrap();
    }
    folder
}
