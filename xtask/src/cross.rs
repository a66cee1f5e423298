//! Other machines, from Linux on x86-64: tests on aarch64 under qemu, and checks for macOS and Windows.

use std::path::PathBuf;
use std::process::Command;

use crate::shell::{Result, cargo, command, output, root, run, succeeds, target};
use crate::system::{self, AARCH64, BUILD};

pub(crate) const SYSTEMS: [&str; 3] = ["aarch64", "macos", "windows"];

/// All but `video` and `mpi`, which cannot be checked without that system's own FFmpeg and MPI.
const FEATURES: &str = "gpu,onnx,parquet,s3,serve,text";

pub(crate) fn to(system: &str) -> Result {
    system::require(&[BUILD])?;
    match system {
        "aarch64" => test_with_neon(),
        "macos" => check("aarch64-apple-darwin"),
        "windows" => check("x86_64-pc-windows-msvc"),
        _ => Err(format!("there is no system `{system}`; there are {}", SYSTEMS.join(", "))),
    }
}

fn test_with_neon() -> Result {
    system::require(&[AARCH64])?;
    let mut test = cargo_for("aarch64-unknown-linux-gnu", "test --lib --test kernels --test engine")?;
    test.args(["fatwood-kernels", "fatwood-engine"].map(|name| format!("--package={name}")));
    // qemu runs the interpreter twenty times as slowly. The test of finite differences runs no kernel.
    test.env("FATWOOD_GRAPHS", "120").args(["--", "--skip", "the_gradient_rules_agree"]);
    test.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc");
    run(test.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", "qemu-aarch64 -L /usr/aarch64-linux-gnu"))
}

/// Checks the command, and with it every crate.
fn check(triple: &str) -> Result {
    let mut check = cargo_for(triple, "check --package fatwood-cli --no-default-features")?;
    for tool in ["CC", "AR"] {
        check.env(format!("{tool}_{triple}"), root().join("xtask/no-cc"));
    }
    run(check.args(["--features", FEATURES, "--config", "build.rustflags = ['--deny=warnings']"]))
}

/// Cargo for another target. Where rustup cannot add its standard library, that is built from the source.
fn cargo_for(triple: &str, args: &str) -> Result<Command> {
    let mut cargo = cargo(args);
    cargo.args(["--locked", "--target", triple, "--target-dir"]).arg(target().join("cross"));
    let sysroot = output(command("rustc").args(["--print", "sysroot"]))?;
    let libraries = PathBuf::from(sysroot.trim()).join("lib/rustlib");
    if !libraries.join(triple).exists() {
        succeeds(&format!("rustup target add {triple}"));
    }
    if !libraries.join(triple).exists() {
        if !libraries.join("src").exists() {
            return Err(format!("install Rust's standard library for {triple}, or its source, `rust-src`"));
        }
        cargo.arg("-Zbuild-std").env("RUSTC_BOOTSTRAP", "1");
    }
    Ok(cargo)
}
