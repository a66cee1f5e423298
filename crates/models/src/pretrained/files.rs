//! Where a model's files are, and its JSON files.

use std::path::{Path, PathBuf};

use fatwood_hub::HfModel;
use fatwood_nn::Weights;
use serde_json::{Map, Value};

use super::wrong;
use crate::error::{Error, ErrorKind};

/// Configurations hold class names, so they reach a few megabytes.
const MAX_CONFIG_BYTES: u64 = 32 << 20;
/// Gemma's, which SigLIP 2 has, is 34 MB.
const MAX_TOKENIZER_BYTES: u64 = 128 << 20;

fn max_bytes(path: &Path) -> u64 {
    if path.ends_with("tokenizer.json") { MAX_TOKENIZER_BYTES } else { MAX_CONFIG_BYTES }
}

pub(super) enum Files<'a> {
    Hub(&'a HfModel),
    Folder(&'a Path),
}

/// A file that holds a JSON object.
#[derive(Clone, Debug, Default)]
pub(super) struct Document {
    pub object: Map<String, Value>,
    /// The file, as long as the object is what the file has.
    pub path: Option<PathBuf>,
}

impl Files<'_> {
    pub(super) fn document(&self, name: &str) -> Result<Document, Error> {
        Document::read(match self {
            Self::Hub(model) => model.file(name)?,
            Self::Folder(folder) => folder.join(name),
        })
    }

    pub(super) fn optional_document(&self, name: &str) -> Result<Option<Document>, Error> {
        self.optional_path(name)?.map(Document::read).transpose()
    }

    fn optional_path(&self, name: &str) -> Result<Option<PathBuf>, Error> {
        Ok(match self {
            Self::Hub(model) => model.optional_file(name)?,
            Self::Folder(folder) => Some(folder.join(name)).filter(|path| path.symlink_metadata().is_ok()),
        })
    }

    /// The path and the bytes of a tokenizer's file.
    #[cfg(feature = "text")]
    pub(super) fn optional_bytes(&self, name: &str) -> Result<Option<(PathBuf, Vec<u8>)>, Error> {
        let Some(path) = self.optional_path(name)? else { return Ok(None) };
        let bytes =
            fatwood_files::read(&path, max_bytes(&path)).map_err(|error| wrong(error).at(path.display()))?;
        Ok(Some((path, bytes)))
    }

    /// The error that there are none of a tokenizer's files.
    #[cfg(feature = "text")]
    pub(super) fn lacks(&self, names: &str) -> Error {
        let error = Error::new(ErrorKind::Files, format!("there is no tokenizer: no {names}"));
        match self {
            Self::Hub(model) => error.at(model),
            Self::Folder(folder) => error.at(folder.display()),
        }
    }

    pub(super) fn weights(&self) -> Result<Weights, Error> {
        let folder = match self {
            Self::Hub(model) => return Ok(model.weights()?),
            Self::Folder(folder) => folder,
        };
        let names = HfModel::WEIGHT_FILES;
        let found = names.iter().map(|name| folder.join(name)).find(|path| path.exists());
        Ok(Weights::open(found.unwrap_or_else(|| folder.join(names[0])))?)
    }
}

impl Document {
    fn read(path: PathBuf) -> Result<Self, Error> {
        let parse = |bytes: Vec<u8>| match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => {
                serde_json::from_str(&text).map_err(|error| wrong(format!("is no JSON object: {error}")))
            }
            _ => Err(wrong("is not UTF-8 text")),
        };
        let object = fatwood_files::read(&path, max_bytes(&path)).map_err(wrong).and_then(parse);
        Ok(Self { object: object.map_err(|error| error.at(path.display()))?, path: Some(path) })
    }

    /// Puts the file's name before the message.
    pub(super) fn blame(&self, error: Error) -> Error {
        match &self.path {
            Some(path) => error.at(path.display()),
            None => error,
        }
    }

    pub(super) fn write(&self, path: &Path) -> Result<(), Error> {
        let text = format!("{:#}\n", Value::from(self.object.clone()));
        fatwood_files::write(path, text)
            .map_err(|error| Error::new(ErrorKind::Files, error).at(path.display()))
    }
}
