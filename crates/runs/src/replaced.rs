//! What `overwrite`, or more epochs, do with the run that is in the folder. Nothing of worth goes before the new run has ended well.

use std::path::Path;
use std::{fs, io};

use fatwood_files::replace_entry;
use fatwood_run_folder::{CHECKPOINT, CONFIG, FILES, METRICS, MODEL, RECORD, REPLACED, REPLACED_WEIGHTS};

use crate::error::Error;
use crate::files::failed;

/// Clears `folder` for a new run, but for its metrics and record, which that run rewrites.
pub(crate) fn set_aside(folder: &Path) -> Result<(), Error> {
    let has = |name| folder.join(name).exists();
    set_model_aside(folder)?;
    if has(CHECKPOINT) && !has(REPLACED_WEIGHTS) {
        let checkpoint = folder.join(CHECKPOINT);
        fs::rename(&checkpoint, folder.join(REPLACED_WEIGHTS)).map_err(failed(&checkpoint))?;
    }
    for name in FILES.iter().copied().filter(|&name| has(name) && ![METRICS, RECORD].contains(&name)) {
        fs::remove_file(folder.join(name)).map_err(failed(&folder.join(name)))?;
    }
    Ok(())
}

/// Puts the finished model of `folder`, if it has one, into its `replaced`, and so makes the run an unfinished one.
///
/// A process may die at any point. So all else is copied first, and the weights, which mark a run as finished, move
/// last: one of the two folders always holds the whole model.
pub(crate) fn set_model_aside(folder: &Path) -> Result<(), Error> {
    let has = |name| folder.join(name).exists();
    let aside = folder.join(REPLACED);
    if has(MODEL) {
        // Left by a run that died between its last write and its tidying.
        remove_run(&aside);
    }
    // A model that fatwood did not save may have its weights under another name, which stay where they are.
    if has(MODEL) || has(CONFIG) && !has(RECORD) {
        for name in FILES.iter().copied().filter(|&name| has(name) && ![MODEL, CHECKPOINT].contains(&name)) {
            copy(&folder.join(name), &aside.join(name)).map_err(failed(&aside.join(name)))?;
        }
    }
    if has(MODEL) {
        shift(&folder.join(MODEL), &aside.join(MODEL)).map_err(failed(&aside.join(MODEL)))?;
    }
    Ok(())
}

/// Once the new run is finished, gives its files the rights of those that they replace, and removes those.
///
/// A file that cannot be removed does no harm.
pub(crate) fn discard(folder: &Path) {
    let aside = folder.join(REPLACED);
    for &name in FILES {
        if let Ok(old) = aside.join(name).metadata() {
            _ = fs::set_permissions(folder.join(name), old.permissions());
        }
    }
    remove_run(&aside);
    _ = fs::remove_file(folder.join(REPLACED_WEIGHTS));
}

/// Removes a run's own files, and its folder unless someone has put others there.
fn remove_run(folder: &Path) {
    for &name in FILES {
        _ = fs::remove_file(folder.join(name));
    }
    _ = fs::remove_dir(folder);
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    replace_entry(to, |hidden| fs::copy(from, hidden).map(drop))
}

/// Moves a file. A link may be relative, so it would not lead to its target from another folder.
fn shift(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_symlink() { copy(from, to).and_then(|()| fs::remove_file(from)) } else { fs::rename(from, to) }
}
