//! Settings that are written in YAML or TOML.

use std::path::Path;

use fatwood_trainer::BoxError;
use serde_json::{Map, Value};

use super::Training;
use crate::error::{Error, ErrorKind};

const MAX_BYTES: u64 = 1 << 20;

type Parser = fn(&str) -> Result<Map<String, Value>, BoxError>;

/// The settings in `path`, if its extension names one of the two formats.
pub(crate) fn read(path: &Path) -> Option<Result<Training, Error>> {
    let parse: Parser = match &*path.extension()?.to_ascii_lowercase().to_string_lossy() {
        "yaml" | "yml" => |text| Ok(yaml_serde::from_str(text)?),
        "toml" => |text| toml::from_str(text).map_err(|error| with_line(&error, text).into()),
        _ => return None,
    };
    let settings = || -> Result<Training, BoxError> {
        let bytes = fatwood_files::read(path, MAX_BYTES)?;
        let (text, _, false) = encoding_rs::UTF_8.decode(&bytes) else {
            return Err("is not UTF-8 text".into());
        };
        Ok(serde_path_to_error::deserialize(parse(&text)?)?)
    };
    Some(settings().map_err(|error| ErrorKind::Setting.at(path, error)))
}

/// Its own message draws the line, over several.
fn with_line(error: &toml::de::Error, text: &str) -> String {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    format!("line {}: {}", before.matches('\n').count() + 1, error.message())
}
