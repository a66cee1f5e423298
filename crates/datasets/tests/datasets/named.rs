//! Every loader here has a local source, or a copy that the test has found first: none reaches a public host.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use fatwood_datasets::ErrorKind::{Config, Download, NotFound};
use fatwood_datasets::{Dataset, Fetcher, Loader, Source, Split, load};
use flate2::read::GzDecoder;

use crate::support::{assert_refused, folder};

const IMAGES: &str = "t10k-images-idx3-ubyte.gz";
const LABELS: &str = "t10k-labels-idx1-ubyte.gz";

fn debian() -> &'static Path {
    let folder = Path::new("/usr/share/datasets/fashion-mnist");
    assert!(folder.join(IMAGES).is_file(), "these tests need Debian's package dataset-fashion-mnist");
    folder
}

fn packed(name: &str) -> Vec<u8> {
    fs::read(debian().join(name)).unwrap()
}

fn plain(name: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    GzDecoder::new(&packed(name)[..]).read_to_end(&mut bytes).unwrap();
    bytes
}

/// Serves `body(file name)` on loopback until the process ends, and counts the requests.
fn serve(body: fn(&str) -> Vec<u8>) -> (Source, Arc<AtomicU64>) {
    debian();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let source = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    let requests = Arc::new(AtomicU64::new(0));
    let counter = Arc::clone(&requests);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            counter.fetch_add(1, SeqCst);
            let body = body(head[0].split(' ').nth(1).unwrap().trim_start_matches('/'));
            let head =
                format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            // A client may hang up once it has seen enough.
            stream.write_all(&[head.as_bytes(), &body].concat()).ok();
        }
    });
    (source, requests)
}

fn loader(data_dir: impl AsRef<Path>, source: Source) -> Loader {
    Loader::new()
        .fetcher(Fetcher::new().ignore_proxies().retries(0))
        .data_dir(data_dir.as_ref())
        .source(source)
}

#[track_caller]
fn assert_is_the_test_split(data: Dataset) {
    assert_eq!(data.images.shape(), [10_000, 28, 28]);
    assert!(data.images.as_u8().unwrap().as_slice().unwrap() == &plain(IMAGES)[16..]);
    assert!(data.labels.iter().copied().eq(plain(LABELS)[8..].iter().map(|&label| u32::from(label))));
    assert_eq!(data.classes[data.labels[0] as usize], "Ankle boot");
}

#[test]
fn debians_copy_is_used_in_place_under_any_spelling_of_the_name() {
    // Proves that the copy is good before a loader without a source relies on it.
    let proof = folder(&[]);
    let cache = folder(&[]);
    loader(&proof, Source::folder(debian())).download("fashion-mnist").unwrap();

    let loader = Loader::new().data_dir(cache.path());
    for name in ["fashion_mnist", "FashionMNIST"] {
        assert_is_the_test_split(loader.load(name, Split::Test).unwrap());
    }
    let train = loader.load("fashion-mnist", Split::Train).unwrap();
    assert_eq!((train.images.shape(), train.classes.len()), (&[60_000, 28, 28][..], 10));
    assert_eq!(cache.path().read_dir().unwrap().count(), 0);

    // Torchvision's folder comes before Debian's, but only with the right content.
    let raw = cache.path().join("FashionMNIST/raw");
    fs::create_dir_all(&raw).unwrap();
    fs::write(raw.join("t10k-labels-idx1-ubyte"), plain(LABELS)).unwrap();
    fs::write(raw.join("train-labels-idx1-ubyte"), plain(LABELS)).unwrap();
    let files = loader.download("fashion-mnist").unwrap();
    assert_eq!((files.len(), &files[3]), (4, &raw.join("t10k-labels-idx1-ubyte")));
    assert!(!files[1].starts_with(&raw));
}

#[test]
fn a_download_is_reported_cached_and_mended() {
    let cache = folder(&[]);
    let (mirror, requests) = serve(packed);
    let reports = Arc::new(AtomicU64::new(0));
    let counter = Arc::clone(&reports);
    let loader =
        loader(cache.path().join("new"), mirror).on_progress(move |_| _ = counter.fetch_add(1, SeqCst));
    let load_and_count = || {
        assert_is_the_test_split(loader.load("fashion-mnist", Split::Test).unwrap());
        requests.swap(0, SeqCst)
    };
    assert_eq!(load_and_count(), 2);
    assert!(reports.load(SeqCst) > 0);
    assert_eq!(load_and_count(), 0);

    let mut flipped = packed(LABELS);
    flipped[2000] ^= 1;
    for damaged in [&flipped[..], &packed(LABELS)[..2000]] {
        fs::write(cache.path().join("new/fashion-mnist").join(LABELS), damaged).unwrap();
        assert_eq!(load_and_count(), 1);
    }
}

#[test]
fn bad_sources_are_named_spoil_nothing_and_fall_back_in_order() {
    let (portal, _) = serve(|_| b"<!DOCTYPE html><title>Sign in</title>".to_vec());
    let (altered, _) = serve(|name| {
        let mut bytes = plain(name);
        bytes[100] ^= 1;
        bytes
    });
    let cache = folder(&[]);
    let bad = loader(&cache, portal).source(altered);
    assert_refused(bad.load("fashion-mnist", Split::Test), Download, &[IMAGES, "web page", "of its content"]);
    assert!(!cache.path().join("fashion-mnist").join(IMAGES).exists());
    assert_is_the_test_split(bad.source(serve(packed).0).load("fashion-mnist", Split::Test).unwrap());
}

#[test]
fn a_source_folder_may_hold_plain_and_dotted_files() {
    let source =
        folder(&[("t10k-images.idx3-ubyte", &plain(IMAGES)), ("t10k-labels-idx1-ubyte", &plain(LABELS))]);
    let cache = folder(&[]);
    let loader = loader(&cache, Source::folder(source.path()));
    assert_is_the_test_split(loader.load("fashion-mnist", Split::Test).unwrap());
    // With a source given, Debian's copy does not stand in for what it lacks.
    assert_refused(loader.load("fashion-mnist", Split::Train), Download, &["train-images"]);
}

#[test]
fn one_dataset_never_passes_for_another() {
    let cache = folder(&[]);
    let loader = loader(&cache, Source::folder(debian()));
    loader.load("fashion-mnist", Split::Test).unwrap();
    for name in ["MNIST", "kmnist"] {
        assert_refused(loader.load(name, Split::Test), Download, &[IMAGES, "SHA-256"]);
    }
}

#[test]
fn an_unknown_name_lists_the_known() {
    let words = ["minst", "mnist, fashion-mnist, kmnist"];
    assert_refused(load("minst", Split::Train), NotFound, &words);
    assert_refused(Loader::new().download("minst"), NotFound, &words);
    assert!(Loader::new().has_split("KMNIST", Split::Test).unwrap());
}

#[test]
fn a_bad_config_is_named_with_its_fault() {
    for (text, cause) in [
        ("{\n\"public_bucket\": }", "line 2"),
        ("{\"bucket\": \"a\"}", "no \"public_bucket\""),
        ("{\"public_bucket\": 5}", "it is 5"),
        ("{\"public_bucket\": \"s3://a/b\"}", "bare name"),
    ] {
        let folder = folder(&[("config.json", text.as_bytes())]);
        let loader = loader(&folder, Source::folder(folder.path())).config(folder.path().join("config.json"));
        assert_refused(loader.load("fashion-mnist", Split::Test), Config, &["config.json", cause]);
    }
}
