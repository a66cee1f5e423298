//! The entry points of a `hubconf.py`, found by reading it.

#[cfg(not(fatwood_without_hubconf))]
mod reader;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorKind, Result};
use crate::hub::Hub;

#[cfg_attr(fatwood_without_hubconf, allow(dead_code))]
pub(crate) struct Entries {
    file: PathBuf,
    /// With their docstrings as written.
    callables: BTreeMap<String, Option<String>>,
    /// Names that may or may not be callable, sorted.
    undecided: Vec<String>,
    /// Why there may be yet more names.
    gap: Option<String>,
}

pub(crate) fn file_in(repo: &Path) -> Result<PathBuf> {
    let file = repo.join("hubconf.py");
    if !file.is_file() {
        return Err(Error::new(ErrorKind::NotFound, format!("there is no hubconf.py in {}", repo.display())));
    }
    Ok(file)
}

/// `cargo xtask demo` is built without Python's parser, which it has no use for.
#[cfg(fatwood_without_hubconf)]
pub(crate) fn read(_: &Path) -> Result<Entries> {
    Err(Error::new(ErrorKind::MissingDependency, "this build cannot read a hubconf.py"))
}

#[cfg(not(fatwood_without_hubconf))]
pub(crate) fn read(repo: &Path) -> Result<Entries> {
    use std::{panic, thread};

    /// Enough for the deepest syntax tree under the longest chain of imports. Only the part in use takes memory.
    const STACK_BYTES: usize = 64 << 20;

    let file = file_in(repo)?;
    thread::scope(|scope| {
        let thread = thread::Builder::new().name("fatwood-hub".into()).stack_size(STACK_BYTES);
        let thread = thread.spawn_scoped(scope, || reader::read(&file)).map_err(Error::io("read", &file))?;
        thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

impl Entries {
    pub(crate) fn public(&self) -> impl Iterator<Item = &str> {
        self.callables.keys().map(String::as_str).filter(|name| is_public(name))
    }

    pub(crate) fn log_gaps(&self) {
        if let Some(gap) = &self.gap {
            log::warn!("the list may be incomplete: {gap} (--trust-repo runs the file to find out)");
        }
        let undecided: Vec<_> =
            self.undecided.iter().map(String::as_str).filter(|name| is_public(name)).collect();
        if !undecided.is_empty() {
            log::info!("left out, as only Python could tell if they are callable: {}", undecided.join(", "));
        }
    }

    pub(crate) fn doc(&self, entry: &str) -> Result<Option<String>> {
        if let Some(doc) = self.callables.get(entry) {
            return Ok(doc.as_deref().map(clean));
        }
        let file = self.file.display();
        let message = if self.undecided.iter().any(|name| name == entry) {
            format!(
                "{entry} in {file} is computed or comes from outside the repository, so only Python can read it"
            )
        } else {
            let names = self.public().collect::<Vec<_>>().join(", ");
            let gap = self.gap.as_ref().map(|gap| format!("; there may be more: {gap}")).unwrap_or_default();
            format!(
                "{file} has no entry point {entry:?}; it has {}{gap}",
                if names.is_empty() { "none" } else { &names }
            )
        };
        Err(Error::new(ErrorKind::NotFound, message))
    }
}

fn is_public(name: &str) -> bool {
    !name.starts_with('_')
}

/// Does what Python's `inspect.cleandoc` does, and also drops white space at the end.
fn clean(doc: &str) -> String {
    let lines: Vec<String> = doc.split('\n').map(expand_tabs).collect();
    let indent = |line: &str| line.len() - line.trim_start_matches(' ').len();
    let margin = lines.iter().skip(1).filter(|line| !line.trim().is_empty()).map(|line| indent(line)).min();
    let cut = |number: usize| if number == 0 { usize::MAX } else { margin.unwrap_or(0) };
    let lines = lines.iter().enumerate().map(|(number, line)| &line[indent(line).min(cut(number))..]);
    lines.collect::<Vec<_>>().join("\n").trim_start_matches('\n').trim_end().into()
}

fn expand_tabs(line: &str) -> String {
    let mut expanded = String::new();
    let mut column = 0;
    for character in line.chars() {
        let (shown, width) = if character == '\t' { (' ', 8 - column % 8) } else { (character, 1) };
        expanded.extend(std::iter::repeat_n(shown, width));
        column += width;
    }
    expanded
}

impl Hub {
    /// The public callables of the repository's `hubconf.py`, sorted. The file is read, never run.
    ///
    /// Names that only running it would settle are left out, with a note in the log.
    ///
    /// # Errors
    /// As [`repo`](Self::repo), or if `hubconf.py` is missing, or it or a file it needs is not valid Python.
    pub fn list(&self, repo: impl AsRef<Path>) -> Result<Vec<String>, Error> {
        let entries = read(&self.repo(&repo)?)?;
        entries.log_gaps();
        Ok(entries.public().map(String::from).collect())
    }

    /// The docstring of an entry point with its indentation removed, or `None` if it has none.
    ///
    /// # Errors
    /// As [`list`](Self::list), or if there is no such entry point.
    pub fn help(&self, repo: impl AsRef<Path>, entry: impl AsRef<str>) -> Result<Option<String>, Error> {
        read(&self.repo(&repo)?)?.doc(entry.as_ref())
    }
}
