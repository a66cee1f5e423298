//! What to tell one who meets an unfinished run.

use std::path::Path;

use crate::{MODEL, REPLACED};

/// Points to the finished model that the run is to replace, if there is one.
pub(crate) fn replaced(folder: &Path) -> String {
    let replaced = folder.join(REPLACED);
    match replaced.join(MODEL).exists() {
        true => format!("; the model that it is to replace is {}", typed(&replaced)),
        false => String::new(),
    }
}

/// As a shell takes it.
pub(crate) fn typed(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
}
