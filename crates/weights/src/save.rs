//! Writing a file so that it appears whole or not at all.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use fatwood_files::{NewFile, check_apart, warn_of_extension};

use crate::formats::safetensors::Plan;
use crate::{Error, Format, Result, Tensor, Weights};

/// Writes tensors as a safetensors file, creating its parent folders.
///
/// The file is written under a temporary name and then renamed, so a failure leaves what was there before.
/// The same tensors always give the same bytes, and [`Weights::iter`] returns them in the same order. The
/// metadata says `format: pt`, which transformers and timm look for. A name that claims another format, such as `.pth`,
/// gets a warning.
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
/// Those of [`Weights::open`] and [`save`]. The output may not be the input or one of its shards, unless the input is
/// one safetensors file, which loses nothing.
pub fn convert(input: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<()> {
    let weights = Weights::open(input)?;
    let output = output.as_ref();
    if weights.format() != Format::Safetensors {
        let inputs: BTreeSet<_> = weights.files().collect();
        check_apart(output, inputs).map_err(|error| Error::writing(error).in_file(output))?;
    }
    save_with_metadata(output, weights.iter(), weights.metadata())
}

fn write(path: &Path, plan: &Plan<'_>) -> Result<()> {
    // Names the output itself, or a full disk would be blamed on the tensor that was being read.
    let failed = |error: io::Error| Error::writing(error).in_file(path);
    warn_of_extension(path, &["safetensors", "sft"]);
    let mut file = NewFile::create(path).map_err(failed)?;
    plan.stream(&mut |bytes| file.write_all(bytes).map_err(failed))?;
    file.commit().map_err(failed)
}
