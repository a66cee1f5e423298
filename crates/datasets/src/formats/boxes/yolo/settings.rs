//! `data.yaml`: the names of the classes, and where each split's pictures are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::error::in_file;
use crate::formats::Reading;
use crate::formats::boxes::files::{Index, stem_of};
use crate::formats::boxes::{MAX_TEXT_BYTES, lines, read_text};
use crate::formats::folder::list;
use crate::names::{folder_of, name_some, text_of};
use crate::{Error, ErrorKind, Result, Split};

const MAX_BYTES: u64 = 1 << 20;
/// Of more YAML files than this, none describes the dataset.
const MAX_FILES: usize = 64;

pub(super) struct Settings {
    pub(super) path: PathBuf,
    pub(super) names: BTreeMap<usize, String>,
    pub(super) has_key_points: bool,
    /// What the splits' paths start from.
    base: String,
    /// Folders, or lists of pictures.
    splits: Vec<(Split, String)>,
}

impl Settings {
    /// The one among `files` that has `names`.
    pub(super) fn find<'a>(files: impl Iterator<Item = &'a PathBuf>) -> Result<Option<Self>> {
        let mut found = Vec::new();
        for file in files.take(MAX_FILES) {
            let Ok(text) = read_text(file, MAX_BYTES) else { continue };
            if lines(&text).any(|(_, line)| line.trim_matches(['"', '{']).to_lowercase().starts_with("names"))
            {
                found.push((file, text));
            }
        }
        let rank = |file: &Path| (file.components().count(), stem_of(file) != "data");
        let best = found.iter().map(|(file, _)| rank(file)).min();
        found.retain(|(file, _)| Some(rank(file)) == best);
        match &found[..] {
            [] => Ok(None),
            [(file, text)] => in_file(file, || Self::parse(file, text)).map(Some),
            several => Err(Error::invalid_data(format_args!(
                "{} each describe a dataset; give the path of one",
                name_some(several.iter().map(|(file, _)| text_of(file)))
            ))),
        }
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        let damaged =
            |error: &dyn std::fmt::Display| Error::invalid_data(format_args!("is damaged YAML: {error}"));
        let yaml: yaml_serde::Value = yaml_serde::from_str(text).map_err(|error| damaged(&error))?;
        // As JSON, keys that are numbers become text.
        let Value::Object(keys) = serde_json::to_value(yaml).map_err(|error| damaged(&error))? else {
            return Err(Error::invalid_data("has no keys"));
        };
        let keys: BTreeMap<_, _> = keys.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect();
        let names: Option<BTreeMap<usize, String>> = match keys.get("names") {
            Some(Value::Array(names)) => {
                names.iter().map(text_in).enumerate().map(|(at, name)| Some((at, name?))).collect()
            }
            Some(Value::Object(names)) => {
                names.iter().map(|(at, name)| at.parse().ok().zip(text_in(name))).collect()
            }
            _ => None,
        };
        let names =
            names.ok_or_else(|| Error::invalid_data("`names` must be a list, or map numbers to names"))?;
        if let Some(count) =
            keys.get("nc").and_then(Value::as_u64).filter(|&count| count != names.len() as u64)
        {
            return Err(Error::invalid_data(format_args!(
                "`nc` is {count}, but there are {} `names`",
                names.len()
            )));
        }

        let mut splits = Vec::new();
        for (split, value) in keys.iter().filter_map(|(key, value)| Some((key.parse::<Split>().ok()?, value)))
        {
            let entries = value.as_array().map_or(std::slice::from_ref(value), |list| list);
            splits
                .extend(entries.iter().filter_map(text_in).filter(|it| !it.is_empty()).map(|it| (split, it)));
        }
        let base = keys.get("path").and_then(text_in).unwrap_or_default();
        Ok(Self { path: path.into(), names, has_key_points: keys.contains_key("kpt_shape"), base, splits })
    }

    pub(super) fn has_splits(&self) -> bool {
        !self.splits.is_empty()
    }

    /// The pictures of each split. Lists that are read are added to `files`.
    pub(super) fn pictures(
        &self,
        index: &Index,
        files: &mut Vec<PathBuf>,
        reading: &Reading,
    ) -> Result<Vec<(PathBuf, Option<Split>)>> {
        let mut pictures = Vec::new();
        for (split, entry) in &self.splits {
            let Some(found) = self.locate(entry) else {
                let fault =
                    format!("{}: there is no {entry:?}, which it names for {split}", self.path.display());
                // Roboflow names all three splits, whichever it has.
                if *split == Split::Train {
                    return Err(Error::new(ErrorKind::NotFound, fault));
                }
                reading.note(fault);
                continue;
            };
            if found.is_dir() {
                pictures
                    .extend(Index::walk(&found).pictures.into_iter().map(|picture| (picture, Some(*split))));
                continue;
            }
            for (line, name) in lines(&read_text(&found, MAX_TEXT_BYTES)?) {
                let beside =
                    Some(folder_of(&found).join(name.trim_start_matches("./"))).filter(|file| file.is_file());
                match beside.map_or_else(|| index.picture(name, &found).map(PathBuf::from), Ok) {
                    Ok(picture) => pictures.push((picture, Some(*split))),
                    Err(error) => {
                        reading.bad_row(error.at(format_args!("line {line}")).at(found.display()))?
                    }
                }
            }
            files.push(found);
        }
        Ok(pictures)
    }

    /// Paths are often those of another machine, and Roboflow writes `../train/images` for a folder beside the file. So
    /// the longest ending of `entry` that lies in the file's own folder comes first.
    fn locate(&self, entry: &str) -> Option<PathBuf> {
        let home = folder_of(&self.path);
        let entry = entry.replace('\\', "/");
        let whole = Path::new(&self.base.replace('\\', "/")).join(&entry);
        let parts: Vec<_> =
            whole.iter().map(text_of).filter(|part| !["/", ".", ".."].contains(&&**part)).collect();
        let inner = |folder: PathBuf, name: &String| {
            let exact = Some(folder.join(name)).filter(|path| path.exists());
            let is_alike =
                |path: &PathBuf| path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name));
            exact.or_else(|| list(&folder).ok()?.into_iter().find(is_alike))
        };
        let ending = |start: usize| parts[start..].iter().try_fold(home.to_owned(), inner);
        // A last `images` alone would be that of every split.
        let starts =
            0..parts.len() - usize::from(parts.len() > 1 && entry.trim_matches(['.', '/']).contains('/'));
        starts.into_iter().find_map(ending).or_else(|| Some(home.join(whole)).filter(|path| path.exists()))
    }
}

/// A name or a path, which YAML may have taken for a number or a truth value.
fn text_in(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
