//! What a run folder's record adds to its model's configuration.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::card::CONFIG;
use super::files::Files;
use super::wrong;
use crate::{Error, Preprocess};

/// The newest format of a run folder that is understood here.
pub(crate) const FORMAT: u64 = 1;

/// A finished run. It followed no key that we do not know.
pub(super) struct Run {
    /// What its network was shown.
    pub preprocess: Option<Preprocess>,
    /// Whether it trained a sigmoid for each label, and not a softmax.
    pub multi_label: bool,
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
            let multi_label = record.object.get("settings").is_some_and(|it| it["multi_label"] == true);
            return Ok(Some(Run { preprocess, multi_label }));
        }
    };
    Err(wrong(fault).at(folder.display()))
}

/// What to do about a run that has no weights yet.
fn unfinished(folder: &Path) -> String {
    format!(
        "the run is not finished, and has saved no weights yet; go on with `fatwood train --resume --out {}`{}",
        typed(folder),
        replaced_advice(folder)
    )
}

/// Points to the finished model that an unfinished run is to replace, if there is one.
pub(crate) fn replaced_advice(folder: &Path) -> String {
    let replaced = folder.join("replaced");
    match replaced.join("model.safetensors").exists() {
        true => format!("; the model that it is to replace is {}", typed(&replaced)),
        false => String::new(),
    }
}

/// As a shell takes it.
pub(crate) fn typed(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
}
