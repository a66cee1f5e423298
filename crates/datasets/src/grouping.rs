//! Where the groups of items come from.

use regex_lite::Regex;

use crate::names::composed;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) enum Grouping {
    Column(String),
    Pattern(Pattern),
}

/// Finds a file's group in its name.
#[derive(Clone, Debug)]
pub(crate) struct Pattern(Regex);

impl Pattern {
    pub(crate) fn new(pattern: &str) -> Result<Self> {
        Regex::new(&composed(pattern)).map(Self).map_err(|error| {
            Error::invalid_argument(format_args!(
                "the pattern of groups, `{pattern}`, is no regular expression: {error}; \
                 `^([^_]+)_` takes what comes before the first `_`"
            ))
        })
    }

    pub(crate) fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// Empty if it does not match. The parts of `path` are parted by `/`.
    pub(crate) fn group_of(&self, path: &str) -> String {
        let name = path.rsplit('/').next().filter(|_| !self.0.as_str().contains('/')).unwrap_or(path);
        let name = composed(name);
        let Some(found) = self.0.captures(&name) else { return String::new() };
        let parts = found.iter().skip(usize::from(found.len() > 1)).flatten();
        parts.map(|part| part.as_str()).collect::<Vec<_>>().join("/")
    }
}
