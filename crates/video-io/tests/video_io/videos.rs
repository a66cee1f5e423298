use std::fs;
use std::path::Path;

use fatwood_video_io::ndarray::{Array4, Axis, s};
use fatwood_video_io::{
    Channels, ConvertOptions, ReadOptions, Reader, WriteOptions, convert, read_video, write_video,
};
use proptest::prelude::*;
use tempfile::tempdir;

use crate::support::{cards, number, numbers, seeded};

/// Overwrites the bytes that lie `offset` past the first `mark`.
fn patch(path: &Path, mark: &[u8; 4], offset: usize, values: &[i32]) {
    let mut bytes = fs::read(path).unwrap();
    let at = bytes.windows(4).position(|window| window == mark).unwrap() + offset;
    bytes.splice(at..at + 4 * values.len(), values.iter().flat_map(|value| value.to_be_bytes()));
    fs::write(path, bytes).unwrap();
}

const KINDS: [(&str, &str); 12] = [
    ("h264", "mp4"),
    ("h264", "mkv"),
    ("h264", "avi"),
    ("h264", "ts"),
    ("hevc", "mov"),
    ("hevc", "ts"),
    ("vp9", "webm"),
    ("vp8", "webm"),
    ("mpeg4", "avi"),
    ("mpeg4", "mp4"),
    ("mpeg2video", "ts"),
    ("mjpeg", "avi"),
];

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn any_indices_give_what_a_sequential_read_gives(
        (codec, extension) in prop::sample::select(&KINDS[..]),
        len in 8..90usize,
        group in 4..30u32,
        b_frames in 0..4u32,
        open_groups in 0..2u32,
        threads in 1..4usize,
        picks in prop::collection::vec(any::<prop::sample::Index>(), 1..16),
    ) {
        let options = WriteOptions::new().fps(25.0).codec(codec).encoder_option("g", group);
        let structure = format!("bframes={b_frames}:b-adapt=0:scenecut=0:open-gop={open_groups}");
        let options = match codec {
            "h264" => options.encoder_option("x264-params", structure),
            "hevc" => options.encoder_option("x265-params", structure + ":log-level=none"),
            "vp8" | "vp9" => options.encoder_option("cpu-used", 5),
            "mjpeg" => options,
            _ => options.encoder_option("bf", b_frames),
        };
        let scratch = tempdir().unwrap();
        let path = scratch.path().join("clip").with_extension(extension);
        write_video(&path, &cards(len, [16, 64]), &options).unwrap();

        let mut reader = Reader::open_with(&path, &ReadOptions::new().threads(threads).channels(Channels::Last)).unwrap();
        let sequential: Vec<_> = reader.stream::<u8>(..).unwrap().map(|item| item.unwrap().frame).collect();
        let shown = sequential.iter().map(|frame| number(frame.view().permuted_axes([2, 0, 1])));
        prop_assert_eq!(shown.collect::<Vec<_>>(), Vec::from_iter(0..len));

        let indices: Vec<usize> = picks.iter().map(|pick| pick.index(len)).collect();
        for indices in [indices.clone(), (0..len).collect()] {
            let together = reader.read::<u8>(&indices[..]).unwrap();
            prop_assert!(indices.iter().zip(together.outer_iter()).all(|(&index, frame)| frame == sequential[index]));
        }
        for item in reader.stream::<u8>(&indices[..]).unwrap().map(Result::unwrap) {
            prop_assert!(item.frame == sequential[item.index], "frame {}", item.index);
            prop_assert!((item.seconds - item.index as f64 / 25.0).abs() < 1e-6, "{} at {}", item.index, item.seconds);
        }
        for index in indices {
            prop_assert!(reader.frame::<u8>(index).unwrap() == sequential[index], "frame {}", index);
        }
    }
}

#[test]
fn colours_size_and_rate_survive_writing_and_converting() {
    let scratch = tempdir().unwrap();
    let [path, copy] = ["new/a:b %d.MP4", "copy.mkv"].map(|name| scratch.path().join(name));
    for (height, width) in [(16, 36), (17, 35)] {
        let clip =
            Array4::from_shape_fn((3, 3, height, width), |(t, c, ..)| if t == c { 1.5 } else { 0.2f32 });
        write_video(&path, &clip, &WriteOptions::new().fps(12.5).crf(10)).unwrap();
        convert(&path, &copy, &ConvertOptions::new().write(WriteOptions::new().codec("ffv1"))).unwrap();
        for (path, codec) in [(&path, "h264"), (&copy, "ffv1")] {
            let mut reader = Reader::open(path).unwrap();
            let info = reader.info();
            assert_eq!((info.frames, info.height, info.width), (3, height, width));
            assert_eq!((info.fps, info.codec), (Some(12.5), Some(codec)));
            let read = std::thread::spawn(move || reader.read::<f32>(..)).join().unwrap().unwrap();
            assert!(read.iter().zip(&clip).all(|(got, wanted)| (got - wanted.min(1.0)).abs() < 0.03));
        }
    }
}

#[test]
fn the_tagged_matrix_and_range_are_used() {
    let scratch = tempdir().unwrap();
    let path = scratch.path().join("clip.ts");
    let clip = Array4::from_shape_fn((9, 3, 16, 16), |(_, c, ..)| [200u8, 40, 40][c]);
    // The samples are Y 91, Cb 104 and Cr 198 each time; only the tag differs.
    for (tag, wanted) in [("colormatrix=bt709", [213, 55, 37]), ("fullrange=on", [189, 49, 48])] {
        write_video(&path, &clip, &WriteOptions::new().crf(1).encoder_option("x264-params", tag)).unwrap();
        let frame = Reader::open(&path).unwrap().frame::<u8>(0).unwrap();
        let pixel = frame.slice(s![.., 8, 8]);
        assert!(pixel.iter().zip(wanted).all(|(got, wanted)| got.abs_diff(wanted) <= 4), "{tag}: {pixel}");
    }
}

#[test]
fn the_display_matrix_is_applied() {
    const ONE: i32 = 1 << 16;
    let scratch = tempdir().unwrap();
    let path = scratch.path().join("clip.mp4");
    let clip = Array4::from_shape_fn((1, 3, 16, 32), |(_, _, y, x)| (y * 8 + x * 3) as u8);
    write_video(&path, &clip, &WriteOptions::new()).unwrap();
    let read = || read_video::<u8>(&path, .., &ReadOptions::new()).unwrap();
    let stored = read();
    for (matrix, wanted) in [
        ([0, ONE, 0, -ONE, 0], stored.slice(s![.., .., ..;-1, ..]).permuted_axes([0, 1, 3, 2])),
        ([0, -ONE, 0, ONE, 0], stored.slice(s![.., .., .., ..;-1]).permuted_axes([0, 1, 3, 2])),
        ([-ONE, 0, 0, 0, -ONE], stored.slice(s![.., .., ..;-1, ..;-1])),
        ([-ONE, 0, 0, 0, ONE], stored.slice(s![.., .., .., ..;-1])),
    ] {
        patch(&path, b"tkhd", 44, &matrix);
        assert_eq!(read(), wanted, "{matrix:?}");
    }
}

#[test]
fn an_edit_list_hides_frames() {
    let scratch = tempdir().unwrap();
    let path = scratch.path().join("clip.mp4");
    write_video(&path, &cards(30, [16, 32]), &WriteOptions::new().fps(25.0).encoder_option("bf", 0)).unwrap();
    // Ten frames in the movie's time scale, from frame 7 in the track's, where a frame is 512 ticks.
    let bytes = fs::read(&path).unwrap();
    let scale = bytes.windows(20).find(|window| window.starts_with(b"mvhd")).unwrap().last_chunk().unwrap();
    patch(&path, b"elst", 12, &[i32::from_be_bytes(*scale) * 10 / 25, 7 * 512]);
    let mut reader = Reader::open(&path).unwrap();
    let clip = reader.read(..).unwrap();
    assert_eq!(numbers(&clip), Vec::from_iter(7..17));
    assert_eq!(reader.frame_at::<u8>(0.1).unwrap(), clip.index_axis(Axis(0), 2));
}
