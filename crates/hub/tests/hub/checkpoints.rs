//! `download` and `load_state_dict_from_url`.

use std::sync::{Arc, Mutex};
use std::thread;

use fatwood_hub::{Download, ErrorKind};

use crate::support::*;

const CHECKPOINTS: &str = "torch/hub/checkpoints";

#[test]
fn a_checkpoint_is_downloaded_once_to_where_pytorch_looks() {
    let world = World::new();
    let reports = Arc::new(Mutex::new(Vec::new()));
    let content = safetensors("w");
    let name = format!("net-{}.pth", &sha256(&content)[..8]);
    let url = world.server.set(&format!("/m/{name}?raw=1"), Answer::ok(&content));
    let log = reports.clone();
    let hub = world.hub().on_progress(move |progress| log.lock().unwrap().push(progress.clone()));

    assert_eq!(hub.download(&url).unwrap(), world.cache(CHECKPOINTS).join(&name));
    assert_eq!(tensor_names(hub.load_state_dict_from_url(&url)), ["w"]);
    assert_eq!(world.server.asked().len(), 1);
    let last = reports.lock().unwrap().pop().unwrap();
    assert_eq!((last.name, last.done, last.finished), (name, content.len() as u64, true));
}

#[test]
fn folders_and_names_can_be_chosen() {
    let world = World::new();
    let home = world.home.path();
    let url = world.server.set("/get", Answer::ok("x"));
    assert_eq!(world.hub().dir("~/hub").download(&url).unwrap(), home.join("hub/checkpoints/get"));
    let download = Download::new(&url).model_dir("~/models").file_name("best.pth");
    assert_eq!(world.hub().download(download).unwrap(), home.join("models/best.pth"));
}

#[test]
fn files_that_pytorch_cached_are_used_if_they_are_sound() {
    let world = World::new();
    let hashed = format!("b-{}.pth", &sha256("whole")[..8]);
    for (name, folder, cached, content) in [
        ("a.pth", CHECKPOINTS, "kept", "kept"),
        ("old.pth", "torch/checkpoints", "kept", "kept"),
        (&hashed, CHECKPOINTS, "who", "whole"),
        ("page.pth", CHECKPOINTS, "<!DOCTYPE html>", "whole"),
    ] {
        write(world.cache(folder).join(name), cached);
        let path = world.hub().download(world.server.set(&format!("/{name}"), Answer::ok("whole"))).unwrap();
        assert_eq!((read(&path), path), (content.into(), world.cache(folder).join(name)));
        assert_eq!(world.server.asked().len(), usize::from(cached != content), "{name}");
    }
}

#[test]
fn wrong_content_is_refused_and_leaves_nothing() {
    let world = World::new();
    let hub = world.hub();
    let misnamed = world.server.set("/net-3dd342df.pth", Answer::ok("x"));
    assert_fails(hub.download(&misnamed), ErrorKind::CheckFailed, "give the right SHA-256");
    assert_fails(
        hub.download(Download::new(&misnamed).sha256("xyz")),
        ErrorKind::InvalidInput,
        "hexadecimal",
    );
    assert_fails(
        hub.download(world.server.set("/a.pth", Answer::ok("<html>"))),
        ErrorKind::CheckFailed,
        "web page",
    );
    assert_fails(hub.download(world.server.set("/a.pth", Answer::ok(""))), ErrorKind::CheckFailed, "empty");
    assert_fails(hub.download(format!("{}/b.pth", world.server.url)), ErrorKind::NotFound, "404");
    assert_eq!(names_in(world.cache(CHECKPOINTS)), [""; 0]);

    let vouched = Download::new(&misnamed).sha256(sha256("x").to_uppercase());
    assert_eq!(read(hub.download(vouched.clone()).unwrap()), "x");
    assert_fails(hub.load_state_dict_from_url(vouched), ErrorKind::Malformed, "net-3dd342df.pth");
}

#[test]
fn urls_that_share_a_name_each_get_their_own_bytes_once() {
    let world = World::new();
    let paths = ["/a/model.pth", "/b/model.pth", "/a/model.pth?v=2"];
    let urls = paths.map(|path| world.server.set(path, Answer::ok(path)));
    thread::scope(|scope| {
        for (url, content) in urls.iter().zip(paths).cycle().take(9) {
            let hub = world.hub();
            scope.spawn(move || assert_eq!(read(hub.download(url).unwrap()), content));
        }
    });
    assert_eq!(world.server.asked().len(), 3);
}

#[test]
fn a_hash_makes_urls_share_a_file() {
    let world = World::new();
    let get = |path| {
        let url = world.server.set(path, Answer::ok("x"));
        world.hub().download(Download::new(url).sha256(sha256("x"))).unwrap()
    };
    assert_eq!(get("/m.pth?signature=1"), get("/m.pth?signature=2"));
    assert_eq!(world.server.asked().len(), 1);
}

#[test]
fn a_reload_replaces_the_file_or_keeps_it() {
    let world = World::new();
    let url = world.server.set("/m.pth", Answer::ok("old"));
    let path = world.hub().download(&url).unwrap();
    let reloading = world.hub().force_reload(true);
    world.server.set("/m.pth", Answer::status(503));
    assert_fails(reloading.download(&url), ErrorKind::Unavailable, "503");
    assert_eq!(read(&path), "old");
    world.server.set("/m.pth", Answer::ok("new"));
    assert_eq!(reloading.download(&url).unwrap(), path);
    assert_eq!(read(&path), "new");
}

#[test]
fn a_mirror_fills_the_same_entry_and_gets_no_token() {
    let world = World::new();
    let mirror = Server::new();
    mirror.set("/copy/m.pth", Answer::ok("x"));
    let url = format!("{}/m.pth", world.server.url);
    let offline = world.hub().offline(true);
    assert_fails(offline.download(&url), ErrorKind::Offline, "not in the cache");

    let hub = world.hub_with(&[("GITHUB_TOKEN", "a"), ("HF_TOKEN", "b")]);
    let path = hub.mirror(&world.server.url, format!("{}/copy/", mirror.url)).download(&url).unwrap();
    assert_eq!(offline.download(&url).unwrap(), path);
    assert_fails(offline.force_reload(true).download(&url), ErrorKind::Offline, "reload");
    assert_eq!((mirror.tokens(), world.server.asked().len()), (vec![None], 0));
}

#[test]
fn old_variables_draw_a_warning() {
    let world = World::new();
    for name in ["TORCH_HUB", "TORCH_MODEL_ZOO"] {
        assert!(
            logged(|| world.hub_with(&[(name, "old")])).starts_with(&format!("WARN: {name} is deprecated"))
        );
    }
    assert_eq!(logged(|| world.hub()), "");
}

#[test]
fn decimal_digits_are_no_reason_to_refuse_a_file() {
    let world = World::new();
    let has_decimal_hash =
        |content: &String| sha256(content)[..8].bytes().all(|digit| digit.is_ascii_digit());
    let content = (0..).map(|number: u32| number.to_string()).find(has_decimal_hash).unwrap();
    let hash = &sha256(&content)[..8];
    for digits in ["20240131", "00010000", "1706659200", hash] {
        let url = world.server.set(&format!("/net-{digits}.pth"), Answer::ok(&content));
        let notice = logged(|| assert_eq!(read(world.hub().download(&url).unwrap()), content));
        assert_eq!(notice.contains("taken for a date or a number"), digits != hash, "{notice}");
        assert_eq!(logged(|| world.hub().download(&url).unwrap()), "");
    }
    assert_eq!(world.server.asked().len(), 4);
    assert!(world.hub().cached().unwrap().iter().all(|entry| entry.verify().is_ok()));
}

#[test]
fn the_check_of_the_name_can_be_turned_off() {
    let world = World::new();
    let unchecked = Download::new(world.server.set("/net-3dd342df.pth", Answer::ok("x"))).check_hash(false);
    assert_fails(world.hub().download(unchecked.clone().sha256("00")), ErrorKind::CheckFailed, "SHA-256");
    assert_eq!(read(world.hub().download(unchecked).unwrap()), "x");
}
