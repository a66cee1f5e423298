//! Which samples a run validates on, and whether their score can be trusted.

use std::path::Path;

use fatwood_datasets::{Collection, Copies, Loader, Split, Splits};
use fatwood_files::printable;

use crate::error::{Error, ErrorKind};
use crate::event::Watcher;
use crate::loaders::with_first_fit;
use crate::{Task, Training, Twins};

/// A line for each item.
pub(crate) fn listing(samples: &Collection) -> String {
    samples.items().map(|item| format!("{}\n", printable(samples.name(item.start)))).collect()
}

/// Searches the data for copies if that can change or tell anything, and warns of those that spoil a score.
pub(crate) fn find_copies(
    splits: &Splits,
    settings: &Training,
    holds_out: bool,
    watcher: &mut Watcher,
) -> Result<Copies, Error> {
    // Nobody can mend a published dataset's splits, and its scores are compared as they are.
    let is_published = settings.val_data.is_none() && Loader::is_name(&settings.data);
    if settings.twins() != Some(Twins::Together) || is_published && !holds_out {
        return Ok(Copies::default());
    }
    let copies =
        splits.copies_with(settings.threads(), |done, total| watcher.pass(Task::Copies, done, total))?;
    copies.warnings().iter().for_each(|line| log::warn!("{line}"));
    let own = copies
        .groups()
        .iter()
        .map(|group| group.iter().filter(|twin| twin.split == Some(Split::Train)).count());
    let twins: usize = own.filter(|&count| count > 1).sum();
    if holds_out && twins > 0 {
        log::info!(
            "{twins} training samples are copies or near copies of each other; `fatwood data info --json` lists them"
        );
    }
    Ok(copies)
}

/// The samples of `path` with the classes of `train`.
pub(crate) fn open_validation(
    path: &Path,
    loaders: &[Loader],
    train: &Collection,
) -> Result<Collection, Error> {
    let samples = with_first_fit(loaders, |loader| validation_in(path, loader))?.ok_or_else(|| {
        ErrorKind::Data.at(path, "has several splits and none for validation; give the path of one of them")
    })?;
    if samples.is_empty() {
        return Err(ErrorKind::Data.at(path, "the data is empty: it has no samples"));
    }
    samples.with_classes(train.classes()).map_err(|error| ErrorKind::Data.at(path, error))
}

/// Its validation split, or else its only one, or else all of it.
fn validation_in(path: &Path, loader: &Loader) -> fatwood_datasets::Result<Option<Collection>> {
    let has = |split| loader.has_split(path, split);
    let split = match [has(Split::Train)?, has(Split::Val)?, has(Split::Test)?] {
        [_, true, _] | [false, false, false] => Split::Val,
        [true, false, false] => Split::Train,
        [false, false, true] => Split::Test,
        [true, false, true] => return Ok(None),
    };
    loader.open_split(path, split).map(Some)
}
