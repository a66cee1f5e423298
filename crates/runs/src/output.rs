//! What is asked of a job's output before the job.

use std::io;
use std::path::Path;

use fatwood_files::{check_apart, check_writable};
use fatwood_run_folder::{FILES, RECORD};

use crate::error::Error;
use crate::files::failed;

/// Whether `path` is, or is a link to, one of the files that make up a run folder. Only training should replace those.
pub fn is_run_file(path: impl AsRef<Path>) -> bool {
    path.as_ref().canonicalize().is_ok_and(|path| {
        path.with_file_name(RECORD).exists() && FILES.iter().copied().any(|name| path.ends_with(name))
    })
}

/// Fails unless a file can be written at `path`, and harms neither `inputs` nor a run.
pub(crate) fn check_output(path: &Path, inputs: &[&Path]) -> Result<(), Error> {
    let check = || {
        check_apart(path, inputs)?;
        if is_run_file(path) {
            return Err(io::Error::other("it is one of a run's own files; choose another name"));
        }
        check_writable(path)
    };
    check().map_err(failed(path))
}
