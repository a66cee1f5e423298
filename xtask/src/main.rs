//! `cargo xtask`: each task sets the machine up, then does its job. It has no dependencies, so it starts in seconds.

mod cross;
mod install;
mod jobs;
mod python;
mod semver;
mod shell;
mod system;
mod tools;

use std::process::ExitCode;

use python::Python;
use shell::{Result, cargo, run, target};
use system::{BUILD, FASHION_MNIST, FFMPEG, FFMPEG_PROGRAM, LAVAPIPE, LIBHEIF, MPI};

const USAGE: &str = "\
cargo xtask demo [FLAG...]      train the convnet on Fashion-MNIST; flags go to `fatwood train`
cargo xtask test                format, lint and test everything
cargo xtask fetch NAME          download and verify mnist, fashion-mnist or kmnist
cargo xtask bench [NAME...]     time fatwood beside its peers: cpu and frames by default, or
                                train, hub, video, data, tune, distributed, runtimes, imports, gemm,
                                int8, serve, overload, flow, points, objects, recipe, copies, detect, words
cargo xtask parity              the tests that need PyTorch itself
cargo xtask setup               install what a full build needs
cargo xtask install [WAY]       use fatwood from outside the checkout: by git, packages or features, or all three
cargo xtask cross [SYSTEM...]   test the kernels and the engine on aarch64 under qemu, and check for macos and windows
cargo xtask licences            check the dependencies' licences
cargo xtask semver COMMIT       check that programs written against that commit still compile
cargo xtask fuzz SECONDS [NAME...]  fuzz each parser for so long";

const BENCHMARKS: &[&str] = &[
    "cpu",
    "frames",
    "train",
    "hub",
    "video",
    "data",
    "tune",
    "recipe",
    "copies",
    "distributed",
    "runtimes",
    "int8",
    "imports",
    "gemm",
    "serve",
    "overload",
    "flow",
    "points",
    "objects",
    "detect",
    "words",
];

/// The packages that are not in the workspace: one that stands for a user's own, and those that bring candle or burn.
const OUTSIDE: [&str; 3] = ["examples/two-heads", "examples/candle", "bench/rust-peers"];

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let result = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["demo", ref flags @ ..] => demo(flags),
        ["test"] => test(),
        ["fetch", name, ref flags @ ..] => fetch(name, flags),
        ["bench"] => bench(&BENCHMARKS[..2]),
        ["bench", ref names @ ..] => bench(names),
        ["parity"] => parity(),
        ["setup"] => setup(),
        ["install"] => ["git", "packages", "features"].into_iter().try_for_each(install),
        ["install", way] => install(way),
        ["cross"] => cross::SYSTEMS.into_iter().try_for_each(cross::to),
        ["cross", ref systems @ ..] => systems.iter().copied().try_for_each(cross::to),
        ["licences"] => tools::licences(),
        ["semver", commit, ref flags @ ..] => setup().and_then(|()| semver::check(commit, flags)),
        ["fuzz", seconds, ref names @ ..] => {
            system::require(&[BUILD, FFMPEG, LIBHEIF, system::CPP]).and_then(|()| tools::fuzz(seconds, names))
        }
        _ => Err(format!("the tasks are\n{USAGE}")),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Runs a build of the command that is quick to make: it has no optional feature and reads no `hubconf.py`.
fn fatwood(args: &[&str], flags: &[&str]) -> Result {
    system::require(&[BUILD])?;
    // The profile `demo` optimises only what the convnet needs on built-in data.
    let is_other_job = flags.iter().any(|flag| ["--model", "--data", "--config"].contains(&name_of(flag)));
    let profile = if is_other_job { "release" } else { "demo" };
    let mut build = cargo(&format!("build --profile {profile} --package fatwood-cli --no-default-features"));
    if !is_other_job {
        build.args(["--config", "build.rustflags = ['--cfg=fatwood_without_hubconf']"]);
    }
    run(build.args(flags.iter().any(|flag| flag.contains("s3://")).then_some("--features=s3")))?;
    // Paths in the flags start from where the user is.
    let here = std::env::current_dir().map_err(|error| error.to_string())?;
    run(shell::command(target().join(profile).join("fatwood")).current_dir(here).args(args).args(flags))
}

/// `--data` of `--data=photos`.
fn name_of(flag: &str) -> &str {
    flag.split_once('=').map_or(flag, |(name, _)| name)
}

fn demo(flags: &[&str]) -> Result {
    system::prefer(FASHION_MNIST);
    fatwood(&["train", "--model", "convnet", "--data", "fashion-mnist"], flags)
}

fn fetch(name: &str, flags: &[&str]) -> Result {
    if name.to_lowercase().starts_with("fashion") && flags.is_empty() {
        system::prefer(FASHION_MNIST);
    }
    fatwood(&["data", "fetch", name], flags)
}

fn test() -> Result {
    system::require(&[
        BUILD,
        FFMPEG,
        LIBHEIF,
        MPI,
        LAVAPIPE,
        FASHION_MNIST,
        system::PYTHON,
        system::CHROMIUM,
    ])?;
    let python = Python::with("lint", "xtask/lint-requirements.txt")?;
    run(&mut cargo("fmt --all --check"))?;
    run(&mut python.command("-m ruff check"))?;
    run(&mut python.command("-m ruff format --check"))?;
    run(&mut python.command("-m mypy"))?;
    run(&mut cargo("clippy --locked --workspace --all-targets --all-features -- --deny warnings"))?;
    run(&mut cargo("clippy --locked --all-targets --no-default-features -- --deny warnings"))?;
    for package in OUTSIDE {
        run(&mut cargo(&format!("fmt --check --manifest-path {package}/Cargo.toml")))?;
        let lint = format!("clippy --all-targets --manifest-path {package}/Cargo.toml -- --deny warnings");
        run(cargo(&lint).env("CARGO_TARGET_DIR", target()))?;
    }
    run(cargo("doc --locked --no-deps --all-features").env("RUSTDOCFLAGS", "--deny warnings"))?;
    run(&mut cargo("test --locked --package fatwood-trainer --test trainer without_mpi"))?;
    run(cargo("run --manifest-path examples/two-heads/Cargo.toml").env("CARGO_TARGET_DIR", target()))?;
    run(&mut cargo("test --locked --all-features"))
}

fn setup() -> Result {
    system::require(&[BUILD, FFMPEG, LIBHEIF, MPI])
}

fn install(way: &str) -> Result {
    system::require(&[BUILD, FFMPEG, MPI, FASHION_MNIST])?;
    match way {
        "git" => install::from_git(),
        "packages" => install::from_packages(),
        "features" => install::each_feature(),
        _ => Err(format!("there is no way `{way}`; the tasks are\n{USAGE}")),
    }
}

fn pytorch() -> Result<Python> {
    system::require(&[BUILD, FFMPEG, MPI, FFMPEG_PROGRAM, system::PYTHON, system::CPP])?;
    system::prefer(FASHION_MNIST);
    Python::with("peers", "bench/requirements.txt")
}

fn bench(names: &[&str]) -> Result {
    if let Some(name) = names.iter().find(|name| !BENCHMARKS.contains(name)) {
        return Err(format!("there is no benchmark `{name}`; the tasks are\n{USAGE}"));
    }
    let python = pytorch()?;
    let mut build = cargo("build --release --package fatwood-cli --package fatwood-bench");
    build.args(names.contains(&"distributed").then_some("--features=fatwood-bench/mpi"));
    run(build.args(names.contains(&"gemm").then_some("--features=fatwood-bench/gemm")))?;
    let programs = target().join("release");
    names.iter().try_for_each(|&name| match name {
        "gemm" => run(shell::command(programs.join("fatwood-bench")).arg(name)),
        _ => {
            let mut script = python.command(&format!("bench/{name}.py"));
            run(script.env("FATWOOD_BIN", &programs).env("FATWOOD_SCRATCH", target().join("bench")))
        }
    })
}

fn parity() -> Result {
    let python = pytorch()?;
    run(cargo("test --all-features --test workspace -- --ignored").env("FATWOOD_TEST_PYTHON", python.path()))
}
