//! What a clip looks like beside its samples: palettes, the shape of a pixel, HDR and orientation messages.

use std::fs;
use std::path::Path;

use fatwood_video_io::ndarray::{Array4, s};
use fatwood_video_io::{
    ConvertOptions, ErrorKind, ReadOptions, Reader, WriteOptions, convert, read_video, write_video,
};
use tempfile::tempdir;

use crate::support::{assert_fails, cards, numbers};

fn read(path: &Path) -> Array4<u8> {
    read_video(path, .., &ReadOptions::new()).unwrap()
}

/// Uncompressed frames of 4x4, each filled with its own number, whose colour is `[10 * number, 50, 200]`.
fn palette_avi(frames: u32) -> Vec<u8> {
    let words = |words: &[u32]| -> Vec<u8> { words.iter().flat_map(|word| word.to_le_bytes()).collect() };
    let chunk = |name: &[u8], parts: &[&[u8]]| {
        [name, &words(&[parts.concat().len() as u32]), &parts.concat()].concat()
    };
    let palette: Vec<u8> = (0..=255u8).flat_map(|index| [200, 50, index.wrapping_mul(10), 0]).collect();
    let main = chunk(b"avih", &[&words(&[100_000, 0, 0, 0x10, frames, 0, 1, 0, 4, 4, 0, 0, 0, 0])]);
    let stream = chunk(b"strh", &[b"vids", &words(&[0, 0, 0, 0, 1, 10, 0, frames, 0, 0, 0, 0, 0])]);
    let format = chunk(b"strf", &[&words(&[40, 4, 4, 8 << 16 | 1, 0, 16, 0, 0, 256, 0]), &palette]);
    let head = chunk(b"LIST", &[b"hdrl", &main, &chunk(b"LIST", &[b"strl", &stream, &format])]);
    let pictures: Vec<u8> = (0..frames).flat_map(|frame| chunk(b"00db", &[&[frame as u8; 16]])).collect();
    let entry = |frame| [&b"00db"[..], &words(&[0x10, 4 + 24 * frame, 16])].concat();
    let index: Vec<u8> = (0..frames).flat_map(entry).collect();
    chunk(b"RIFF", &[b"AVI ", &head, &chunk(b"LIST", &[b"movi", &pictures]), &chunk(b"idx1", &[&index])])
}

#[test]
fn a_palette_lasts_through_seeks() {
    let scratch = tempdir().unwrap();
    let path = scratch.path().join("camera.avi");
    fs::write(&path, palette_avi(9)).unwrap();
    let mut reader = Reader::open(&path).unwrap();
    for index in [7, 2, 3, 0] {
        assert_eq!(
            reader.frame::<u8>(index).unwrap().slice(s![.., 1, 1]).to_vec(),
            [10 * index as u8, 50, 200]
        );
    }
}

#[test]
fn a_copy_keeps_the_shape_that_a_player_shows() {
    let scratch = tempdir().unwrap();
    let source = scratch.path().join("wide.mp4");
    write_video(&source, &cards(20, [32, 48]), &WriteOptions::new().pixel_aspect(4.0 / 3.0)).unwrap();
    for (name, size, wanted) in [
        ("a.mp4", [32, 48], 4.0 / 3.0),
        ("a.mkv", [32, 48], 4.0 / 3.0),
        ("a.webm", [32, 48], 4.0 / 3.0),
        ("a.avi", [16, 24], 4.0 / 3.0),
        ("a.ts", [32, 32], 2.0),
        ("a.mov", [32, 64], 1.0),
    ] {
        let copy = scratch.path().join(name);
        convert(&source, &copy, &ConvertOptions::new().read(ReadOptions::new().resolution(size))).unwrap();
        let aspect = Reader::open(&copy).unwrap().info().pixel_aspect.unwrap();
        assert!((aspect - wanted).abs() < 0.01, "{name}: {aspect}");
    }
    let flat = write_video(&source, &cards(2, [32, 48]), &WriteOptions::new().pixel_aspect(0.0));
    assert_fails(flat, ErrorKind::InvalidInput, &["pixel aspect"]);
}

#[test]
fn a_copy_of_hdr_has_ordinary_colours() {
    let scratch = tempdir().unwrap();
    let source = scratch.path().join("phone.mp4");
    // The signals for sRGB's 180, 60, 40 in BT.2020, with white at 203 nits.
    for (transfer, name, signal) in [
        ("arib-std-b67", Some("HLG"), [146, 73, 47]),
        ("smpte2084", Some("PQ"), [117, 85, 67]),
        ("bt709", None, [149, 77, 49]),
    ] {
        let clip = Array4::from_shape_fn((2, 3, 16, 64), |(_, channel, ..)| signal[channel]);
        let tags = format!("colorprim=bt2020:transfer={transfer}");
        write_video(&source, &clip, &WriteOptions::new().crf(1).encoder_option("x264-params", tags)).unwrap();
        assert_eq!(Reader::open(&source).unwrap().info().hdr, name);
        for (copy, wanted) in [("copy.mkv", [180, 60, 40]), ("frames", [180, 60, 40]), ("raw.npy", signal)] {
            let copy = scratch.path().join(copy);
            convert(&source, &copy, &ConvertOptions::new().write(WriteOptions::new().crf(1).overwrite(true)))
                .unwrap();
            assert_eq!(Reader::open(&copy).unwrap().info().hdr, None);
            let pixel = read(&copy).slice(s![1, .., 8, 8]).to_vec();
            assert!(
                pixel.iter().zip(wanted).all(|(got, wanted)| got.abs_diff(wanted) < 10),
                "{transfer}: {pixel:?}"
            );
        }
    }
}

#[test]
fn hevc_is_tagged_for_apples_players() {
    let scratch = tempdir().unwrap();
    let path = scratch.path().join("clip.mp4");
    write_video(&path, &cards(3, [16, 64]), &WriteOptions::new().codec("hevc")).unwrap();
    assert!(fs::read(&path).unwrap().windows(4).any(|tag| tag == b"hvc1"));
    assert_eq!(numbers(&read(&path)), [0, 1, 2]);
}

#[test]
fn an_orientation_message_turns_every_frame() {
    let scratch = tempdir().unwrap();
    let [wrapped, raw] = ["clip.avi", "clip.h264"].map(|name| scratch.path().join(name));
    let clip = Array4::from_shape_fn((3, 3, 16, 32), |(_, _, y, x)| (y * 8 + x * 3) as u8);
    // With its headers before each key frame, the stream can be taken out of its chunks.
    let options = WriteOptions::new().encoder_option("x264-params", "repeat-headers=1:bframes=0");
    write_video(&wrapped, &clip, &options).unwrap();
    let stored = read(&wrapped);
    let avi = fs::read(&wrapped).unwrap();
    let mut rest = &avi[avi.windows(4).position(|name| name == b"movi").unwrap() + 4..];
    let mut stream = Vec::new();
    while let Some(chunk) = rest.strip_prefix(b"00dc") {
        let len = u32::from_le_bytes(*chunk.first_chunk().unwrap()) as usize;
        stream.extend(&chunk[4..][..len]);
        rest = &chunk[4 + len.next_multiple_of(2)..];
    }
    let slice = stream.windows(4).position(|unit| unit == [0, 0, 1, 0x65]).unwrap();

    // Flags to cancel and to mirror, then the anticlockwise turn.
    for (first_byte, wanted) in [
        (0b0000_1000, stored.slice(s![.., .., .., ..;-1]).permuted_axes([0, 1, 3, 2])),
        (0b0001_1000, stored.slice(s![.., .., ..;-1, ..]).permuted_axes([0, 1, 3, 2])),
        (0b0101_0000, stored.slice(s![.., .., ..;-1, ..])),
        (0b0100_1000, stored.view().permuted_axes([0, 1, 3, 2])),
    ] {
        let message = [0, 0, 1, 6, 47, 3, first_byte, 0, 0b0000_1001, 0x80];
        fs::write(&raw, [&stream[..slice], &message, &stream[slice..]].concat()).unwrap();
        assert_eq!(read(&raw), wanted, "{first_byte:08b}");
    }
}
