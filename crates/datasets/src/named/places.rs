//! Where a named dataset's files are looked for, and in what order.

use std::env;
use std::iter;
use std::path::{Path, PathBuf};

use super::catalogue::Entry;
use crate::{Error, ErrorKind, Result, Source};

/// `FATWOOD_DATA_DIR`, or `fatwood/datasets` in the user's cache.
pub(crate) fn default_data_dir() -> Result<PathBuf> {
    let chosen = env::var_os("FATWOOD_DATA_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    chosen
        .or_else(|| Some(dirs::cache_dir()?.join("fatwood").join("datasets")))
        .ok_or_else(|| Error::new(ErrorKind::NotFound, "this user has no cache folder; set FATWOOD_DATA_DIR"))
}

#[derive(Debug)]
pub(crate) struct Places {
    /// The dataset's own folder in the data folder.
    cache: PathBuf,
    /// Folders where other programs keep the dataset.
    machine: Vec<PathBuf>,
    sources: Vec<Source>,
}

impl Places {
    /// If the caller gives `sources`, or a `bucket` that has the dataset, nothing else is tried.
    pub(crate) fn new(
        entry: &Entry,
        data_dir: &Path,
        sources: &[Source],
        bucket: Option<&str>,
    ) -> Result<Self> {
        let cache = data_dir.join(entry.folder);
        let mut sources = sources.to_vec();
        if let Some((bucket, folder)) = bucket.zip(entry.bucket_folder) {
            sources.push(reachable(&format!("s3://{bucket}/{folder}"))?);
        }
        if !sources.is_empty() {
            return Ok(Self { cache, machine: Vec::new(), sources });
        }
        let sources = entry.sources.iter().map(|address| reachable(address)).collect::<Result<_>>()?;
        Ok(Self { cache, machine: machine_folders(entry, data_dir), sources })
    }

    /// Where a download is kept. Here and below, `names` are those that a file goes by, the published one first.
    pub(super) fn cached(&self, names: &[String]) -> PathBuf {
        self.cache.join(&names[0])
    }

    /// The paths at which the file may be already.
    pub(super) fn copies(&self, names: &[String]) -> impl Iterator<Item = PathBuf> {
        let folders = iter::once(&self.cache).chain(&self.machine);
        folders.flat_map(move |folder| names.iter().map(|name| folder.join(name)))
    }

    /// The addresses to download the file from.
    pub(super) fn addresses(&self, names: &[String]) -> impl Iterator<Item = Source> {
        self.sources.iter().flat_map(move |source| {
            let mut found = Vec::new();
            if let Some(folder) = local_folder(source) {
                found.extend(names.iter().filter(|name| folder.join(name).is_file()));
            }
            if found.is_empty() {
                found.push(&names[0]);
            }
            found.into_iter().map(|name| source.join(name))
        })
    }
}

fn local_folder(source: &Source) -> Option<PathBuf> {
    let path = PathBuf::from(source.to_string());
    (Source::folder(&path) == *source).then_some(path)
}

fn machine_folders(entry: &Entry, data_dir: &Path) -> Vec<PathBuf> {
    let home = dirs::home_dir();
    let torchvision_roots = [data_dir, "data".as_ref(), ".".as_ref(), "../data".as_ref()].map(Path::to_owned);
    let torchvision_roots = torchvision_roots.into_iter().chain(home.as_ref().map(|home| home.join("data")));

    let mut folders = vec![data_dir.to_owned()];
    folders.extend(torchvision_roots.map(|root| root.join(entry.torchvision).join("raw")));
    folders.push(entry.folder.into());
    folders.extend(home.map(|home| home.join(".keras/datasets").join(entry.folder)));
    folders.push(Path::new("/usr/share/datasets").join(entry.folder));
    folders
}

/// The source at `address`. Without the `s3` feature, a bucket is reached through its public HTTPS form.
fn reachable(address: &str) -> Result<Source> {
    let address = match address.strip_prefix("s3://").and_then(|rest| rest.split_once('/')) {
        Some((bucket, key)) if !cfg!(feature = "s3") => format!("https://{bucket}.s3.amazonaws.com/{key}"),
        _ => address.to_owned(),
    };
    address.parse().map_err(|error| Error::new(ErrorKind::Config, error))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::named::catalogue::{find, names};

    /// The addresses of the test labels, and how many folders of other programs are searched.
    fn plan(name: &str, sources: &[&str], bucket: Option<&str>) -> (Vec<String>, usize) {
        let entry = find(name).unwrap();
        let sources: Vec<_> = sources.iter().map(|source| source.parse().unwrap()).collect();
        let places = Places::new(entry, Path::new("cache"), &sources, bucket).unwrap();
        let names = ["t10k-labels-idx1-ubyte.gz".to_owned()];
        let addresses = places.addresses(&names).map(|source| source.to_string());
        (addresses.collect(), places.machine.len())
    }

    #[test]
    fn every_dataset_has_defaults_that_this_build_can_reach() {
        for name in names() {
            let (addresses, machine) = plan(name, &[], None);
            assert!(!addresses.is_empty() && machine > 0, "{name}");
            assert!(cfg!(feature = "s3") || addresses.iter().all(|address| address.starts_with("http")));
        }
    }

    #[test]
    fn given_sources_and_the_bucket_replace_the_defaults() {
        let bucket = if cfg!(feature = "s3") { "s3://mine" } else { "https://mine.s3.amazonaws.com" };
        let expected = vec![
            "http://127.0.0.1/t10k-labels-idx1-ubyte.gz".to_owned(),
            format!("{bucket}/datasets/image/MNIST/t10k-labels-idx1-ubyte.gz"),
        ];
        assert_eq!(plan("mnist", &["http://127.0.0.1"], Some("mine")), (expected, 0));
    }

    #[test]
    fn the_bucket_holds_only_mnist() {
        assert_eq!(plan("kmnist", &[], Some("mine")), plan("kmnist", &[], None));
    }
}
