//! Fetching, unpacking and reloading repositories.

use std::io::{Cursor, Write};
use std::{fs, thread};

use fatwood_hub::{ErrorKind, Hub};
use serde_json::{Value, json};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::support::*;

const HUB: &str = "torch/hub";
const MAIN: &str = "/me/net/archive/main.zip";

/// A repository with one entry point, and whatever `more` adds.
fn archive_with(entry: &str, more: impl FnOnce(&mut ZipWriter<Cursor<Vec<u8>>>)) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    zip.add_directory("top-1.0/", SimpleFileOptions::default()).unwrap();
    add(&mut zip, "top-1.0/hubconf.py", &format!("def {entry}(): pass"));
    add(&mut zip, &format!("top-1.0/data/{entry}.txt"), "x");
    more(&mut zip);
    zip.finish().unwrap().into_inner()
}

fn archive(entry: &str) -> Answer {
    Answer::ok(archive_with(entry, |_| {}))
}

fn add(zip: &mut ZipWriter<Cursor<Vec<u8>>>, name: &str, text: &str) {
    zip.start_file(name, SimpleFileOptions::default()).unwrap();
    zip.write_all(text.as_bytes()).unwrap();
}

/// An archive in which `field` of the last entry's central record says `value`.
fn archive_claiming(field: usize, value: u32) -> Vec<u8> {
    let mut bytes = archive_with("new", |_| {});
    let record = bytes.windows(4).rposition(|window| window == b"PK\x01\x02").unwrap();
    bytes[record + field..][..4].copy_from_slice(&value.to_le_bytes());
    bytes
}

#[test]
fn a_repository_is_fetched_once_to_where_pytorch_looks() {
    for (repo, path, folder) in [
        ("me/net:dev/x", "/me/net/archive/dev/x.zip", "me_net_dev_x"),
        ("me/net:fix#1%", "/me/net/archive/fix%231%25.zip", "me_net_fix#1%"),
        ("me/net", "/me/net/archive/HEAD.zip", "me_net_HEAD"),
    ] {
        let world = World::new();
        world.server.set(path, archive("net"));
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| assert_eq!(world.hub().list(repo).unwrap(), ["net"]));
            }
        });
        let notice = logged(|| assert_eq!(world.hub().repo(repo).unwrap(), world.cache(HUB).join(folder)));
        assert!(notice.starts_with("INFO: using the cached copy"), "{notice}");
        assert_eq!((names_in(world.cache(HUB)), world.server.asked().len()), (vec![folder.into()], 1));
    }
}

#[test]
fn a_name_of_both_a_branch_and_a_tag_means_the_branch() {
    let world = World::new();
    world.server.set("/me/net/archive/v1.zip", Answer::status(300));
    world.server.set("/me/net/archive/refs/heads/v1.zip", archive("branch"));
    world.server.set("/me/net/archive/refs/tags/v1.zip", archive("tag"));
    let notice = logged(|| assert_eq!(world.hub().list("me/net:v1").unwrap(), ["branch"]));
    assert!(notice.contains("WARN: that ref is both"), "{notice}");
    assert_eq!(world.hub().list("me/net:refs/tags/v1").unwrap(), ["tag"]);
}

#[test]
fn with_no_ref_pytorchs_copy_serves_until_a_reload() {
    let world = World::new();
    write(world.cache(HUB).join("me_net_master/hubconf.py"), "def old(): pass");
    world.server.set("/me/net/archive/HEAD.zip", archive("new"));
    assert_eq!(world.hub().offline(true).list("me/net").unwrap(), ["old"]);
    assert_eq!(world.hub().force_reload(true).list("me/net").unwrap(), ["new"]);
    assert_eq!(world.hub().offline(true).list("me/net").unwrap(), ["new"]);
}

#[test]
fn a_reload_replaces_everything_or_nothing() {
    const CRC: usize = 16;
    const SIZE: usize = 24;
    let world = World::new();
    let reload = |answer| {
        world.server.set(MAIN, answer);
        world.hub().force_reload(true).repo("me/net:main")
    };
    let folder = reload(archive("old")).unwrap();
    let stray = |name: &str| Answer::ok(archive_with("new", |zip| add(zip, name, "x")));
    for (answer, kind, says) in [
        (Answer::status(404), ErrorKind::NotFound, "404"),
        (Answer::ok("<html>"), ErrorKind::CheckFailed, "web page"),
        (Answer::ok(&archive_with("new", |_| {})[..200]), ErrorKind::Malformed, "damaged"),
        (Answer::ok(archive_claiming(CRC, 1)), ErrorKind::Malformed, "new.txt"),
        (Answer::ok(archive_claiming(SIZE, 0)), ErrorKind::Malformed, "new.txt"),
        (Answer::ok(archive_claiming(SIZE, 1 << 30)), ErrorKind::TooLarge, "256 MiB"),
        (stray("top-1.0/../../stray"), ErrorKind::Malformed, "stray"),
        (
            stray(&format!("top-1.0/{}", world.cache(HUB).join("stray").display())),
            ErrorKind::Malformed,
            "stray",
        ),
        (stray("other/stray"), ErrorKind::Malformed, "stray"),
    ] {
        assert_fails(reload(answer), kind, says);
        assert_eq!(names_in(world.cache(HUB)), ["me_net_main"]);
        assert_eq!(names_in(folder.join("data")), ["old.txt"]);
    }
    reload(archive("new")).unwrap();
    assert_eq!(names_in(world.cache(HUB)), ["me_net_main"]);
    assert_eq!(names_in(folder.join("data")), ["new.txt"]);
}

#[test]
fn a_copy_that_a_dying_reload_set_aside_comes_back() {
    let world = World::new();
    write(world.cache(HUB).join(".me_net_main.work/old/hubconf.py"), "def old(): pass");
    write(world.cache(HUB).join(".me_net_main.work/new/hubconf.py"), "def ha");
    assert_eq!(world.hub().list("me/net:main").unwrap(), ["old"]);
    assert_eq!(names_in(world.cache(HUB)), ["me_net_main"]);
}

#[test]
fn a_symbolic_link_becomes_a_plain_file() {
    let world = World::new();
    let link =
        |zip: &mut ZipWriter<_>| zip.add_symlink("top-1.0/link", "..", SimpleFileOptions::default()).unwrap();
    world.server.set(MAIN, Answer::ok(archive_with("net", link)));
    let link = world.hub().repo("me/net:main").unwrap().join("link");
    assert!(fs::symlink_metadata(&link).unwrap().is_file());
    assert_eq!(read(link), "..");
}

#[test]
fn the_github_token_goes_to_github_only() {
    let world = World::new();
    let store = Server::new();
    world.server.set(MAIN, Answer::redirect(&store.set("/a", Answer::redirect("/b"))));
    store.set("/b", archive("net"));
    world.hub_with(&[("GITHUB_TOKEN", "gh\n"), ("HF_TOKEN", "hf")]).repo("me/net:main").unwrap();
    assert_eq!((world.server.tokens(), store.tokens()), (vec![Some("Bearer gh".into())], vec![None, None]));
}

#[test]
fn what_cannot_be_had_is_refused_without_a_request() {
    let world = World::new();
    assert_fails(world.hub().repo("./no/such/folder"), ErrorKind::InvalidInput, "neither a folder nor");
    assert_fails(world.hub().offline(true).repo("me/net"), ErrorKind::Offline, "me/net");
    assert_fails(world.hub().list("~"), ErrorKind::NotFound, "no hubconf.py");
    assert!(world.server.asked().is_empty());
}

#[test]
fn a_private_repository_comes_through_the_api() {
    let world = World::new();
    let storage = Server::new();
    let link = storage.set("/zip?token=temporary", archive("net"));
    world.server.set("/api/v3/repos/me/net/zipball/dev/x", Answer::redirect(&link));
    assert_fails(world.hub().list("me/net:dev/x"), ErrorKind::NotFound, "GITHUB_TOKEN");
    assert_eq!(world.server.tokens(), [None]);
    assert_eq!(world.hub_with(&[("GITHUB_TOKEN", "gh")]).list("me/net:dev/x").unwrap(), ["net"]);
    assert_eq!(world.server.tokens(), vec![Some("Bearer gh".into()); 2]);
    assert_eq!(storage.tokens(), [None]);
}

#[test]
fn a_stale_github_token_is_left_out_or_blamed() {
    let world = World::new();
    let hub = world.hub_with(&[("GITHUB_TOKEN", "stale")]);
    world.server.set(MAIN, archive("net"));
    world.server.refuse_tokens(Answer::status(401));
    let notice = logged(|| assert_eq!(hub.list("me/net:main").unwrap(), ["net"]));
    assert!(notice.contains("WARN: the token in GITHUB_TOKEN is rejected"), "{notice}");
    assert_fails(hub.list("me/private"), ErrorKind::Denied, "GITHUB_TOKEN is rejected");
}

#[test]
fn a_commit_that_may_be_a_forks_is_fetched_only_on_request() {
    let world = World::new();
    let api = |path: &str, answer: Value| {
        world.server.set(&format!("/api/v3/repos/me/net/{path}"), Answer::ok(answer.to_string()));
    };
    let list = |hub: Hub, git_ref: &str| {
        world.server.set(&format!("/me/net/archive/{git_ref}.zip"), archive("net"));
        hub.list(format!("me/net:{git_ref}"))
    };
    let notice = logged(|| list(world.hub(), "0000abc").unwrap());
    assert!(notice.contains("WARN: 0000abc may be a fork's commit"), "{notice}");

    let tip = |name, sha| json!({"name": name, "commit": {"sha": sha}});
    api("branches?per_page=100&page=1", vec![tip("beef", "1111111"); 100].into());
    api("branches?per_page=100&page=2", json!([tip("dev", "2222aaaa")]));
    api("tags?per_page=100&page=1", json!([tip("v1", "3333333")]));
    api("compare/HEAD...4444?per_page=1", json!({"status": "behind"}));
    api("compare/HEAD...5555?per_page=1", json!({"status": "ahead"}));
    for own in ["beef", "2222AA", "3333333", "4444"] {
        assert!(!logged(|| list(world.hub(), own).unwrap()).contains("WARN"), "{own}");
    }
    let before = names_in(world.cache(HUB));
    for foreign in ["5555", "v1-g5555"] {
        assert_fails(list(world.hub(), foreign), ErrorKind::Untrusted, "--skip-validation");
    }
    assert_eq!(names_in(world.cache(HUB)), before);
    assert_eq!(list(world.hub().skip_validation(true), "5555").unwrap(), ["net"]);
}
