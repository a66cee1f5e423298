//! Running a repository's code, as far as that goes without PyTorch. `cargo xtask parity` tests whole exports.

use std::path::{Path, PathBuf};

use fatwood_hub::{Call, Error, ErrorKind, Hub};
use serde_json::json;

use crate::support::{World, assert_fails, names_in, read, write};

/// Leaves the file `ran` in its repository.
const MARK: &str = "import pathlib\nHERE = pathlib.Path(__file__).parent\n(HERE / 'ran').touch()\n";

fn repo(folder: PathBuf, hubconf: &str) -> PathBuf {
    write(folder.join("hubconf.py"), format!("{MARK}{hubconf}"));
    folder
}

fn export(hub: &Hub, call: Call) -> Result<PathBuf, Error> {
    hub.export(&call, |_, _| Err("no test here gets this far".into()))
}

fn trusted(world: &World, repo: &Path, entry: &str) -> Result<PathBuf, Error> {
    export(&world.hub(), Call::new(repo, entry).trust_repo(true))
}

#[test]
fn without_trust_nothing_runs_or_is_fetched() {
    let world = World::new();
    let local = repo(world.cache("local"), "def entry(): pass\n");
    for repo in [&local, Path::new("owner/name:main")] {
        assert_fails(export(&world.hub(), Call::new(repo, "entry")), ErrorKind::Untrusted, "--trust-repo");
    }
    assert_eq!(names_in(&local), ["hubconf.py"]);
    assert!(world.server.asked().is_empty());
}

#[test]
fn the_trusted_list_covers_branches_but_not_what_a_fork_can_supply() {
    let world = World::new();
    write(world.cache("torch/hub/trusted_list"), "\u{feff}owner_name\r\n\r\nother_one\r\n");
    let cases = [
        ("owner/name:main", "owner_name_main", true),
        ("owner/name:0123abc", "owner_name_0123abc", false),
        ("owner/name:pull/1/head", "owner_name_pull_1_head", false),
        ("owner/names:main", "owner_names_main", false),
    ];
    for (spec, folder, runs) in cases {
        let folder = repo(world.cache(&format!("torch/hub/{folder}")), "");
        let error = export(&world.hub().offline(true), Call::new(spec, "entry")).unwrap_err();
        assert_eq!(
            (folder.join("ran").exists(), error.kind() != ErrorKind::Untrusted),
            (runs, runs),
            "{error}"
        );
    }
}

#[test]
fn every_missing_dependency_is_named() {
    let world = World::new();
    let listed = "dependencies = ['json', 'no_such_a', 'no_such_b.c']\ndef entry(): pass\n";
    for hubconf in [listed.into(), format!("import no_such_a\n{listed}")] {
        let outcome = trusted(&world, &repo(world.cache("repo"), &hubconf), "entry");
        assert_fails(outcome, ErrorKind::MissingDependency, "packages: no_such_a, no_such_b.c");
    }
    let no_python = world.hub().python(world.cache("python"));
    assert_fails(no_python.list_trusted(world.cache("repo")), ErrorKind::MissingDependency, "FATWOOD_PYTHON");
}

#[test]
fn python_errors_are_named_and_leave_nothing_in_the_cache() {
    let world = World::new();
    let hubconf =
        "import os, sys\ndef divides(): return 1 / 0\ndef leaves(): sys.exit(0)\ndef dies(): os._exit(3)\n";
    let repo = repo(world.cache("repo"), hubconf);
    assert_fails(trusted(&world, &repo, "divides"), ErrorKind::Python, "ZeroDivisionError: division by zero");
    assert_fails(trusted(&world, &repo, "divides"), ErrorKind::Python, "hubconf.py, line 5");
    assert_fails(trusted(&world, &repo, "leaves"), ErrorKind::Python, "SystemExit");
    assert_fails(trusted(&world, &repo, "dies"), ErrorKind::Python, "no answer");
    assert_fails(trusted(&world, &repo, "nothing"), ErrorKind::NotFound, "dies, divides, leaves");
    let left = names_in(world.hub().exports_dir().unwrap());
    assert!(left.iter().all(|name| name.ends_with("lock")), "{left:?}");
}

#[test]
fn arguments_arrive_as_data() {
    let world = World::new();
    let hubconf = "def entry(*args, **kwargs):\n    (HERE / 'got').write_text(ascii([args, kwargs]))\n    raise EOFError\n";
    let repo = repo(world.cache("repo"), hubconf);
    let call = Call::new(&repo, "entry").trust_repo(true).arg(3).arg(2.0).arg("'+str(1)+'\né");
    let call = call.kwarg("b)", json!({"x": [true, null]})).kwarg("a", "None");
    assert_fails(export(&world.hub(), call), ErrorKind::Python, "EOFError");
    assert_eq!(
        read(repo.join("got")),
        r#"[(3, 2.0, "'+str(1)+'\n\xe9"), {'a': 'None', 'b)': {'x': [True, None]}}]"#
    );
}

#[test]
fn an_impossible_input_shape_is_refused_before_python_runs() {
    let world = World::new();
    let repo = repo(world.cache("repo"), "def entry(): pass\n");
    for shape in [vec![], vec![1, 0], vec![usize::MAX, 2]] {
        let call = Call::new(&repo, "entry").trust_repo(true).input_shape(shape);
        assert_fails(export(&world.hub(), call), ErrorKind::InvalidInput, "will not do");
    }
    assert!(!repo.join("ran").exists());
}

#[test]
fn a_trusted_list_has_the_names_made_at_run_time() {
    let world = World::new();
    let hubconf = "print('noise')\nglobals().update({f'net{n}': len for n in (2, 1)})\ndef plain(): pass\n";
    let repo = repo(world.cache("repo"), hubconf);
    assert_eq!(world.hub().list(&repo).unwrap(), ["plain"]);
    assert_eq!(world.hub().list_trusted(&repo).unwrap(), ["net1", "net2", "plain"]);
}
