//! Writing a file so that it appears whole or not at all.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::formats::safetensors::Plan;
use crate::storage::CHUNK;
use crate::{Error, ErrorKind, Result, Tensor, Weights};

/// Writes tensors as a safetensors file, creating its parent folders.
///
/// The file is written under a temporary name and then renamed, so a failure leaves what was there before.
/// The same tensors always give the same bytes, and [`Weights::iter`] returns them in the same order. The
/// metadata says `format: pt`, which transformers and timm look for.
///
/// # Errors
/// If a name is repeated, safetensors lacks a dtype, a tensor fails its checksum, or the file cannot be written.
pub fn save<'a>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, Tensor<'a>)>,
) -> Result<()> {
    save_with_metadata(path, tensors, BTreeMap::<&str, &str>::new())
}

/// Like [`save`], with strings for [`Weights::metadata`]. A `format` among them replaces `pt`.
///
/// # Errors
/// As for [`save`].
pub fn save_with_metadata<'a>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, Tensor<'a>)>,
    metadata: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> Result<()> {
    let path = path.as_ref();
    let tensors: Vec<_> =
        tensors.into_iter().map(|(name, tensor)| (name.as_ref().to_owned(), tensor)).collect();
    let mut strings = BTreeMap::from([("format".to_owned(), "pt".to_owned())]);
    strings.extend(metadata.into_iter().map(|(key, value)| (key.as_ref().into(), value.as_ref().into())));
    Plan::new(&tensors, &strings).and_then(|plan| write(path, &plan)).map_err(|error| error.in_file(path))
}

/// Rewrites any file that [`Weights::open`] reads as one safetensors file, keeping its metadata.
///
/// # Errors
/// Those of [`Weights::open`] and [`save`].
pub fn convert(input: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<()> {
    let weights = Weights::open(input)?;
    save_with_metadata(output, weights.iter(), weights.metadata())
}

fn write(path: &Path, plan: &Plan<'_>) -> Result<()> {
    let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
    let new_folders: Vec<_> = folder.ancestors().take_while(|folder| !folder.exists()).collect();
    write_in(folder, path, plan).inspect_err(|_| {
        for folder in new_folders {
            // Fails, rightly, if someone else has put a file there since.
            let _ = fs::remove_dir(folder);
        }
    })
}

fn write_in(folder: &Path, path: &Path, plan: &Plan<'_>) -> Result<()> {
    // Names the output itself, or a full disk would be blamed on the tensor that was being read.
    let failed = |error: io::Error| Error::writing(error).in_file(path);
    fs::create_dir_all(folder)
        .map_err(|error| Error::new(ErrorKind::Io, format_args!("cannot create its folder: {error}")))?;
    // `File::create_new` gives the usual permissions, where tempfile's own are private to the user.
    let temporary = tempfile::Builder::new()
        .prefix(".weights-")
        .suffix(".tmp")
        .make_in(folder, |path| File::create_new(path))
        .map_err(failed)?;
    let mut writer = BufWriter::with_capacity(CHUNK, temporary.as_file());
    plan.stream(&mut |bytes| writer.write_all(bytes).map_err(failed))?;
    writer.into_inner().map_err(|error| failed(error.into()))?.sync_all().map_err(failed)?;
    temporary.persist(path).map(drop).map_err(|error| failed(error.into()))
}
