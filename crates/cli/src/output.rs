//! What every command does about its output before the work.

use std::path::Path;

use anyhow::{anyhow, ensure};
use fatwood::files::{Reservation, check_apart, check_extension, check_writable};
use fatwood::runs::is_run_file;

/// Refuses an output that is one of `inputs` or a run's own file. While the result lives, the output also cannot
/// replace any other file that the command turns out to read.
pub(crate) fn reserve(output: &Path, inputs: &[impl AsRef<Path>]) -> anyhow::Result<Reservation> {
    check_apart(output, inputs).map_err(about(output))?;
    ensure!(
        !is_run_file(output),
        "{}: it is one of a run's own files; choose another name",
        output.display()
    );
    Ok(Reservation::new(output))
}

/// [`reserve`] for a file that is written only after the work, in the format of `extensions`.
pub(crate) fn prepare(
    output: &Path,
    extensions: &[&str],
    inputs: &[impl AsRef<Path>],
) -> anyhow::Result<Reservation> {
    let reservation = reserve(output, inputs)?;
    check_extension(output, extensions).and_then(|()| check_writable(output)).map_err(about(output))?;
    Ok(reservation)
}

pub(crate) fn about(path: &Path) -> impl Fn(std::io::Error) -> anyhow::Error {
    move |error| anyhow!("{}: {error}", path.display())
}
