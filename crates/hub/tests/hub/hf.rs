//! Hugging Face models.

use std::fs;
use std::path::Path;

use fatwood_hub::{ErrorKind, Hub};

use crate::support::*;

pub(crate) const MODEL: &str = "huggingface/hub/models--me--net";
pub(crate) const OLD: &str = "1111111111111111111111111111111111111111";
pub(crate) const NEW: &str = "2222222222222222222222222222222222222222";

/// Serves a file as Hugging Face does, under its commit and under `main`. Returns its ETag.
///
/// A `.json` is served directly, and any other file by a redirect to storage.
pub(crate) fn publish(server: &Server, commit: &str, name: &str, content: impl AsRef<[u8]>) -> String {
    let hash = sha256(&content);
    let (etag, answer) = if name.ends_with(".json") {
        (&hash[..40], Answer::ok(content).header("ETag", &format!("W/\"{}\"", &hash[..40])))
    } else {
        let storage =
            server.set(&format!("/storage/{hash}"), Answer::ok(content).header("ETag", "\"other\""));
        (&*hash, Answer::redirect(&storage).header("X-Linked-ETag", &format!("\"{hash}\"")))
    };
    for revision in [commit, "main"] {
        server.set(
            &format!("/me/net/resolve/{revision}/{name}"),
            answer.clone().header("X-Repo-Commit", commit),
        );
    }
    etag.into()
}

#[test]
fn files_go_into_the_standard_layout_and_need_no_second_request() {
    let world = World::new();
    let etags = [
        publish(&world.server, OLD, "sub/config.json", "{}"),
        publish(&world.server, OLD, "model.safetensors", safetensors("w")),
    ];
    let folder = world.cache(MODEL);
    for is_cached in [false, true] {
        let model = world.hub().hf_model("hf:me/net").unwrap();
        assert_eq!(model.optional_file("none.json").unwrap(), None);
        assert_eq!(
            model.file("sub/config.json").unwrap(),
            folder.join("snapshots").join(OLD).join("sub/config.json")
        );
        assert_eq!(tensor_names(model.weights()), ["w"]);
        assert_eq!(world.server.asked().is_empty(), is_cached);
    }
    assert_eq!(read(folder.join("refs/main")), OLD);
    assert_eq!(names_in(folder.join(".no_exist").join(OLD)), ["none.json"]);
    assert!(etags.iter().all(|etag| folder.join("blobs").join(etag).is_file()));
    if cfg!(unix) {
        let link = fs::read_link(folder.join("snapshots").join(OLD).join("sub/config.json")).unwrap();
        assert_eq!(link, Path::new("../../../blobs").join(&etags[0]));
    }
}

#[test]
fn all_files_come_from_one_commit_until_a_reload_succeeds() {
    let world = World::new();
    let get = |hub: Hub| {
        let model = hub.hf_model("me/net")?;
        Ok([model.file("a.json")?, model.file("b.bin")?].map(read))
    };
    publish(&world.server, OLD, "a.json", "old a");
    publish(&world.server, OLD, "b.bin", "old b");
    world.hub().hf_model("me/net").unwrap().file("a.json").unwrap();
    publish(&world.server, NEW, "a.json", "new a");
    let storage = format!("/storage/{}", publish(&world.server, NEW, "b.bin", "new b"));
    assert_eq!(get(world.hub()).unwrap(), ["old a", "old b"]);

    world.server.set(&storage, Answer::ok("bad b"));
    assert_fails(get(world.hub().force_reload(true)), ErrorKind::CheckFailed, "SHA-256");
    assert_eq!(get(world.hub().offline(true)).unwrap(), ["old a", "old b"]);

    world.server.set(&storage, Answer::ok("new b"));
    assert_eq!(get(world.hub().force_reload(true)).unwrap(), ["new a", "new b"]);
    assert_eq!(get(world.hub().offline(true)).unwrap(), ["new a", "new b"]);
    let pinned = world.hub().offline(true).hf_model(format!("me/net@{OLD}")).unwrap();
    assert_eq!(read(pinned.file("b.bin").unwrap()), "old b");
}

#[test]
fn a_reload_mends_damaged_files() {
    let world = World::new();
    for name in ["a.json", "b.bin"] {
        publish(&world.server, OLD, name, "good");
        write(world.hub().hf_model("me/net").unwrap().file(name).unwrap(), "evil");
        assert_eq!(
            read(world.hub().force_reload(true).hf_model("me/net").unwrap().file(name).unwrap()),
            "good"
        );
    }
}

#[test]
fn weights_come_from_shards_or_from_whatever_is_cached() {
    let world = World::new();
    let index =
        |shard: &str| format!(r#"{}{{"weight_map": {{"a": "1.safetensors", "b": "{shard}"}}}}"#, '\u{feff}');
    let weights = |cache: &str| world.hub().hf_cache(cache).hf_model("me/net").unwrap().weights();
    assert_fails(weights("~/a"), ErrorKind::NotFound, "or there is no such model");

    publish(&world.server, OLD, "pytorch_model.bin", safetensors("whole"));
    assert_eq!(tensor_names(weights("~/a")), ["whole"]);

    publish(&world.server, OLD, "model.safetensors.index.json", index("2.safetensors"));
    publish(&world.server, OLD, "1.safetensors", safetensors("a"));
    assert_fails(weights("~/b"), ErrorKind::NotFound, "has no 2.safetensors");
    publish(&world.server, OLD, "2.safetensors", safetensors("b"));
    assert_eq!(tensor_names(weights("~/b")), ["a", "b"]);

    world.server.asked();
    assert_eq!((tensor_names(weights("~/a")).len(), tensor_names(weights("~/b")).len()), (1, 2));
    assert!(world.server.asked().is_empty());

    publish(&world.server, OLD, "model.safetensors.index.json", index("../2.safetensors"));
    assert_fails(weights("~/c"), ErrorKind::InvalidInput, "../2.safetensors");
    publish(&world.server, OLD, "model.safetensors.index.json", "[]");
    assert_fails(weights("~/d"), ErrorKind::Malformed, "weight_map");
}

#[test]
fn refusals_are_explained() {
    let world = World::new();
    let coded = |status, code| Answer::status(status).header("X-Error-Code", code);
    let described = |commit, etag| Answer::ok("").header("X-Repo-Commit", commit).header("ETag", etag);
    for (answer, kind, says) in [
        (coded(401, "GatedRepo"), ErrorKind::Denied, "gated"),
        (coded(404, "RepoNotFound"), ErrorKind::NotFound, "no such model"),
        (Answer::status(401), ErrorKind::NotFound, "no such model"),
        (coded(404, "RevisionNotFound"), ErrorKind::NotFound, "no such revision"),
        (Answer::status(500), ErrorKind::Unavailable, "500"),
        (Answer::redirect("a.json"), ErrorKind::Unavailable, "too many redirects"),
        (Answer::ok("<html>"), ErrorKind::Unavailable, "HF_ENDPOINT"),
        (described(OLD, "\"../x\""), ErrorKind::Unavailable, "ETag"),
        (described("..", "x"), ErrorKind::Unavailable, "commit"),
    ] {
        world.server.set("/me/net/resolve/main/a.json", answer);
        assert_fails(world.hub().hf_model("me/net").unwrap().optional_file("a.json"), kind, says);
    }
    assert!(!world.cache(MODEL).exists());
}

#[test]
fn offline_only_the_cache_counts() {
    let world = World::new();
    let model = || world.hub_with(&[("HF_HUB_OFFLINE", "1")]).hf_model("me/net").unwrap();
    assert_fails(model().optional_file("a.json"), ErrorKind::Offline, "hf:me/net");
    write(world.cache(MODEL).join("refs/main"), OLD);
    write(world.cache(MODEL).join("snapshots").join(OLD).join("a.json"), "kept");
    assert_eq!(read(model().file("a.json").unwrap()), "kept");
    assert_eq!(model().optional_file("b.json").unwrap(), None);
    assert_fails(model().weights(), ErrorKind::Offline, "not in the cache");
    assert!(world.server.asked().is_empty());
}

#[test]
fn names_stay_text_in_the_url() {
    let world = World::new();
    let model = world.hub().hf_model("me/net@refs/pr/1").unwrap();
    assert_eq!(model.optional_file("a b/c?#%.json").unwrap(), None);
    assert_fails(model.file("../a"), ErrorKind::InvalidInput, "../a");
    assert_eq!(world.server.lines(), ["HEAD /me/net/resolve/refs%2Fpr%2F1/a%20b/c%3F%23%25.json"]);
}

#[test]
fn the_token_goes_to_the_endpoint_only() {
    for (variables, token) in [
        (&[("GITHUB_TOKEN", "gh")][..], Some("Bearer saved")),
        (&[("HF_TOKEN", "given")], Some("Bearer given")),
        (&[("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")], None),
    ] {
        let world = World::new();
        let elsewhere = Server::new();
        write(world.cache("huggingface/token"), "saved\n");
        publish(&elsewhere, OLD, "a.bin", "x");
        for path in ["main", OLD].map(|revision| format!("/me/net/resolve/{revision}/a.bin")) {
            world.server.set(&path, Answer::redirect(&format!("{}{path}", elsewhere.url)));
        }
        world.hub_with(variables).hf_model("me/net").unwrap().file("a.bin").unwrap();
        assert_eq!(world.server.tokens(), vec![token.map(String::from); 2]);
        assert_eq!(elsewhere.tokens(), [None, None, None]);
    }
}

/// The one test that leaves this machine, and only until the model is cached.
#[test]
fn a_real_model_from_huggingface_co() {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("huggingface");
    let hub = Hub::from_variables([("HF_HUB_CACHE", cache)]);
    for hub in [hub.clone(), hub.offline(true)] {
        let model = hub.hf_model("timm/resnet18.a1_in1k").unwrap();
        assert!(read(model.file("config.json").unwrap()).contains("resnet18"));
        assert_eq!(model.weights().unwrap().get("fc.weight").unwrap().shape(), [1000, 512]);
    }
}

#[cfg(unix)]
#[test]
fn a_blob_that_python_shares_between_models_is_counted_and_verified_but_not_removed() {
    let world = World::new();
    let cache = world.cache("huggingface/hub");
    let content = "weights";
    let shared = cache.join("blobs/ab/abcd");
    let own = cache.join("models--me--net/blobs");
    write(&shared, content);
    fs::create_dir_all(&own).unwrap();
    std::os::unix::fs::symlink("../../blobs/ab/abcd", own.join(sha256(content))).unwrap();
    let [model] = world.hub().cached().unwrap().try_into().unwrap();
    assert_eq!((model.name(), model.bytes(), model.verify().unwrap()), ("hf:me/net", 7, 1));
    model.remove().unwrap();
    assert!(shared.exists() && !own.exists());
}
