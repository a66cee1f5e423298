//! COCO's JSON: one file for a split, with lists of pictures, classes and boxes that name each other by ids.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::files::{Index, stem_of};
use super::{Annotated, Annotations, Drawn, Reading, Scale, number, read_text};
use crate::error::in_file;
use crate::{Bounds, Error, Reason, Result, Split, Unit};

const MAX_BYTES: u64 = 2 << 30;
/// Of more JSON files than this, each is a picture's own, and none a dataset's.
const MAX_FILES: usize = 64;
/// How many folders below the root a file may lie.
const MAX_DEPTH: usize = 3;

#[derive(Deserialize)]
struct File {
    images: Vec<Image>,
    #[serde(default)]
    annotations: Vec<Annotation>,
    #[serde(default)]
    categories: Vec<Category>,
}

/// Tools write ids and measures as numbers or as text.
#[derive(Deserialize)]
struct Image {
    id: Value,
    file_name: String,
    #[serde(default)]
    height: Value,
    #[serde(default)]
    width: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotation {
    id: Value,
    image_id: Value,
    category_id: Value,
    bbox: Option<Vec<Value>>,
    iscrowd: Value,
    area: Value,
}

#[derive(Deserialize)]
struct Category {
    id: Value,
    name: Value,
    #[serde(default)]
    supercategory: Value,
}

pub(super) fn read(index: &Index, reading: &Reading) -> Result<Option<Annotations>> {
    let files = find(index)?;
    if files.iter().all(|(_, file)| file.annotations.is_empty()) {
        return Ok(None);
    }
    let splits = index.splits_of(files.iter().map(|(path, _)| &**path));
    let mut all = Annotations::default();
    for ((path, file), split) in files.iter().zip(splits) {
        all.pictures.extend(file.pictures(path, split, index, reading)?);
        all.files.push(path.clone());
    }

    let boxes = all.pictures.iter().flat_map(|annotated| &annotated.boxes);
    let used: HashSet<_> = boxes.filter_map(|drawn| drawn.class.as_ref().ok()).collect();
    for (_, File { categories, .. }) in &files {
        let mut categories: Vec<_> = categories.iter().collect();
        categories.sort_by(|a, b| measure(&a.id).unwrap_or(0.0).total_cmp(&measure(&b.id).unwrap_or(0.0)));
        // Roboflow adds a class that has no boxes, and is the parent of all others.
        let parents: HashSet<_> = categories.iter().map(|category| text(&category.supercategory)).collect();
        for name in categories.iter().map(|category| text(&category.name)) {
            if parents.contains(&name) && !used.contains(&name) && measure(&categories[0].id) == Some(0.0) {
                reading
                    .note(format_args!("{name:?} has no boxes and only groups other classes, so it is none"));
            } else if !name.is_empty() {
                all.classes.push(name);
            }
        }
    }
    Ok(Some(all))
}

/// The files that list pictures, if any of them has boxes.
fn find(index: &Index) -> Result<Vec<(PathBuf, File)>> {
    let mut paths: Vec<_> =
        index.files(&["json"]).filter(|path| index.parts(path).len() <= MAX_DEPTH + 1).collect();
    if paths.len() > MAX_FILES {
        paths.retain(|path| {
            ["annotation", "coco", "instances"].iter().any(|word| stem_of(path).contains(word))
        });
    }
    // COCO's key points repeat some of its boxes.
    if paths.iter().any(|path| stem_of(path).starts_with("instances")) {
        paths.retain(|path| {
            !["person_keypoints", "captions", "image_info"].iter().any(|it| stem_of(path).starts_with(it))
        });
    }
    let mut found = Vec::new();
    let mut has_boxes = false;
    for path in paths {
        let json = read_text(path, MAX_BYTES)?;
        let has = |key: &str| json.contains(&format!("\"{key}\""));
        if has("images") && has("file_name") && (has("categories") || has("bbox")) {
            has_boxes |= has("bbox");
            let parse = || {
                serde_json::from_str(&json).map_err(|error| Error::invalid_data(error).at("is no COCO JSON"))
            };
            found.push(in_file(path, parse).map(|file| (path.clone(), file)));
        }
    }
    if has_boxes { found.into_iter().collect() } else { Ok(Vec::new()) }
}

impl File {
    fn pictures(
        &self,
        path: &Path,
        split: Option<Split>,
        index: &Index,
        reading: &Reading,
    ) -> Result<Vec<Annotated>> {
        let twice = |what: &str, id: String| {
            Error::invalid_data(format_args!("two {what} have the id {id}")).at(path.display())
        };
        let mut classes = HashMap::new();
        for Category { id, name, .. } in &self.categories {
            if classes.insert(id_of(id), text(name)).is_some_and(|other| other != text(name)) {
                return Err(twice("categories", id_of(id)));
            }
        }

        // A picture that is not there has no place.
        let mut places = HashMap::new();
        let mut pictures = Vec::new();
        for image in &self.images {
            let found = index.picture(&image.file_name, path);
            if places.insert(id_of(&image.id), found.is_ok().then_some(pictures.len())).is_some() {
                return Err(twice("images", id_of(&image.id)));
            }
            let size = measure(&image.height).zip(measure(&image.width));
            let scale = Scale::Pixels(size.map(|(height, width)| [height as usize, width as usize]));
            match found {
                Ok(picture) => pictures.push(Annotated {
                    picture: picture.into(),
                    origin: path.into(),
                    split,
                    scale,
                    boxes: Vec::new(),
                }),
                Err(error) => reading.bad_row(error.at(path.display()))?,
            }
        }

        for (count, annotation) in (1..).zip(&self.annotations) {
            let name = match &annotation.id {
                Value::Null => format!("annotation number {count}"),
                id => format!("annotation {}", id_of(id)),
            };
            let fault = |cause: String| Error::invalid_data(cause).at(&name).at(path.display());
            let image = id_of(&annotation.image_id);
            match (places.get(&image), annotation.bounds()) {
                (None, _) => reading.bad_row(fault(format!("no image has the id {image}")))?,
                (_, None) => reading.bad_row(fault("its bbox is not four numbers".into()))?,
                (Some(None), _) => {
                    reading.skip(Reason::Bad, Unit::Box, 1, fault("its picture is left out".into()))
                }
                (Some(&Some(place)), Some(bounds)) => {
                    let id = id_of(&annotation.category_id);
                    let class = classes.get(&id).cloned().ok_or_else(|| format!("the category {id}"));
                    pictures[place].boxes.push(Drawn {
                        is_crowd: annotation.iscrowd == true || measure(&annotation.iscrowd) == Some(1.0),
                        area: measure(&annotation.area).filter(|&area| area > 0.0),
                        ..Drawn::new(name, bounds, class)
                    });
                }
            }
        }
        Ok(pictures)
    }
}

impl Annotation {
    /// One with no numbers has no area.
    fn bounds(&self) -> Option<Bounds> {
        match self.bbox.as_deref().unwrap_or_default() {
            [] => Some(Bounds::default()),
            [x, y, width, height] => {
                Some(Bounds::from_corner([measure(x)?, measure(y)?, measure(width)?, measure(height)?]))
            }
            _ => None,
        }
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().into(),
        other => other.to_string(),
    }
}

/// One spelling for `7`, `"7"` and `7.0`.
fn id_of(value: &Value) -> String {
    match text(value) {
        id if id.is_empty() => "null".into(),
        id if value.is_f64() => id.trim_end_matches(".0").into(),
        id => id,
    }
}

fn measure(value: &Value) -> Option<f32> {
    match value {
        Value::String(text) => number(text),
        other => Some(other.as_f64()? as f32).filter(|number| number.is_finite()),
    }
}
