use std::fs;

use fatwood_images::ndarray::Array3;
use fatwood_images::{Decoder, ErrorKind, Frame, Pixels, Result};
use proptest::test_runner::{Config, RngSeed};

pub(crate) fn seeded(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(15), failure_persistence: None, ..Config::with_cases(cases) }
}

/// A smooth picture with no symmetry.
pub(crate) fn card([height, width]: [usize; 2]) -> Frame {
    let level =
        |(y, x, channel)| [40 + 150 * y / height, 30 + 190 * x / width, 200 - 80 * (x + y) / width][channel];
    Frame::from_array(Array3::from_shape_fn((height, width, 3), |at| level(at) as u8)).unwrap()
}

pub(crate) fn deep(bytes: &[u8]) -> Result<Pixels> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Decoder::new().open_deep(&file)
}

#[track_caller]
pub(crate) fn assert_refused(bytes: &[u8], kind: ErrorKind, words: &str) {
    let error = Frame::decode(bytes).unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

/// `png` with one more chunk, before its pixels or after them.
pub(crate) fn with_chunk(png: &[u8], name: &[u8], body: &[u8], late: bool) -> Vec<u8> {
    let mut sum = flate2::Crc::new();
    sum.update(&[name, body].concat());
    let (before, after) = png.split_at(if late { png.len() - 12 } else { 33 });
    [before, &(body.len() as u32).to_be_bytes(), name, body, &sum.sum().to_be_bytes(), after].concat()
}

pub(crate) fn segment(marker: u8, body: &[u8]) -> Vec<u8> {
    [&[0xff, marker], &(body.len() as u16 + 2).to_be_bytes(), body].concat()
}

pub(crate) fn deflated(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    let mut encoder = flate2::read::ZlibEncoder::new(bytes, flate2::Compression::fast());
    std::io::copy(&mut encoder, &mut packed).unwrap();
    packed
}
