//! Hugging Face as it is: models that change, tokens that expire, rate limits and mirrors.

use std::net::TcpListener;
use std::time::Instant;

use fatwood_hub::{Error, ErrorKind, Hub};

use crate::hf::{MODEL, NEW, OLD, publish};
use crate::support::*;

/// A commit whose configuration and tensor are both called `name`. Returns the path of its weights in storage.
fn push(server: &Server, commit: &str, name: &str) -> String {
    publish(server, commit, "config.json", name);
    format!("/storage/{}", publish(server, commit, "model.safetensors", safetensors(name)))
}

/// The name that [`push`] gave to the commit which `hub` opens.
fn opened(hub: Hub) -> String {
    let model = hub.hf_model("me/net").unwrap();
    let name = read(model.file("config.json").unwrap());
    assert_eq!(tensor_names(model.weights()), [&*name]);
    name
}

fn set(server: &Server, commit: &str, name: &str, answer: Answer) {
    for revision in [commit, "main"] {
        server.set(
            &format!("/me/net/resolve/{revision}/{name}"),
            answer.clone().header("X-Repo-Commit", commit),
        );
    }
}

fn text(hub: Hub, name: &str) -> Result<String, Error> {
    hub.hf_model("me/net")?.file(name).map(read)
}

#[test]
fn an_update_moves_the_cache_on_whole_or_not_at_all() {
    let world = World::new();
    let updating = || world.hub().update(true);
    push(&world.server, OLD, "old");
    assert_eq!(opened(updating()), "old");
    world.server.asked();
    assert_eq!(logged(|| opened(updating())), "");
    assert_eq!(world.server.lines(), ["HEAD /me/net/resolve/main/config.json"]);

    let storage = push(&world.server, NEW, "new");
    world.server.set(&storage, Answer::status(503));
    let notice = logged(|| assert_eq!(opened(updating()), "old"));
    assert!(notice.contains("WARN: hf:me/net has a newer commit") && notice.contains("503"), "{notice}");

    push(&world.server, NEW, "new");
    world.server.asked();
    assert_eq!([opened(world.hub()), opened(updating().offline(true))], ["old", "old"]);
    assert_eq!(updating().hf_model(format!("me/net@{OLD}")).unwrap().commit().unwrap(), OLD);
    assert!(world.server.asked().is_empty());

    let notice = logged(|| updating().hf_model("me/net").unwrap());
    assert!(notice.contains(&format!("the old one is hf:me/net@{OLD}")), "{notice}");
    assert_eq!(opened(world.hub().offline(true)), "new");
}

#[test]
fn a_cached_model_needs_nothing_of_the_server() {
    let world = World::new();
    push(&world.server, OLD, "old");
    opened(world.hub());
    for answer in [
        Answer::status(429).header("RateLimit", "\"resolvers\";r=0;t=200"),
        Answer::status(500),
        Answer::status(401),
        Answer::status(404).header("X-Error-Code", "RevisionNotFound"),
        Answer::ok("<html>"),
    ] {
        world.server.set("/me/net/resolve/main/config.json", answer);
        world.server.asked();
        let notice = logged(|| assert_eq!(opened(world.hub().update(true)), "old"));
        assert!(notice.contains("used as it is cached"), "{notice}");
        assert_eq!(world.server.asked().len(), 1);
    }

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let start = Instant::now();
    let hub = world.hub().update(true).hf_endpoint(format!("http://{}", silent.local_addr().unwrap()));
    let model = hub.hf_model("me/net").unwrap();
    assert_eq!(model.optional_file("never asked for.json").unwrap(), None);
    assert_eq!(tensor_names(model.weights()), ["old"]);
    assert!(start.elapsed().as_secs() < 15);
}

#[test]
fn a_cached_commit_that_was_squashed_away_is_named() {
    let world = World::new();
    write(world.cache(MODEL).join("refs/main"), OLD);
    push(&world.server, NEW, "new");
    let gone = Answer::status(404).header("X-Error-Code", "RevisionNotFound");
    world.server.set(&format!("/me/net/resolve/{OLD}/config.json"), gone);
    assert_fails(text(world.hub(), "config.json"), ErrorKind::NotFound, &format!("{OLD} is gone"));
    assert_eq!(opened(world.hub().update(true)), "new");
}

#[test]
fn a_stale_token_is_left_out_or_blamed() {
    let world = World::new();
    let hub = || world.hub_with(&[("HF_TOKEN", "stale")]);
    push(&world.server, OLD, "public");
    world.server.refuse_tokens(Answer::status(401).header("X-Error-Message", "Token has expired"));
    let notice = logged(|| assert_eq!(opened(hub()), "public"));
    assert_eq!(notice.matches("WARN: the token in HF_TOKEN is rejected").count(), 1, "{notice}");

    for answer in [Answer::status(401).header("X-Error-Code", "RepoNotFound"), Answer::status(404)] {
        world.server.set("/me/private/resolve/main/a.json", answer);
        let outcome = hub().hf_model("me/private").unwrap().optional_file("a.json");
        assert_fails(
            outcome,
            ErrorKind::Denied,
            "HF_TOKEN is rejected, perhaps as expired (Token has expired)",
        );
    }
}

#[test]
fn the_servers_own_words_and_the_wait_are_shown() {
    let world = World::new();
    let limited = Answer::status(429).header("RateLimit", "\"resolvers\";r=0;t=3599");
    for (answer, kind, says) in [
        (Answer::status(403).header("X-Error-Message", "Needs SSO"), ErrorKind::Denied, "Needs SSO"),
        (Answer::status(503).header("X-Error-Message", "Upgrading"), ErrorKind::Unavailable, "Upgrading"),
        (limited, ErrorKind::Unavailable, "wait 3600s) (a token in HF_TOKEN raises the limit)"),
    ] {
        set(&world.server, OLD, "a.json", answer);
        assert_fails(text(world.hub(), "a.json"), kind, says);
    }
}

#[test]
fn a_mirror_may_describe_a_file_in_its_redirect_to_storage() {
    let world = World::new();
    let storage = Server::new();
    for (name, etag) in [("hashed.bin", sha256("right")), ("plain.bin", "5f3c:1.a+2=".into())] {
        let url = storage.set("/object", Answer::ok("").header("ETag", "\"part-2\""));
        set(&world.server, OLD, name, Answer::redirect(&url).header("ETag", &format!("\"{etag}\"")));
        assert_fails(text(world.hub(), name), ErrorKind::CheckFailed, "it is empty");
        storage.set("/object", Answer::ok("right"));
        assert_eq!(text(world.hub(), name).unwrap(), "right");
    }
}

#[test]
fn files_to_which_a_web_server_gives_one_tag_stay_apart() {
    let world = World::new();
    for name in ["a.json", "b.json"] {
        set(&world.server, OLD, name, Answer::ok(name).header("ETag", "\"65ba3f00-6\""));
        assert_eq!(text(world.hub(), name).unwrap(), name);
    }
}

#[test]
fn only_a_file_that_git_knows_as_empty_may_be() {
    let world = World::new();
    set(&world.server, OLD, "a.json", Answer::ok("").header("ETag", NEW));
    assert_fails(text(world.hub(), "a.json"), ErrorKind::CheckFailed, "it is empty");
    set(
        &world.server,
        OLD,
        "a.json",
        Answer::ok("").header("ETag", "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"),
    );
    assert_eq!(text(world.hub(), "a.json").unwrap(), "");
}

#[test]
fn commits_and_gits_names_may_have_64_digits() {
    let world = World::new();
    let commit = sha256("commit");
    let serve = |content| {
        set(&world.server, &commit, "a.json", Answer::ok(content).header("ETag", &sha256("blob 2\0{}")))
    };
    serve("[]");
    assert_fails(text(world.hub(), "a.json"), ErrorKind::CheckFailed, "name in git");
    serve("{}");
    assert_eq!(text(world.hub(), "a.json").unwrap(), "{}");
    assert_eq!(
        read(world.hub().offline(true).hf_model(format!("me/net@{commit}")).unwrap().file("a.json").unwrap()),
        "{}"
    );
    assert_eq!(world.hub().cached().unwrap()[0].verify().unwrap(), 1);
}

#[test]
fn the_timeouts_come_from_pythons_variables() {
    let world = World::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let hub = world.hub_with(&[("HF_HUB_ETAG_TIMEOUT", "0.1")]).hf_endpoint(&url);
    assert_fails(text(hub, "a.bin"), ErrorKind::Unavailable, "100ms");

    set(&world.server, OLD, "a.bin", Answer::redirect(&url).header("X-Linked-ETag", &sha256("x")));
    assert_fails(
        text(world.hub_with(&[("HF_HUB_DOWNLOAD_TIMEOUT", "1")]), "a.bin"),
        ErrorKind::Unavailable,
        " 1s",
    );
    let notice = logged(|| world.hub_with(&[("HF_HUB_ETAG_TIMEOUT", "-1")]));
    assert!(notice.starts_with("WARN: HF_HUB_ETAG_TIMEOUT has no effect"), "{notice}");
}
