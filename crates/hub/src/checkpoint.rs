//! Where a download lives in PyTorch's cache.
//!
//! PyTorch knows a file by its name alone, so two URLs that end in `model.pth` get the same bytes. Here a hidden
//! note says which URL a name belongs to, and any other URL gets a subfolder of its own.

use std::fs;
use std::path::{Path, PathBuf};

use fatwood_fetch::{Cached, Check, Request};
use sha2::{Digest, Sha256};

use crate::error::{Error, ErrorKind, Result};
use crate::{Download, Hub, Weights, files};

pub(crate) fn get(hub: &Hub, download: &Download) -> Result<PathBuf> {
    let name = download.name()?;
    let hash = download.sha256.as_deref().or(download.hash_in_name());
    let check = hash.map_or(Ok(Check::not_web_page()), Check::sha256).map_err(Error::fetch)?;
    let checkpoint =
        Checkpoint { hub, download, name, check, has_hash: hash.is_some(), id: id(&download.url) };
    checkpoint.get().map_err(|error| {
        let error = error.context(format_args!("cannot download {name}"));
        if download.sha256.is_none() && hash.is_some() {
            let advice = "if the digits in the name are not its hash, give the right SHA-256, or pass \
                          --no-check-hash (`check_hash(false)` from Rust)";
            error.hint(ErrorKind::CheckFailed, advice)
        } else {
            error
        }
    })
}

struct Checkpoint<'a> {
    hub: &'a Hub,
    download: &'a Download,
    name: &'a str,
    check: Check,
    has_hash: bool,
    /// Stands for the URL, which may hold secrets.
    id: String,
}

impl Checkpoint<'_> {
    fn get(&self) -> Result<PathBuf> {
        let settings = &self.hub.settings;
        let (folder, old_folder) = match &self.download.model_dir {
            Some(folder) => (settings.expand(folder.clone()), None),
            None => (settings.hub_dir()?.join("checkpoints"), settings.old_checkpoints.as_ref()),
        };
        let usual = folder.join(self.name);
        let aside = folder.join(&self.id).join(self.name);
        let note = files::companion(&usual, "url");
        if aside.is_file() {
            return self.fetch(&aside);
        }

        // An existing file needs no lock, so a read-only cache works.
        if !usual.is_file() {
            let old = old_folder.map(|folder| folder.join(self.name));
            if let Some(old) = old.filter(|old| !self.hub.force_reload && self.passes(old)) {
                return Ok(old);
            }
            if self.hub.offline {
                return Err(Error::offline(self.hub.force_reload));
            }
            let _lock = files::lock(&files::companion(&usual, "url-lock"))?;
            if !usual.is_file() {
                // The note comes first, so that whoever sees the file also sees whose it is.
                files::write(&note, &self.id)?;
                return self.fetch(&usual).inspect_err(|_| drop(fs::remove_file(&note)));
            }
        }
        match fs::read_to_string(&note) {
            Ok(owner) if owner == self.id => self.fetch(&usual),
            Ok(_) if self.has_hash && self.passes(&usual) => {
                if self.hub.force_reload {
                    self.fetch(&usual)
                } else {
                    Ok(usual)
                }
            }
            Ok(_) => {
                log::info!("{} is from another URL, so this one is kept in {}", usual.display(), self.id);
                self.fetch(&aside)
            }
            // PyTorch's file goes to the first URL that asks. In a read-only cache it stays everyone's.
            Err(_) => self.fetch(&usual).inspect(|_| drop(files::write(&note, &self.id))),
        }
    }

    fn request(&self, path: &Path) -> Request {
        Request::new(path).check(self.check.clone())
    }

    /// Whether a good file is at `path`. Nothing is downloaded or written.
    fn passes(&self, path: &Path) -> bool {
        self.hub.fetcher.fetch(&self.request(path)).is_ok()
    }

    fn fetch(&self, path: &Path) -> Result<PathBuf> {
        let Hub { fetcher, offline, force_reload, mirrors, .. } = self.hub;
        let request = self.request(path).refresh(*force_reload);
        if *offline {
            return fetcher.fetch(&request).map_err(|error| match Error::fetch(error) {
                error if error.kind() == ErrorKind::NotFound => Error::offline(*force_reload),
                error => error.hint(ErrorKind::CheckFailed, "offline mode is on"),
            });
        }
        let is_new = *force_reload || !path.is_file();
        let path = fetcher.fetch(&request.source(self.download.source(mirrors)?)).map_err(Error::fetch)?;
        if is_new && !self.has_hash {
            self.doubt_digits(&path);
        }
        Ok(path)
    }

    /// One hash of 8 digits in 43 has no letter, so a file that belies such digits may be damaged after all.
    fn doubt_digits(&self, path: &Path) {
        let Some(digits) = self.download.digits_in_name() else { return };
        if Check::sha256(digits).is_ok_and(|check| Cached::new("", path).check(path, check).verify().is_err())
        {
            log::warn!(
                "{digits} is taken for a date or a number, since the file's SHA-256 does not start so"
            );
        }
    }
}

/// Sixteen digits that tell URLs apart by everything but their credentials and fragment.
fn id(url: &str) -> String {
    let digest = match url::Url::parse(url) {
        Ok(url) => Sha256::digest(&url[url::Position::BeforeHost..url::Position::AfterQuery]),
        Err(_) => Sha256::digest(url),
    };
    files::hex(&digest[..8])
}

impl Hub {
    /// The path of a checkpoint, downloaded if need be. Give a URL, or a [`Download`] with options.
    ///
    /// A name like `resnet18-5c106cde.pth` carries the start of a SHA-256, which is checked on every call.
    /// Decimal digits alone, as in `net-20240131.pth`, do not count as one.
    ///
    /// # Errors
    /// If the URL is malformed, the download fails, or it gives nothing, a web page or the wrong hash.
    pub fn download(&self, download: impl Into<Download>) -> Result<PathBuf, Error> {
        get(self, &download.into())
    }

    /// The tensors of a checkpoint, [downloaded](Self::download) if need be.
    ///
    /// # Errors
    /// As [`download`](Self::download), or if the file holds no weights.
    pub fn load_state_dict_from_url(&self, download: impl Into<Download>) -> Result<Weights, Error> {
        Weights::open(self.download(download)?).map_err(Error::weights)
    }
}
