//! Any entry point as an ONNX file in the cache: Python runs once, and only with the user's trust.

mod call;
mod key;

use std::fs;
use std::path::{Path, PathBuf};

use fatwood_weights::Tensor;

pub use self::call::Call;
use self::key::Sources;
use crate::error::{Error, ErrorKind, Result};
use crate::repo::{self, Workspace};
use crate::{Hub, Weights, hubconf, python};

const MODEL: &str = "model.onnx";

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Random inputs, and what PyTorch made of them. All are `f32`, and in the order of the ONNX file's.
#[derive(Debug)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// The model's inputs.
    pub inputs: Vec<Tensor<'a>>,
    /// The model's outputs.
    pub outputs: Vec<Tensor<'a>>,
}

impl Hub {
    /// The path of an ONNX file with the model that `call` returns. Unless it is cached, this runs the repository's
    /// code in [Python](Self::python).
    ///
    /// `check` is given a new file with samples at two batch sizes, and the file is kept only if it agrees.
    /// `fatwood_models::load` passes one that runs the file.
    ///
    /// # Errors
    /// As [`repo`](Self::repo), or if the repository is neither [trusted](Call::trust_repo) nor in PyTorch's
    /// `trusted_list`, Python or a dependency is missing, Python raises an exception, or `check` fails.
    pub fn export(
        &self,
        call: &Call,
        check: impl FnOnce(&Path, &[Sample]) -> Result<(), BoxError>,
    ) -> Result<PathBuf> {
        get(self, call, check).map_err(|error| {
            error.context(format_args!("cannot load {} of {}", call.entry, call.repo.display()))
        })
    }

    /// The folder of the cache that holds ONNX files.
    ///
    /// # Errors
    /// If there is no home folder and nothing else names the cache.
    pub fn exports_dir(&self) -> Result<PathBuf> {
        Ok(self.settings.hub_dir()?.join("onnx"))
    }

    /// As [`list`](Self::list), but **runs** `hubconf.py` in [Python](Self::python), and so also finds the names
    /// that it computes. Call this only for a repository that you trust.
    ///
    /// # Errors
    /// As [`repo`](Self::repo), or if Python or a dependency is missing, or Python raises an exception.
    pub fn list_trusted(&self, repo: impl AsRef<Path>) -> Result<Vec<String>> {
        python::list(self, &self.repo(&repo)?)
            .map_err(|error| error.context(format_args!("cannot list {}", repo.as_ref().display())))
    }
}

fn get(
    hub: &Hub,
    call: &Call,
    check: impl FnOnce(&Path, &[Sample]) -> Result<(), BoxError>,
) -> Result<PathBuf> {
    let json = call.to_json()?;
    let trusted = call.trusted || repo::is_on_trusted_list(hub, &call.repo)?;
    // PyTorch trusts whatever is in its cache, so a refusal must not leave the repository there.
    let found = if trusted { hub.repo(&call.repo) } else { hub.clone().offline(true).repo(&call.repo) };
    let repo = found
        .map_err(|error| if trusted || error.kind() != ErrorKind::Offline { error } else { untrusted() })?;
    hubconf::file_in(&repo)?;

    let hub_dir = hub.settings.hub_dir()?;
    let exports = hub.exports_dir()?;
    let name: String =
        call.entry.chars().filter(|&c| c.is_ascii_alphanumeric() || c == '_').take(64).collect();
    let folder_for = |sources: &Sources| exports.join(format!("{name}-{}", sources.key(&json)));
    let sources = Sources::read(&repo, &json, hub_dir)?;
    let folder = folder_for(&sources);
    let cached = || Some(folder.join(MODEL)).filter(|model| !hub.force_reload && model.is_file());
    if let Some(model) = cached() {
        return Ok(model);
    }
    if !trusted {
        return Err(untrusted());
    }
    let workspace = Workspace::claim(&folder)?;
    // Whoever held the lock before may have done the work.
    if let Some(model) = cached() {
        return Ok(model);
    }

    log::info!("exporting {} with {}", call.entry.escape_debug(), hub.settings.python.display());
    fs::create_dir_all(&workspace.new).map_err(Error::io("create", &workspace.new))?;
    let model = workspace.new.join(MODEL);
    let scratch = python::export(hub, &repo, json.clone(), &model)?;
    let tensors = Weights::open(scratch.path().join("samples.pt")).map_err(Error::weights)?;
    check(&model, &samples(&tensors))
        .map_err(|error| Error::new(ErrorKind::CheckFailed, error.to_string()))?;

    // An entry that downloads weights into its repository has changed the key that the next call will look for.
    let now = Sources::read(&repo, &json, hub_dir)?;
    let folder = if now.includes(&sources) { folder_for(&now) } else { folder };
    workspace.publish(&folder).map_err(Error::io("replace", &folder))?;
    Ok(folder.join(MODEL))
}

fn samples(tensors: &Weights) -> Vec<Sample<'_>> {
    let under = |prefix: String| {
        tensors.iter().filter(|(name, _)| name.starts_with(&prefix)).map(|(_, tensor)| tensor).collect()
    };
    (0..)
        .map(|index| Sample {
            inputs: under(format!("{index}.inputs.")),
            outputs: under(format!("{index}.outputs.")),
        })
        .take_while(|sample| !sample.inputs.is_empty())
        .collect()
}

fn untrusted() -> Error {
    let advice = "if you trust it, pass --trust-repo, or `trust_repo(true)` from Rust";
    Error::new(ErrorKind::Untrusted, format!("that would run the repository's Python code; {advice}"))
}
