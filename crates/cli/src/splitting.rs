//! The flags that say which samples belong together, and what to validate on.

use std::path::PathBuf;

use fatwood::datasets::Loader;
use fatwood::runs::{Training, Twins};

#[derive(clap::Args)]
#[command(next_help_heading = "Keeping splits apart")]
pub(crate) struct GroupArgs {
    /// The column that names each sample's group, such as its patient or video; a group belongs in one split
    #[arg(long, value_name = "COLUMN", conflicts_with = "group_pattern")]
    group_column: Option<String>,
    /// The same from a file's name: '^([^_]+)_' takes p7 from p7_left.jpg. With a / in it, from the file's path
    #[arg(long, value_name = "REGEX")]
    group_pattern: Option<String>,
    /// together finds copies and near copies, and a run holds them out together; ignore does not look for any [default: together]
    #[arg(long, value_name = "WHAT")]
    copies: Option<Twins>,
}

impl GroupArgs {
    pub(crate) fn apply(self, loader: Loader) -> Loader {
        let mut loader = loader.compare_samples(self.copies != Some(Twins::Ignore));
        if let Some(column) = self.group_column {
            loader = loader.group_column(column);
        }
        if let Some(pattern) = self.group_pattern {
            loader = loader.group_pattern(pattern);
        }
        loader
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Keeping splits apart")]
pub(crate) struct SplitArgs {
    /// Validate on this data, in any form that --data takes
    #[arg(long, value_name = "PATH")]
    val_data: Option<PathBuf>,
    #[command(flatten)]
    groups: GroupArgs,
}

impl SplitArgs {
    pub(crate) fn overrule(self, training: &mut Training) {
        if self.val_data.is_some() {
            training.val_data = self.val_data;
            // A run's record has the share that it held out, which may be 0.
            training.validation = None;
        }
        let GroupArgs { group_column, group_pattern, copies } = self.groups;
        training.copies = copies.or(training.copies);
        if group_column.is_some() || group_pattern.is_some() {
            training.group_column = group_column;
            training.group_pattern = group_pattern;
        }
    }
}
