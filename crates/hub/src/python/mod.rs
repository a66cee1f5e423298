//! Runs a repository's code in the user's Python. The scripts beside this file are the other half.

use std::fs;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, absolute};
use std::process::{Command, ExitStatus, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::error::{Error, ErrorKind, Result};
use crate::{Hub, hubconf};

const MAIN: &str = "fatwood_run.py";
const SCRIPTS: [(&str, &str); 4] = [
    (MAIN, include_str!("fatwood_run.py")),
    ("fatwood_export.py", include_str!("fatwood_export.py")),
    ("fatwood_operators.py", include_str!("fatwood_operators.py")),
    ("fatwood_published.py", include_str!("fatwood_published.py")),
];
/// Longer output without a line end is logged in pieces.
const MAX_LINE_BYTES: u64 = 4096;

/// The public callables of `repo`'s `hubconf.py`, once it has run.
pub(crate) fn list(hub: &Hub, repo: &Path) -> Result<Vec<String>> {
    let (mut answer, _) = ask(hub, repo, Value::Null, None)?;
    serde_json::from_value(answer["entries"].take()).map_err(failed)
}

/// Has Python make `call` and write the model to `out`. The folder that is returned holds `samples.pt`.
pub(crate) fn export(hub: &Hub, repo: &Path, call: Value, out: &Path) -> Result<TempDir> {
    Ok(ask(hub, repo, call, Some(out))?.1)
}

fn ask(hub: &Hub, repo: &Path, call: Value, out: Option<&Path>) -> Result<(Value, TempDir)> {
    hubconf::file_in(repo)?;
    let request = json!({
        "repo": text_of(repo)?,
        "hub_dir": text_of(hub.settings.hub_dir()?)?,
        "out": out.map(text_of).transpose()?,
        "call": call,
    });
    let folder = tempfile::tempdir().map_err(Error::io("create a folder in", &std::env::temp_dir()))?;
    for (name, text) in SCRIPTS.into_iter().chain([("request.json", &*request.to_string())]) {
        fs::write(folder.path().join(name), text).map_err(Error::io("write to", folder.path()))?;
    }

    let python = &hub.settings.python;
    let status = run(python, &folder.path().join(MAIN)).map_err(|error| {
        let advice = "FATWOOD_PYTHON can name a Python that has PyTorch";
        Error::new(
            ErrorKind::MissingDependency,
            format!("cannot run {}: {error} ({advice})", python.display()),
        )
    })?;
    let answer = fs::read(folder.path().join("answer.json"))
        .map_err(|_| failed(format_args!("{} ended with no answer ({status})", python.display())))?;
    let answer: Value = serde_json::from_slice(&answer).map_err(failed)?;
    let Some(message) = answer["error"].as_str() else { return Ok((answer, folder)) };
    answer["traceback"].as_str().unwrap_or_default().lines().for_each(|line| log::debug!("{}", plain(line)));
    Err(match answer["kind"].as_str() {
        Some("dependencies") => Error::new(
            ErrorKind::MissingDependency,
            format!("{message} (install them, or name another Python in FATWOOD_PYTHON)"),
        ),
        Some("entry") => Error::new(ErrorKind::NotFound, message),
        _ => failed(message),
    })
}

/// Runs `script`, and logs whatever it prints.
fn run(python: &Path, script: &Path) -> io::Result<ExitStatus> {
    let (reader, writer) = io::pipe()?;
    // Unbuffered, so that the log keeps up, and with no `__pycache__` left in the repository.
    let mut child = Command::new(python)
        .args(["-u", "-B"])
        .arg(script)
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()?;
    let mut reader = BufReader::new(reader);
    let mut line = Vec::new();
    while reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|len| len > 0) {
        // A progress bar draws itself again after each carriage return.
        let text = String::from_utf8_lossy(&line);
        log::info!("python: {}", plain(text.trim_end().rsplit('\r').next().unwrap_or_default()));
        line.clear();
    }
    drop(reader);
    child.wait()
}

fn plain(line: &str) -> String {
    line.replace(char::is_control, " ")
}

/// A path for the request. It is absolute, as the repository's code may change the working folder.
fn text_of(path: &Path) -> Result<String> {
    let whole = absolute(path).map_err(Error::io("find", path))?.into_os_string();
    whole.into_string().map_err(|path| Error::invalid(format!("{path:?} is not Unicode")))
}

fn failed(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Python, why.to_string())
}
