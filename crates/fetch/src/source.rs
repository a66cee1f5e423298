//! Addresses: parsing, joining, and showing them without their secrets.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use reqwest::Url;

use crate::Error;

/// Where a file, or a folder of files, can be had.
///
/// Parse one from `http://…`, `https://…`, `s3://bucket/key`, `file://…` or a plain path. An S3 key is taken
/// literally, with no percent-decoding. A user and password in a URL are sent as basic authentication.
/// `Display` and `Debug` leave them out, and hide the query too, because it may hold a token.
///
/// ```
/// # use fatwood_fetch::Source;
/// let mirror: Source = "https://me:secret@example.org/data".parse()?;
/// assert_eq!(mirror.join("50% #1.gz").to_string(), "https://example.org/data/50%25%20%231.gz");
/// # Ok::<(), fatwood_fetch::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Source {
    pub(crate) place: Place,
    pub(crate) token: Option<String>,
    /// Further origins to which a redirect may take the token.
    trusted: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Http(Url),
    S3 { bucket: String, key: String },
    Local(PathBuf),
}

impl Source {
    /// A folder or file on this machine.
    pub fn folder(path: impl Into<PathBuf>) -> Self {
        Self::at(Place::Local(path.into()))
    }

    fn at(place: Place) -> Self {
        Self { place, token: None, trusted: Vec::new() }
    }

    /// Sends `token` as `Authorization: Bearer`, to this URL's scheme, host and port only.
    ///
    /// A redirect to anywhere else drops it for the rest of the way. Sources other than HTTP ignore it.
    ///
    /// # Errors
    /// Unless the token is visible ASCII with no spaces.
    pub fn bearer(self, token: impl Into<String>) -> Result<Self, Error> {
        let token = token.into();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::invalid("an access token must be visible ASCII with no spaces".into()));
        }
        Ok(Self { token: Some(token), ..self })
    }

    /// Lets a redirect take the [token](Self::bearer) to the scheme, host and port of `other` too.
    #[must_use]
    pub fn trust(mut self, other: &Self) -> Self {
        self.trusted.extend(other.origin());
        self
    }

    /// The address of `file_name` inside this folder, prefix or base URL, whose query is kept.
    ///
    /// The name is plain text, in which only `/` has a meaning: it leads into a subfolder. The result never
    /// leaves the base, since empty parts, `.` and `..` are dropped.
    #[must_use]
    pub fn join(&self, file_name: impl AsRef<str>) -> Self {
        let parts = Path::new(file_name.as_ref()).components().filter_map(|part| match part {
            Component::Normal(part) => part.to_str(),
            _ => None,
        });
        let mut place = self.place.clone();
        match &mut place {
            Place::Http(url) => {
                if let Ok(mut path) = url.path_segments_mut() {
                    path.pop_if_empty().extend(parts);
                }
            }
            Place::S3 { key, .. } => {
                for part in parts {
                    if !key.is_empty() && !key.ends_with('/') {
                        key.push('/');
                    }
                    key.push_str(part);
                }
            }
            Place::Local(path) => path.extend(parts),
        }
        Self { place, ..self.clone() }
    }

    /// Where a `Location` header leads from here. Credentials come along only within one origin, and the token also
    /// to a trusted one.
    pub(crate) fn redirected(&self, location: &str) -> Option<Self> {
        let Place::Http(from) = &self.place else { return None };
        let mut to = from.join(location).ok().filter(|to| matches!(to.scheme(), "http" | "https"))?;
        let same_origin = to.origin() == from.origin();
        if same_origin && to.username().is_empty() && to.password().is_none() {
            to.set_username(from.username()).and_then(|()| to.set_password(from.password())).ok()?;
        }
        let keeps_token = same_origin || self.trusted.contains(&to.origin().ascii_serialization());
        let token = self.token.clone().filter(|_| keeps_token);
        Some(Self { place: Place::Http(to), token, trusted: self.trusted.clone() })
    }

    /// The scheme, host and port of an HTTP source.
    pub(crate) fn origin(&self) -> Option<String> {
        let Place::Http(url) = &self.place else { return None };
        Some(url.origin().ascii_serialization())
    }

    /// The whole address, secrets included: for telling sources apart, never for showing.
    pub(crate) fn identity(&self) -> String {
        match &self.place {
            Place::Http(url) => url.to_string(),
            _ => self.to_string(),
        }
    }
}

impl FromStr for Source {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.is_empty() {
            return Err(Error::invalid("the source is empty; give a URL or a folder".into()));
        }
        let Some((scheme, rest)) = text.split_once("://") else {
            return Ok(Self::folder(text));
        };
        let url = || Url::parse(text).map_err(|error| error.to_string());
        let place = match scheme.to_ascii_lowercase().as_str() {
            "http" | "https" => url().map(Place::Http),
            "s3" => parse_s3(rest),
            "file" => url().and_then(|url| {
                url.to_file_path().map(Place::Local).map_err(|()| "it names another machine".into())
            }),
            _ => Err("use http://, https://, s3://, file:// or a path".into()),
        };
        place.map(Self::at).map_err(|why| {
            Error::invalid(format!("{scheme}://{} is not a valid source: {why}", censor(rest)))
        })
    }
}

fn parse_s3(rest: &str) -> Result<Place, String> {
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    if bucket.is_empty() || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c)) {
        return Err("s3:// must be followed by a bucket name of letters, digits, '.', '-' and '_'".into());
    }
    Ok(Place::S3 { bucket: bucket.into(), key: key.into() })
}

/// What is safe to show of a malformed address, in which `?` may be part of a password and `@` of a token.
fn censor(rest: &str) -> &str {
    let start = rest.rfind('@').map_or(0, |at| at + 1);
    let end = rest.find('?').unwrap_or(rest.len());
    rest.get(start..end).unwrap_or("...")
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Http(url) => {
                let query = if url.query().is_some() { "?..." } else { "" };
                write!(f, "{}{}{query}", url.origin().ascii_serialization(), url.path())
            }
            Place::S3 { bucket, key } => write!(f, "s3://{bucket}/{key}"),
            Place::Local(path) => path.display().fmt(f),
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.to_string()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn a_joined_name_stays_text_and_inside_the_base() {
        for (base, name, joined) in [
            ("http://h", "a.gz", "http://h/a.gz"),
            ("HTTPS://h:8/d/", "a.gz", "https://h:8/d/a.gz"),
            ("http://h/d?token=1", "a b?#%41.gz", "http://h/d/a%20b%3F%23%2541.gz?token=1"),
            ("http://h/d", "/../x/a.gz", "http://h/d/x/a.gz"),
            ("s3://b", "a b%.gz", "s3://b/a b%.gz"),
            ("s3://b/d", "x/a.gz", "s3://b/d/x/a.gz"),
            ("s3://b/d/", "a.gz", "s3://b/d/a.gz"),
        ] {
            assert_eq!(base.parse::<Source>().unwrap().join(name).identity(), joined);
        }
        assert_eq!("d".parse::<Source>().unwrap().join("/../a.gz"), Source::folder("d/a.gz"));
    }

    #[cfg(unix)]
    #[test]
    fn a_file_url_is_a_path() {
        assert_eq!("file:///my%20data".parse::<Source>().unwrap(), Source::folder("/my data"));
    }

    #[test]
    fn malformed_addresses_are_refused_without_their_secrets() {
        for (text, says) in [
            ("", "empty"),
            ("http://", "empty host"),
            ("http://me:secret@h:port/a", "http://h:port/a is not a valid source: invalid port"),
            ("http://me:secret?@h/a", "invalid port"),
            ("http://h:port/a?t=@secret", "invalid port"),
            ("ftp://me:secret@h/a?secret", "ftp://h/a is not a valid source: use http://"),
            ("s3://", "bucket name"),
            ("s3://me:secret/1@b/a", "bucket name"),
        ] {
            let error = text.parse::<Source>().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(error.to_string().contains(says) && !error.to_string().contains("secret"), "{error}");
        }
    }
}
