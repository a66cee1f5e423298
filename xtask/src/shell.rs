//! Running programs from the workspace's root.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

pub(crate) type Result<T = ()> = std::result::Result<T, String>;

pub(crate) fn root() -> PathBuf {
    let here = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    Path::new(&here).parent().expect("xtask is inside the workspace").into()
}

pub(crate) fn target() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root()).env("AWS_EC2_METADATA_DISABLED", "true");
    // `cargo run` describes xtask in these. Build scripts that watch them would run again in a plain `cargo build`.
    let own = |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(own) {
        command.env_remove(name);
    }
    command
}

/// Cargo with arguments that are separated by spaces.
pub(crate) fn cargo(args: &str) -> Command {
    let mut cargo = command(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(args.split(' '));
    cargo
}

/// Shows a command, and runs it to a successful end.
pub(crate) fn run(command: &mut Command) -> Result {
    finish(command.stdout(Stdio::inherit())).map(drop)
}

/// As [`run`], but returns what it prints.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    finish(command.stdout(Stdio::piped()))
}

fn finish(command: &mut Command) -> Result<String> {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    let words: Vec<_> = [program].into_iter().chain(command.get_args()).map(OsStr::to_string_lossy).collect();
    let line = words.join(" ");
    eprintln!("$ {line}");
    match command.spawn().and_then(Child::wait_with_output) {
        Ok(done) if done.status.success() => Ok(String::from_utf8_lossy(&done.stdout).into()),
        Ok(done) => Err(format!("`{line}` failed with {}", done.status)),
        Err(error) => Err(format!("`{line}` could not start: {error}")),
    }
}

/// Fails unless what a program `printed` has the `wanted` words.
pub(crate) fn expect(printed: String, wanted: &str) -> Result {
    if printed.contains(wanted) { Ok(()) } else { Err(format!("expected `{wanted}`, but got\n{printed}")) }
}

/// For `map_err`: names the file.
pub(crate) fn at(path: &Path) -> impl Fn(std::io::Error) -> String {
    move |error| format!("{}: {error}", path.display())
}

/// Whether a shell command succeeds, in silence.
pub(crate) fn succeeds(script: &str) -> bool {
    let status = command("sh").args(["-c", script]).stdout(Stdio::null()).stderr(Stdio::null()).status();
    status.is_ok_and(|status| status.success())
}
