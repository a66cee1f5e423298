use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use fatwood_video_io::ndarray::Array4;
use fatwood_video_io::{
    ConvertOptions, ErrorKind, ReadOptions, Reader, WriteOptions, convert, read_video, write_video,
};
use tempfile::tempdir;

use crate::support::{assert_fails, cards, names, noise, numbers};

fn encoded(extension: &str, clip: &Array4<u8>) -> Vec<u8> {
    let scratch = tempdir().unwrap();
    let path = scratch.path().join("clip").with_extension(extension);
    write_video(&path, clip, &WriteOptions::new().encoder_option("g", 10)).unwrap();
    fs::read(path).unwrap()
}

#[test]
fn a_cut_off_file_is_refused() {
    let scratch = tempdir().unwrap();
    for extension in ["mp4", "mkv", "avi", "ts"] {
        let path = scratch.path().join("cut").with_extension(extension);
        let bytes = encoded(extension, &cards(40, [16, 32]));
        for len in [bytes.len() * 8 / 10, bytes.len() * 9 / 10] {
            fs::write(&path, &bytes[..len | 1]).unwrap();
            assert_fails(Reader::open(&path), ErrorKind::InvalidData, &[extension, "cut off"]);
        }
    }
}

#[test]
fn damage_is_an_error_that_leaves_no_output_and_spares_other_groups() {
    let scratch = tempdir().unwrap();
    let path = scratch.path().join("damaged.mp4");
    let clip = Array4::from_shape_vec((40, 3, 32, 32), (0..40 * 3 * 32 * 32).map(noise).collect()).unwrap();
    let mut bytes = encoded("mp4", &clip);
    let second_group = bytes.len() * 4 / 10;
    bytes[second_group..second_group + 900].fill(0x55);
    fs::write(&path, bytes).unwrap();
    for output in ["new/out.npy", "new/out.mp4", "new/frames"] {
        let converted = convert(&path, scratch.path().join(output), &ConvertOptions::new());
        assert_fails(converted, ErrorKind::InvalidData, &["damaged.mp4: frame", "is damaged"]);
    }
    assert_eq!(names(scratch.path()), ["damaged.mp4"]);
    assert_eq!(read_video::<u8>(&path, [0, 39], &ReadOptions::new()).unwrap().dim().0, 2);
}

#[test]
fn a_change_of_resolution_is_refused_by_name_or_resized() {
    let scratch = tempdir().unwrap();
    let path = scratch.path().join("joined.ts");
    fs::write(&path, [[16, 32], [32, 64]].map(|size| encoded("ts", &cards(12, size))).concat()).unwrap();
    let read = |options| read_video::<u8>(&path, .., &options);
    assert_fails(read(ReadOptions::new()), ErrorKind::MixedSizes, &["16x32", "32x64"]);
    assert_eq!(
        numbers(&read(ReadOptions::new().resolution([8, 16])).unwrap()),
        Vec::from_iter((0..12).chain(0..12))
    );
}

#[test]
fn bad_options_and_other_files_are_named() {
    let scratch = tempdir().unwrap();
    let write = |name, options| write_video(scratch.path().join(name), &cards(2, [16, 16]), &options);
    let new = WriteOptions::new;
    assert_fails(write("a.doc", new()), ErrorKind::Unsupported, &["mp4"]);
    assert_fails(write("a.mp4", new().codec("h999")), ErrorKind::Unsupported, &["h999"]);
    assert_fails(write("a.mp4", new().encoder_option("sped", 1)), ErrorKind::InvalidInput, &["sped"]);
    assert_fails(write("a.mp4", new().fps(f64::NAN)), ErrorKind::InvalidInput, &["frame rate"]);
    assert_fails(write("a.webm", new().codec("h264")), ErrorKind::InvalidInput, &["container"]);
    assert_eq!(names(scratch.path()), [""; 0]);
    for name in ["notes.txt", "notes.mp4"] {
        fs::write(scratch.path().join(name), "Not a video at all.\n".repeat(200)).unwrap();
        assert_fails(Reader::open(scratch.path().join(name)), ErrorKind::InvalidData, &[name, "video"]);
    }
}

#[test]
fn the_network_is_reached_only_when_allowed() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}/clip.ts", listener.local_addr().unwrap());
    let clip = encoded("ts", &cards(12, [16, 32]));
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&requests);
    thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            counter.fetch_add(1, Ordering::SeqCst);
            BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
            let head =
                format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", clip.len());
            drop(socket.write_all(&[head.as_bytes(), &clip].concat()));
        }
    });
    let scratch = tempdir().unwrap();
    let playlist = scratch.path().join("list.m3u8");
    fs::write(
        &playlist,
        format!("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:0.5,\n{address}\n#EXT-X-ENDLIST\n"),
    )
    .unwrap();

    assert_fails(Reader::open(&address), ErrorKind::Unsupported, &["only local files"]);
    assert_fails(Reader::open(&playlist), ErrorKind::InvalidData, &["list.m3u8"]);
    assert_eq!(requests.load(Ordering::SeqCst), 0);
    for path in [address.into(), playlist] {
        assert_eq!(
            numbers(&read_video(path, [11, 3], &ReadOptions::new().allow_network(true)).unwrap()),
            [11, 3]
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_dropped_reader_closes_its_file() {
    let scratch = tempdir().unwrap();
    let path = scratch.path().canonicalize().unwrap().join("clip.mp4");
    fs::write(&path, encoded("mp4", &cards(3, [16, 32]))).unwrap();
    let handles = || {
        let links =
            fs::read_dir("/proc/self/fd").unwrap().flatten().flat_map(|entry| fs::read_link(entry.path()));
        links.filter(|link| *link == path).count()
    };
    let mut reader = Reader::open(&path).unwrap();
    assert_eq!(numbers(&reader.read([2, 0]).unwrap()), [2, 0]);
    assert_eq!(handles(), 1);
    drop(reader);
    assert_eq!(handles(), 0);
}
