//! Finding the files that a list names. Lists seldom say in which folder they are, or give their extension.

use std::path::{Path, PathBuf};

use crate::collection::name_some;
use crate::formats::folder::{list, name_of};
use crate::{Error, ErrorKind, Result, Split};

/// Tried after a name that is not found as it is.
const EXTENSIONS: [&str; 13] =
    ["jpg", "png", "jpeg", "JPG", "JPEG", "PNG", "tif", "tiff", "webp", "bmp", "mp4", "avi", "webm"];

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
        let split = Split::mentioned_in(&name_of(table)).unwrap_or(split);
        let home = table.parent().unwrap_or(Path::new(""));
        let (mut level, mut ranked) = (vec![home.to_owned()], Vec::new());
        for depth in 0..3 {
            for folder in &level {
                let locator = Self { folder: folder.clone() };
                let found =
                    voters.iter().filter(|(file, class)| locator.existing(file, class).is_some()).count();
                let named =
                    Split::mentioned_in(&folder.strip_prefix(home).unwrap_or(folder).to_string_lossy());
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

    /// Where `file` is, or else where it should be, so that it is reported with the other bad files.
    pub(super) fn path(&self, file: &str, class: &str) -> PathBuf {
        self.existing(file, class).unwrap_or_else(|| self.folder.join(file))
    }

    fn existing(&self, file: &str, class: &str) -> Option<PathBuf> {
        let spellings = |path: PathBuf| {
            let extended = EXTENSIONS.map(|extension| path.with_added_extension(extension));
            [path].into_iter().chain(extended)
        };
        let places = [self.folder.join(file), self.folder.join(class).join(file)];
        places.into_iter().flat_map(spellings).find(|path| path.is_file())
    }
}
