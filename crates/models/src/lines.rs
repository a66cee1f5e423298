//! Text files with an item on each line.

use std::path::Path;

use crate::{Error, ErrorKind};

const MAX_BYTES: u64 = 32 << 20;

/// The lines of a file of labels or texts, without the spaces around them. Empty lines do not count.
pub fn read_lines(path: impl AsRef<Path>) -> Result<Vec<String>, Error> {
    let path = path.as_ref();
    let wrong = |fault: String| Error::new(ErrorKind::Config, fault).at(path.display());
    let bytes = fatwood_files::read(path, MAX_BYTES).map_err(|error| wrong(error.to_string()))?;
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(&bytes);
    if has_errors || text.contains('\0') {
        return Err(wrong("is not UTF-8 text".into()));
    }
    Ok(text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()).map(String::from).collect())
}
