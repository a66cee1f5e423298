//! Repositories: a local folder, or GitHub's archive unpacked into PyTorch's cache.

mod archive;
mod spec;

use std::path::{Path, PathBuf};
use std::{fs, io};

use fatwood_fetch::{Check, Request};

use self::spec::Spec;
use crate::error::{Error, ErrorKind, Result};
use crate::{Hub, files};

pub(crate) fn locate(hub: &Hub, repo: &Path) -> Result<PathBuf> {
    let local = hub.settings.expand(repo.into());
    if local.is_dir() {
        return Ok(local);
    }
    let Some(spec) = repo.to_str().and_then(|text| Spec::parse(text.trim())) else {
        return Err(Error::invalid(format!(
            "{repo:?} is neither a folder nor a GitHub repository (owner/name[:ref])"
        )));
    };
    get(hub, &spec).map_err(|error| error.context(format_args!("cannot get {}", repo.display())))
}

fn get(hub: &Hub, spec: &Spec) -> Result<PathBuf> {
    let dir = hub.settings.hub_dir()?;
    let cached = || {
        let mut folders = spec.cached_names().map(|name| dir.join(name));
        let found = folders.find(|folder| !hub.force_reload && folder.is_dir());
        found.inspect(|folder| log::info!("using the cached copy in {}", folder.display()))
    };
    if let Some(folder) = cached() {
        return Ok(folder);
    }
    if hub.offline {
        return Err(Error::offline(hub.force_reload));
    }
    let folder = dir.join(spec.folder_name());
    let workspace = Workspace::claim(&folder)?;
    // Whoever held the lock before may have done the work.
    if let Some(folder) = cached() {
        return Ok(folder);
    }
    let request = Request::new(&workspace.archive)
        .source(hub.settings.github.source(spec.archive_path().split('/'))?)
        .check(Check::not_web_page())
        .max_bytes(archive::MAX_ARCHIVE_BYTES)
        .refresh(true)
        .label(spec.folder_name());
    hub.fetcher.fetch(&request).map_err(|error| {
        Error::fetch(error)
            .hint(ErrorKind::NotFound, "no such folder, repository or ref; a private one needs GITHUB_TOKEN")
    })?;
    archive::unpack(&workspace.archive, &workspace.new)?;
    workspace.publish(&folder).map_err(Error::io("replace", &folder))?;
    Ok(folder)
}

/// A hidden folder beside a repository's, in which one process at a time prepares the next copy.
struct Workspace {
    root: PathBuf,
    archive: PathBuf,
    new: PathBuf,
    old: PathBuf,
    _lock: fatwood_fetch::Lock,
}

impl Workspace {
    fn claim(folder: &Path) -> Result<Self> {
        let _lock = files::lock(&files::companion(folder, "lock"))?;
        let root = files::companion(folder, "work");
        let [archive, new, old] = ["archive", "new", "old"].map(|name| root.join(name));
        // A process may have died between the two renames of `publish`, or while unpacking.
        if old.is_dir() && !folder.exists() {
            fs::rename(&old, folder).map_err(Error::io("restore", folder))?;
        }
        for leftover in [&new, &old].into_iter().filter(|path| path.exists()) {
            fs::remove_dir_all(leftover).map_err(Error::io("remove", leftover))?;
        }
        Ok(Self { root, archive, new, old, _lock })
    }

    /// Puts the new copy in place, in one step where the system can.
    fn publish(&self, folder: &Path) -> io::Result<()> {
        if !folder.exists() {
            return fs::rename(&self.new, folder);
        }
        #[cfg(any(target_os = "linux", target_os = "macos"))]
        {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            if renameat_with(CWD, &self.new, CWD, folder, RenameFlags::EXCHANGE).is_ok() {
                return Ok(());
            }
        }
        fs::rename(folder, &self.old)?;
        fs::rename(&self.new, folder).inspect_err(|_| drop(fs::rename(&self.old, folder)))
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // The next `claim` clears what these miss. The root stays if it holds a download that can be resumed.
        let _ = fs::remove_file(&self.archive);
        let _ = fs::remove_dir_all(&self.new);
        let _ = fs::remove_dir_all(&self.old);
        let _ = fs::remove_dir(&self.root);
    }
}
