//! Parquet as Hugging Face's `datasets` writes it: encoded images and labels, in shards for each split.

mod shard;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use self::shard::{Labels, Shard};
use super::folder::name_of;
use super::{Content, Data, Format, Found, class_names};
use crate::collection::{Packer, Store, name_some};
use crate::error::in_file;
use crate::io::content;
use crate::{Collection, Error, ErrorKind, Result, Split};

pub(super) const FORMAT: Format = Format { description: "Parquet with the columns image and label", open };

fn open(path: &Path) -> Result<Found> {
    let is_named =
        |path: &Path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("parquet"));
    if !path.is_dir() {
        let is_parquet = is_named(path) || content::peek(path).is_ok_and(|head| head.starts_with(b"PAR1"));
        let shards = BTreeMap::from([(None, vec![path.to_owned()])]);
        return Ok(is_parquet.then(|| Box::new(Parquet { path: path.into(), shards }) as _));
    }
    // As deep as `CONFIG/SPLIT/0000.parquet`.
    let walk = WalkDir::new(path).max_depth(3).sort_by_file_name().into_iter();
    let entries = walk.filter_entry(|entry| entry.depth() == 0 || !name_of(entry.path()).starts_with('.'));
    let (mut shards, mut configurations) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
    for file in
        entries.flatten().map(walkdir::DirEntry::into_path).filter(|file| is_named(file) && !file.is_dir())
    {
        let folder = file.parent().and_then(|folder| folder.strip_prefix(path).ok()).unwrap_or(Path::new(""));
        let of_folder = Split::mentioned_in(&name_of(folder));
        configurations.insert(of_folder.and(folder.parent()).unwrap_or(folder).to_owned());
        shards.entry(Split::mentioned_in(&name_of(&file)).or(of_folder)).or_default().push(file);
    }
    // Beside class folders, a file that holds no images is a stray one.
    let has_images = || shards.values().flatten().any(|file| Shard::open(file).is_ok());
    if shards.is_empty() || (!has_images() && super::class_folders::are_in(path)) {
        return Ok(None);
    }
    if configurations.len() > 1 {
        let names = name_some(configurations.iter().map(|folder| folder.display()));
        let cause = format_args!("holds several datasets ({names}); give the path of one");
        return Err(Error::invalid_data(cause).at(path.display()));
    }
    Ok(Some(Box::new(Parquet { path: path.into(), shards })))
}

struct Parquet {
    path: PathBuf,
    /// By the split that their names mention.
    shards: BTreeMap<Option<Split>, Vec<PathBuf>>,
}

impl Data for Parquet {
    fn has(&self, split: Split) -> Result<bool> {
        let Some([first, ..]) = self.shards.get(&Some(split)).map(Vec::as_slice) else { return Ok(false) };
        // A competition's test split has -1 for every label.
        let is_secret =
            split == Split::Test && in_file(first, || Shard::open(first)?.labels())?.are_withheld();
        if is_secret {
            log::warn!("{} is skipped: it has no labels", first.display());
        }
        Ok(!is_secret)
    }

    fn read(&self, split: Split) -> Result<Content> {
        let wanted = self.shards.keys().any(Option::is_some).then_some(split);
        let files = self.shards.get(&wanted).ok_or_else(|| {
            let cause =
                format_args!("has no {split} split, only {}", name_some(self.shards.keys().flatten()));
            Error::new(ErrorKind::NotFound, cause).at(self.path.display())
        })?;
        if self.path.is_dir() {
            in_file(&self.path, || require_all(files))?;
        }
        let (mut packer, mut indices, mut names, mut classes) =
            (Packer::new()?, Vec::new(), Vec::new(), None);
        for file in files {
            in_file(file, || {
                let shard = Shard::open(file)?;
                match shard.labels()? {
                    Labels::Indices(labels) => indices.extend(shard::class_indices(&labels)?),
                    Labels::Names(labels) => names.extend(labels),
                }
                if *classes.get_or_insert_with(|| shard.classes.clone()) != shard.classes
                    || (!indices.is_empty() && !names.is_empty())
                {
                    return Err(Error::invalid_data("its classes differ from those of the shards before it"));
                }
                packer.start(file);
                shard.for_each_image(|bytes| packer.push(bytes))
            })?;
        }
        let (labels, classes) = if names.is_empty() {
            (indices, classes.unwrap_or_default())
        } else {
            class_names::index(&names)
        };
        Ok(Content::Pictures(Collection::new(Store::Packed(packer.finish()?), labels, classes).checked()?))
    }
}

/// Compares the number of shards with that in names like `train-00000-of-00002.parquet`.
fn require_all(files: &[PathBuf]) -> Result<()> {
    let name = name_of(&files[0]);
    let stated =
        name.rsplit_once("-of-").and_then(|(_, rest)| rest.split(['-', '.']).next()?.parse::<usize>().ok());
    match stated {
        Some(stated) if stated != files.len() => Err(Error::invalid_data(format_args!(
            "{name} is one of {stated} shards, but there are {}; give one file's path to read it alone",
            files.len()
        ))),
        _ => Ok(()),
    }
}
