//! Statuses, timeouts, redirects, limits, and falling back between sources.

use std::time::Duration;

use fatwood_fetch::{Check, ErrorKind, Source};

use crate::support::server::{Answer, Server};
use crate::support::{Cache, DATA, HALF, SIZE, assert_fails, fetcher};

#[test]
fn only_passing_troubles_are_retried() {
    for (status, kind, attempts) in [
        (204, ErrorKind::Unavailable, 1),
        (400, ErrorKind::Unavailable, 1),
        (403, ErrorKind::Denied, 1),
        (404, ErrorKind::NotFound, 1),
        (429, ErrorKind::Unavailable, 3),
        (500, ErrorKind::Unavailable, 3),
        (503, ErrorKind::Unavailable, 3),
    ] {
        let cache = Cache::new();
        let server = Server::new(move |_| Answer::new(status, b""));
        assert_fails(fetcher().fetch(&cache.request(server.source())), kind, &[&format!("HTTP {status}")]);
        assert_eq!(server.asked().len(), attempts, "{status}");
        assert!(cache.names().is_empty());
    }
}

#[test]
fn a_server_that_recovers_is_used() {
    let server = Server::new(|asked| Answer::new(if asked.number < 2 { 502 } else { 200 }, &DATA));
    let cache = Cache::new();
    fetcher().fetch(&cache.request(server.source())).unwrap();
    cache.assert_holds_only(&DATA);
}

#[test]
fn sources_are_tried_in_order_and_each_failure_is_listed() {
    let missing = Server::new(|_| Answer::new(404, b""));
    let portal = Server::new(|_| Answer::new(200, b"\n<!DOCTYPE HTML><title>Sign in</title>"));
    let cache = Cache::new();
    let request = cache.request(missing.source()).source(portal.source());
    let lines = format!(
        "\n  {}: HTTP 404 Not Found\n  {}: wrong content: it is a web page",
        missing.url(),
        portal.url()
    );
    assert_fails(fetcher().fetch(&request), ErrorKind::Unavailable, &[&lines]);
    assert!(cache.names().is_empty());

    let spare = Server::good();
    let good = Server::good();
    fetcher().fetch(&request.source(good.source()).source(spare.source())).unwrap();
    cache.assert_holds_only(&DATA);
    assert!(spare.asked().is_empty());
}

#[test]
fn silence_times_out() {
    for server in [Server::new(|_| Answer::silence()), Server::new(|_| Answer::new(200, &DATA).stalled())] {
        let fetcher = fetcher().retries(0).stall_timeout(Duration::from_millis(200));
        let outcome = fetcher.fetch(&Cache::new().request(server.source()));
        assert_fails(outcome, ErrorKind::Unavailable, &["timed out: no data for 200ms"]);
    }
}

#[test]
fn a_handshake_that_never_ends_times_out() {
    // The system completes the TCP handshake, and then nobody answers the TLS one.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let source = format!("https://{}/a", listener.local_addr().unwrap()).parse().unwrap();
    let fetcher = fetcher().retries(0).connect_timeout(Duration::from_millis(100));
    assert_fails(
        fetcher.fetch(&Cache::new().request(source)),
        ErrorKind::Unavailable,
        &["no connection within"],
    );
}

#[test]
fn timeouts_may_be_endless() {
    let cache = Cache::new();
    let fetcher = fetcher().connect_timeout(Duration::MAX).stall_timeout(Duration::MAX);
    fetcher.fetch(&cache.request(Server::good().source())).unwrap();
    cache.assert_holds_only(&DATA);
}

#[test]
fn the_size_limit_holds_whether_or_not_a_size_is_announced() {
    for server in [Server::good(), Server::new(|_| Answer::bare(200, &DATA))] {
        let cache = Cache::new();
        let fetch = |limit: usize| fetcher().fetch(&cache.request(server.source()).max_bytes(limit as u64));
        assert_fails(fetch(SIZE - 1), ErrorKind::TooLarge, &["limit of 299999"]);
        assert!(cache.names().is_empty());
        fetch(SIZE).unwrap();
        assert_eq!(server.asked().len(), 2);
    }
}

#[test]
fn a_cut_off_file_is_refused_even_with_no_check() {
    let chunks = [format!("{HALF:x}\r\n").as_bytes(), &DATA[..HALF], b"\r\n"].concat();
    for server in [
        Server::new(|_| Answer::new(200, &DATA).halved()),
        Server::new(move |_| Answer::bare(200, &chunks).header("Transfer-Encoding", "chunked")),
    ] {
        let cache = Cache::new();
        let outcome = fetcher().fetch(&cache.request(server.source()).check(Check::none()));
        assert_fails(outcome, ErrorKind::Unavailable, &["cut off at", "after 3 attempts"]);
        assert!(cache.names().is_empty());
    }
}

#[test]
fn a_gzip_encoded_body_is_stored_as_sent() {
    let cache = Cache::new();
    let server = Server::new(|_| Answer::new(200, &DATA).header("Content-Encoding", "gzip"));
    fetcher().fetch(&cache.request(server.source())).unwrap();
    cache.assert_holds_only(&DATA);
}

#[test]
fn secrets_reach_only_their_own_host() {
    let cache = Cache::new();
    let store = Server::good();
    let target = store.url();
    let front = Server::new(move |_| Answer::new(302, b"").header("Location", &target));
    let source = format!("http://me:secret@{}/a?token=secret", front.address).parse().unwrap();
    fetcher().fetch(&cache.request(source)).unwrap();

    assert_eq!(front.asked()[0].header("authorization"), Some("Basic bWU6c2VjcmV0"));
    assert_eq!(front.asked()[0].target, "/a?token=secret");
    let passed_on = &store.asked()[0];
    assert_eq!((passed_on.header("authorization"), passed_on.header("referer")), (None, None));
}

#[test]
fn credentials_follow_redirects_within_their_origin_and_no_further() {
    let store = Server::new(|asked| match &*asked.target {
        "/data.bin" => Answer::new(302, b"").header("Location", "/again"),
        _ => Answer::new(200, &DATA),
    });
    for (user, sent) in [("", "Bearer secret"), ("me:secret@", "Basic bWU6c2VjcmV0")] {
        let target = store.url();
        let front = Server::new(move |asked| match asked.number {
            0 => Answer::new(301, b"")
                .header("Location", &format!("http://{}/b", asked.header("host").unwrap())),
            _ => Answer::new(302, b"").header("Location", &target),
        });
        let source: Source = format!("http://{user}{}/a", front.address).parse().unwrap();
        let cache = Cache::new();
        let request = cache.request(source.bearer("secret").unwrap());
        fetcher().fetch(&request).unwrap();

        let at_home = front.asked();
        assert_eq!(
            Vec::from_iter(at_home.iter().map(|asked| asked.header("authorization"))),
            [Some(sent); 2]
        );
        assert!(!format!("{request:?}").contains("secret"));
    }
    assert_eq!(Vec::from_iter(store.asked().iter().map(|asked| asked.header("authorization"))), [None; 4]);
}

#[test]
fn head_retries_and_reports_a_redirect_without_following_it() {
    let server = Server::new(|asked| match asked.number {
        0 => Answer::new(503, b""),
        _ => Answer::new(302, b"").header("Location", "/b").header("X-Commit", "abc"),
    });
    let head = fetcher().head(&server.source()).unwrap();
    assert_eq!((head.status(), head.header("x-commit"), server.asked().len()), (302, Some("abc"), 2));
    assert_eq!(head.redirect().unwrap().to_string(), format!("{}/b", server.origin()));
    assert_eq!(fetcher().head(&Source::folder("data")).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn a_web_page_is_known_by_its_start_or_its_type() {
    for server in [
        Server::new(|_| Answer::new(200, "\u{feff} <HTML lang=en>".as_bytes())),
        Server::new(|_| {
            Answer::new(200, b"Please sign in").header("Content-Type", "text/html; charset=utf-8")
        }),
    ] {
        let cache = Cache::new();
        let outcome = fetcher().fetch(&cache.request(server.source()).check(Check::not_web_page()));
        assert_fails(outcome, ErrorKind::CheckFailed, &["web page"]);
        assert!(cache.names().is_empty());
    }
    // A hash knows better than a header.
    let cache = Cache::new();
    let server = Server::new(|_| Answer::new(200, &DATA).header("Content-Type", "text/html"));
    fetcher().fetch(&cache.request(server.source())).unwrap();
    cache.assert_holds_only(&DATA);
}

#[test]
fn a_refresh_replaces_the_cached_file_only_if_it_succeeds() {
    let server = Server::new(|asked| Answer::new(if asked.number == 0 { 404 } else { 200 }, &DATA));
    let cache = Cache::holding(b"old");
    let request = cache.request(server.source()).check(Check::none()).refresh(true);
    assert_eq!(
        fetcher().fetch(&request).unwrap_err().reason(),
        format!("{}: HTTP 404 Not Found", server.url())
    );
    cache.assert_holds_only(b"old");
    fetcher().fetch(&request).unwrap();
    cache.assert_holds_only(&DATA);
}

#[test]
fn secrets_stay_out_of_messages_and_files() {
    let scripts: [(fn(&_) -> _, _); 4] = [
        (|_| Answer::new(401, b""), "HTTP 401"),
        (|_| Answer::new(200, &DATA).halved(), "cut off"),
        (|_| Answer::new(302, b"").header("Location", "/a?token=secret"), "redirect"),
        (|_| Answer::new(302, b"").header("Location", "ftp://me:secret@127.0.0.1/a?secret"), "scheme"),
    ];
    for (script, says) in scripts {
        let cache = Cache::new();
        let server = Server::new(script);
        let request =
            cache.request(format!("http://me:secret@{}/a?token=secret", server.address).parse().unwrap());
        let error = fetcher().fetch(&request).unwrap_err();
        let origin = std::fs::read_to_string(cache.folder().join(".data.bin.origin")).unwrap_or_default();
        let shown = format!("{error} {error:?} {request:?} {origin}");
        assert!(shown.contains(says) && !shown.contains("secret"), "{shown}");
    }
}

#[test]
fn an_empty_file_is_neither_cached_nor_taken_from_the_cache() {
    let cache = Cache::new();
    let get = |server: Server| fetcher().fetch(&cache.request(server.source()).check(Check::not_web_page()));
    for server in [Server::new(|_| Answer::new(200, b"")), Server::new(|_| Answer::bare(200, b""))] {
        assert_fails(get(server), ErrorKind::CheckFailed, &["it is empty"]);
        assert!(cache.names().is_empty());
    }
    std::fs::write(cache.file(), "").unwrap();
    get(Server::good()).unwrap();
    cache.assert_holds_only(&DATA);
}

#[test]
fn a_rate_limit_is_waited_out_unless_that_is_long_and_another_source_is_left() {
    let limited = |seconds: u32| {
        Server::new(move |asked| match asked.number {
            0 => Answer::new(429, b"")
                .header("RateLimit", &format!("\"resolvers\";r=0;t={seconds}"))
                .header("X-Error-Message", "Slow\tdown"),
            _ => Answer::new(200, &DATA),
        })
    };
    let start = std::time::Instant::now();
    fetcher().fetch(&Cache::new().request(limited(1).source())).unwrap();
    assert!(start.elapsed().as_secs() >= 2);

    let first = limited(200);
    fetcher().fetch(&Cache::new().request(first.source()).source(Server::good().source())).unwrap();
    assert_eq!(first.asked().len(), 1);

    let outcome = fetcher().fetch(&Cache::new().request(limited(3599).source()));
    assert_eq!(outcome.as_ref().unwrap_err().status(), Some(429));
    assert_fails(outcome, ErrorKind::Unavailable, &["Slow down", "wait 3600s"]);
}

#[test]
fn a_token_follows_a_redirect_to_a_trusted_origin_and_no_further() {
    let to = |next: &Server| {
        let url = next.url();
        Server::new(move |_| Answer::new(302, b"").header("Location", &url))
    };
    let storage = Server::good();
    let trusted = to(&storage);
    let source = to(&trusted).source().bearer("secret").unwrap().trust(&trusted.source());
    fetcher().fetch(&Cache::new().request(source)).unwrap();
    assert_eq!(trusted.asked()[0].header("authorization"), Some("Bearer secret"));
    assert_eq!(storage.asked()[0].header("authorization"), None);
}
