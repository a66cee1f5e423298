//! HEIC and AVIF, made from the frames that FFmpeg encodes. The system needs libheif.

use std::fs;

use fatwood_video_io::ndarray::{Array4, ArrayView3, Axis, s};
use fatwood_video_io::{Channels, ErrorKind, Frame, Reader, WriteOptions, write_video};
use tempfile::tempdir;

use crate::support::assert_fails;

fn boxed(name: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&(body.len() as u32 + 8).to_be_bytes(), name, &body].concat()
}

/// A file of `picture`, turned anticlockwise by `quarters`.
fn heif(codec: &str, picture: ArrayView3<'_, u8>, quarters: u8) -> Vec<u8> {
    let scratch = tempdir().unwrap();
    let path = scratch.path().join("still.mp4");
    let options = WriteOptions::new().codec(codec).crf(8).channels(Channels::Last);
    write_video(&path, &picture.insert_axis(Axis(0)), &options).unwrap();
    let movie = fs::read(path).unwrap();
    let taken = |name: &[u8]| {
        let at = movie.windows(4).rposition(|window| window == name).unwrap() - 4;
        &movie[at..][..u32::from_be_bytes(*movie[at..].first_chunk().unwrap()) as usize]
    };
    let [brand, item, setup] =
        if codec == "hevc" { [b"heic", b"hvc1", b"hvcC"] } else { [b"avif", b"av01", b"av1C"] };
    let number = |number: usize| (number as u32).to_be_bytes();
    let zero = &number(0);
    let size = boxed(b"ispe", &[zero, &number(picture.dim().1), &number(picture.dim().0)]);
    // BT.601's matrix, in the limited range.
    let colour = boxed(b"colr", &[b"nclx", &[0, 1, 0, 13, 0, 6, 0]]);
    let properties = boxed(b"ipco", &[taken(setup), &size, &colour, &boxed(b"irot", &[&[quarters]])]);
    let uses = boxed(b"ipma", &[zero, &number(1), &[0, 1, 4, 0x81, 2, 3, 0x84]]);
    let data = taken(b"mdat");
    let head = |offset| {
        let place =
            [&[0x44, 0, 0, 1, 0, 1, 0, 0, 0, 1][..], &number(offset), &number(data.len() - 8)].concat();
        let meta: [&[u8]; 6] = [
            zero,
            &boxed(b"hdlr", &[zero, zero, b"pict", &[0; 13]]),
            &boxed(b"pitm", &[zero, &[0, 1]]),
            &boxed(b"iloc", &[zero, &place]),
            &boxed(b"iinf", &[zero, &[0, 1], &boxed(b"infe", &[&[2, 0, 0, 0, 0, 1, 0, 0], item, &[0]])]),
            &boxed(b"iprp", &[&properties, &uses]),
        ];
        [boxed(b"ftyp", &[brand, zero, b"mif1", brand]), boxed(b"meta", &meta)].concat()
    };
    [&head(head(0).len() + 8), data].concat()
}

#[test]
fn heic_and_avif_are_read_upright_and_refused_when_cut_off() {
    let scratch = tempdir().unwrap();
    let path = scratch.path().join("IMG_0001.HEIC");
    let clip = Array4::from_shape_fn((1, 64, 128, 3), |(_, y, x, c)| [40 + 2 * y, 60 + x, 150][c] as u8);
    let picture = clip.index_axis(Axis(0), 0);
    let turned = picture.slice(s![.., ..;-1, ..]).permuted_axes([1, 0, 2]);
    for (codec, quarters, wanted) in [("hevc", 0, picture), ("hevc", 1, turned), ("av1", 1, turned)] {
        let bytes = heif(codec, picture, quarters);
        fs::write(&path, &bytes).unwrap();
        let info = Reader::open(&path).unwrap().info();
        assert_eq!([info.frames, info.height, info.width], [1, wanted.dim().0, wanted.dim().1]);
        let got = Frame::open(&path).unwrap();
        let error: usize = wanted.iter().zip(got.view()).map(|(a, &b)| usize::from(a.abs_diff(b))).sum();
        assert!(error < 3 * wanted.len(), "{codec}: {error}");

        fs::write(&path, &bytes[..bytes.len() - 20]).unwrap();
        assert_fails(Frame::open(&path), ErrorKind::InvalidData, &["IMG_0001.HEIC", "cut off"]);
    }
}
