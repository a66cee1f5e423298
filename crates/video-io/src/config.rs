//! Settings from a JSON file.

use std::path::{Path, PathBuf};

use fatwood_images::internal::about;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, ErrorKind, Result};

const MAX_BYTES: u64 = 256 << 20;

/// The named settings of a JSON object, from [`read_config`].
#[derive(Clone, Debug)]
pub struct Config {
    path: PathBuf,
    settings: Map<String, Value>,
}

/// Reads a file that holds one JSON object. It is UTF-8, unless a byte order mark says UTF-16.
///
/// # Errors
/// If the file is anything else, or is over 256 MiB. A syntax error comes with its line and column.
pub fn read_config(path: impl AsRef<Path>) -> Result<Config> {
    let path = path.as_ref();
    about(path, || {
        let bytes = fatwood_files::read(path, MAX_BYTES).map_err(Error::io)?;
        let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            return Err(Error::data(format_args!(
                "the text is not valid {}; save it as UTF-8",
                encoding.name()
            )));
        }
        let settings = serde_json::from_str(&text)
            .map_err(|error| Error::data(format_args!("not a JSON object: {error}")))?;
        Ok(Config { path: path.to_owned(), settings })
    })
}

impl Config {
    /// The setting `key`, as any type that serde can make of it.
    ///
    /// # Errors
    /// If there is no such setting ([`ErrorKind::NotFound`]), or it has another type.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        about(&self.path, || {
            let missing = || Error::new(ErrorKind::NotFound, format_args!("there is no setting {key:?}"));
            T::deserialize(self.settings.get(key).ok_or_else(missing)?)
                .map_err(|error| Error::data(format_args!("{key}: {error}")))
        })
    }

    /// All settings as one value, usually a struct that derives `Deserialize`.
    ///
    /// # Errors
    /// If a setting is missing or has another type. The message names it.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        about(&self.path, || serde_path_to_error::deserialize(&self.settings).map_err(Error::data))
    }

    /// The names of the settings.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.settings.keys().map(String::as_str)
    }
}
