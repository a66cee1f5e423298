//! What makes a file the right one.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use ring::digest::{Context, SHA256};

use crate::Error;

/// The test that a file must pass, both when it is downloaded and when it is found in the cache.
///
/// ```
/// # use fatwood_fetch::Check;
/// # fn holds_the_right_images(_: &std::path::Path) -> bool { true }
/// // The published archive, or any other packing of the same content.
/// let check = Check::sha256("8d422c7b")?.or(Check::custom(|path| {
///     if holds_the_right_images(path) { Ok(()) } else { Err("its images differ".into()) }
/// }));
/// # Ok::<(), fatwood_fetch::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Check {
    /// One passing rule is enough. Never empty.
    rules: Vec<Rule>,
}

pub(crate) const WEB_PAGE: &str = "it is a web page (HTML), perhaps a sign-in or error page";

type Test = dyn Fn(&Path) -> Result<(), String> + Send + Sync;

#[derive(Clone)]
enum Rule {
    Anything,
    NotWebPage,
    /// 1 to 64 lower-case hexadecimal digits.
    Sha256(String),
    Custom(Arc<Test>),
}

impl Check {
    /// Passes a file whose SHA-256 starts with these digits, in either case.
    ///
    /// # Errors
    /// Unless `hex_or_prefix` is 1 to 64 hexadecimal digits.
    pub fn sha256(hex_or_prefix: impl AsRef<str>) -> Result<Self, Error> {
        let hex = hex_or_prefix.as_ref();
        if !(1..=64).contains(&hex.len()) || !hex.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err(Error::invalid(format!("{hex:?} is not a SHA-256: give 1 to 64 hexadecimal digits")));
        }
        Ok(Self { rules: vec![Rule::Sha256(hex.to_ascii_lowercase())] })
    }

    /// Passes every file. A download must still be as long as its source announced.
    pub fn none() -> Self {
        Self { rules: vec![Rule::Anything] }
    }

    /// Passes every file but an empty one or a web page, which is known by its first bytes or its `Content-Type`.
    ///
    /// This is for files with no known hash: sign-in pages, error pages and empty replies often come with the status 200.
    pub fn not_web_page() -> Self {
        Self { rules: vec![Rule::NotWebPage] }
    }

    /// Passes a file for which `test` returns `Ok`; the text of an `Err` goes into the error message.
    ///
    /// A fresh download is tested under its temporary name, on another thread. The test should cover all of
    /// the content: it is trusted to notice a download that was pieced together from two versions of a file.
    pub fn custom(test: impl Fn(&Path) -> Result<(), String> + Send + Sync + 'static) -> Self {
        Self { rules: vec![Rule::Custom(Arc::new(test))] }
    }

    /// Passes a file that passes either check. `other` runs only if `self` fails.
    #[must_use]
    pub fn or(mut self, other: Self) -> Self {
        self.rules.extend(other.rules);
        self
    }

    /// Whether wrong content would be noticed.
    pub(crate) fn is_selective(&self) -> bool {
        !self.rules.iter().any(|rule| matches!(rule, Rule::Anything | Rule::NotWebPage))
    }

    /// Whether no rule could pass a web page.
    pub(crate) fn refuses_web_pages(&self) -> bool {
        self.rules.iter().all(|rule| matches!(rule, Rule::NotWebPage))
    }

    pub(crate) fn needs_sha256(&self) -> bool {
        self.rules.iter().any(|rule| matches!(rule, Rule::Sha256(_)))
    }

    /// Why the file fails, or `None` if it passes. A known `sha256` saves reading it.
    pub(crate) fn objection(&self, path: &Path, mut sha256: Option<String>) -> io::Result<Option<String>> {
        let is_empty = path.metadata()?.len() == 0;
        let mut reasons = Vec::new();
        for rule in &self.rules {
            match rule {
                Rule::Anything => return Ok(None),
                Rule::NotWebPage if is_empty || is_web_page(path)? => {}
                Rule::NotWebPage => return Ok(None),
                Rule::Sha256(wanted) => {
                    let found = match &sha256 {
                        Some(found) => found,
                        None => sha256.insert(hex(hash(File::open(path)?)?)),
                    };
                    if found.starts_with(wanted) {
                        return Ok(None);
                    }
                    let more = if wanted.len() < found.len() { "..." } else { "" };
                    reasons.push(format!("its SHA-256 is {found}, not {wanted}{more}"));
                }
                Rule::Custom(test) => match test(path) {
                    Ok(()) => return Ok(None),
                    Err(reason) => reasons.push(reason),
                },
            }
        }
        if is_empty {
            reasons.insert(0, "it is empty".into());
        } else if is_web_page(path)? {
            reasons.insert(0, WEB_PAGE.into());
        }
        Ok(Some(reasons.join("; ")))
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Anything => f.write_str("Anything"),
            Self::NotWebPage => f.write_str("NotWebPage"),
            Self::Sha256(hex) => write!(f, "Sha256({hex})"),
            Self::Custom(_) => f.write_str("Custom"),
        }
    }
}

/// A hasher that has taken in all of `reader`.
pub(crate) fn hash(mut reader: impl Read) -> io::Result<Context> {
    let mut hasher = Context::new(&SHA256);
    let mut buffer = vec![0; 256 << 10];
    loop {
        match reader.read(&mut buffer) {
            Ok(0) => return Ok(hasher),
            Ok(count) => hasher.update(&buffer[..count]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// The digest in lower-case hexadecimal.
pub(crate) fn hex(hasher: Context) -> String {
    hasher.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn is_web_page(path: &Path) -> io::Result<bool> {
    let mut head = Vec::new();
    File::open(path)?.take(256).read_to_end(&mut head)?;
    let head =
        head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head).trim_ascii_start().to_ascii_lowercase();
    let openings = ["<!doctype html", "<html", "<head>", "<body", "<title>", "<meta ", "<script"];
    Ok(openings.iter().any(|opening| head.starts_with(opening.as_bytes())))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of "abc", the first example in the standard.
    const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    #[test]
    fn rules_pass_and_object() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "abc").unwrap();
        let sha = |hex| Check::sha256(hex).unwrap();
        let refuse = || Check::custom(|_| Err("no".into()));
        for (check, objection) in [
            (Check::none(), None),
            (sha(ABC), None),
            (sha("BA78"), None),
            (sha("00").or(Check::custom(|_| Ok(()))), None),
            (sha("b").or(Check::custom(|_| panic!("not needed"))), None),
            (refuse().or(sha("b")), None),
            (sha("a7").or(refuse()), Some(format!("its SHA-256 is {ABC}, not a7...; no"))),
        ] {
            assert_eq!(check.objection(file.path(), None).unwrap(), objection, "{check:?}");
        }
    }

    #[test]
    fn malformed_hashes_are_refused() {
        for hex in ["", "xyz", "ba 78", "é", &format!("{ABC}0")] {
            assert_eq!(Check::sha256(hex).unwrap_err().kind(), crate::ErrorKind::InvalidInput);
        }
    }
}
