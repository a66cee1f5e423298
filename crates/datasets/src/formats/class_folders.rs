//! A folder of pictures or clips for each class, perhaps inside a folder for each split.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fatwood_video_io::is_image_path;
use walkdir::{DirEntry, WalkDir};

use super::folder::name_of;
use super::{Content, Data, Format, Found};
use crate::collection::{is_clip_path, name_some};
use crate::{Collection, Error, ErrorKind, Result, Split};

/// Folders that archivers and file servers add, with copies or thumbnails of the pictures.
const LITTER: [&str; 2] = ["__MACOSX", "@eaDir"];

pub(super) const FORMAT: Format =
    Format { description: "a folder of pictures or clips for each class", open };

fn open(path: &Path) -> Result<Found> {
    Ok(tree_at(path)?.map(ClassFolders::new).transpose()?.map(|folders| Box::new(folders) as _))
}

/// Whether there are two folders or more that could be classes, at the top or in a split's folder.
pub(super) fn are_in(folder: &Path) -> bool {
    let has_two = |tree: &Tree| tree.folders.iter().filter(|folder| folder.split().is_none()).count() > 1;
    let has_classes = |root: Tree| {
        has_two(&root) || root.folders.iter().any(|inner| inner.split().is_some() && has_two(inner))
    };
    tree_at(folder).ok().flatten().is_some_and(has_classes)
}

fn tree_at(path: &Path) -> Result<Option<Tree>> {
    if !path.is_dir() {
        return Ok(None);
    }
    let mut root = Tree::walk(path)?;
    if root.folders.is_empty() {
        return match root.files.is_empty() {
            true => Ok(None),
            false => Err(unlabelled(path)),
        };
    }
    // An archive often unpacks into one more folder.
    while let [only] = &root.folders[..]
        && only.files.is_empty()
        && only.split().is_none()
    {
        root = root.folders.remove(0);
    }
    Ok(Some(root))
}

fn unlabelled(folder: &Path) -> Error {
    let cause =
        "the pictures have no labels; put them in a folder for each class, or list them in a CSV file";
    Error::invalid_data(cause).at(folder.display())
}

/// The pictures and clips under a folder, in code-point order. Folders without any are left out.
#[derive(Default)]
struct Tree {
    path: PathBuf,
    files: Vec<PathBuf>,
    folders: Vec<Tree>,
}

impl Tree {
    fn walk(root: &Path) -> Result<Self> {
        let is_wanted = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !(name.starts_with('.') || LITTER.contains(&&*name))
        };
        // The folders that are open, outermost first.
        let mut open: Vec<Self> = Vec::new();
        let close_to = |open: &mut Vec<Self>, depth: usize| {
            while open.len() > depth.max(1) {
                let folder = open.pop().filter(|folder| folder.len() > 0);
                open.last_mut().expect("the root stays open").folders.extend(folder);
            }
        };
        for entry in
            WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted)
        {
            let (depth, is_dir, path) = match entry {
                Ok(entry) => (entry.depth(), entry.file_type().is_dir(), entry.into_path()),
                Err(error) => match error.path() {
                    // A dangling link stays, so that the missing picture is reported with the other bad files.
                    Some(path) if path.is_symlink() && !path.exists() => (error.depth(), false, path.into()),
                    _ => return Err(Error::new(ErrorKind::Io, error)),
                },
            };
            close_to(&mut open, depth);
            if is_dir {
                open.push(Self { path, ..Self::default() });
            } else if (is_image_path(&path) || is_clip_path(&path)) && !name_of(&path).starts_with('.') {
                open.last_mut().expect("the root comes first").files.push(path);
            }
        }
        close_to(&mut open, 1);
        Ok(open.pop().unwrap_or_default())
    }

    fn len(&self) -> usize {
        self.files.len() + self.folders.iter().map(Self::len).sum::<usize>()
    }

    fn split(&self) -> Option<Split> {
        Split::mentioned_in(&name_of(&self.path))
    }

    /// Whether this holds classes, and is not one.
    fn has_classes(&self) -> bool {
        self.files.len() * 2 < self.len()
    }

    fn gather<'a>(&'a self, files: &mut Vec<&'a Path>) {
        files.extend(self.files.iter().map(PathBuf::as_path));
        self.folders.iter().for_each(|folder| folder.gather(files));
    }

    /// Each subfolder as a class.
    fn collection(&self) -> Collection {
        if !self.files.is_empty() {
            let names = name_some(self.files.iter().map(|file| name_of(file)));
            log::warn!("{}: pictures outside the class folders are skipped: {names}", self.path.display());
        }
        let mut labelled = Vec::new();
        for (label, class) in (0..).zip(&self.folders) {
            let mut files = Vec::new();
            class.gather(&mut files);
            // As torchvision: by the folder's whole path as text, and then by name.
            files.sort_by_key(|file| file.parent().map(Path::as_os_str));
            labelled.extend(files.into_iter().map(|file| (file.to_owned(), label)));
        }
        Collection::of_files(labelled, self.classes())
    }

    fn classes(&self) -> Vec<String> {
        self.folders.iter().map(|class| name_of(&class.path).into()).collect()
    }
}

enum ClassFolders {
    Unsplit(Tree),
    Split(PathBuf, BTreeMap<Split, Tree>),
}

impl ClassFolders {
    fn new(root: Tree) -> Result<Self> {
        let named = root.folders.iter().filter(|folder| folder.split().is_some()).count();
        let only_splits = named == root.folders.len();
        let nested = root.folders.iter().find(|folder| folder.split().is_some() && folder.has_classes());
        match nested {
            None if only_splits
                && root.folders.iter().any(|folder| folder.split() != root.folders[0].split()) =>
            {
                return Err(unlabelled(&root.folders[0].path));
            }
            None => return Ok(Self::Unsplit(root)),
            // `train` beside `bus` and `car` is a vehicle.
            Some(folder) if named == 1 && !only_splits => {
                log::warn!(
                    "{} is read as a class; give its path if it holds the classes",
                    folder.path.display()
                );
                return Ok(Self::Unsplit(root));
            }
            Some(_) => {}
        }
        let mut splits = BTreeMap::new();
        for mut folder in root.folders {
            let Some(split) = folder.split().filter(|_| folder.has_classes()) else {
                log::warn!("{} is skipped: it is not a split with class folders", folder.path.display());
                continue;
            };
            if matches!(&folder.folders[..], [only] if only.split() == Some(split) && only.has_classes()) {
                folder = folder.folders.remove(0);
            }
            let path = folder.path.clone();
            if let Some(other) = splits.insert(split, folder) {
                return Err(Error::invalid_data(format_args!(
                    "{} and {} could both be the {split} split; rename one",
                    other.path.display(),
                    path.display()
                )));
            }
        }
        Ok(Self::Split(root.path, splits))
    }
}

impl Data for ClassFolders {
    fn has(&self, split: Split) -> Result<bool> {
        Ok(matches!(self, Self::Split(_, splits) if splits.contains_key(&split)))
    }

    fn read(&self, split: Split) -> Result<Content> {
        Ok(Content::Pictures(match self {
            Self::Unsplit(root) => root.collection(),
            Self::Split(root, splits) => {
                let folder = splits.get(&split).ok_or_else(|| {
                    let cause = format_args!("has no {split} split, only {}", name_some(splits.keys()));
                    Error::new(ErrorKind::NotFound, cause).at(root.display())
                })?;
                let known = splits.get(&Split::Train).map(Tree::classes).unwrap_or_default();
                folder.collection().with_classes_first(&known)
            }
        }))
    }
}
