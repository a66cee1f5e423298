//! Tests that run PyTorch itself: `cargo xtask parity`.

use std::fs;
use std::sync::mpsc;

use fatwood::hub::Hub;
use fatwood::models::{Architecture, load};
use serde_json::{Value, json};
use tiny_http::{Response, Server};

use super::case::{Case, logits, preprocess};
use super::tuned;
use crate::parity::python;
use crate::{assert_close, floats, read_json};

#[test]
#[ignore = "needs PyTorch"]
fn every_variant_gives_what_its_library_gives() {
    let is_ours =
        |name: &&str| ["mobilenet", "efficientnet", "convnext"].iter().any(|line| name.contains(line));
    let names: Vec<_> = Architecture::all().map(|known| known.name()).filter(is_ours).collect();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("names.json"), json!(names).to_string()).unwrap();
    python("make_families.py", "all", folder.path());
    let Value::Array(cases) = read_json(&folder.path().join("cases.json")) else { panic!("no list") };
    assert_eq!(cases.len(), names.len());
    for case in cases.into_iter().map(Case) {
        case.check();
        check_versions(&case);
    }
}

#[test]
fn torchvisions_weights_have_their_addresses_and_preprocessing() {
    Case::stored().iter().filter(|case| case.name() != "tv_convnext_tiny").for_each(check_versions);
}

/// A mirror that has no files tells which address each version asks for.
fn check_versions(case: &Case) {
    let Some(versions) = case.0["versions"].as_object() else { return };
    let server = Server::http("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", server.server_addr());
    let (sender, asked) = mpsc::channel();
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            sender.send(format!("https://download.pytorch.org{}", request.url())).unwrap();
            request.respond(Response::empty(404)).unwrap();
        }
    });
    let folder = case.folder();
    let hub = Hub::new().dir(folder.path()).mirror("https://download.pytorch.org", &origin);
    for (name, version) in versions {
        let call = load("pytorch/vision", &case.name()["tv_".len()..]).weights(name).hub(hub.clone());
        call.clone().build().unwrap_err();
        assert_eq!(asked.try_iter().last().unwrap(), version["url"]);
        let model = call.weights_file(folder.path().join("model.safetensors")).build().unwrap();
        assert_eq!(model.preprocess(), &preprocess(version), "{} {name}", case.name());
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn tuned_models_load_back_in_their_own_library() {
    let folder = tempfile::tempdir().unwrap();
    let save = |(index, case): (usize, &Case)| {
        let model = tuned(case);
        let own = folder.path().join(index.to_string());
        fs::create_dir(&own).unwrap();
        model.save(own).unwrap();
        logits(&model)
    };
    let cases = Case::stored();
    let ours: Vec<_> = cases.iter().enumerate().map(save).collect();
    let theirs: Value = serde_json::from_str(&python("make_families.py", "check", folder.path())).unwrap();
    for (index, (case, ours)) in cases.iter().zip(ours).enumerate() {
        assert_close(&ours, &floats(&theirs[index.to_string()]), 2e-4, 0.0, case.name());
    }
}
