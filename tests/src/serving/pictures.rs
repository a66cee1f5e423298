//! `/predict` and `/embed`, their batches, and the ways to run a service.

use std::io::Write;
use std::net::TcpStream;

use fatwood::models::{AnswerOptions, Embedder};
use fatwood::serve::axum::{self, Router, routing::get};
use serde_json::json;

use super::*;
use crate::classifier::picture;
use crate::{assert_close, fixture, floats};

const FORM: &str = "POST /predict\ncontent-type: multipart/form-data; boundary=EDGE";

/// Of fields with these parameters and bytes.
fn form(fields: &[(&str, &[u8])]) -> Vec<u8> {
    let part = |(parameters, bytes): &(&str, &[u8])| {
        [format!("--EDGE\r\nContent-Disposition: form-data; {parameters}\r\n\r\n").as_bytes(), bytes, b"\r\n"]
            .concat()
    };
    fields.iter().flat_map(part).chain(*b"--EDGE--\r\n").collect()
}

#[test]
fn pictures_get_the_librarys_answers() {
    let frame = picture(35, 46);
    let png = frame.encode(Format::Png).unwrap();
    let native = Classifier::open(fixture("basic")).unwrap();
    let mut models = vec![native.clone(), native.clone().with_problem(Problem::MultiLabel).unwrap()];
    let folder = tempfile::tempdir().unwrap();
    if cfg!(feature = "onnx") {
        native.export(folder.path().join("model.onnx")).unwrap();
        models.push(Classifier::open(folder.path().join("model.onnx")).unwrap());
    }
    for model in models {
        let (_server, address) = serve(model.clone());
        let prediction = model.label_frame(&frame).unwrap();
        let line = |input, options: &AnswerOptions| {
            serde_json::to_string(&model.answer(input, &prediction, options)).unwrap()
        };
        let mut options = AnswerOptions::default();
        assert_eq!(ask(address, "POST /predict", &png).text(), line("-", &options));
        let fields = [("name=\"note\"", &b"BMW"[..]), ("name=\"photo\"; filename=\"é <b>.png\"", &png)];
        assert_eq!(ask(address, FORM, &form(&fields)).text(), line("é <b>.png", &options));
        assert_eq!(ask(address, FORM, &form(&[("name=\"photo\"", &png)])).text(), line("-", &options));
        options.top = 2.try_into().ok();
        options.threshold = Some(0.9);
        assert_eq!(ask(address, "POST /predict?top=2&threshold=0.9", &png).text(), line("-", &options));

        let features = Embedder::new(model).unwrap().embed_frame(&frame).unwrap().to_vec();
        assert_close(
            &floats(&ask(address, "POST /embed", &png).json()["features"]),
            &features,
            1e-6,
            0.0,
            "features",
        );
    }
}

#[test]
fn a_backbone_gives_only_features() {
    let (_server, address) = serve(Classifier::open(fixture("dinov2-backbone")).unwrap());
    ask(address, "POST /predict", &flat([1, 2, 3], 9)).assert_refused(404, "backbone");
    assert_eq!(floats(&ask(address, "POST /embed", &flat([1, 2, 3], 9)).json()["features"]).len(), 12);
}

#[test]
fn a_bad_request_names_its_fault() {
    let (_server, address) = serve(Classifier::open(fixture("basic")).unwrap());
    let png = flat([1, 2, 3], 9);
    let file = ("name=\"file\"; filename=\"a.png\"", &png[..]);
    let path = fixture("../../docs/report.png").display().to_string();
    let cases = [
        ("POST /predict", Vec::new(), 400, "no body"),
        ("POST /predict", path.into(), 400, "not a JPEG"),
        ("POST /embed", png[..png.len() / 2].into(), 400, "cut off"),
        ("POST /predict", b"\xff\x0a".into(), 415, "JPEG XL"),
        ("POST /predict?top=0", png.clone(), 400, "top"),
        ("POST /predict?threshold=80", png.clone(), 400, "from 0 to 1"),
        ("POST /predict?url=a.png", png.clone(), 400, "unknown field `url`"),
        ("POST /predict\ncontent-encoding: br", png.clone(), 415, "Content-Encoding"),
        ("POST /predict\ncontent-encoding: gzip", png.clone(), 400, "inflated"),
        ("POST /predict\ncontent-type: multipart/form-data", png.clone(), 400, "boundary"),
        (FORM, form(&[file, file]), 400, "several files"),
        (FORM, form(&[("name=\"file\"", b"cat.jpg")]), 400, "no file"),
        (FORM, form(&[("name=\"a\"", &b""[..]); 65]), 413, "64 fields"),
        (FORM, form(&[file])[..100].into(), 400, "damaged"),
        ("GET /predict", Vec::new(), 405, "GET"),
        ("GET /../Cargo.toml", Vec::new(), 404, "no such route"),
    ];
    for (line, body, status, says) in cases {
        ask(address, line, &body).assert_refused(status, says);
    }
    assert_eq!(metric(address, r#"requests_total{route="embed",status="400"}"#), 1.0);

    for (line, body) in [("POST /predict", png.clone()), (FORM, form(&[file]))] {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        gzip.write_all(&body).unwrap();
        let inflated = ask(address, &format!("{line}\ncontent-encoding: gzip"), &gzip.finish().unwrap());
        assert_eq!(inflated.json(), ask(address, line, &body).json());
    }
}

#[test]
fn waiting_requests_share_a_batch_and_a_bad_one_fails_alone() {
    for (third, batches) in
        [(3, &[1, 4, 2, 1][..]), (PANICS, &[1, 4, 1, 1, 1, 1, 2, 1]), (NOT_FINITE, &[1, 4, 1, 1, 1, 1, 2, 1])]
    {
        let (model, gate) = colour_meter(1);
        let (_server, address) = serve(model);
        gate.batches.lock().unwrap().clear();
        let held = gate.lock.lock().unwrap();
        let send = |&red: &u8| {
            let client = enqueue(address, "POST /predict", &flat([red, 7, 9], 3));
            // The first does not wait for company.
            wait_until(|| gate.batches() == [1]);
            client
        };
        let reds = [1, 2, third, 4, 5, 6, 7, 8];
        let clients: Vec<_> = reds.iter().map(send).collect();
        drop(held);
        for (mut client, red) in clients.into_iter().zip(reds) {
            let reply = client.reply().unwrap();
            match red {
                PANICS => reply.assert_refused(500, "panicked"),
                NOT_FINITE => reply.assert_refused(500, "not finite"),
                _ => assert_eq!(colour(&reply), [red, 7, 9]),
            }
        }
        assert_eq!(gate.batches(), batches);
    }
}

#[test]
fn a_stop_finishes_what_was_accepted() {
    let (model, gate) = colour_meter(2);
    let (server, address) = serve(model);
    let held = gate.lock.lock().unwrap();
    let png = flat([9, 9, 9], 3);
    let mut idle = Client::new(address);
    let mut uploading = Client::new(address);
    let expects = client::head("POST /predict\nexpect: 100-continue", png.len());
    assert_eq!(uploading.send(expects).reply().unwrap().status, 100);
    let waiting: Vec<_> =
        (0..5).map(|red| enqueue(address, "POST /predict", &flat([red, 0, 0], 3))).collect();

    let stopping = thread::spawn(|| server.stop());
    assert!(idle.reply().is_err());
    wait_until(|| TcpStream::connect(address).is_err());
    assert!(!stopping.is_finished());
    drop((idle, held));
    for (red, mut client) in (0..).zip(waiting) {
        assert_eq!(colour(&client.reply().unwrap()), [red, 0, 0]);
    }
    assert_eq!(colour(&uploading.send(png).reply().unwrap()), [9, 9, 9]);
    drop(uploading);
    stopping.join().unwrap();
}

#[test]
fn the_routes_mount_in_another_application() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let address = runtime.block_on(async {
        let service = Service::builder(colour_meter(2).0).build().unwrap();
        // The blocking calls work inside a runtime too.
        service.listen("127.0.0.1:0").unwrap().stop();
        let app = Router::new().route("/", get(async || "mine")).nest("/{shop}/vision", service.router());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, app).into_future());
        address
    });
    assert_eq!(ask(address, "GET /", b"").text(), "mine");
    assert_eq!(colour(&ask(address, "POST /a/vision/predict", &flat([4, 5, 6], 3))), [4, 5, 6]);
    assert_eq!(
        ask(address, "GET /a/vision/v2/models/model/ready", b"").json(),
        json!({"name": "model", "ready": true})
    );
}
