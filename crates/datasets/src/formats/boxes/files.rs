//! The files of a dataset with boxes, and which picture a name stands for.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use fatwood_files::is_litter;
use fatwood_images::is_image_path;
use walkdir::WalkDir;

use crate::formats::split_names::{self, Mention};
use crate::names::{composed, folder_of, name_some, text_of};
use crate::{Error, ErrorKind, Result, Split};

/// The extensions of files that may hold boxes, or describe a dataset of them.
const EXTENSIONS: [&str; 5] = ["json", "xml", "txt", "yaml", "yml"];

/// All files under a dataset's folder.
pub(super) struct Index {
    pub(super) root: PathBuf,
    /// The file that was named in place of the folder.
    pub(super) named: Option<PathBuf>,
    pub(super) pictures: Vec<PathBuf>,
    others: Vec<PathBuf>,
    /// The places of the `pictures`, by the [`key`] of their stems.
    stems: OnceCell<HashMap<String, Vec<usize>>>,
}

impl Index {
    /// `None` if `path` is a file that describes no dataset with boxes.
    pub(super) fn of(path: &Path) -> Option<Self> {
        if path.is_dir() {
            return Some(Self::walk(path));
        }
        if !has_extension(path, &["json", "yaml", "yml"]) {
            return None;
        }
        // COCO's own files lie in a folder beside the pictures.
        let folder = folder_of(path);
        let mut index = Self::walk(folder);
        if index.pictures.is_empty() && has_extension(path, &["json"]) {
            index = Self::walk(&above(folder));
        }
        Some(Self { named: Some(path.into()), ..index })
    }

    /// What cannot be listed is left for the census to report.
    pub(super) fn walk(root: &Path) -> Self {
        let entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        let entries = entries.filter_entry(|entry| entry.depth() == 0 || !is_litter(entry.file_name()));
        let files =
            entries.flatten().filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path());
        let (pictures, others) = files.partition(|file| is_image_path(file));
        Self { root: root.into(), named: None, pictures, others, stems: OnceCell::new() }
    }

    pub(super) fn may_have_boxes(&self) -> bool {
        self.files(&EXTENSIONS).next().is_some()
    }

    /// The files with one of these `extensions`. If one was named, that is the only one of its kind.
    pub(super) fn files<'a>(&'a self, extensions: &'a [&str]) -> impl Iterator<Item = &'a PathBuf> {
        let is_named = self.named.as_ref().is_some_and(|file| has_extension(file, extensions));
        let all = if is_named { self.named.as_slice() } else { &self.others };
        all.iter().filter(|file| has_extension(file, extensions))
    }

    /// The [`key`] of each part of `path` below the root.
    pub(super) fn parts(&self, path: &Path) -> Vec<String> {
        path.strip_prefix(&self.root).unwrap_or(path).iter().map(|part| key(&text_of(part))).collect()
    }

    /// The split of each of `paths`, by the last of its parts that mentions one.
    pub(super) fn splits_of<'a>(&self, paths: impl Iterator<Item = &'a Path>) -> Vec<Option<Split>> {
        let mut mentions = HashMap::new();
        let telling = |path: &'a Path| {
            let parts = path.strip_prefix(&self.root).unwrap_or(path).iter().rev().map(text_of);
            parts.into_iter().find(|part| Mention::find(part).is_some()).unwrap_or_default()
        };
        let names: Vec<_> =
            paths.map(|path| mentions.entry(path).or_insert_with(|| telling(path)).clone()).collect();
        let distinct: Vec<_> = names.iter().collect::<BTreeSet<_>>().into_iter().collect();
        let splits: HashMap<_, _> = distinct.iter().copied().zip(split_names::assign(&distinct)).collect();
        names.iter().map(|name| splits[name]).collect()
    }

    /// The picture that the file `origin` calls `name`, which may be a path on another machine, or have another extension.
    ///
    /// Of several with that stem it is the one whose path ends most like `name`, and then the one nearest to `origin`.
    pub(super) fn picture(&self, name: &str, origin: &Path) -> Result<&Path> {
        let wanted: Vec<_> = name.split(['/', '\\']).map(key).collect();
        let last = &wanted[wanted.len() - 1];
        let stems = self.stems.get_or_init(|| {
            let mut stems = HashMap::<_, Vec<_>>::new();
            for (place, picture) in self.pictures.iter().enumerate() {
                stems.entry(stem_of(picture)).or_default().push(place);
            }
            stems
        });
        let places =
            stems.get(&stem_of(last.as_ref())).filter(|_| is_image_path(last.as_ref())).or(stems.get(last));
        let candidates = match places.map_or(&[][..], |places| places) {
            [] => return Err(Error::new(ErrorKind::NotFound, format_args!("there is no picture {name:?}"))),
            &[only] => return Ok(&self.pictures[only]),
            places => places.iter().map(|&place| &self.pictures[place]),
        };

        let own = self.parts(origin);
        let mentioned =
            |parts: &[String]| parts.iter().rev().find_map(|part| split_names::mentioned_in(part));
        let split = mentioned(&own[..own.len() - usize::from(!has_extension(origin, &["json"]))]);
        let likeness = |picture: &Path| {
            let parts = self.parts(picture);
            let folders = &parts[..parts.len() - 1];
            let ending =
                folders.iter().rev().zip(wanted.iter().rev().skip(1)).take_while(|(a, b)| a == b).count();
            let is_of_split = split.is_some() && mentioned(folders) == split;
            let shared = folders.iter().filter(|part| own.contains(part)).count();
            let is_exact = picture.file_name().is_some_and(|own| name.ends_with(&text_of(own)));
            (ending, is_of_split, shared, parts.last() == Some(last), is_exact)
        };
        let ranked: Vec<_> = candidates.map(|picture| (likeness(picture), picture)).collect();
        let best = ranked.iter().map(|&(likeness, _)| likeness).max();
        match ranked.iter().filter(|&&(likeness, _)| Some(likeness) == best).collect::<Vec<_>>()[..] {
            [(_, only)] => Ok(only),
            ref several => {
                let names = name_some(several.iter().map(|(_, picture)| text_of(picture)));
                Err(Error::invalid_data(format_args!("{name:?} could be any of {names}")))
            }
        }
    }
}

/// What all the spellings of a file's name share.
pub(super) fn key(name: &str) -> String {
    composed(name.trim()).to_lowercase()
}

/// The [`key`] of a name without its extension.
pub(super) fn stem_of(path: &Path) -> String {
    key(&text_of(path.file_stem().unwrap_or_default()))
}

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

/// The folder that holds `folder`.
pub(super) fn above(folder: &Path) -> PathBuf {
    if folder.file_name().is_some() { folder_of(folder).into() } else { folder.join("..") }
}
