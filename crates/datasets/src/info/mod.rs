//! What a dataset holds, for a person to look over.

mod json;
mod sheet;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::Path;

use fatwood_video_io::{Channels, write_frame};

use crate::{Account, Collection, Copies, Error, Frame, Result, Split, Survey};

/// How many sizes are listed one by one.
const SIZES: usize = 3;

/// What [`Loader::info`](crate::Loader::info) found. It prints as a table of the classes, with notes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// Each split that the data has, or only `None` if it has no splits.
    pub splits: BTreeMap<Option<Split>, (Collection, Survey)>,
    /// What was left out, and what was guessed.
    pub account: Account,
    /// The copies and near copies, within and between the splits.
    pub copies: Copies,
}

impl Info {
    /// Each class of any split, with its number of items, or of boxes, in each of the [`splits`](Self::splits).
    pub fn counts(&self) -> Vec<(&str, Vec<usize>)> {
        let mut rows = Vec::new();
        let mut places = HashMap::new();
        for (column, (collection, _)) in self.splits.values().enumerate() {
            for (class, count) in collection.classes().iter().zip(collection.counts()) {
                let row = *places.entry(class).or_insert_with(|| {
                    rows.push((class.as_str(), vec![0; self.splits.len()]));
                    rows.len() - 1
                });
                rows[row].1[column] += count;
            }
        }
        rows
    }

    /// A picture with a row for each of the first split's first 200 classes: its name, and ten of its items,
    /// or five with their boxes of that class.
    pub fn contact_sheet(&self) -> Result<Frame> {
        let (first, _) =
            self.splits.values().next().ok_or_else(|| Error::invalid_argument("there are no splits"))?;
        sheet::draw(first)
    }

    /// Writes the [`contact_sheet`](Self::contact_sheet) in the format that the extension names.
    ///
    /// # Errors
    ///
    /// If the samples are not pictures, or the file cannot be written.
    pub fn write_contact_sheet(&self, path: impl AsRef<Path>) -> Result<()> {
        write_frame(path, &self.contact_sheet()?.view(), Channels::Last).map_err(Error::picture)
    }
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = self.counts();
        let totals = self.splits.values().map(|(collection, _)| collection.items().count()).collect();
        if self.splits.values().any(|(collection, _)| collection.has_boxes()) {
            let boxes =
                self.splits.values().map(|(collection, _)| collection.counts().iter().sum()).collect();
            rows.extend([("(boxes)", boxes), ("(pictures)", totals)]);
        } else {
            rows.push(("(total)", totals));
        }
        // Counts come first, so that they line up whatever the names' widths.
        self.splits.keys().try_for_each(|split| write!(f, "{:>8}", name_of(*split)))?;
        writeln!(f, "  class")?;
        for (class, counts) in rows {
            counts.iter().try_for_each(|count| write!(f, "{count:>8}"))?;
            writeln!(f, "  {}", class.replace(char::is_control, " "))?;
        }
        writeln!(f)?;
        for (split, (samples, survey)) in &self.splits {
            let groups = Some(samples.groups().len()).filter(|&count| count > 0);
            let groups = groups.map(|count| format!("; groups: {count}")).unwrap_or_default();
            writeln!(f, "{}: {}{groups}", name_of(*split), describe(survey))?;
        }
        if self.copies.items() > 0 {
            writeln!(f, "{}", self.copies)?;
        }
        for skipped in self.account.skipped().iter().filter(|skipped| skipped.may_be_samples()) {
            writeln!(f, "skipped: {}", skipped.summary())?;
        }
        let faults: Vec<_> = self.splits.values().flat_map(|(_, survey)| &survey.unreadable).collect();
        write!(f, "unreadable: {}", faults.len())?;
        faults.iter().try_for_each(|fault| write!(f, "\n  {fault}"))
    }
}

fn name_of(split: Option<Split>) -> String {
    split.map_or("all".into(), |split| split.to_string())
}

fn describe(survey: &Survey) -> String {
    let colour = survey.sizes.values().sum::<usize>() - survey.grey - survey.clips;
    let kinds = [(colour, "in colour"), (survey.grey, "grey"), (survey.clips, "in video")];
    let kinds: Vec<_> =
        kinds.iter().filter(|(count, _)| *count > 0).map(|(count, kind)| format!("{count} {kind}")).collect();
    let show = |[height, width]: &[usize; 2]| format!("{height}x{width}");
    let mut sizes: Vec<_> = survey.sizes.iter().collect();
    sizes.sort_by_key(|([height, width], _)| height * width);
    let range = match sizes[..] {
        [] => return "nothing readable".into(),
        [(only, _)] => return format!("{}; all {}", kinds.join(", "), show(only)),
        [(least, _), .., (most, _)] => {
            format!("{} sizes from {} to {}", sizes.len(), show(least), show(most))
        }
    };
    sizes.sort_by_key(|&(_, count)| Reverse(count));
    let common: Vec<_> =
        sizes.iter().take(SIZES).map(|(size, count)| format!("{} ({count})", show(size))).collect();
    format!("{}; {range}, most often {}", kinds.join(", "), common.join(", "))
}
