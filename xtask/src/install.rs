//! Uses fatwood as a stranger would: from git, from its packages, and one crate or feature at a time.

use std::fs;
use std::path::{Path, PathBuf};

use crate::jobs;
use crate::shell::{Result, at, cargo, command, expect, output, root, run, target};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What no crate brings unless a feature asks for it.
const OPTIONAL: &str = "aws-sdk-s3 axum ffmpeg-next mpi parquet rten tokenizers wgpu";

/// A crate, its example, a part of what that prints, and the dependencies that the crate must do without.
const CONSUMERS: [(&str, &str, &str, &str); 6] = [
    ("param-memory", "descent", "[3.0, 3.0, 3.0, 3.0, 3.0, 3.0]", "image pulp reqwest"),
    ("trainer", "line", "[3.0, 2.0]", "image reqwest fatwood-nn"),
    ("video-io", "fade", "[4, 3, 24, 32], starting at 80", "pulp reqwest"),
    ("datasets", "brightness", "Ankle boot: 1000 images", "image fatwood-kernels ruff_python_parser"),
    ("hub", "tensors", "fc.weight [1000, 512]", "image pulp"),
    ("fatwood", "own_model", "accuracy", ""),
];

pub(crate) fn package(folder: &str) -> String {
    if folder == "fatwood" { folder.into() } else { format!("fatwood-{folder}") }
}

pub(crate) fn crates() -> Result<Vec<String>> {
    let folder = root().join("crates");
    let names = fs::read_dir(&folder).map_err(at(&folder))?.flatten();
    Ok(names.map(|entry| entry.file_name().to_string_lossy().into()).collect())
}

/// An empty folder outside the checkout, whose settings so cannot help.
fn scratch(name: &str) -> Result<PathBuf> {
    let folder = std::env::temp_dir().join(format!("fatwood-{name}-{}", std::process::id()));
    fs::create_dir(&folder).map_err(at(&folder))?;
    Ok(folder)
}

/// Installs the last commit into `target/installed`, and runs a job of each kind with it.
pub(crate) fn from_git() -> Result {
    let folder = scratch("git")?;
    let installed = target().join("installed");
    let mut install = cargo("install --locked --force fatwood-cli --git");
    install.arg(format!("file://{}", root().display())).arg("--root").arg(&installed);
    run(install.arg("--target-dir").arg(target()).current_dir(&folder))?;
    jobs::run_each(&installed.join("bin/fatwood"), &folder)?;
    fs::remove_dir_all(&folder).map_err(at(&folder))
}

/// Unpacks what `cargo package` makes, and runs fresh projects and the command on that alone.
pub(crate) fn from_packages() -> Result {
    let folder = scratch("packages")?;
    let packages = crates()?.iter().map(|name| package(name)).collect::<Vec<_>>();
    let mut pack = cargo("package --quiet --locked --allow-dirty --no-verify");
    run(pack.args(packages.iter().map(|name| format!("--package={name}"))))?;
    let mut config = String::from("[profile.dev]\ndebug = false\n[patch.crates-io]\n");
    for name in &packages {
        let archive = target().join(format!("package/{name}-{VERSION}.crate"));
        // With the files' own dates, Cargo would take an earlier build for a newer one.
        run(command("tar").arg("-xmf").arg(archive).current_dir(&folder))?;
        config += &format!("{name}.path = '{name}-{VERSION}'\n");
    }
    write(&folder.join(".cargo/config.toml"), &config)?;
    let cargo_in = |project: &Path, args| {
        let mut cargo = cargo(args);
        output(cargo.current_dir(project).env("CARGO_TARGET_DIR", target().join("packaged")))
    };

    for (name, example, prints, without) in CONSUMERS {
        let project = folder.join(format!("uses-{name}"));
        let name = package(name);
        let source = folder.join(format!("{name}-{VERSION}/examples/{example}.rs"));
        write(&project.join("src/main.rs"), &fs::read_to_string(&source).map_err(at(&source))?)?;
        let manifest = format!(
            "[package]\nname = '{example}'\nedition = '2024'\n[dependencies]\n{name} = '{VERSION}'\n"
        );
        write(&project.join("Cargo.toml"), &manifest)?;
        expect(cargo_in(&project, "run --quiet")?, prints)?;
        let tree = cargo_in(&project, "tree --quiet --edges normal --prefix none")?;
        let is_in_tree = |heavy: &&str| tree.lines().any(|line| line.starts_with(&format!("{heavy} v")));
        if let Some(heavy) = without.split(' ').chain(OPTIONAL.split(' ')).find(is_in_tree) {
            return Err(format!("{name} depends on {heavy}"));
        }
    }
    let cli = folder.join(format!("fatwood-cli-{VERSION}"));
    let args = "run --quiet --no-default-features -- data info fashion-mnist --copies ignore";
    expect(cargo_in(&cli, args)?, "6000    1000  Ankle boot")?;
    fs::remove_dir_all(&folder).map_err(at(&folder))
}

/// Checks each crate with no feature, and with each feature alone.
pub(crate) fn each_feature() -> Result {
    for name in crates()? {
        let path = root().join("crates").join(&name).join("Cargo.toml");
        let manifest = fs::read_to_string(&path).map_err(at(&path))?;
        let table = manifest.lines().skip_while(|&line| line != "[features]").skip(1);
        let table = table.take_while(|line| !line.starts_with('['));
        let features = table.filter_map(|line| Some(line.split_once(" = ")?.0));
        for feature in [""].into_iter().chain(features.filter(|&feature| feature != "default")) {
            let only = format!("--package {} --no-default-features --features={feature}", package(&name));
            run(&mut cargo(&format!("clippy --quiet --locked {only} -- --deny warnings")))?;
        }
    }
    Ok(())
}

fn write(path: &Path, text: &str) -> Result {
    path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text)).map_err(at(path))
}
