use std::fs;

use fatwood_video_io::ndarray::{Array4, Axis};
use fatwood_video_io::{
    Channels, ConvertOptions, ErrorKind, ReadOptions, Reader, Selection, WriteOptions, Writer, convert,
    create_folder, list_frames, read_video, write_frame, write_video,
};
use tempfile::tempdir;

use crate::support::{assert_fails, cards, names, noise, numbers};

#[test]
fn frames_are_listed_in_natural_order() {
    let scratch = tempdir().unwrap();
    let frames = ["1.png", "02.JPG", "10.webp", "99999999999999999999999.png", "a9.png", "A10.png"];
    for name in frames.iter().chain(&["._1.png", "notes.txt"]) {
        fs::write(scratch.path().join(name), "").unwrap();
    }
    fs::create_dir(scratch.path().join("3.png")).unwrap();
    assert_eq!(list_frames(scratch.path()).unwrap(), frames.map(|name| scratch.path().join(name)));
}

#[test]
fn a_folder_reads_back_exactly_in_either_layout_and_type() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path().join("new/frames");
    let clip = Array4::from_shape_vec((10, 3, 5, 7), (0..1050).map(noise).collect()).unwrap();
    write_video(&folder, &clip, &WriteOptions::new()).unwrap();
    assert_eq!(names(&folder)[..2], ["00.png", "01.png"]);
    assert_eq!(
        read_video::<u8>(&folder, [9, 2, 9], &ReadOptions::new()).unwrap(),
        clip.select(Axis(0), &[9, 2, 9])
    );
    let last = read_video::<f32>(&folder, .., &ReadOptions::new().channels(Channels::Last)).unwrap();
    assert_eq!(last.permuted_axes([0, 3, 1, 2]), clip.mapv(|level| f32::from(level) / 255.0));
    assert_fails(
        write_video(&folder, &clip, &WriteOptions::new()),
        ErrorKind::AlreadyExists,
        &["holds images"],
    );
}

#[test]
fn selections_are_honoured_or_refused() {
    let scratch = tempdir().unwrap();
    write_video(
        scratch.path(),
        &cards(12, [4, 16]),
        &WriteOptions::new().zero_padded(false).extension("bmp"),
    )
    .unwrap();
    assert_eq!(names(scratch.path())[..3], ["0.bmp", "1.bmp", "10.bmp"]);
    assert_fails(Reader::open(scratch.path()), ErrorKind::NotFound, &["no frames (jpg, jpeg, png)"]);

    let options = ReadOptions::new().extensions(["BMP"]).fps(10.0);
    let mut reader = Reader::open_with(scratch.path(), &options).unwrap();
    assert_eq!(numbers(&reader.read(Selection::from(1..).every(5)).unwrap()), [1, 6, 11]);
    assert_eq!(reader.index_at(0.1 + 0.7).unwrap(), 8);
    assert_fails(reader.index_at(1.2), ErrorKind::OutOfRange, &["1.2 s"]);
    for past in [Selection::from(12..), (8..13).into(), [0, 12].into(), (0..=usize::MAX).into()] {
        assert_fails(reader.read::<u8>(past), ErrorKind::OutOfRange, &["the last frame is 11"]);
    }
    assert_fails(reader.read::<u8>(Selection::all().every(0)), ErrorKind::InvalidInput, &["stride"]);
    let vast = read_video::<f32>(scratch.path(), vec![0; 100_000], &options.resolution([16_000, 16_000]));
    assert_fails(vast, ErrorKind::TooLarge, &["GiB"]);
}

#[test]
fn mixed_sizes_need_a_resolution_and_a_stream_goes_on_past_a_bad_image() {
    let scratch = tempdir().unwrap();
    for (name, width) in [("0.png", 16), ("2.png", 32)] {
        write_frame(scratch.path().join(name), &cards(1, [4, width]).index_axis(Axis(0), 0), Channels::First)
            .unwrap();
    }
    let read = |options| read_video::<u8>(scratch.path(), .., &options);
    assert_fails(read(ReadOptions::new()), ErrorKind::MixedSizes, &["2.png", "4x16 to 4x32"]);
    assert_eq!(read(ReadOptions::new().resolution([2, 8])).unwrap().dim(), (2, 3, 2, 8));

    fs::write(scratch.path().join("1.png"), "").unwrap();
    let mut reader = Reader::open(scratch.path()).unwrap();
    let seen =
        reader.frames(..).unwrap().map(|item| item.ok().map(|item| (item.seconds, item.frame.width())));
    assert_eq!(seen.collect::<Vec<_>>(), [Some((0.0, 16)), None, Some((2.0 / 24.0, 32))]);
}

#[test]
fn a_writer_that_fails_or_is_dropped_leaves_nothing() {
    let scratch = tempdir().unwrap();
    for name in ["a/frames", "a/clip.mp4"].into_iter().take(if cfg!(feature = "video") { 2 } else { 1 }) {
        let start = || {
            let mut writer = Writer::create(scratch.path().join(name), &WriteOptions::new()).unwrap();
            writer.push(&cards(1, [16, 16]).index_axis(Axis(0), 0)).unwrap();
            writer
        };
        drop(start());
        let mut writer = start();
        assert_fails(writer.push(&cards(1, [16, 32]).index_axis(Axis(0), 0)), ErrorKind::MixedSizes, &[name]);
        assert_fails(writer.finish(), ErrorKind::InvalidInput, &["earlier error"]);
        assert_eq!(names(scratch.path()), [""; 0]);
    }
}

#[test]
fn create_folder_says_whether_it_did() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path().join("a/b");
    assert!(create_folder(&folder, false).unwrap());
    assert!(!create_folder(&folder, true).unwrap());
    assert_fails(create_folder(&folder, false), ErrorKind::AlreadyExists, &["exists"]);
    fs::write(folder.join("file"), "").unwrap();
    assert_fails(create_folder(folder.join("file"), true), ErrorKind::AlreadyExists, &["file"]);
}

#[test]
fn frames_are_overwritten_on_request_and_nothing_else_is() {
    let scratch = tempdir().unwrap();
    let folder = scratch.path();
    let overwrite = WriteOptions::new().overwrite(true);
    write_video(folder, &cards(12, [4, 16]), &WriteOptions::new().extension("bmp")).unwrap();
    fs::write(folder.join("notes.txt"), "mine").unwrap();

    let mut dropped = Writer::create(folder, &overwrite).unwrap();
    dropped.push(&cards(1, [4, 16]).index_axis(Axis(0), 0)).unwrap();
    drop(dropped);
    assert_eq!(names(folder).len(), 13);
    write_video(folder, &cards(2, [4, 16]), &overwrite).unwrap();
    assert_eq!(names(folder), ["0.png", "1.png", "notes.txt"]);

    for input in [folder.to_owned(), folder.join("1.png")] {
        let onto_itself = convert(input, folder, &ConvertOptions::new().write(overwrite.clone()));
        assert!(onto_itself.unwrap_err().to_string().contains("input"));
    }
    fs::write(folder.join("IMG_0001.jpg"), "a photo").unwrap();
    assert_fails(
        write_video(folder, &cards(1, [4, 16]), &overwrite),
        ErrorKind::AlreadyExists,
        &["IMG_0001.jpg"],
    );
    assert_eq!(names(folder), ["0.png", "1.png", "IMG_0001.jpg", "notes.txt"]);
}
