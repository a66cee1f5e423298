//! The token, and the limits on what a client may cost.

use std::io::Write;

use fatwood::serve::{ErrorKind, Token};

use super::client::head;
use super::*;

#[test]
fn a_token_guards_all_but_the_page_and_the_probes() {
    let folder = tempfile::tempdir().unwrap();
    let read = |bytes: &[u8]| {
        std::fs::write(folder.path().join("token"), bytes).unwrap();
        Token::from_file(folder.path().join("token"))
    };
    for (bytes, says) in [(&b" \n"[..], "empty"), (b"one\ntwo", "one word"), ("sé".as_bytes(), "ASCII")] {
        assert!(read(bytes).unwrap_err().to_string().contains(says));
    }
    for saved in [&b"s3=\n"[..], b"\xef\xbb\xbfs3=\r\n", b"\xff\xfes\x003\0=\0\r\0\n\0"] {
        let builder = Service::builder(colour_meter(1).0).token(read(saved).unwrap());
        assert!(!format!("{builder:?}").contains("s3="));
        let (_server, address) = listen(builder);
        for line in [
            "POST /predict",
            "POST /embed",
            "GET /metrics",
            "GET /v2",
            "GET /v2/models/model",
            "POST /v2/models/model/versions/1/infer",
        ] {
            for header in [
                "accept: */*",
                "authorization: Bearer s3",
                "authorization: Bearer s3==",
                "authorization: Basic s3=",
            ] {
                let reply = ask(address, &format!("{line}\n{header}"), b"x");
                reply.assert_refused(401, "token");
                assert_eq!(reply.header("www-authenticate"), Some("Bearer"));
            }
        }
        for path in ["/", "/v2/health/live", "/v2/health/ready", "/v2/models/model/ready"] {
            assert_eq!(ask(address, &format!("GET {path}"), b"").status, 200, "{path}");
        }
        assert_eq!(
            colour(&ask(address, "POST /predict\nauthorization: bearer s3=", &flat([1, 2, 3], 2))),
            [1, 2, 3]
        );
    }
}

#[test]
fn too_many_bytes_or_pixels_get_413() {
    let (_server, address) = listen(Service::builder(colour_meter(1).0).max_bytes(1000).max_pixels(100));
    let mut client = Client::new(address);
    client.request("POST /predict", &flat([1, 2, 3], 11)).reply().unwrap().assert_refused(413, "11x11");
    client.request("POST /predict", &[0; 1000]).reply().unwrap().assert_refused(400, "not a JPEG");
    assert_eq!(colour(&client.request("POST /predict", &flat([1, 2, 3], 10)).reply().unwrap()), [1, 2, 3]);

    // From the header alone, and also for a client that sends everything before it reads.
    let reply = client.send(head("POST /predict\nexpect: 100-continue", 1 << 40)).reply().unwrap();
    reply.assert_refused(413, "1000 bytes");
    assert_eq!(reply.header("connection"), Some("close"));
    ask(address, "POST /predict", &vec![0; 16 << 20]).assert_refused(413, "1000 bytes");

    let chunks = format!("258\r\n{}\r\n", "x".repeat(0x258)).repeat(2);
    let chunked = format!("POST /embed HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n{chunks}");
    Client::new(address).send(chunked).reply().unwrap().assert_refused(413, "1000 bytes");
    let mut bomb = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
    bomb.write_all(&[0; 100_000]).unwrap();
    let compressed = "POST /v2/models/model/infer\ncontent-encoding: deflate";
    ask(address, compressed, &bomb.finish().unwrap()).assert_refused(413, "1000 bytes");
    assert_eq!(ask(address, &format!("GET /\nlong: {}", "x".repeat(66_000)), b"").status, 431);
}

#[test]
fn a_full_queue_gets_503_and_stalled_clients_take_no_place_in_it() {
    let (model, gate) = colour_meter(1);
    let (_server, address) = listen(Service::builder(model).max_queue(3));
    let mut stalled: Vec<_> = (0..5).map(|_| Client::new(address)).collect();
    stalled.iter_mut().for_each(|client| _ = client.send(head("POST /predict", 50 << 20)).send("x"));
    let held = gate.lock.lock().unwrap();
    let png = flat([1, 2, 3], 2);
    let waiting: Vec<_> = (0..3).map(|_| enqueue(address, "POST /predict", &png)).collect();
    let mut late = Client::new(address);
    let reply = late.request("POST /predict", &png).reply().unwrap();
    reply.assert_refused(503, "queue of 3");
    assert_eq!(reply.header("retry-after"), Some("1"));
    assert_eq!(metric(address, "queued_requests"), 3.0);
    assert_eq!(ask(address, "GET /v2/health/ready", b"").status, 200);

    // Clients that leave give their places back.
    drop((waiting, held));
    wait_until(|| metric(address, "queued_requests") == 0.0);
    assert_eq!(colour(&late.request("POST /predict", &png).reply().unwrap()), [1, 2, 3]);
}

#[test]
fn a_slow_client_gets_408() {
    // The answer repeats the identifier, and is more than the sockets hold.
    let request = protocol::request(&[[0.0; 3]], false).replace("own", &"x".repeat(16 << 20));
    let request = head(protocol::INFER, request.len()) + &request;
    let (server, address) = listen(Service::builder(colour_meter(1).0).timeout(Duration::from_secs(2)));
    let mut clients = [(); 4].map(|()| Client::new(address));
    let [in_headers, in_body, silent, deaf] = &mut clients;
    in_headers.send("POST /predict HTTP/1.1\r\nhost:");
    in_body.send(head("POST /predict", 10)).send("12345");
    deaf.send(request);
    in_headers.reply().unwrap().assert_refused(408, "headers did not arrive");
    in_body.reply().unwrap().assert_refused(408, "body did not arrive");
    assert!(silent.reply().is_err());
    // None of them can keep the server from stopping.
    server.stop();
}

#[test]
fn a_service_that_cannot_work_does_not_start() {
    let builder = || Service::builder(colour_meter(1).0);
    let wrong = [
        builder().name("a/b"),
        builder().name(""),
        builder().max_queue(0),
        builder().max_batch(0),
        builder().max_bytes(usize::MAX),
        builder().timeout(Duration::MAX),
    ];
    for builder in wrong {
        assert_eq!(builder.build().unwrap_err().kind(), ErrorKind::Settings);
    }
    let mut broken = Classifier::open(crate::fixture("basic")).unwrap();
    fatwood::trainer::Model::memory_mut(broken.network_mut().unwrap()).weights_mut().fill(f32::NAN);
    assert_eq!(Service::builder(broken).build().unwrap_err().kind(), ErrorKind::Model);

    let (_server, address) = listen(builder());
    let error = builder().build().unwrap().listen(address).unwrap_err();
    assert!(error.kind() == ErrorKind::Io && error.to_string().contains(&address.to_string()), "{error}");
}
