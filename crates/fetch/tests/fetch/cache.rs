//! What is kept, trusted and replaced, and who may write when.

use std::sync::{Arc, Mutex};
use std::{fs, thread};

use fatwood_fetch::{Check, ErrorKind, Request, Source};

use crate::support::child::Process;
use crate::support::server::{Answer, Server};
use crate::support::{Cache, DATA, HALF, NAME, OTHER, SIZE, assert_fails, data_check, fetcher};

#[test]
fn a_file_is_downloaded_once() {
    let cache = Cache::new();
    let server = Server::good();
    for _ in 0..2 {
        assert_eq!(fetcher().fetch(&cache.request(server.source())).unwrap(), cache.file());
    }
    cache.assert_holds_only(&DATA);
    assert_eq!(server.offsets(), [0]);
}

#[cfg(unix)]
#[test]
fn a_good_cache_is_only_read() {
    use std::os::unix::fs::PermissionsExt;
    use std::time::UNIX_EPOCH;

    let cache = Cache::holding(&DATA);
    let server = Server::good();
    // Permissions do not bind root, but any file made or removed would change the folder's date.
    let folder = fs::File::open(cache.folder()).unwrap();
    folder.set_modified(UNIX_EPOCH).unwrap();
    folder.set_permissions(PermissionsExt::from_mode(0o555)).unwrap();
    let outcome = fetcher().on_progress(|_| panic!("no download")).fetch(&cache.request(server.source()));
    folder.set_permissions(PermissionsExt::from_mode(0o755)).unwrap();

    outcome.unwrap();
    assert_eq!(folder.metadata().unwrap().modified().unwrap(), UNIX_EPOCH);
    assert!(server.asked().is_empty());
}

#[test]
fn a_damaged_file_is_replaced() {
    let mut flipped = DATA.clone();
    flipped[HALF] ^= 1;
    for damaged in [&flipped[..], &DATA[..HALF], b""] {
        let cache = Cache::holding(damaged);
        fetcher().fetch(&cache.request(Server::good().source())).unwrap();
        cache.assert_holds_only(&DATA);
    }
}

#[test]
fn a_failed_fetch_leaves_the_old_file_and_says_what_is_wrong_with_it() {
    let cache = Cache::holding(b"old");
    let server = Server::new(|_| Answer::new(200, &OTHER));
    let says = ["the cached copy is damaged", "wrong content: its SHA-256 is"];
    assert_fails(fetcher().fetch(&cache.request(server.source())), ErrorKind::CheckFailed, &says);
    cache.assert_holds_only(b"old");
    assert_eq!(server.offsets(), [0]);
}

#[test]
fn with_no_source_only_the_cache_is_looked_at() {
    let fetch = |cache: &Cache| fetcher().fetch(&Request::new(cache.file()).check(data_check()));
    fetch(&Cache::holding(&DATA)).unwrap();
    assert_fails(fetch(&Cache::holding(&OTHER)), ErrorKind::CheckFailed, &["damaged", "no source"]);
    let empty = Cache::new();
    assert_fails(fetch(&empty), ErrorKind::NotFound, &["no source"]);
    assert!(!empty.folder().exists());
}

#[test]
fn a_second_check_can_pass_what_the_hash_does_not() {
    let same_content =
        Check::custom(|path| (fs::read(path).unwrap() == *OTHER).then_some(()).ok_or("no".into()));
    let cache = Cache::new();
    let server = Server::new(|_| Answer::new(200, &OTHER));
    let request = cache.request(server.source()).check(data_check().or(same_content));
    for _ in 0..2 {
        fetcher().fetch(&request).unwrap();
    }
    cache.assert_holds_only(&OTHER);
    assert_eq!(server.offsets(), [0]);
}

#[test]
fn a_folder_is_a_source() {
    for content in [&DATA[..], b""] {
        let cache = Cache::new();
        let shelf = Cache::holding(content);
        let shelf = Source::folder(shelf.folder());
        let request = Request::new(cache.file()).source(shelf.join("absent")).source(shelf.clone());
        assert_fails(fetcher().fetch(&request), ErrorKind::NotFound, &["absent", "not a regular file"]);
        fetcher().fetch(&request.source(shelf.join(NAME))).unwrap();
        cache.assert_holds_only(content);
    }
}

#[test]
fn an_impossible_destination_is_an_error() {
    let cache = Cache::holding(b"a file");
    let server = Server::good();
    let fetch = |path| fetcher().fetch(&Request::new(path).source(server.source()));
    for path in ["".into(), cache.folder()] {
        assert_eq!(fetch(path).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    assert_fails(fetch(cache.file().join("below")), ErrorKind::Io, &[]);
    assert!(server.asked().is_empty());
}

#[test]
fn progress_rises_and_finishes_once_even_on_failure() {
    for (server, end) in [(Server::good(), SIZE), (Server::new(|_| Answer::new(200, &DATA).halved()), HALF)] {
        let reports = Arc::new(Mutex::new(Vec::new()));
        let sink = reports.clone();
        let fetcher =
            fetcher().retries(0).on_progress(move |report| sink.lock().unwrap().push(report.clone()));
        assert_eq!(fetcher.fetch(&Cache::new().request(server.source())).is_ok(), end == SIZE);

        let reports = reports.lock().unwrap();
        let (last, earlier) = reports.split_last().unwrap();
        assert_eq!((earlier[0].done, last.done, last.finished), (0, end as u64, true));
        assert!(reports.is_sorted_by_key(|report| report.done));
        assert!(reports.iter().all(|report| report.name == NAME && report.total == Some(SIZE as u64)));
        assert!(earlier.iter().all(|report| !report.finished));
    }
}

#[test]
fn processes_and_threads_share_one_download() {
    // Many round trips keep the first downloader busy while the others arrive.
    let server = Server::new(|asked| Answer::range(&DATA, asked.offset(), asked.offset() + SIZE / 20));
    let whole = Server::good();
    let cache = Cache::new();
    let mut processes = Vec::new();
    thread::scope(|scope| {
        let (started, has_started) = std::sync::mpsc::channel();
        let first = fetcher().on_progress(move |_| _ = started.send(()));
        let cache = &cache;
        let server = &server;
        let whole = &whole;
        scope.spawn(move || first.fetch(&cache.request(server.source())).unwrap());
        has_started.recv().unwrap();
        for _ in 0..3 {
            processes.push(Process::start(cache, &whole.url(), &[]));
            scope.spawn(|| fetcher().fetch(&cache.request(whole.source())).unwrap());
        }
    });
    for process in processes {
        process.finish().unwrap();
    }
    cache.assert_holds_only(&DATA);
    assert_eq!((server.asked().len(), whole.asked().len()), (20, 0));
}

#[test]
fn a_call_from_inside_a_runtime_works() {
    let cache = Cache::new();
    let server = Server::good();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async { fetcher().fetch(&cache.request(server.source())) }).unwrap();
    cache.assert_holds_only(&DATA);
}

#[cfg(not(feature = "s3"))]
#[test]
fn s3_without_its_feature_says_so() {
    let outcome = fetcher().fetch(&Cache::new().request("s3://bucket/key".parse().unwrap()));
    assert_fails(outcome, ErrorKind::Unsupported, &["s3://bucket/key", "feature `s3`"]);
}
