//! What the formats share while one dataset is read.

use std::cell::RefCell;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use crate::account::census::{self, Files};
#[cfg(feature = "images")]
use crate::collection::Grouping;
use crate::{Account, Error, Reason, Result, Unit};

/// The caller's options, and the account so far.
#[derive(Default)]
pub(crate) struct Reading {
    pub(crate) skip_bad: bool,
    pub(crate) label_column: Option<String>,
    #[cfg(feature = "images")]
    multi_label: bool,
    /// Whether the labels must be boxes, or must not be.
    #[cfg(feature = "images")]
    pub(crate) boxes: Option<bool>,
    /// What parts the labels in a cell.
    #[cfg(feature = "images")]
    pub(crate) separator: std::cell::OnceCell<char>,
    #[cfg(feature = "images")]
    pub(crate) grouping: Option<Grouping>,
    account: RefCell<Account>,
    excuses: RefCell<Vec<(PathBuf, Reason)>>,
}

impl Reading {
    pub(crate) fn new(skip_bad: bool, label_column: Option<String>) -> Self {
        Self { skip_bad, label_column, ..Self::default() }
    }

    /// Whether a sample may have any number of labels.
    #[cfg(feature = "images")]
    pub(crate) fn multi_label(self, multi_label: bool) -> Self {
        Self { multi_label, ..self }
    }

    #[cfg(feature = "images")]
    pub(crate) fn boxes(self, boxes: Option<bool>) -> Self {
        Self { boxes, ..self }
    }

    #[cfg(feature = "images")]
    pub(crate) fn grouped_by(self, grouping: Option<Grouping>) -> Self {
        Self { grouping, ..self }
    }

    #[cfg(feature = "images")]
    pub(crate) fn group_column(&self) -> Option<&str> {
        let Some(Grouping::Column(name)) = &self.grouping else { return None };
        Some(name)
    }

    /// The same options, with an account that nobody reads.
    pub(crate) fn apart(&self) -> Self {
        let apart = Self::new(false, self.label_column.clone());
        #[cfg(feature = "images")]
        let apart = apart.multi_label(self.multi_label).grouped_by(self.grouping.clone());
        apart
    }

    pub(crate) fn is_multi_label(&self) -> bool {
        #[cfg(feature = "images")]
        return self.multi_label;
        #[cfg(not(feature = "images"))]
        false
    }

    /// Counts rows, arrays or samples as left out. Files and folders are counted by the [`census`].
    pub(crate) fn skip(&self, reason: Reason, unit: Unit, count: usize, place: impl Display) {
        self.account.borrow_mut().skip(reason, unit, count, place);
    }

    /// Counts a faulty row as left out if that is allowed, and otherwise fails.
    pub(crate) fn bad_row(&self, fault: Error) -> Result<()> {
        if !self.skip_bad {
            let advice = "--skip-bad (Loader::skip_bad) leaves such rows out";
            return Err(Error::new(fault.kind(), format_args!("{fault}; {advice}")));
        }
        self.skip(Reason::Bad, Unit::Row, 1, fault);
        Ok(())
    }

    /// For data that is no table.
    pub(crate) fn require_no_column(&self, data: &Path) -> Result<()> {
        let Some(name) = &self.label_column else { return Ok(()) };
        let cause = format_args!("has no column {name:?}: only CSV, JSON lines and Parquet have columns");
        Err(Error::invalid_argument(cause).at(data.display()))
    }

    /// Tells the census why this file, or those in this folder, are not used.
    pub(crate) fn excuse(&self, path: &Path, reason: Reason) {
        self.excuses.borrow_mut().push((path.into(), reason));
    }

    pub(crate) fn note(&self, note: impl Display) {
        self.account.borrow_mut().note(note);
    }

    /// Counts what the dataset at `root` holds beside `files`, and gives the whole account.
    pub(crate) fn close(&self, root: Option<&Path>, files: &Files) -> Account {
        let mut account = self.account.take();
        if let Some(root) = root {
            census::take(root, files, &self.excuses.borrow(), &mut account);
        }
        account
    }
}
