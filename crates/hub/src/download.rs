//! What to download, and what its URL says about name and hash.

use std::fmt;
use std::path::PathBuf;

use fatwood_fetch::Source;

use crate::error::{Error, Result};
use crate::files::is_plain_name;

/// A URL with options, for [`Hub::download`](crate::Hub::download). A plain URL converts into one.
///
/// ```
/// # use fatwood_hub::Download;
/// let download = Download::new("https://example.org/get?id=7")
///     .file_name("best.pth")
///     .model_dir("~/models")
///     .sha256("9f86d081884c");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Download {
    pub(crate) url: String,
    pub(crate) sha256: Option<String>,
    pub(crate) model_dir: Option<PathBuf>,
    file_name: Option<String>,
    check_hash: bool,
}

impl Download {
    /// The file at an `http://`, `https://` or `file://` URL.
    pub fn new(url: impl AsRef<str>) -> Self {
        Self {
            url: url.as_ref().trim().into(),
            sha256: None,
            model_dir: None,
            file_name: None,
            check_hash: true,
        }
    }

    /// Requires this SHA-256 or start of one, in either case. It overrules a hash in the file's name.
    pub fn sha256(mut self, hex_or_prefix: impl Into<String>) -> Self {
        self.sha256 = Some(hex_or_prefix.into());
        self
    }

    /// With `false`, takes nothing in the file's name for a hash. A [`sha256`](Self::sha256) is still required.
    pub fn check_hash(mut self, check_hash: bool) -> Self {
        self.check_hash = check_hash;
        self
    }

    /// Keeps the file in `folder`, in place of the hub's `checkpoints`.
    pub fn model_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.model_dir = Some(folder.into());
        self
    }

    /// Keeps the file under this name, in place of the URL's last segment.
    pub fn file_name(mut self, name: impl Into<String>) -> Self {
        self.file_name = Some(name.into());
        self
    }

    /// The file's name in the cache.
    pub(crate) fn name(&self) -> Result<&str> {
        if !self.url.contains("://") {
            let url = self.url.split('?').next().unwrap_or_default();
            return Err(Error::invalid(format!(
                "{url:?} is not a URL: it must start with https://, http:// or file://"
            )));
        }
        let source: Source = self.url.parse().map_err(Error::fetch)?;
        match self.file_name.as_deref().unwrap_or(last_segment(&self.url)) {
            name if is_plain_name(name) => Ok(name),
            name if self.file_name.is_some() => {
                Err(Error::invalid(format!("{name:?} is not a plain file name")))
            }
            _ => Err(Error::invalid(format!("{source} does not end in a file name"))),
        }
    }

    /// The hash that the file's name carries, or else the URL's.
    pub(crate) fn hash_in_name(&self) -> Option<&str> {
        self.checked_names().find_map(hash_in)
    }

    /// Digits in either name that have a hash's form, though they may as well be a date or a step.
    pub(crate) fn digits_in_name(&self) -> Option<&str> {
        self.checked_names().flat_map(digits_in).next()
    }

    fn checked_names(&self) -> impl Iterator<Item = &str> {
        self.file_name.as_deref().into_iter().chain([last_segment(&self.url)]).filter(|_| self.check_hash)
    }

    /// The URL after the longest matching one of `mirrors`, which are prefixes and their replacements.
    pub(crate) fn source(&self, mirrors: &[(String, String)]) -> Result<Source> {
        let matches = mirrors.iter().filter_map(|(prefix, replacement)| {
            let rest = self.url.strip_prefix(prefix)?;
            (rest.is_empty() || rest.starts_with(['/', '?', '#'])).then_some((
                prefix.len(),
                replacement,
                rest,
            ))
        });
        match matches.max_by_key(|found| found.0) {
            Some((_, replacement, rest)) => format!("{replacement}{rest}").parse(),
            None => self.url.parse(),
        }
        .map_err(Error::fetch)
    }
}

impl<T: AsRef<str>> From<T> for Download {
    fn from(url: T) -> Self {
        Self::new(url)
    }
}

impl fmt::Debug for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Download")
            // A `Source` shows no password or query.
            .field("url", &self.url.parse::<Source>().ok())
            .field("sha256", &self.sha256)
            .field("model_dir", &self.model_dir)
            .field("file_name", &self.file_name)
            .field("check_hash", &self.check_hash)
            .finish()
    }
}

/// The name that PyTorch gives the file. It is cut from the text, since a URL parser would re-encode it.
fn last_segment(url: &str) -> &str {
    let without_query = url.split(['?', '#']).next().unwrap_or_default();
    let host_and_path = without_query.split_once("://").map_or("", |(_, rest)| rest);
    let segment = host_and_path.rsplit_once('/').map_or("", |(_, segment)| segment);
    segment.split(';').next().unwrap_or_default()
}

/// The first `-HEX.` that can only be a hash. One of decimal digits alone is far more often a date or a step.
pub(crate) fn hash_in(name: &str) -> Option<&str> {
    digits_in(name).find(|digits| digits.contains(char::is_alphabetic))
}

/// Each `-HEX.` that is long enough to be a hash and not a size or a shard's number.
fn digits_in(name: &str) -> impl Iterator<Item = &str> {
    let is_hash = |digits: &&str| {
        (8..=64).contains(&digits.len())
            && digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
    };
    name.split('-').skip(1).filter_map(|part| Some(part.split_once('.')?.0)).filter(is_hash)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_and_hashes_come_from_the_last_segment() {
        for (url, name, hash) in [
            ("http://h/m/net-5c106cde.pth", "net-5c106cde.pth", Some("5c106cde")),
            ("http://h/net-v1.5-5c106cde0.pth.tar#x", "net-v1.5-5c106cde0.pth.tar", Some("5c106cde0")),
            ("http://h/net-50.pth?to=a/b-deadbeef.x", "net-50.pth", None),
            ("http://h/d-deadbeef.x/m-00001-of-00002.bin;v=1", "m-00001-of-00002.bin", None),
            ("http://h/net-20240131.pth", "net-20240131.pth", None),
            ("http://h/a-00010000.b-0123abcd.pth", "a-00010000.b-0123abcd.pth", Some("0123abcd")),
            (" http://h/größe 1%20.pth\n", "größe 1%20.pth", None),
        ] {
            let download = Download::new(url);
            assert_eq!((download.name().unwrap(), download.hash_in_name()), (name, hash));
        }
        for url in ["", "net.pth", "http://h", "http://h/", "http://h/a/..", "http://h/a\\b", "ftp://h/a"] {
            assert!(Download::new(url).name().is_err(), "{url}");
        }
        assert!(Download::new("http://h/a").file_name("../a").name().is_err());
    }

    #[test]
    fn the_longest_whole_prefix_chooses_the_mirror() {
        let mirrors =
            [("http://a/m", "http://c"), ("http://a", "http://b/x")].map(|(a, b)| (a.into(), b.into()));
        for (url, source) in [
            ("http://a/m/f", "http://c/f"),
            ("http://a/mm", "http://b/x/mm"),
            ("http://a.org/f", "http://a.org/f"),
        ] {
            assert_eq!(Download::new(url).source(&mirrors).unwrap().to_string(), source);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_name_stays_in_its_folder(path in r"[a/.\\?#;%é -]{0,12}") {
            let download = Download::new(format!("http://h/{path}"));
            if let Ok(name) = download.name() {
                let path = Path::new("cache").join(name);
                prop_assert_eq!((path.parent(), path.file_name()), (Some("cache".as_ref()), Some(name.as_ref())));
            }
        }

        #[test]
        fn a_hash_is_found_after_any_stem(stem in "[g-zé_.-]{0,9}", hash in "[0-9a-f]{4,32}[a-f][0-9a-f]{3,31}") {
            let name = format!("{stem}-{hash}.pth");
            prop_assert_eq!(hash_in(&name), Some(&*hash));
        }
    }
}
