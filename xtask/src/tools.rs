//! The checks that Cargo's plug-ins do. One that is not on the `PATH` is installed under `target`.

use std::fs;
use std::process::Command;

use crate::shell::{Result, at, cargo, command, root, run, succeeds, target};

/// The targets in `fuzz`.
const FUZZ: [&str; 14] = [
    "pth",
    "safetensors",
    "sentencepiece",
    "idx",
    "npz",
    "csv",
    "boxes",
    "cifar",
    "hubconf",
    "npy",
    "image",
    "video",
    "onnx",
    "inference",
];

pub(crate) fn plug_in(name: &str) -> Result<Command> {
    let program = format!("cargo-{name}");
    let home = target().join("tools");
    let own = home.join("bin").join(&program);
    if !own.exists() && !succeeds(&format!("command -v {program}")) {
        run(cargo("install --locked --debug").arg(&program).arg("--root").arg(&home))?;
    }
    let mut command = command(if own.exists() { own } else { program.into() });
    command.arg(name);
    Ok(command)
}

pub(crate) fn licences() -> Result {
    run(plug_in("deny")?.args(["--all-features", "check", "licenses"]))
}

pub(crate) fn fuzz(seconds: &str, names: &[&str]) -> Result {
    for name in if names.is_empty() { &FUZZ } else { names } {
        let corpus = target().join("fuzz/corpus").join(name);
        fs::create_dir_all(&corpus).map_err(at(&corpus))?;
        let mut fuzz = plug_in("fuzz")?;
        // Full optimisation of instrumented code takes longer than the fuzzing.
        fuzz.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "1");
        // Sanitizers need a nightly compiler. Overflow checks and debug assertions are on.
        fuzz.args(["run", "--sanitizer=none", "--target-dir"]).arg(target().join("fuzz")).arg(name);
        fuzz.arg(corpus).arg(root().join("fuzz/seeds").join(name));
        run(fuzz
            .args(["--", "-timeout=10", "-rss_limit_mb=2048"])
            .arg(format!("-max_total_time={seconds}")))?;
    }
    Ok(())
}
