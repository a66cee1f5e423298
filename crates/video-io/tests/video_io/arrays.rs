//! Tracks, `.npy` clips and settings.

use std::fs;

use fatwood_video_io::ndarray::{Array4, array, s};
use fatwood_video_io::{
    Channels, ConvertOptions, DrawOptions, Dtype, ErrorKind, ReadOptions, Reader, convert, draw_tracks,
    read_config, read_tracks, read_video, write_tracks,
};
use tempfile::tempdir;

use crate::support::{assert_fails, cards, numbers};

/// A file laid out as NumPy lays it out.
fn npy(descriptor: &str, fortran_order: &str, shape: &str, values: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descriptor}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), values].concat()
}

#[test]
fn tracks_of_any_type_and_order_are_read() {
    let scratch = tempdir().unwrap();
    let path = scratch.path().join("new/tracks.npy");
    let wanted = array![[1.0f32, -2.0], [3.0, 4.0]];
    write_tracks(&path, &wanted.t()).unwrap();
    assert_eq!(read_tracks::<f32>(&path).unwrap(), wanted.t().into_dyn());
    for bytes in [
        npy("'|i1'", "False", "(2, 2)", &[1, 254, 3, 4]),
        npy("'>i2'", "True", "(2, 2)", &[0, 1, 0, 3, 255, 254, 0, 4]),
        npy("'<f2'", "False", "(2, 2)", &[0, 0x3c, 0, 0xc0, 0, 0x42, 0, 0x44]),
        npy("'>f8'", "False", "(2, 2)", &[1.0, -2.0, 3.0, 4.0].map(f64::to_be_bytes).concat()),
    ] {
        fs::write(&path, bytes).unwrap();
        assert_eq!(read_tracks::<f32>(&path).unwrap(), wanted.view().into_dyn());
        assert_fails(read_tracks::<u8>(&path), ErrorKind::InvalidData, &["-2 does not fit in u8"]);
    }
    for (bytes, kind, word) in [
        (npy("'<f4'", "False", "(99999999999, 99999999999)", &[0; 4]), ErrorKind::InvalidData, "cut off"),
        (npy("'|O'", "False", "(1,)", &[0; 8]), ErrorKind::Unsupported, "pickles"),
        (npy("[('x', '<f4')]", "False", "(1,)", &[0; 4]), ErrorKind::Unsupported, "structured"),
        (b"x,y\n1,2\n".to_vec(), ErrorKind::InvalidData, "not a NumPy"),
    ] {
        fs::write(&path, bytes).unwrap();
        assert_fails(read_tracks::<f32>(&path), kind, &["tracks.npy", word]);
    }
}

#[test]
fn a_clip_converts_between_an_array_and_a_folder() {
    let scratch = tempdir().unwrap();
    let [first, folder, last] = ["first.npy", "frames", "last.npy"].map(|name| scratch.path().join(name));
    write_tracks(&first, &cards(6, [2, 16])).unwrap();
    assert_eq!(convert(&first, &folder, &ConvertOptions::new().frames([5, 0, 5])).unwrap(), 3);
    let channels_last = ReadOptions::new().channels(Channels::Last);
    convert(&folder, &last, &ConvertOptions::new().read(channels_last.clone()).dtype(Dtype::U8)).unwrap();
    let clip = read_video::<u8>(&last, .., &channels_last).unwrap();
    assert_eq!(numbers(&clip.permuted_axes([0, 3, 1, 2])), [5, 0, 5]);
    assert_fails(Reader::open(&last), ErrorKind::InvalidInput, &["are its channels last?"]);
}

#[test]
fn visible_points_are_drawn_where_they_are() {
    let scratch = tempdir().unwrap();
    let [clip, tracks, out] = ["clip.npy", "tracks.npy", "out"].map(|name| scratch.path().join(name));
    write_tracks(&clip, &Array4::<u8>::zeros((2, 3, 12, 20))).unwrap();
    let points = array![[[15.0, 4.0, 1.0], [f32::NAN, 1.0, 1.0]], [[15.0, 4.0, 0.0], [-1e30, 1e30, 1.0]]];
    write_tracks(&tracks, &points).unwrap();
    assert_eq!(draw_tracks(&clip, &tracks, &out, &DrawOptions::new()).unwrap(), 2);
    let mut drawn = read_video::<u8>(&out, .., &ReadOptions::new()).unwrap();
    assert_eq!(drawn.slice(s![0, .., 4, 15]), array![255, 0, 0]);
    drawn.slice_mut(s![0, .., 2..7, 13..18]).fill(0);
    assert!(drawn.iter().all(|&level| level == 0));

    write_tracks(&tracks, &points.slice(s![..1, .., ..2])).unwrap();
    let short = draw_tracks(&clip, &tracks, &out, &DrawOptions::new());
    assert_fails(short, ErrorKind::InvalidData, &["tracks.npy", "the clip has 2"]);
}

#[test]
fn settings_are_read_by_key_or_as_a_struct() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Settings {
        size: [u32; 2],
    }

    let scratch = tempdir().unwrap();
    let path = scratch.path().join("config.json");
    let read = |bytes: &[u8]| fs::write(&path, bytes).map(|()| read_config(&path)).unwrap();
    let text = "\u{feff}{\"name\": \"café\",\r\n\"size\": [4, 6]}";
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        let config = read(&bytes).unwrap();
        assert_eq!(config.get::<String>("name").unwrap(), "café");
        assert_eq!(config.parse::<Settings>().unwrap(), Settings { size: [4, 6] });
        assert_fails(config.get::<u32>("rate"), ErrorKind::NotFound, &["config.json", "rate"]);
    }
    assert_fails(
        read(br#"{"size": [4, "6"]}"#).unwrap().parse::<Settings>(),
        ErrorKind::InvalidData,
        &["size[1]"],
    );
    assert_fails(read(b"[1]"), ErrorKind::InvalidData, &["not a JSON object", "line 1"]);
    assert_fails(read(b"{\"caf\xe9\": 1}"), ErrorKind::InvalidData, &["UTF-8"]);
}
