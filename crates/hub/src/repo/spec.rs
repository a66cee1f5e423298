//! `owner/name[:ref]`.

use crate::files::{is_git_ref, is_repo_name};

#[derive(Debug, PartialEq)]
pub(super) struct Spec<'a> {
    owner: &'a str,
    name: &'a str,
    git_ref: Option<&'a str>,
}

impl<'a> Spec<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let (repo, git_ref) =
            text.split_once(':').map_or((text, None), |(repo, git_ref)| (repo, Some(git_ref)));
        let (owner, name) = repo.split_once('/')?;
        let is_valid = is_repo_name(owner) && is_repo_name(name) && git_ref.is_none_or(is_git_ref);
        is_valid.then_some(Self { owner, name, git_ref })
    }

    /// The folder that a download goes to, named as PyTorch names it.
    pub(super) fn folder_name(&self) -> String {
        self.folder_for(self.fetched_ref())
    }

    /// The folders that count as this repository, best first. PyTorch guesses the default branch's name.
    pub(super) fn cached_names(&self) -> impl Iterator<Item = String> {
        let guesses = if self.git_ref.is_none() { &["main", "master"][..] } else { &[] };
        [self.folder_name()].into_iter().chain(guesses.iter().map(|guess| self.folder_for(guess)))
    }

    /// The path on GitHub of the zip archive of `git_ref`.
    pub(super) fn archive_path(&self, git_ref: &str) -> String {
        format!("{}/{}/archive/{git_ref}.zip", self.owner, self.name)
    }

    /// The path in GitHub's API of something about this repository.
    pub(super) fn api_path(&self, what: &str) -> String {
        format!("repos/{}/{}/{what}", self.owner, self.name)
    }

    /// Whether git could read the ref as a commit's hash.
    pub(super) fn may_be_commit(&self) -> bool {
        let is_hash = |text: &str| text.len() >= 4 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        // git also takes what `git describe` prints, `anything-gHASH`.
        self.fetched_ref().rsplit("-g").next().is_some_and(is_hash)
    }

    /// The line of `trusted_list` that covers this, if one can.
    ///
    /// GitHub serves the commits and pull requests of every fork under the original's name, so only branches and tags
    /// are covered. With a `_` in the owner, the line could be another repository's.
    pub(super) fn trusted_as(&self) -> Option<String> {
        let is_pull = self.fetched_ref().trim_start_matches("refs/").starts_with("pull/");
        let is_covered = !self.may_be_commit() && !is_pull && !self.owner.contains('_');
        is_covered.then(|| format!("{}_{}", self.owner, self.name))
    }

    pub(super) fn fetched_ref(&self) -> &str {
        self.git_ref.unwrap_or("HEAD")
    }

    fn folder_for(&self, git_ref: &str) -> String {
        format!("{}_{}_{}", self.owner, self.name, git_ref.replace('/', "_"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::files::{is_plain_name, is_plain_path};

    #[test]
    fn names_parse_or_are_refused() {
        let names = |text| Spec::parse(text).unwrap().cached_names().collect::<Vec<_>>();
        assert_eq!(names("me/net.v2:release/1.x"), ["me_net.v2_release_1.x"]);
        assert_eq!(names("me/net"), ["me_net_HEAD", "me_net_main", "me_net_master"]);
        for text in
            ["", "me", "me/", "/net", "me/net/x", "me/net:", "me/net:a:b", "./net", "me/net:../x", "m e/n"]
        {
            assert_eq!(Spec::parse(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_parses_stays_in_the_cache_and_the_repository(text in r"[a./]{1,3}/[a./]{1,3}(:[a./:\\#é]{0,6})?") {
            if let Some(spec) = Spec::parse(&text) {
                prop_assert!(spec.cached_names().all(|name| is_plain_name(&name)));
                prop_assert!(is_plain_path(&spec.archive_path(spec.fetched_ref())));
            }
        }
    }
}
