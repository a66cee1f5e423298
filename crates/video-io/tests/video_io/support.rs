use std::fmt::Debug;
use std::fs;
use std::path::Path;

use fatwood_video_io::ndarray::{Array4, ArrayView3};
use fatwood_video_io::{ErrorKind, Result};
use proptest::test_runner::{Config, RngSeed};

pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Config::default()
    }
}

/// T,3,H,W frames whose eight vertical bars spell their number, so that it survives lossy coding.
pub(crate) fn cards(len: usize, [height, width]: [usize; 2]) -> Array4<u8> {
    Array4::from_shape_fn(
        (len, 3, height, width),
        |(t, _, _, x)| if t >> (x * 8 / width) & 1 == 1 { 215 } else { 40 },
    )
}

pub(crate) fn number(card: ArrayView3<'_, u8>) -> usize {
    let (_, height, width) = card.dim();
    (0..8).map(|bit| usize::from(card[[1, height / 2, (2 * bit + 1) * width / 16]] > 128) << bit).sum()
}

pub(crate) fn numbers(clip: &Array4<u8>) -> Vec<usize> {
    clip.outer_iter().map(number).collect()
}

/// Bytes without a pattern, the same on every run.
pub(crate) fn noise(at: usize) -> u8 {
    ((at as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23).wrapping_mul(0xbf58_476d_1ce4_e5b9)
        >> 56) as u8
}

pub(crate) fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[track_caller]
pub(crate) fn assert_fails<T: Debug>(result: Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.unwrap_err();
    let message = error.to_string();
    assert_eq!(error.kind(), kind, "{message}");
    assert!(words.iter().all(|word| message.contains(word)) && !message.contains('\n'), "{message}");
}
