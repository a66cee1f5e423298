//! Finding the files that a list names. Lists seldom say in which folder they are, or give their extension.

use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use crate::formats::folder::{list, name_of};
use crate::formats::split_names::mentioned_in;
use crate::names::name_some;
use crate::{Error, ErrorKind, Result, Split};

/// Tried after a name that is not found as it is.
const EXTENSIONS: [&str; 19] = [
    "jpg", "png", "jpeg", "JPG", "JPEG", "PNG", "tif", "tiff", "webp", "bmp", "mp4", "avi", "webm", "gif",
    "heic", "HEIC", "avif", "ppm", "pgm",
];

/// How many of the listed files decide on the folder.
const VOTERS: usize = 8;

/// The most folders of one depth that are tried.
const MAX_FOLDERS: usize = 256;

pub(super) struct Locator {
    folder: PathBuf,
}

impl Locator {
    /// Chooses the folder with the most of the `listed` files and classes: the list's own, or else one that is
    /// one or two levels below it. Among equals, the one that is named for `split` wins.
    pub(super) fn find(table: &Path, listed: &[(&str, &str)], split: Split) -> Result<Self> {
        let voters: Vec<_> = listed.iter().step_by(listed.len().div_ceil(VOTERS)).collect();
        let split = mentioned_in(&name_of(table)).unwrap_or(split);
        let home = table.parent().unwrap_or(Path::new(""));
        let mut level = vec![home.to_owned()];
        let mut ranked = Vec::new();
        for depth in 0..3 {
            for folder in &level {
                let locator = Self { folder: folder.clone() };
                let found =
                    voters.iter().filter(|(file, class)| locator.existing(file, class).is_some()).count();
                let named = mentioned_in(&folder.strip_prefix(home).unwrap_or(folder).to_string_lossy());
                let suits = named.map_or(1, |named| if named == split { 2 } else { 0 });
                ranked.push(((found, -depth, suits), locator));
            }
            if depth == 2 || ranked.iter().any(|((found, ..), _)| *found == voters.len()) {
                break;
            }
            let inside = |folder: &PathBuf| {
                list(if folder == "" { Path::new(".") } else { folder }).unwrap_or_default()
            };
            level = level.iter().flat_map(inside).filter(|path| path.is_dir()).take(MAX_FOLDERS).collect();
        }
        let best = ranked.iter().map(|(rank, _)| *rank).max().expect("the list's own folder is ranked");
        let mut winners: Vec<_> =
            ranked.into_iter().filter(|(rank, _)| *rank == best).map(|(_, winner)| winner).collect();
        let error = match (best, winners.len()) {
            ((0, ..), _) => Error::new(
                ErrorKind::NotFound,
                format_args!("its files, such as {}, are not in its folder or two levels below", listed[0].0),
            ),
            (_, 1) => return Ok(winners.remove(0)),
            _ => Error::invalid_data(format_args!(
                "its files could be in any of {}; write the folder before each name",
                name_some(winners.iter().map(|winner| winner.folder.display()))
            )),
        };
        Err(error.at(table.display()))
    }

    /// Where `file` should be.
    pub(super) fn expected(&self, file: &str) -> PathBuf {
        self.folder.join(file)
    }

    /// Where `file` is: in the folder or in that of its `class`, with or without an extension, in any Unicode form.
    pub(super) fn existing(&self, file: &str, class: &str) -> Option<PathBuf> {
        let spelt = |file: &str, class: &str| {
            let extended = |path: PathBuf| {
                let bare = path.clone();
                [path]
                    .into_iter()
                    .chain(EXTENSIONS.iter().map(move |extension| bare.with_added_extension(extension)))
            };
            let places = [self.folder.join(file), self.folder.join(class).join(file)];
            places.into_iter().flat_map(extended).find(|path| path.is_file())
        };
        let found = spelt(file, class);
        if found.is_some() || (file.is_ascii() && class.is_ascii()) {
            return found;
        }
        spelt(&file.nfc().collect::<String>(), &class.nfc().collect::<String>())
            .or_else(|| spelt(&file.nfd().collect::<String>(), &class.nfd().collect::<String>()))
    }
}
