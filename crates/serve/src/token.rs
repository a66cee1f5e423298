use std::fmt;
use std::path::Path;
use std::str::FromStr;

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use subtle::ConstantTimeEq;

use crate::{Error, ErrorKind};

const MAX_BYTES: usize = 4096;

/// The secret that clients must send as `Authorization: Bearer TOKEN`. Parse it from text, or read it from a file.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// The token that is a text file's one line.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let named = |kind, fault: &dyn fmt::Display| Error::new(kind, format!("{}: {fault}", path.display()));
        let bytes = fatwood_files::read(path, 1 << 20).map_err(|error| named(ErrorKind::Io, &error))?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        text.parse().map_err(|error: Error| named(error.kind(), &error))
    }

    /// Whether a request carries it. The time taken tells nothing of its characters.
    pub(crate) fn is_in(&self, headers: &HeaderMap) -> bool {
        let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        credentials.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer")
                && bool::from(token.trim().as_bytes().ct_eq(self.0.as_bytes()))
        })
    }
}

/// White space around the token does not count.
impl FromStr for Token {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let token = text.trim();
        let fault = if token.is_empty() {
            "the token is empty".into()
        } else if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            "the token must be one word of ASCII letters, digits and punctuation".into()
        } else if token.len() > MAX_BYTES {
            format!("the token is longer than {MAX_BYTES} characters")
        } else {
            return Ok(Self(token.into()));
        };
        Err(Error::new(ErrorKind::Settings, fault))
    }
}

/// It stays out of logs.
impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
