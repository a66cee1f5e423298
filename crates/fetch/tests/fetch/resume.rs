//! Going on from a broken download, and knowing when not to.

use std::fs;
use std::time::Duration;

use fatwood_fetch::{Check, ErrorKind};

use crate::support::child::{self, Process};
use crate::support::server::{Answer, Asked, Server};
use crate::support::{Cache, DATA, HALF, OTHER, SIZE, assert_fails, fetcher};

/// Sends half of [`DATA`] with the tag `"1"`, and answers later requests with `then`.
fn breaks_once(then: fn(&Asked) -> Answer) -> Server {
    Server::new(move |asked| match asked.number {
        0 => Answer::new(200, &DATA).header("ETag", "\"1\"").halved(),
        _ => then(asked),
    })
}

#[test]
fn the_validator_goes_back_in_if_range() {
    for (name, value) in [("ETag", "\"1\""), ("Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT")] {
        let server = Server::new(move |asked| {
            let answer = Answer::file(asked, &DATA).header(name, value);
            if asked.number == 0 { answer.halved() } else { answer }
        });
        let cache = Cache::new();
        fetcher().fetch(&cache.request(server.source()).check(Check::none())).unwrap();
        cache.assert_holds_only(&DATA);
        assert_eq!(server.offsets(), [0, HALF]);
        assert_eq!(server.asked()[1].header("if-range"), Some(value));
    }
}

#[test]
fn with_no_strong_validator_only_a_check_makes_resuming_safe() {
    for (checked, offsets) in [(true, [0, HALF]), (false, [0, 0])] {
        let server = Server::new(|asked| {
            let answer = Answer::file(asked, &DATA).header("ETag", "W/\"1\"");
            if asked.number == 0 { answer.halved() } else { answer }
        });
        let cache = Cache::new();
        let request = cache.request(server.source());
        fetcher().fetch(&if checked { request } else { request.check(Check::none()) }).unwrap();
        cache.assert_holds_only(&DATA);
        assert_eq!(server.offsets(), offsets);
        assert_eq!(server.asked()[1].header("if-range"), None);
    }
}

#[test]
fn a_reply_that_does_not_continue_the_file_is_never_appended() {
    type Case<'a> = (&'a str, fn(&Asked) -> Answer, &'a [u8]);
    let cases: [Case; 6] = [
        ("ignores Range", |_| Answer::new(200, &DATA), &DATA),
        ("changed", |_| Answer::new(200, &OTHER).header("ETag", "\"2\""), &OTHER),
        ("changed, ignores If-Range", |asked| Answer::file(asked, &OTHER).header("ETag", "\"2\""), &OTHER),
        ("shrank a little", |asked| Answer::file(asked, &OTHER[..SIZE - 1]), &OTHER[..SIZE - 1]),
        ("shrank a lot", |asked| Answer::file(asked, &OTHER[..10]), &OTHER[..10]),
        ("sends another range", |asked| Answer::range(&DATA, asked.offset() / 2, SIZE), &DATA),
    ];
    for (case, then, content) in cases {
        let cache = Cache::new();
        let server = breaks_once(then);
        fetcher().fetch(&cache.request(server.source()).check(Check::none())).expect(case);
        assert!(fs::read(cache.file()).unwrap() == content, "a server that {case}");
        assert_eq!(server.offsets()[1], HALF, "{case}");
    }
}

#[test]
fn a_server_that_always_hangs_up_half_way_is_given_up_on_and_the_next_run_finishes() {
    const ATTEMPTS: usize = 22; // 19 that each halve what is missing, down to one byte, and 3 in vain
    let server = Server::new(|asked| {
        let answer = Answer::file(asked, &DATA);
        if asked.number < ATTEMPTS { answer.halved() } else { answer }
    });
    let cache = Cache::new();
    let outcome = fetcher().fetch(&cache.request(server.source()));
    assert_fails(
        outcome,
        ErrorKind::Unavailable,
        &["cut off at 299999 of 300000 bytes", "after 22 attempts"],
    );
    assert_eq!(cache.names(), [".data.bin.origin", ".data.bin.part"]);

    fetcher().fetch(&cache.request(server.source())).unwrap();
    cache.assert_holds_only(&DATA);
    assert_eq!(server.offsets().last(), Some(&(SIZE - 1)));
}

#[test]
fn a_stalled_download_resumes() {
    let server = Server::new(|asked| {
        if asked.offset() == 0 { Answer::new(200, &DATA).stalled() } else { Answer::file(asked, &DATA) }
    });
    let cache = Cache::new();
    let fetcher = fetcher().retries(50).stall_timeout(Duration::from_millis(200));
    fetcher.fetch(&cache.request(server.source())).unwrap();
    cache.assert_holds_only(&DATA);
}

#[test]
fn a_killed_process_leaves_no_lock_and_the_next_goes_on() {
    let server = Server::new(|asked| {
        if asked.offset() == 0 { Answer::new(200, &DATA).stalled() } else { Answer::file(asked, &DATA) }
    });
    let cache = Cache::new();
    let first = Process::start(&cache, &server.url(), &[]);
    let half_is_there = (0..6000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        cache.folder().join(".data.bin.part").metadata().is_ok_and(|part| part.len() == HALF as u64)
    });
    first.kill();
    assert!(half_is_there && !cache.file().exists());

    child::fetch(&cache, &server.url(), &[]).unwrap();
    cache.assert_holds_only(&DATA);
    assert_eq!(server.offsets(), [0, HALF]);
}

#[test]
fn damaged_leftovers_do_not_spoil_the_next_run() {
    for (leftover, content, offsets) in [
        (".data.bin.part", &OTHER[..HALF], &[0, HALF, 0][..]),
        (".data.bin.part", &OTHER[..], &[0, SIZE, 0]),
        (".data.bin.origin", b"cut", &[0, 0]),
    ] {
        let cache = Cache::new();
        let server = breaks_once(|asked| Answer::file(asked, &DATA));
        let fetch = || fetcher().retries(0).fetch(&cache.request(server.source()));
        fetch().unwrap_err();
        fs::write(cache.folder().join(leftover), content).unwrap();
        fetch().unwrap();
        cache.assert_holds_only(&DATA);
        assert_eq!(server.offsets(), offsets);
    }
}

#[test]
fn leftovers_belong_to_their_source() {
    let broken = Server::new(|_| Answer::new(200, &OTHER).halved());
    let other = Server::good();
    let cache = Cache::new();
    fetcher().fetch(&cache.request(broken.source()).source(other.source())).unwrap();
    cache.assert_holds_only(&DATA);
    assert_eq!(other.offsets(), [0]);
}

#[test]
fn leftovers_survive_an_earlier_source_that_is_down() {
    let down = Server::new(|_| Answer::new(503, b""));
    let server = breaks_once(|asked| Answer::file(asked, &DATA));
    let cache = Cache::new();
    let fetch = || fetcher().retries(0).fetch(&cache.request(down.source()).source(server.source()));
    fetch().unwrap_err();
    fetch().unwrap();
    assert_eq!(server.offsets(), [0, HALF]);
}
