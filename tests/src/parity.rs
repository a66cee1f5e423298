//! Tests that run PyTorch itself: `cargo xtask parity`.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use fatwood::datasets::{self, Split};
use fatwood::hub::{Download, Hub};
use fatwood::models::load;
use fatwood::ndarray::Axis;
use fatwood::runs::Training;
use tiny_http::{Response, Server};

use crate::classifier::picture;
use crate::{assert_close, fixture, floats, read_json};

pub(crate) fn python(script: &str, task: &str, folder: &Path) -> String {
    let python = std::env::var_os("FATWOOD_TEST_PYTHON").expect("run this through `cargo xtask parity`");
    let output = Command::new(python).arg(fixture(script)).arg(task).arg(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs PyTorch"]
fn pytorch_loads_a_run_and_scores_it_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let mut training = Training::new("convnet", "fashion-mnist");
    (training.epochs, training.out) = (Some(1), Some(folder.path().into()));
    let ours = training.run().unwrap().test.unwrap().accuracy;
    datasets::load("fashion-mnist", Split::Test).unwrap().save_npz(folder.path().join("test.npz")).unwrap();
    let theirs: f64 = python("make.py", "score", folder.path()).trim().parse().unwrap();
    assert!(ours > 0.87 && (ours - theirs).abs() < 0.00025, "{ours} here, {theirs} in PyTorch");
}

/// torchvision's own files cannot be assumed to be reachable, so it writes random ones, and a mirror serves those.
#[test]
#[ignore = "needs PyTorch"]
fn every_resnet_gives_what_torchvision_gives() {
    let folder = tempfile::tempdir().unwrap();
    python("make.py", "torchvision", folder.path());
    let server = Server::http("127.0.0.1:0").unwrap();
    let asked = Arc::new(Mutex::new(String::new()));
    let origin = format!("http://{}", server.server_addr());
    let files = folder.path().to_owned();
    let last = asked.clone();
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            *last.lock().unwrap() = request.url().into();
            let entry = request.url().trim_start_matches("/models/").split(['-', '.']).next().unwrap();
            let file = File::open(files.join(format!("{entry}.pth"))).unwrap();
            request.respond(Response::from_file(file)).unwrap();
        }
    });
    let hub = Hub::new().dir(folder.path().join("hub")).mirror("https://download.pytorch.org", &origin);

    for (case, expected) in read_json(&folder.path().join("expected.json")).as_object().unwrap() {
        let (entry, version) = case.split_once(' ').unwrap();
        let options = load("pytorch/vision", entry).weights(version).hub(hub.clone());
        // The published name carries a hash, which a random file must fail.
        let refused = options.clone().build().unwrap_err().to_string();
        assert!(refused.contains("SHA-256"), "{refused}");
        assert_eq!(format!("https://download.pytorch.org{}", asked.lock().unwrap()), expected["url"]);

        let file = hub.download(Download::new(format!("{origin}/models/{entry}.pth"))).unwrap();
        let mut model = options.weights_file(&file).build().unwrap();
        let side = expected["side"].as_u64().unwrap() as usize;
        let input = model.preprocess().apply(&picture(side, side + 31)).unwrap().insert_axis(Axis(0));
        let logits = model.network_mut().unwrap().predict(input.view()).unwrap().to_owned();
        assert_close(logits.as_slice().unwrap(), &floats(&expected["logits"]), 1e-5, 0.0, case);
        drop(model);
        fs::remove_file(file).unwrap();
    }
}
