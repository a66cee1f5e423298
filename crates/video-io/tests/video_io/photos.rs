use std::fs;
use std::io::Cursor;

use fatwood_video_io::ndarray::{Array3, array, s};
use fatwood_video_io::{
    Channels, ErrorKind, Filter, Frame, ReadOptions, Result, is_video_file, read_frame, write_frame,
};
use image::ImageFormat::{self, Bmp, Gif, Jpeg, Png, Tiff, WebP};
use image::{DynamicImage, ImageBuffer, LumaA, Rgb, RgbImage};
use proptest::prelude::*;
use tempfile::tempdir;

use crate::support::{assert_fails, noise, seeded};

/// 16x32 and dark, with a bright top left quarter.
fn photo(format: ImageFormat) -> Vec<u8> {
    let image = RgbImage::from_fn(32, 16, |x, y| Rgb([if x < 16 && y < 8 { 220 } else { 30 }; 3]));
    let mut bytes = Cursor::new(Vec::new());
    DynamicImage::from(image).write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

/// A JPEG with an EXIF segment that holds an orientation, and then a whole JPEG as thumbnails do.
fn jpeg_with_exif(orientation: u8) -> Vec<u8> {
    let jpeg = photo(Jpeg);
    let exif = [b"Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0", &[orientation][..], &[0; 7], &jpeg]
        .concat();
    [b"\xff\xd8\xff\xe1", &(exif.len() as u16 + 2).to_be_bytes()[..], &exif, &jpeg[2..]].concat()
}

fn open(bytes: &[u8]) -> Result<Frame> {
    let scratch = tempdir().unwrap();
    let path = scratch.path().join("photo.jpg");
    fs::write(&path, bytes).unwrap();
    Frame::open(path)
}

#[test]
fn every_format_is_told_by_content_and_refused_when_cut_off() {
    for format in [Jpeg, Png, WebP, Bmp, Tiff, Gif] {
        let bytes = photo(format);
        let frame = open(&bytes).unwrap();
        assert_eq!((frame.height(), frame.width()), (16, 32), "{format:?}");
        assert!(frame.view()[[2, 2, 0]].abs_diff(220) < 4 && frame.view()[[13, 29, 2]].abs_diff(30) < 4);
        assert_fails(open(&bytes[..bytes.len() * 6 / 10]), ErrorKind::InvalidData, &["photo.jpg", "cut off"]);
    }
}

#[test]
fn all_eight_orientations_are_applied() {
    let bright_corners = [(0, 0), (0, 1), (1, 1), (1, 0), (0, 0), (0, 1), (1, 1), (1, 0)];
    for (orientation, (down, across)) in (1..).zip(bright_corners) {
        let frame = open(&jpeg_with_exif(orientation)).unwrap();
        assert_eq!(frame.height(), if orientation < 5 { 16 } else { 32 });
        assert!(
            frame.view()[[down * (frame.height() - 1), across * (frame.width() - 1), 0]] > 200,
            "{orientation}"
        );
    }
}

#[test]
fn a_jpeg_may_have_a_tail_but_must_have_all_its_data() {
    let bytes = jpeg_with_exif(1);
    assert_eq!(open(&[&bytes[..], b"\xff\xd8 a motion photo"].concat()).unwrap(), open(&bytes).unwrap());
    for len in (3..bytes.len() - 2).rev().step_by(13) {
        assert_fails(open(&bytes[..len]), ErrorKind::InvalidData, &["the JPEG is cut off"]);
    }
}

#[test]
fn a_jpeg_must_have_room_for_the_size_that_it_claims() {
    let mut bytes = photo(Jpeg);
    let size = bytes.windows(2).position(|marker| marker == b"\xff\xc0").unwrap() + 5;
    bytes[size..size + 4].copy_from_slice(&[11_528u16.to_be_bytes(); 2].concat());
    assert_fails(open(&bytes), ErrorKind::InvalidData, &["cannot hold 11528x11528 pixels"]);

    let mut blank = Cursor::new(Vec::new());
    DynamicImage::new_luma8(1024, 1024).write_to(&mut blank, Jpeg).unwrap();
    assert_eq!(open(blank.get_ref()).unwrap().height(), 1024);
}

#[test]
fn what_is_no_photo_is_named() {
    let mut huge = photo(Bmp);
    huge[18..26].copy_from_slice(&[30_000u32.to_le_bytes(); 2].concat());
    for (bytes, kind, word) in [
        (&b""[..], ErrorKind::InvalidData, "empty"),
        (b"\n<!DOCTYPE html>", ErrorKind::InvalidData, "web page"),
        (b"\xff\x0a", ErrorKind::Unsupported, "JPEG XL"),
        (&huge, ErrorKind::TooLarge, "limit"),
    ] {
        assert_fails(open(bytes), kind, &["photo.jpg", word]);
    }
    assert_fails(Frame::open("missing.png"), ErrorKind::NotFound, &["missing.png"]);
}

#[test]
fn videos_are_told_from_photos_by_content() {
    let mut animation = Vec::new();
    let frames = [0, 1].map(|_| image::Frame::new(image::RgbaImage::new(4, 4)));
    image::codecs::gif::GifEncoder::new(&mut animation).encode_frames(frames).unwrap();
    let scratch = tempdir().unwrap();
    let path = scratch.path().join("file.mp4");
    for (bytes, video) in [
        (&b"\0\0\0\x14ftypisom\0\0\0\0mp41"[..], true),
        (&animation, true),
        (b"\0\0\0\x14ftypheic\0\0\0\0mif1", false),
        (&photo(Gif), false),
        (&photo(Png), false),
        (b"P5\n1 1\n255\n\0", false),
        (b"P5\n1 1\n255\n\0P5\n1 1\n255\n\0", true),
        (b"", false),
    ] {
        fs::write(&path, bytes).unwrap();
        assert_eq!(is_video_file(&path).unwrap(), video, "{bytes:?}");
    }
}

#[test]
fn sixteen_bits_are_kept_or_scaled_and_alpha_is_dropped() {
    let scratch = tempdir().unwrap();
    let path = scratch.path().join("deep.png");
    ImageBuffer::from_pixel(1, 1, LumaA([1000u16, 0])).save(&path).unwrap();
    assert_eq!(
        read_frame::<f32>(&path, &ReadOptions::new()).unwrap(),
        Array3::from_elem((3, 1, 1), 1000.0 / 65535.0)
    );
    assert_eq!(Frame::open(&path).unwrap().view(), array![[[4, 4, 4]]]);
}

#[test]
fn writing_rounds_and_clips_and_a_resolution_is_bilinear_between_half_pixel_centres() {
    let scratch = tempdir().unwrap();
    let path = scratch.path().join("new/row.png");
    write_frame(&path, &array![[[-1.0, 0.375, 7.0, f32::NAN, 0.0, 0.0]]], Channels::First).unwrap();
    let row = |width| {
        let frame = read_frame::<u8>(&path, &ReadOptions::new().resolution([1, width])).unwrap();
        frame.slice(s![2, 0, ..]).to_vec()
    };
    assert_eq!(row(6), [0, 96, 255, 0, 0, 0]);
    // Centres at 0.25, 1.75, 3.25 and 4.75, with no antialiasing.
    assert_eq!(row(4), [24, 215, 0, 0]);
}

#[test]
fn a_strip_is_resized_only_where_it_is_kept() {
    let strip = Frame::from_array(Array3::from_elem((1, 60_000, 3), 77)).unwrap();
    let crop = strip.resize_and_crop([32, 1_920_000], Filter::Bicubic, [0, 960_000], [32, 32]).unwrap();
    assert_eq!(crop.into_array(), Array3::from_elem((32, 32, 3), 77));
    assert_fails(
        strip.resize_and_crop([8, 8], Filter::Bicubic, [1, 0], [8, 8]),
        ErrorKind::InvalidInput,
        &["crop"],
    );
    assert_fails(Frame::from_array(Array3::zeros((3, 4, 5))), ErrorKind::InvalidInput, &["H,W,3"]);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_crop_is_that_part_of_the_whole_resize(
        (height, width) in (1..24usize, 1..24usize),
        origin in [0..9usize, 0..9],
        crop in [1..12usize, 1..12],
        rest in [0..3usize, 0..3],
        filter in prop::sample::select(&[Filter::Bilinear, Filter::Bicubic, Filter::Lanczos][..]),
    ) {
        let pixels = Array3::from_shape_fn((height, width, 3), |(y, x, c)| noise((y * width + x) * 3 + c));
        let frame = Frame::from_array(pixels).unwrap();
        let size = [0, 1].map(|axis| origin[axis] + crop[axis] + rest[axis]);
        let whole = frame.resize_and_crop(size, filter, [0, 0], size).unwrap().into_array();
        let part = frame.resize_and_crop(size, filter, origin, crop).unwrap();
        let wanted = whole.slice(s![origin[0]..origin[0] + crop[0], origin[1]..origin[1] + crop[1], ..]);
        prop_assert!(wanted.iter().zip(part.view()).all(|(a, &b)| a.abs_diff(b) <= 1));
    }
}
