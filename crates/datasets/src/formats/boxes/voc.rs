//! Pascal VOC: an XML file for each picture, and perhaps a list of names for each split.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::files::{Index, key, stem_of};
use super::{Annotated, Annotations, Drawn, MAX_TEXT_BYTES, Reading, Scale, lines, number, read_text};
use crate::formats::split_names;
use crate::names::{folder_of, text_of};
use crate::{Bounds, Error, Result, Split};

/// Among so many XML files, one must be VOC's.
const PROBED: usize = 32;

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    filename: String,
    size: Size,
    object: Vec<Thing>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Size {
    width: String,
    height: String,
}

/// Its `part`s, such as a person's hands, have boxes too, and are no objects.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Thing {
    name: String,
    difficult: String,
    bndbox: Edges,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Edges {
    xmin: String,
    ymin: String,
    xmax: String,
    ymax: String,
}

pub(super) fn read(index: &Index, reading: &Reading) -> Result<Option<Annotations>> {
    let paths: Vec<_> = index.files(&["xml"]).collect();
    let mut probes = paths.iter().step_by(paths.len().div_ceil(PROBED).max(1));
    let has_boxes = |xml: String| is_voc(&xml) && xml.contains("<bndbox");
    if index.named.is_some() || !probes.any(|path| read_text(path, MAX_TEXT_BYTES).is_ok_and(has_boxes)) {
        return Ok(None);
    }

    let mut all = Annotations::default();
    let mut difficult = 0;
    let mut parts = 0;
    for path in paths {
        let xml = read_text(path, MAX_TEXT_BYTES)?;
        let own_picture = index.picture(&stem_of(path), path);
        if !is_voc(&xml) && own_picture.is_err() {
            continue;
        }
        all.files.push(path.clone());
        match File::parse(&xml).and_then(|file| Ok((file.annotated(path, index, reading)?, file))) {
            Ok((annotated, file)) => {
                all.pictures.push(annotated);
                difficult += file.object.iter().filter(|thing| thing.difficult.trim() == "1").count();
                parts += xml.matches("<part>").count();
            }
            Err(error) => reading.bad_row(error.at(path.display()))?,
        }
    }
    if difficult > 0 {
        reading.note(format_args!("{difficult} boxes are marked as difficult, and count as the others do"));
    }
    if parts > 0 {
        reading.note(format_args!("{parts} parts of objects have boxes of their own, which are not read"));
    }
    if !split_by_lists(&mut all, index, reading)? {
        let splits = index.splits_of(all.pictures.iter().map(|annotated| folder_of(&annotated.origin)));
        all.pictures.iter_mut().zip(splits).for_each(|(annotated, split)| annotated.split = split);
    }
    Ok(Some(all))
}

/// CVAT's own XML starts with `<annotations>`.
fn is_voc(xml: &str) -> bool {
    xml.split("<annotation").nth(1).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
}

impl File {
    fn parse(xml: &str) -> Result<Self> {
        if !is_voc(xml) {
            return Err(Error::invalid_data("has no <annotation>"));
        }
        quick_xml::de::from_str(xml).map_err(|error| Error::invalid_data(error).at("is damaged XML"))
    }

    fn annotated(&self, path: &Path, index: &Index, reading: &Reading) -> Result<Annotated> {
        // Renaming both files leaves the old name inside, so that counts only for its extension.
        let extension = Path::new(self.filename.trim()).extension().unwrap_or("jpg".as_ref());
        let own_name = text_of(path.with_extension(extension).file_name().unwrap_or_default());
        let names = [own_name, stem_of(path), self.filename.clone()];
        let mut found = names.iter().map(|name| index.picture(name, path));
        let first = found.next().expect("there are three names");
        let picture = first.or_else(|error| found.find_map(Result::ok).ok_or(error))?;

        let mut boxes = Vec::new();
        for (count, thing) in (1..).zip(&self.object) {
            let place = format!("object {count}");
            let Edges { xmin, ymin, xmax, ymax } = &thing.bndbox;
            let [Some(x0), Some(y0), Some(x1), Some(y1)] = [xmin, ymin, xmax, ymax].map(|edge| number(edge))
            else {
                let fault =
                    Error::invalid_data("its bndbox lacks a number for xmin, ymin, xmax or ymax").at(place);
                // The caller names the file of a fault that ends the reading.
                if !reading.skip_bad {
                    return Err(fault);
                }
                reading.bad_row(fault.at(path.display()))?;
                continue;
            };
            boxes.push(Drawn::new(place, Bounds { x0, y0, x1, y1 }, Ok(thing.name.trim().into())));
        }
        let size = number(&self.size.height).zip(number(&self.size.width));
        let scale = Scale::Pixels(size.map(|(height, width)| [height as usize, width as usize]));
        Ok(Annotated { picture: picture.into(), origin: path.into(), split: None, scale, boxes })
    }
}

/// Gives the pictures the splits of the lists in `ImageSets/Main`, if there are any.
fn split_by_lists(all: &mut Annotations, index: &Index, reading: &Reading) -> Result<bool> {
    let is_list = |path: &&PathBuf| {
        let folders = index.parts(folder_of(path));
        folders.ends_with(&["imagesets".into(), "main".into()]) || folders.ends_with(&["imagesets".into()])
    };
    let lists: Vec<_> = index.files(&["txt"]).filter(is_list).collect();
    let names: Vec<_> = lists.iter().map(|list| stem_of(list)).collect();
    // The lists of single classes, and `trainval` beside its two halves, say nothing new.
    all.files.extend(lists.iter().copied().cloned());
    let mut splits = split_names::assign(&names);
    if names.iter().any(|name| name == "trainval") && !names.iter().any(|name| name == "train") {
        splits = names
            .iter()
            .zip(splits)
            .map(|(name, split)| split.or((name == "trainval").then_some(Split::Train)))
            .collect();
    }
    if splits.iter().all(Option::is_none) {
        return Ok(false);
    }

    let mut places = HashMap::<_, Vec<_>>::new();
    for (place, annotated) in all.pictures.iter().enumerate() {
        places.entry(stem_of(&annotated.origin)).or_default().push(place);
    }
    let mut listed: Vec<_> =
        lists.into_iter().zip(splits).filter_map(|(list, split)| Some((split?, list))).collect();
    listed.sort();
    let mut twice = 0;
    for (split, list) in listed {
        // Several years of VOC may lie side by side, each with its own lists.
        let home = list.ancestors().find(|folder| stem_of(folder) == "imagesets").and_then(Path::parent);
        for (line, name) in lines(&read_text(list, MAX_TEXT_BYTES)?) {
            let last = name.rsplit(['/', '\\']).next().unwrap_or(name);
            let Some(found) = places.get(&key(last)).or_else(|| places.get(&stem_of(last.as_ref()))) else {
                let fault = format_args!("line {line}: {name:?} has no XML file that was read");
                reading.bad_row(Error::invalid_data(fault).at(list.display()))?;
                continue;
            };
            for &place in found {
                let annotated = &mut all.pictures[place];
                if home.is_none_or(|home| annotated.origin.starts_with(home)) {
                    twice += usize::from(annotated.split.replace(split).is_some_and(|other| other != split));
                }
            }
        }
    }
    if twice > 0 {
        reading.note(format_args!("{twice} pictures are in the lists of two splits, and are only held out"));
    }
    Ok(true)
}
