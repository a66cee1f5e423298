//! Whether programs that were written against a commit still compile.

use std::fs;

use crate::install::{crates, package};
use crate::shell::{Result, at, cargo, command, output, root, run, target};
use crate::tools::plug_in;

/// The crate that re-exports some of its released types from another. cargo-semver-checks cannot follow that, and takes
/// them for missing, so its manifest turns those lints off. Its released names and tests are compiled instead.
const MOVED: &str = "video-io";
/// What those tests use.
const DEPENDENCIES: &str = r#"
image = { version = "0.25", default-features = false, features = ["bmp", "gif", "jpeg", "png", "tiff", "webp"] }
proptest = { version = "1", default-features = false, features = ["std"] }
serde = { version = "1", features = ["derive"] }
tempfile = "3"
"#;

pub(crate) fn check(commit: &str, flags: &[&str]) -> Result {
    compile_released_tests(commit)?;
    // Without the release type, a new version number would excuse a break.
    let fixed = ["--all-features", "--release-type", "minor", "--baseline-rev", commit];
    let mut check = plug_in("semver-checks")?;
    // It would otherwise build every dependency anew for each crate.
    check.env("CARGO_BUILD_BUILD_DIR", target().join("semver-build"));
    let released = output(command("git").args(["ls-tree", "--name-only", &format!("{commit}:crates")]))?;
    for name in crates()?.iter().filter(|name| !released.lines().any(|line| line == *name)) {
        check.args(["--exclude", &package(name)]);
    }
    run(check.arg("--workspace").args(fixed).args(flags))
}

fn compile_released_tests(commit: &str) -> Result {
    let folder = target().join("semver-tests");
    // It may not exist yet.
    _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).map_err(at(&folder))?;
    let archive = folder.join("released.tar");
    run(command("git").args(["archive", &format!("{commit}:crates/{MOVED}"), "--output"]).arg(&archive))?;
    run(command("tar").arg("-xf").arg(&archive).arg("-C").arg(&folder))?;

    let front = folder.join("src/lib.rs");
    let source = fs::read_to_string(&front).map_err(at(&front))?;
    let name = package(MOVED);
    let import = |listed: &str| {
        format!("pub use {}::{};\n", name.replace('-', "_"), listed.rsplit("::").next().unwrap_or(listed))
    };
    let imports: String =
        source.split("\npub use ").skip(1).filter_map(|rest| rest.split(';').next()).map(import).collect();
    let manifest = format!(
        "[package]\nname = \"released\"\nedition = \"2024\"\n[workspace]\n[features]\nvideo = []\n[dependencies]\n\
        {name} = {{ path = {:?}, features = [\"video\"] }}\n{DEPENDENCIES}",
        root().join("crates").join(MOVED)
    );
    let lock = fs::read_to_string(root().join("Cargo.lock")).map_err(at(&root()))?;
    for (file, text) in [("src/lib.rs", imports), ("Cargo.toml", manifest), ("Cargo.lock", lock)] {
        fs::write(folder.join(file), text).map_err(at(&folder))?;
    }
    let mut compile = cargo("check --all-targets --all-features --manifest-path");
    run(compile.arg(folder.join("Cargo.toml")).env("CARGO_TARGET_DIR", target().join("semver-build")))
}
