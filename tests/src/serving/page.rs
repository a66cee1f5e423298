//! The page, in the Chromium that is on the PATH. The test speaks the DevTools protocol to it, over pipes.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use fatwood::models::Detector;
use serde_json::{Value, json};

use super::*;
use crate::classifier::picture;
use crate::fixture;

/// Chromium reads commands from descriptor 3 and answers on 4. As root it starts only without its sandbox.
const START: &str = r#"[ "$(id -u)" = 0 ] && set -- --no-sandbox "$@"
    exec "$(command -v chromium || command -v chromium-browser)" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --remote-debugging-pipe";
/// It can look up no host, and so reaches only the test's server.
const NO_HOSTS: &str = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";

struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    session: Value,
    sent: u64,
    events: Vec<Value>,
}

impl Browser {
    fn start(profile: &Path) -> Self {
        let mut command = Command::new("sh");
        command.args(["-c", START, "sh", NO_HOSTS]).args(FLAGS.split_whitespace());
        command.arg(format!("--user-data-dir={}", profile.display())).env("XDG_CONFIG_HOME", profile);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self { child, answers, session: Value::Null, sent: 0, events: Vec::new() };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached =
            browser.call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}));
        browser.session = attached["sessionId"].clone();
        browser.call("Network.enable", json!({}));
        browser.call("Runtime.enable", json!({}));
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut message = json!({"id": self.sent, "method": method, "params": params});
        if self.session.is_string() {
            message["sessionId"] = self.session.clone();
        }
        // If it has ended, the next read says so.
        _ = self.child.stdin.as_ref().unwrap().write_all(format!("{message}\0").as_bytes());
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "chromium is not on the PATH, or has ended");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.sent {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    fn evaluate(&mut self, expression: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}))["result"]["value"].take()
    }

    #[track_caller]
    fn wait_for(&mut self, text: &str) {
        wait_until(|| {
            self.evaluate("document.body?.innerText").as_str().is_some_and(|shown| shown.contains(text))
        });
    }

    fn drop_file(&mut self, file: &Path) {
        // Input is lost on a page that is not drawn yet.
        let drawn = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))";
        self.call("Runtime.evaluate", json!({"expression": drawn, "awaitPromise": true}));
        let data = json!({"items": [], "files": [file], "dragOperationsMask": 1});
        for kind in ["dragEnter", "dragOver", "drop"] {
            self.call("Input.dispatchDragEvent", json!({"type": kind, "x": 300, "y": 120, "data": data}));
        }
    }

    fn choose_file(&mut self, file: &Path) {
        let input =
            self.call("Runtime.evaluate", json!({"expression": "document.querySelector('[type=file]')"}));
        self.call("DOM.setFileInputFiles", json!({"objectId": input["result"]["objectId"], "files": [file]}));
    }

    fn events(&self, method: &str) -> impl Iterator<Item = &Value> {
        self.events.iter().filter(move |event| event["method"] == method).map(|event| &event["params"])
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It closes when its pipe does, which waiting sees to.
        _ = self.child.wait();
    }
}

#[test]
fn the_page_shows_a_dropped_pictures_classes_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let photo = folder.path().join("<i>photo.png");
    let text = folder.path().join("<b>notes.png");
    picture(35, 46).save(&photo).unwrap();
    std::fs::write(&text, "no picture").unwrap();

    let model = Classifier::open(fixture("basic")).unwrap();
    let top = model.label_file(&photo).unwrap().top(5);
    let mut labels = model.labels().to_vec();
    labels[top[0].index] = "<script>".into();
    labels[top[1].index] = "<img src=x onerror=\"document.title='taken'\">".into();
    let rows: Vec<_> =
        top.iter().map(|guess| json!([labels[guess.index], "", format!("{:.3}", guess.prob)])).collect();
    let (_server, address) =
        listen(Service::builder(model.with_labels(labels).unwrap()).token("s3cret".parse().unwrap()));

    let mut browser = Browser::start(&folder.path().join("profile"));
    let page = format!("http://{address}/");
    browser.call("Page.navigate", json!({"url": page}));
    browser.wait_for("Drop or paste a picture");
    wait_until(|| browser.evaluate("document.readyState") == "complete");
    browser.drop_file(&photo);
    browser.wait_for("This server needs a token.");
    browser.call("Input.insertText", json!({"text": "s3cret"}));
    browser.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": "Enter", "text": "\r"}));
    browser.wait_for("<i>photo.png: ");

    let cells = "[...document.querySelectorAll('tr')].map(row => [...row.cells].map(cell => cell.innerText))";
    assert_eq!(browser.evaluate(cells), json!(rows));
    wait_until(|| browser.evaluate("!document.images[0].hidden && document.images[0].naturalWidth") == 46);
    let made =
        "[document.title, ...['script', 'img', 'i, b'].map(tag => document.querySelectorAll(tag).length)]";
    assert_eq!(browser.evaluate(made), json!(["fatwood", 1, 1, 0]));

    browser.choose_file(&text);
    browser.wait_for("<b>notes.png: not a JPEG");
    assert_eq!(browser.evaluate(cells), json!([]));
    assert_eq!(browser.events("Runtime.exceptionThrown").next(), None);
    let urls =
        browser.events("Network.requestWillBeSent").map(|event| event["request"]["url"].as_str().unwrap());
    let fetched: Vec<_> =
        urls.filter(|url| url.starts_with("http")).map(|url| url.strip_prefix(&page)).collect();
    assert_eq!(fetched, ["", "predict", "predict", "predict"].map(Some));
}

#[test]
fn the_page_draws_the_boxes_that_predict_gives() {
    let folder = tempfile::tempdir().unwrap();
    let photo = folder.path().join("photo.png");
    let model =
        Detector::open(fixture("detectors/detr")).unwrap().with_labels(["<b>", "bee", "cat"]).unwrap();
    picture(64, 64).save(&photo).unwrap();
    let found = model.detect_file(&photo).unwrap();
    let (_server, address) = listen(Service::builder(model));
    let bytes = std::fs::read(&photo).unwrap();
    let count = |line: &str| ask(address, line, &bytes).json()["boxes"].as_array().unwrap().len();
    assert_eq!([count("POST /predict"), count("POST /predict?threshold=0.1&top=4")], [2, 4]);
    let metadata = ask(address, "GET /v2/models/model", b"").json();
    assert_eq!(metadata["inputs"][0]["shape"], json!([-1, 3, -1, -1]));

    let mut browser = Browser::start(&folder.path().join("profile"));
    browser.call("Page.navigate", json!({"url": format!("http://{address}/")}));
    browser.wait_for("Drop or paste a picture");
    wait_until(|| browser.evaluate("document.readyState") == "complete");
    browser.drop_file(&photo);
    browser.wait_for("photo.png: 2 found");
    wait_until(|| browser.evaluate("document.images[0].hidden") == false);
    let best = "document.querySelector('.box:last-child')";
    assert_eq!(browser.evaluate(&format!("{best}.innerText")), format!("<b> {:.2}", found[0].prob));
    let edges = browser.evaluate(&format!(
        "const [box, image] = [{best}, document.images[0]].map(it => it.getBoundingClientRect());
         [box.left - image.x, box.top - image.y, box.right - image.x, box.bottom - image.y]"
    ));
    crate::assert_close(&crate::floats(&edges), &<[f32; 4]>::from(found[0].bounds), 0.01, 1.0, "the box");
}
