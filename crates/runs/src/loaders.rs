//! How a run's data is opened.

use fatwood_datasets::Loader;

use crate::Training;

/// `plain` with the columns and the pattern that a run names, and then with fewer, for other data that lacks them.
pub(crate) fn loaders_for(settings: &Training, plain: Loader) -> Vec<Loader> {
    let mut loaders = vec![plain];
    if let Some(column) = &settings.label_column {
        loaders.insert(0, loaders[0].clone().label_column(column));
    }
    if let Some(column) = &settings.group_column {
        loaders.insert(0, loaders[0].clone().group_column(column));
    }
    if let Some(pattern) = &settings.group_pattern {
        loaders.insert(0, loaders[0].clone().group_pattern(pattern));
    }
    loaders
}

/// What `open` gives with the first of `loaders` that names no column which the data lacks, or else with the last.
pub(crate) fn with_first_fit<T>(
    loaders: &[Loader],
    open: impl Fn(&Loader) -> fatwood_datasets::Result<T>,
) -> fatwood_datasets::Result<T> {
    let (last, earlier) = loaders.split_last().expect("there is a loader");
    let fits = |outcome: &fatwood_datasets::Result<T>| {
        !outcome.as_ref().is_err_and(|error| error.kind() == fatwood_datasets::ErrorKind::InvalidArgument)
    };
    earlier.iter().map(&open).find(fits).unwrap_or_else(|| open(last))
}

/// `loader` with those options that are given. The others stay as the caller set them.
pub(crate) fn loader_with(loader: &Loader, label_column: Option<&str>, skip_bad: bool) -> Loader {
    let mut loader = loader.clone();
    if let Some(column) = label_column {
        loader = loader.label_column(column);
    }
    if skip_bad { loader.skip_bad(true) } else { loader }
}
