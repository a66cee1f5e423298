//! The cache's key: a hash of a call, the repository's files, and the files that the arguments name.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use crate::error::{Error, Result};
use crate::files;

/// Changes whenever the same call would be exported differently.
const VERSION: &str = "1";

/// The hash of each file that an export depends on.
pub(super) struct Sources(BTreeMap<PathBuf, [u8; 32]>);

impl Sources {
    /// Caches under `hub_dir` do not count, even if it is inside `repo`.
    pub(super) fn read(repo: &Path, call: &Value, hub_dir: &Path) -> Result<Self> {
        let hub_dir = hub_dir.canonicalize().ok();
        let counts = |entry: &DirEntry| entry.depth() == 0 || !is_clutter(entry, hub_dir.as_deref());
        let mut files = BTreeMap::new();
        for entry in WalkDir::new(repo).follow_links(true).into_iter().filter_entry(counts) {
            // Python could not read a broken link or a closed folder either.
            let Some(entry) = entry.ok().filter(|entry| entry.file_type().is_file()) else { continue };
            let name = entry.path().strip_prefix(repo).expect("the walk starts there");
            files.insert(Path::new("repo").join(name), hash(entry.path())?);
        }
        let named = [&call["args"], &call["kwargs"]].into_iter().flat_map(strings).map(Path::new);
        for (index, path) in named.enumerate().filter(|(_, path)| path.is_file()) {
            files.insert(format!("argument {index}").into(), hash(path)?);
        }
        Ok(Self(files))
    }

    /// Whether every file of `earlier` is here, unchanged.
    pub(super) fn includes(&self, earlier: &Self) -> bool {
        earlier.0.iter().all(|(name, hash)| self.0.get(name) == Some(hash))
    }

    /// 128 bits in hexadecimal.
    pub(super) fn key(&self, call: &Value) -> String {
        let mut key = Sha256::new_with_prefix(format!("{VERSION}\0{call}\0"));
        for (name, hash) in &self.0 {
            key.update([name.as_os_str().as_encoded_bytes(), b"\0", hash].concat());
        }
        files::hex(&key.finalize()[..16])
    }
}

/// What tools keep in a working copy: git's data, bytecode, virtual environments and caches.
fn is_clutter(entry: &DirEntry, hub_dir: Option<&Path>) -> bool {
    let path = entry.path();
    [".git", "__pycache__"].iter().any(|name| entry.file_name() == *name)
        || entry.file_type().is_dir()
            && (["pyvenv.cfg", "CACHEDIR.TAG"].iter().any(|mark| path.join(mark).exists())
                || hub_dir.is_some_and(|hub_dir| path.canonicalize().is_ok_and(|path| path == hub_dir)))
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(values) => values.iter().flat_map(strings).collect(),
        Value::Object(values) => values.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

fn hash(path: &Path) -> Result<[u8; 32]> {
    File::open(path).and_then(files::sha256).map_err(Error::io("read", path))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;

    use super::*;

    #[test]
    fn the_key_follows_content_and_arguments_but_not_place_or_clutter() {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), text).unwrap();
        };
        let call = json!({"args": [], "kwargs": {"weights": root.path().join("w.pth")}});
        let key = |repo: &str, call: &Value| {
            Sources::read(&root.path().join(repo), call, &root.path().join("b/hub")).unwrap().key(call)
        };
        ["a/net/model.py", "b/net/model.py", "w.pth"].into_iter().for_each(|name| write(name, "1"));
        for clutter in ["b/.git/HEAD", "b/net/__pycache__/model.pyc", "b/env/pyvenv.cfg", "b/hub/x"] {
            write(clutter, "");
        }
        let mut keys = vec![key("a", &call)];
        assert_eq!(key("b", &call), keys[0]);

        keys.push(key("a", &json!({"args": [1], "kwargs": call["kwargs"]})));
        for name in ["a/net/model.py", "a/new.txt", "w.pth"] {
            write(name, "2");
            keys.push(key("a", &call));
        }
        assert_eq!(std::collections::BTreeSet::from_iter(keys).len(), 5);
    }
}
