//! The way in: a name or a path to a [`Dataset`].

#[cfg(feature = "images")]
mod lazy;
mod opened;

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use self::opened::Opened;
use crate::formats::{self, Content, Reading};
use crate::named::catalogue::{self, Entry};
use crate::named::{Named, Places, cached, config, default_data_dir};
use crate::{Cached, Dataset, Error, ErrorKind, Fetcher, Layout, Progress, Result, Source, Split};

/// Loads one split of a named dataset, or of the data at a path, with the default [`Loader`].
///
/// # Errors
///
/// As for [`Loader::load`].
pub fn load(name_or_path: impl AsRef<Path>, split: Split) -> Result<Dataset> {
    Loader::new().load(name_or_path, split)
}

/// Loads datasets, with options for where they are kept and where they come from.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Loader {
    data_dir: Option<PathBuf>,
    sources: Vec<Source>,
    config: Option<PathBuf>,
    stored_layout: Option<Layout>,
    skip_bad: bool,
    label_column: Option<String>,
    #[cfg(feature = "images")]
    frames_per_clip: Option<usize>,
    #[cfg(feature = "images")]
    multi_label: bool,
    #[cfg(feature = "images")]
    boxes: Option<bool>,
    /// A faulty pattern is reported when data is opened.
    #[cfg(feature = "images")]
    grouping: Option<Result<crate::collection::Grouping>>,
    #[cfg(feature = "images")]
    skip_comparing: bool,
    fetcher: Fetcher,
}

impl Loader {
    /// A loader with the defaults that each option states.
    pub fn new() -> Self {
        Self::default()
    }

    /// The folder in which each named dataset has its cache folder. It is created by the first download.
    ///
    /// The default is `FATWOOD_DATA_DIR`, or else `fatwood/datasets` in the user's cache.
    pub fn data_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.data_dir = Some(path.into());
        self
    }

    /// Adds a URL, S3 prefix or folder that holds a named dataset's files. Sources are tried in order.
    ///
    /// Once there is one, neither the public addresses nor other programs' copies are used.
    pub fn source(mut self, source: Source) -> Self {
        self.sources.push(source);
        self
    }

    /// A `config.json` whose `public_bucket` holds MNIST under `datasets/image/MNIST`.
    ///
    /// For MNIST the bucket counts as a last [`source`](Self::source). Other datasets do not use it.
    pub fn config(mut self, path: impl Into<PathBuf>) -> Self {
        self.config = Some(path.into());
        self
    }

    /// Says how a file's images of four axes are stored. By default their shape decides.
    ///
    /// They are loaded as N,C,H,W either way.
    pub fn stored_layout(mut self, layout: Layout) -> Self {
        self.stored_layout = Some(layout);
        self
    }

    /// Whether faulty rows and unreadable samples are left out and [counted](crate::Account). By default they are errors.
    ///
    /// Every picture is then decoded once when the data is opened.
    pub fn skip_bad(mut self, skip: bool) -> Self {
        self.skip_bad = skip;
        self
    }

    /// The column of a table that holds the labels: its heading, or in CSV its number from 1.
    ///
    /// By default it is the one with a usual heading, such as `label`, or else the only one that is left. The values
    /// of a column that is named here are classes even if they look like measurements. Data without that column is
    /// refused with [`ErrorKind::InvalidArgument`].
    pub fn label_column(mut self, column: impl Into<String>) -> Self {
        self.label_column = Some(column.into());
        self
    }

    /// Calls `callback` as downloads advance.
    pub fn on_progress(mut self, callback: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        self.fetcher = self.fetcher.on_progress(callback);
        self
    }

    /// Downloads with this fetcher's timeouts, retries and proxies. It replaces an earlier
    /// [`on_progress`](Self::on_progress).
    pub fn fetcher(mut self, fetcher: Fetcher) -> Self {
        self.fetcher = fetcher;
        self
    }

    /// Loads `split`, or all of the data if it has no splits.
    ///
    /// One of the [`names`](crate::names), in any letter case, always means that dataset: write `./mnist`
    /// for a folder. Anything else is a path, whose format is recognised by what it holds. The
    /// [`Account`](crate::Account) of what was left out goes to the log.
    ///
    /// # Errors
    ///
    /// If the data cannot be found, downloaded or read, is damaged, or has only the other split.
    pub fn load(&self, name_or_path: impl AsRef<Path>, split: Split) -> Result<Dataset> {
        let opened = self.find(name_or_path.as_ref())?;
        let dataset = match opened.data.read(split)? {
            Content::Arrays(stored) => opened.dataset(*stored, self.stored_layout)?,
            #[cfg(feature = "images")]
            Content::Pictures(pictures) => opened.readable(self.sampled(pictures)?).to_dataset()?,
        };
        opened.close();
        Ok(dataset)
    }

    /// Whether this means one of the [named](crate::names) datasets, and not a path.
    pub fn is_name(name_or_path: impl AsRef<Path>) -> bool {
        name_or_path.as_ref().to_str().and_then(catalogue::find).is_some()
    }

    /// Whether the data has samples of its own for `split`. Downloads nothing and reads no images.
    ///
    /// It is false for data without splits, where [`load`](Self::load) gives the same samples for each.
    ///
    /// # Errors
    ///
    /// If there is no such dataset or path, or its format is not known.
    pub fn has_split(&self, name_or_path: impl AsRef<Path>, split: Split) -> Result<bool> {
        self.find(name_or_path.as_ref())?.data.has(split)
    }

    /// Makes both splits of a named dataset available without a network, and returns their verified files:
    /// one archive, or images then labels, train then test. A good copy elsewhere on the machine is left where it is.
    ///
    /// # Errors
    ///
    /// If the name is unknown, or no source gives a file with the right hash.
    pub fn download(&self, name: impl AsRef<str>) -> Result<Vec<PathBuf>> {
        let name = name.as_ref();
        let entry = catalogue::find(name).ok_or_else(|| unknown(name.as_ref(), "no such dataset"))?;
        self.named(entry)?.files()
    }

    /// The [`data_dir`](Self::data_dir), which need not exist yet.
    ///
    /// # Errors
    ///
    /// If none was named, and the user has no cache folder.
    pub fn cache_folder(&self) -> Result<PathBuf> {
        self.data_dir.clone().map_or_else(default_data_dir, Ok)
    }

    /// The named datasets that have a folder there, as `dataset:NAME`.
    ///
    /// # Errors
    ///
    /// As for [`cache_folder`](Self::cache_folder).
    pub fn cached(&self) -> Result<Vec<Cached>> {
        let data_dir = self.cache_folder()?;
        let mut entries: Vec<_> = catalogue::names().filter_map(catalogue::find).collect();
        entries.retain(|entry| data_dir.join(entry.folder).is_dir());
        // EMNIST's sets share an archive.
        entries.dedup_by_key(|entry| entry.folder);
        entries.into_iter().map(|entry| cached(entry, &data_dir)).collect()
    }

    fn find(&self, name_or_path: &Path) -> Result<Opened<'_>> {
        let reading = Reading::new(self.skip_bad, self.label_column.clone());
        #[cfg(feature = "images")]
        let reading = reading
            .multi_label(self.multi_label)
            .boxes(self.boxes)
            .grouped_by(self.grouping.clone().transpose()?);
        let reading = Rc::new(reading);
        if let Some(entry) = name_or_path.to_str().and_then(catalogue::find) {
            reading.require_no_column(name_or_path)?;
            return Ok(Opened { data: Box::new(self.named(entry)?), path: None, reading });
        }
        match name_or_path.metadata() {
            Ok(_) => Ok(Opened {
                data: formats::detect(name_or_path, &reading)?,
                path: Some(name_or_path.into()),
                reading,
            }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(unknown(name_or_path, "no such dataset, file or folder"))
            }
            Err(error) => Err(Error::io(error).at(name_or_path.display())),
        }
    }

    fn named(&self, entry: &'static Entry) -> Result<Named<'_>> {
        let bucket = self.config.as_deref().map(config::public_bucket).transpose()?;
        let places = Places::new(entry, &self.cache_folder()?, &self.sources, bucket.as_deref())?;
        Ok(Named { entry, places, fetcher: &self.fetcher })
    }
}

fn unknown(name: &Path, cause: &str) -> Error {
    let known = catalogue::names().collect::<Vec<_>>().join(", ");
    Error::new(ErrorKind::NotFound, format_args!("{cause}; the known datasets are {known}"))
        .at(name.display())
}
