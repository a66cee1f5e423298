//! A folder of pictures or clips for each class, perhaps inside a folder for each split.

mod tree;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use self::tree::Tree;
use super::folder::name_of;
use super::split_names::{self, Mention};
use super::{Content, Data, Files, Format, Found, Reading};
use crate::names::{composed, name_some, text_of};
use crate::{Collection, Error, ErrorKind, Reason, Result, Split};

pub(super) const FORMAT: Format =
    Format { description: "a folder of pictures or clips for each class", has_columns: false, open };

fn open(path: &Path, reading: &Rc<Reading>) -> Result<Found> {
    let Some(root) = tree_at(path)? else { return Ok(None) };
    Ok(Some(Box::new(ClassFolders::new(root, reading)?)))
}

/// Whether there are two folders or more that could be classes, at the top or in a split's folder.
pub(super) fn are_in(folder: &Path) -> bool {
    let has_two = |tree: &Tree| tree.folders.iter().filter(|folder| mention(folder).is_none()).count() > 1;
    let has_classes = |root: Tree| {
        has_two(&root) || root.folders.iter().any(|inner| mention(inner).is_some() && has_two(inner))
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
        && split_names::assign(&[only.name()]) == [None]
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

fn mention(folder: &Tree) -> Option<Mention> {
    Mention::find(&folder.name())
}

/// Whether the folders in `root` are splits, and not classes. A guess is noted.
fn are_splits(root: &Tree, reading: &Reading) -> Result<bool> {
    let folders = &root.folders;
    let named: Vec<_> = folders.iter().filter_map(|folder| Some((folder, mention(folder)?))).collect();
    // `cats_train` and `cats_test` are a pair, but `bullet_train` and `test_tube` are not.
    let is_paired = |(_, one): &(&Tree, Mention)| {
        named.iter().any(|(_, other)| other.split != one.split && other.rest == one.rest)
    };
    let nested: Vec<_> = named.iter().filter(|(folder, _)| folder.has_classes()).collect();
    let Some((first, _)) = nested.first() else {
        if !named.is_empty() && named.len() == folders.len() && named.iter().all(is_paired) {
            return Err(unlabelled(&folders[0].path));
        }
        let paired: Vec<_> =
            named.iter().filter(|it| is_paired(it)).map(|(folder, _)| folder.name()).collect();
        if !paired.is_empty() {
            let place = text_of(&root.path);
            reading.note(format_args!("{place}: {} are read as classes, not as splits", name_some(paired)));
        }
        return Ok(false);
    };
    let is_mirrored = |folder: &Tree| {
        folders.iter().any(|other| other.path != folder.path && !folder.shared_classes(other).is_empty())
    };
    // `train` beside `bus` and `car` is a vehicle.
    let are_splits = folders.len() == 1
        || nested.iter().any(|(folder, _)| is_mirrored(folder))
        || (named.len() > 1 && named.iter().any(|it| it.1.rest.is_empty() || is_paired(it)));
    if !are_splits {
        let place = text_of(&first.path);
        reading.note(format_args!("{place} is read as a class; give its path if it holds the classes"));
    }
    Ok(are_splits)
}

/// Splits of unknown names look like classes that have the same subfolders.
fn note_mirrored(root: &Tree, reading: &Reading) {
    let mut nested = root.folders.iter().filter(|folder| folder.has_classes());
    let Some(one) = nested.next() else { return };
    let mut shares = nested.take(8).map(|other| (other, one.shared_classes(other)));
    if let Some((other, shared)) = shares.find(|(_, shared)| shared.len() > 1) {
        reading.note(format_args!(
            "{} and {} are read as classes, though each holds the folders {}; splits are folders called train, \
             val and test above the classes",
            text_of(&one.path),
            text_of(&other.path),
            name_some(shared)
        ));
    }
}

/// Each subfolder as a class. Those whose names differ only in Unicode form are one.
fn collection(tree: &Tree) -> Collection {
    let mut classes = Vec::new();
    let mut labels = HashMap::new();
    let mut labelled = Vec::new();
    for class in &tree.folders {
        let label = *labels.entry(composed(&class.name())).or_insert_with(|| {
            classes.push(class.name());
            classes.len() as u32 - 1
        });
        let mut files = Vec::new();
        class.gather(&mut files);
        // As torchvision: by the folder's whole path as text, and then by name.
        files.sort_by_key(|file| file.parent().map(Path::as_os_str));
        labelled.extend(files.into_iter().map(|file| (file.to_owned(), label)));
    }
    Collection::of_files(labelled, classes)
}

struct ClassFolders {
    root: PathBuf,
    /// The only key is `None` if there are no splits.
    splits: BTreeMap<Option<Split>, Tree>,
}

impl ClassFolders {
    fn new(root: Tree, reading: &Reading) -> Result<Self> {
        let path = root.path.clone();
        let splits = if are_splits(&root, reading)? {
            Self::by_split(root, reading)?
        } else {
            note_mirrored(&root, reading);
            BTreeMap::from([(None, root)])
        };
        for tree in splits.values().filter(|tree| !tree.barren.is_empty()) {
            reading.note(format_args!(
                "{}: these folders hold no picture or clip of a known format, and so are no classes: {}",
                text_of(&tree.path),
                name_some(tree.barren.iter().map(|folder| name_of(folder)))
            ));
        }
        Ok(Self { root: path, splits })
    }

    fn by_split(root: Tree, reading: &Reading) -> Result<BTreeMap<Option<Split>, Tree>> {
        let (nested, flat): (Vec<_>, Vec<_>) = root.folders.into_iter().partition(Tree::has_classes);
        flat.iter().for_each(|folder| reading.excuse(&folder.path, Reason::Unlabelled));
        let mut assigned = split_names::assign(&nested.iter().map(Tree::name).collect::<Vec<_>>());
        if assigned.iter().all(Option::is_none) {
            assigned = nested.iter().map(|folder| mention(folder).map(|it| it.split)).collect();
        }
        let mut splits = BTreeMap::new();
        for (mut folder, split) in nested.into_iter().zip(assigned) {
            let Some(split) = split else {
                reading.excuse(&folder.path, Reason::UnknownSplit);
                continue;
            };
            let is_twin =
                |only: &Tree| mention(only).is_some_and(|it| it.split == split) && only.has_classes();
            if matches!(&folder.folders[..], [only] if is_twin(only)) {
                folder = folder.folders.remove(0);
            }
            let path = folder.path.clone();
            if let Some(other) = splits.insert(Some(split), folder) {
                return Err(Error::invalid_data(format_args!(
                    "{} and {} could both be the {split} split; rename one",
                    other.path.display(),
                    path.display()
                )));
            }
        }
        Ok(splits)
    }
}

impl Data for ClassFolders {
    fn has(&self, split: Split) -> Result<bool> {
        Ok(self.splits.contains_key(&Some(split)))
    }

    fn read(&self, split: Split) -> Result<Content> {
        let folder = self.splits.get(&None).or(self.splits.get(&Some(split))).ok_or_else(|| {
            let cause =
                format_args!("has no {split} split, only {}", name_some(self.splits.keys().flatten()));
            Error::new(ErrorKind::NotFound, cause).at(self.root.display())
        })?;
        let pictures = collection(folder);
        Ok(Content::Pictures(match self.splits.get(&Some(Split::Train)) {
            Some(train) if split != Split::Train => pictures.with_classes_first(collection(train).classes()),
            _ => pictures,
        }))
    }

    fn used(&self) -> Files {
        let mut used = Vec::new();
        self.splits.values().flat_map(|tree| &tree.folders).for_each(|class| class.gather(&mut used));
        Files {
            used: used.into_iter().map(PathBuf::from).collect(),
            other_pictures: Some(Reason::Unlabelled),
        }
    }
}
