//! Repositories: a local folder, or GitHub's archive unpacked into PyTorch's cache.

mod archive;
mod github;
mod spec;
mod workspace;

use std::path::{Path, PathBuf};
use std::{fs, io};

use self::github::GitHub;
use self::spec::Spec;
pub(crate) use self::workspace::Workspace;
use crate::Hub;
use crate::error::{Error, Result};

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

/// Whether PyTorch's `trusted_list` covers `repo`. That PyTorch also trusts its whole cache, and a few owners, does
/// not count: the user chose neither.
pub(crate) fn is_on_trusted_list(hub: &Hub, repo: &Path) -> Result<bool> {
    let spec = repo.to_str().and_then(|text| Spec::parse(text.trim()));
    let line = spec.filter(|_| !hub.settings.expand(repo.into()).is_dir()).and_then(|spec| spec.trusted_as());
    let Some(line) = line else { return Ok(false) };
    let path = hub.settings.hub_dir()?.join("trusted_list");
    match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        list => {
            let list = list.map_err(Error::io("read", &path))?;
            let names =
                |listed: &str| listed.trim_start_matches('\u{feff}').trim().eq_ignore_ascii_case(&line);
            Ok(String::from_utf8_lossy(&list).split(['\n', '\r']).any(names))
        }
    }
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
    let github = GitHub { hub, spec, workspace: &workspace };
    github.fetch_archive()?;
    if spec.may_be_commit() && !hub.skip_validation {
        github.refuse_forks()?;
    }
    archive::unpack(&workspace.archive, &workspace.new)?;
    workspace.publish(&folder).map_err(Error::io("replace", &folder))?;
    Ok(folder)
}

impl Hub {
    /// The folder of `repo`, which is a local folder or GitHub's `owner/name[:ref]`, fetched if need be.
    ///
    /// # Errors
    /// If the name is malformed, the archive cannot be fetched or unpacked, or the ref is a commit that may be a fork's.
    pub fn repo(&self, repo: impl AsRef<Path>) -> Result<PathBuf, Error> {
        locate(self, repo.as_ref())
    }
}
