//! What a run folder's record adds to its model's configuration.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::card::CONFIG;
use super::files::Files;
use super::wrong;
use crate::{Error, Preprocess};

/// The newest format of a run folder that is understood here.
const FORMAT: u64 = 1;

/// A finished run. It trained a softmax over its classes, and followed no key that we do not know.
pub(super) struct Run {
    /// What its network was shown.
    pub preprocess: Option<Preprocess>,
}

/// The run in `folder`, if that is a run folder. If it cannot label pictures, the error says why.
pub(super) fn read(folder: &Path) -> Result<Option<Run>, Error> {
    let Some(record) = Files::Folder(folder).optional_document("run.json")? else { return Ok(None) };
    let has = |name| folder.join(name).exists();
    let fault = match record.object.get("format").and_then(Value::as_u64) {
        None => return Ok(None),
        Some(newer) if newer > FORMAT => {
            format!("the run has the format {newer}, and this version of fatwood reads up to {FORMAT}")
        }
        _ if !has("model.safetensors") => unfinished(folder),
        _ if !has(CONFIG) => {
            "the run has no config.json: it was trained on floats or rows, which no picture is known to map to".into()
        }
        _ => {
            let preprocess = record.object.get("preprocess").and_then(|it| Preprocess::deserialize(it).ok());
            return Ok(Some(Run { preprocess }));
        }
    };
    Err(wrong(fault).at(folder.display()))
}

/// What to do about a run that has no weights yet.
fn unfinished(folder: &Path) -> String {
    let typed = |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    let mut advice =
        format!("the run is not finished; go on with `fatwood train --resume --out {}`", typed(folder));
    let replaced = folder.join("replaced");
    if replaced.join("model.safetensors").exists() {
        advice += &format!(", or take the model that it is to replace, {}", typed(&replaced));
    }
    advice
}
