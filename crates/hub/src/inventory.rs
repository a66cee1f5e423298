//! What is in PyTorch's and Hugging Face's caches.

use std::path::{Path, PathBuf};

use fatwood_fetch::{Cached, Check};
use walkdir::WalkDir;

use crate::Hub;
use crate::download::hash_in;
use crate::error::Result;
use crate::hf::hash_check;

impl Hub {
    /// PyTorch's hub folder, then Hugging Face's cache. They need not exist yet.
    ///
    /// # Errors
    /// If there is no home folder and nothing else names them.
    pub fn cache_folders(&self) -> Result<Vec<PathBuf>> {
        Ok(vec![self.settings.hub_dir()?.into(), self.settings.hf_cache()?.into()])
    }

    /// All that is cached, by fatwood or by Python. The names are `hf:OWNER/NAME`, `checkpoint:FILE`, `repo:FOLDER`
    /// and `onnx:FOLDER`. Hashes are known for Hugging Face's large files, and for checkpoints with one in their name.
    ///
    /// # Errors
    /// As [`cache_folders`](Self::cache_folders).
    pub fn cached(&self) -> Result<Vec<Cached>> {
        let hub = self.settings.hub_dir()?;
        let mut all = Vec::new();
        let checked = |entry: Cached, file: &Path, check: Option<Check>| match check {
            Some(check) => entry.check(file, check),
            None => entry,
        };
        for (name, path) in below(self.settings.hf_cache()?, 1) {
            let Some(id) = name.strip_prefix("models--") else { continue };
            let model = Cached::new(format!("hf:{}", id.replace("--", "/")), &path);
            let blobs = path.join("blobs");
            all.push(
                below(&blobs, 1).fold(model, |model, (etag, blob)| checked(model, &blob, hash_check(&etag))),
            );
        }
        for (name, path) in below(&hub.join("checkpoints"), 2).filter(|(_, path)| path.is_file()) {
            let check = hash_in(&name).and_then(|hash| Check::sha256(hash).ok());
            all.push(checked(Cached::new(format!("checkpoint:{name}"), &path), &path, check));
        }
        for (kind, folder, mark) in
            [("repo", hub, "hubconf.py"), ("onnx", &self.exports_dir()?, "model.onnx")]
        {
            let found = below(folder, 1).filter(|(_, path)| path.join(mark).exists());
            all.extend(found.map(|(name, path)| Cached::new(format!("{kind}:{name}"), path)));
        }
        Ok(all)
    }
}

/// The relative name and the path of all that is in `folder`, down to `depth`, and not hidden.
fn below(folder: &Path, depth: usize) -> impl Iterator<Item = (String, PathBuf)> {
    let entries = WalkDir::new(folder).min_depth(1).max_depth(depth).sort_by_file_name().into_iter();
    let shown =
        entries.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")).flatten();
    shown.map(move |entry| {
        (entry.path().strip_prefix(folder).unwrap_or(entry.path()).display().to_string(), entry.into_path())
    })
}
