//! `[hf:]owner/name[@revision]`.

use std::fmt;

use crate::error::{Error, Result};
use crate::files::{is_git_ref, is_repo_name};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Spec {
    /// `owner/name`, or only a name, as the oldest models have.
    pub(super) id: String,
    pub(super) revision: String,
}

impl Spec {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let rest = text.trim();
        let rest = rest.strip_prefix("hf:").unwrap_or(rest);
        let (id, revision) = rest.split_once('@').unwrap_or((rest, "main"));
        // The cache writes `/` as `--`, so Hugging Face allows that in no name.
        let is_name = |name: &str| is_repo_name(name) && !name.contains("--");
        if !id.splitn(2, '/').all(is_name) || !is_git_ref(revision) {
            return Err(Error::invalid(format!(
                "{text:?} is not a Hugging Face model: give owner/name[@revision]"
            )));
        }
        Ok(Self { id: id.into(), revision: revision.into() })
    }

    pub(super) fn folder_name(&self) -> String {
        format!("models--{}", self.id.replace('/', "--"))
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.revision {
            "main" => write!(f, "hf:{}", self.id),
            revision => write!(f, "hf:{}@{revision}", self.id),
        }
    }
}

/// Whether `text` is `digits` lower-case hexadecimal digits.
pub(super) fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

/// git names commits by SHA-1 or by SHA-256.
pub(super) fn is_commit(text: &str) -> bool {
    is_hex(text, 40) || is_hex(text, 64)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::files::{is_plain_name, is_plain_path};

    #[test]
    fn names_parse_or_are_refused() {
        for (text, folder, revision) in [
            ("hf:timm/resnet18.a1_in1k", "models--timm--resnet18.a1_in1k", "main"),
            ("a/b@refs/pr/1", "models--a--b", "refs/pr/1"),
            ("gpt2", "models--gpt2", "main"),
        ] {
            let spec = Spec::parse(text).unwrap();
            assert_eq!((&*spec.folder_name(), &*spec.revision), (folder, revision));
        }
        for text in ["", "hf:", "a/", "/b", "a/b/c", "../b", "a/b@", "a/b@../x", "a--b", "a/b?x", "a/b:v1"] {
            assert!(Spec::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_parses_prints_back_and_stays_in_the_cache(text in r"(hf:)?[ab./-]{1,5}(@[ab./@\\#é]{0,5})?") {
            if let Ok(spec) = Spec::parse(&text) {
                prop_assert!(is_plain_name(&spec.folder_name()) && is_plain_path(&spec.revision));
                prop_assert_eq!(Spec::parse(&spec.to_string()).unwrap(), spec);
            }
        }
    }
}
