//! Pictures with boxes around their objects. Each format gives [`Annotations`], which are then all checked alike.

mod coco;
mod files;
mod scenes;
mod voc;
mod yolo;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use self::files::Index;
use super::folder::name_of;
use super::{Content, Data, Files, Format, Found, Reading, class_names, csv, has_class_folders, split_names};
use crate::error::in_file;
use crate::names::{folder_of, name_some};
use crate::{Bounds, Error, ErrorKind, Reason, Result, Split};

pub(super) const FORMAT: Format =
    Format { description: "boxes in COCO JSON, YOLO text or Pascal VOC", has_columns: false, open };

/// The most bytes of a file of one picture's boxes, or of a list.
const MAX_TEXT_BYTES: u64 = 256 << 20;

/// All that a format's files say.
#[derive(Default)]
struct Annotations {
    pictures: Vec<Annotated>,
    /// The classes that the data lists, in its order. Boxes may name others.
    classes: Vec<String>,
    /// The files that were read, but for the pictures.
    files: Vec<PathBuf>,
}

/// A picture with its boxes, as they were written.
struct Annotated {
    picture: PathBuf,
    /// The file that has its boxes.
    origin: PathBuf,
    split: Option<Split>,
    scale: Scale,
    boxes: Vec<Drawn>,
}

/// What the numbers of a box count.
#[derive(Clone, Copy)]
enum Scale {
    /// Shares of the picture's width and height.
    Shares,
    /// Pixels, of a picture that is said to have this height and width.
    Pixels(Option<[usize; 2]>),
}

/// A box as it was written.
struct Drawn {
    /// Where it stands in its file, such as `line 3`.
    place: String,
    bounds: Bounds,
    /// Its class's name, or else what stands in the place of one.
    class: Result<String, String>,
    is_crowd: bool,
    area: Option<f32>,
}

impl Drawn {
    fn new(place: String, bounds: Bounds, class: Result<String, String>) -> Self {
        Self { place, bounds, class, is_crowd: false, area: None }
    }
}

type Reader = fn(&Index, &Reading) -> Result<Option<Annotations>>;

/// In the order they are asked.
const READERS: [(&str, Reader); 3] =
    [("COCO JSON", coco::read), ("Pascal VOC", voc::read), ("YOLO text", yolo::read)];

fn open(path: &Path, reading: &Rc<Reading>) -> Result<Found> {
    if reading.boxes == Some(false) {
        return Ok(None);
    }
    let Some(index) = Index::of(path) else { return Ok(None) };
    // A table or class folders may give the labels, and the boxes are then only a warning.
    let may_yield = reading.boxes.is_none() && path.is_dir() && index.may_have_boxes();
    let has_table = may_yield && matches!((csv::FORMAT.open)(path, &reading.apart().into()), Ok(Some(_)));
    let has_folders = may_yield && !has_table && has_class_folders(path);
    for (format, read) in READERS {
        if has_table || has_folders {
            let mut trial = reading.apart();
            trial.skip_bad = true;
            let yields =
                read(&index, &trial).map(|found| found.map(|it| has_table || it.fills_class_folders()));
            if let Ok(Some(true)) = yields {
                let others = if has_table { "a table's" } else { "the names of its folders" };
                reading.note(format_args!(
                    "{} also has boxes in {format}, but the labels are {others}; --boxes yes (Loader::boxes) reads \
                     the boxes",
                    path.display()
                ));
                return Ok(None);
            }
            if yields.is_err() && has_table {
                continue;
            }
        }
        if let Some(annotations) = read(&index, reading)? {
            return Ok(Some(Box::new(Boxes::new(path, annotations, reading))));
        }
    }
    Ok(None)
}

impl Annotations {
    /// Whether the pictures lie in several folders that hold their boxes too, or are named as their classes.
    fn fills_class_folders(&self) -> bool {
        let key = |annotated: &Annotated| class_names::key(&name_of(folder_of(&annotated.picture)));
        let folders: BTreeSet<_> = self.pictures.iter().map(key).collect();
        let boxes = self.pictures.iter().flat_map(|annotated| &annotated.boxes);
        let classes: HashSet<_> =
            boxes.filter_map(|drawn| drawn.class.as_deref().ok()).map(class_names::key).collect();
        let is_beside = |annotated: &Annotated| annotated.origin.parent() == annotated.picture.parent();
        folders.iter().filter(|name| split_names::mentioned_in(name).is_none()).count() > 1
            && (self.pictures.iter().all(is_beside) || folders.iter().all(|name| classes.contains(name)))
    }
}

struct Boxes {
    root: PathBuf,
    /// The only key is `None` if there are no splits.
    splits: BTreeMap<Option<Split>, Vec<Annotated>>,
    classes: scenes::Classes,
    files: Vec<PathBuf>,
    reading: Rc<Reading>,
}

impl Boxes {
    fn new(
        root: &Path,
        Annotations { pictures, classes, mut files }: Annotations,
        reading: &Rc<Reading>,
    ) -> Self {
        let mut splits = BTreeMap::<_, Vec<_>>::new();
        pictures.into_iter().for_each(|annotated| splits.entry(annotated.split).or_default().push(annotated));
        if splits.len() == 1 && !splits.contains_key(&Some(Split::Train)) {
            splits = splits.into_values().map(|pictures| (None, pictures)).collect();
        } else if let Some(others) = splits.remove(&None) {
            let kept: HashSet<_> = splits.values().flatten().map(|annotated| &annotated.origin).collect();
            let left: BTreeSet<_> =
                others.iter().map(|it| &it.origin).filter(|it| !kept.contains(it)).collect();
            files.retain(|file| !left.contains(file));
            let pictures = others.iter().map(|annotated| &annotated.picture);
            pictures.chain(left).for_each(|file| reading.excuse(file, Reason::UnknownSplit));
        }
        files.extend(splits.values().flatten().map(|annotated| annotated.picture.clone()));
        let classes = scenes::Classes::new(classes, splits.values().flatten(), reading);
        Self { root: root.into(), splits, classes, files, reading: reading.clone() }
    }
}

impl Data for Boxes {
    fn has(&self, split: Split) -> Result<bool> {
        Ok(self.splits.contains_key(&Some(split)))
    }

    fn read(&self, split: Split) -> Result<Content> {
        in_file(&self.root, || {
            let pictures = self.splits.get(&None).or(self.splits.get(&Some(split))).ok_or_else(|| {
                let cause = match name_some(self.splits.keys().flatten()) {
                    others if others.is_empty() => "names no picture that is there".into(),
                    others => format!("has no {split} split, only {others}"),
                };
                Error::new(ErrorKind::NotFound, cause)
            })?;
            scenes::collect(pictures, &self.classes, &self.reading).map(Content::Pictures)
        })
    }

    fn used(&self) -> Files {
        Files { used: self.files.clone(), other_pictures: Some(Reason::Unlabelled) }
    }
}

/// The text of a file. Bytes that are not UTF-8 become U+FFFD.
fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let bytes = in_file(path, || fatwood_files::read(path, max_bytes).map_err(Error::io))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// The lines that are not empty, each with its number. They may end in any of the three ways.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let all = text.lines().flat_map(|line| line.split('\r'));
    (1..).zip(all.map(str::trim)).filter(|(_, line)| !line.is_empty())
}

/// A finite number, with a point or a comma.
fn number(text: &str) -> Option<f32> {
    text.trim().replace(',', ".").parse().ok().filter(|number: &f32| number.is_finite())
}
