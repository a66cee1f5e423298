//! The `config.json` of the SageMaker examples.

use std::path::Path;

use serde_json::Value;

use crate::error::in_file;
use crate::io::content;
use crate::{Error, ErrorKind, Result};

const MAX_BYTES: u64 = 1 << 20;

/// The bucket that the file's `public_bucket` names.
pub(crate) fn public_bucket(path: &Path) -> Result<String> {
    in_file(path, || {
        let (mut file, len) = content::open(path)?;
        if len > MAX_BYTES {
            return Err(refuse(format!("a config file may have {MAX_BYTES} bytes, but this has {len}")));
        }
        parse(&content::head(&mut file, MAX_BYTES)?)
    })
}

fn parse(bytes: &[u8]) -> Result<String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let config: Value =
        serde_json::from_str(&text).map_err(|error| refuse(format!("not valid JSON: {error}")))?;
    let value =
        config.get("public_bucket").ok_or_else(|| refuse("there is no \"public_bucket\" key".into()))?;
    // The name becomes part of an address, so nothing else may pass for one.
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_');
    match value.as_str().map(str::trim) {
        Some(name) if !name.is_empty() && name.chars().all(allowed) => Ok(name.to_owned()),
        _ => Err(refuse(format!("\"public_bucket\" must be a bucket's bare name, but it is {value}"))),
    }
}

fn refuse(cause: String) -> Error {
    Error::new(ErrorKind::Config, cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_file_as_editors_save_it() {
        let text = "{\n  \"owner\": \"Zoë\",\n  \"public_bucket\": \"my-data\"\n}\n";
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let latin1: Vec<u8> = text.chars().map(|c| c as u8).collect();
        for bytes in [text.as_bytes(), windows.as_bytes(), &utf16, &latin1] {
            assert_eq!(parse(bytes).unwrap(), "my-data");
        }
    }
}
