//! What to export.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::error::{Error, Result};

const DEFAULT_SHAPE: [usize; 4] = [1, 3, 224, 224];
/// The most values in one example input.
const MAX_INPUT_VALUES: usize = 1 << 30;

/// A call of an entry point, as in `torch.hub.load(repo, entry, *args, **kwargs)`, for [`Hub::export`](crate::Hub::export).
///
/// Arguments are JSON values: `None`, booleans, numbers, strings, lists and dicts in Python.
#[derive(Clone, Debug)]
#[must_use]
pub struct Call {
    pub(super) repo: PathBuf,
    pub(super) entry: String,
    pub(super) trusted: bool,
    args: Vec<Value>,
    kwargs: BTreeMap<String, Value>,
    input_shapes: Vec<Vec<usize>>,
}

impl Call {
    /// `entry` of `repo`, which is a local folder or GitHub's `owner/name[:ref]`, with no arguments.
    pub fn new(repo: impl AsRef<Path>, entry: impl Into<String>) -> Self {
        let repo = repo.as_ref().into();
        let entry = entry.into();
        Self {
            repo,
            entry,
            trusted: false,
            args: Vec::new(),
            kwargs: BTreeMap::new(),
            input_shapes: Vec::new(),
        }
    }

    /// Adds a positional argument.
    pub fn arg(mut self, value: impl Into<Value>) -> Self {
        self.args.push(value.into());
        self
    }

    /// Sets a keyword argument.
    pub fn kwarg(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.kwargs.insert(name.into(), value.into());
        self
    }

    /// Adds an `f32` input of the model, in place of the default one of 1,3,224,224.
    ///
    /// The first axis of the first input is the batch, and so is that of any other input with the same length there.
    pub fn input_shape(mut self, shape: impl Into<Vec<usize>>) -> Self {
        self.input_shapes.push(shape.into());
        self
    }

    /// Lets the repository's code run, with all the rights of this process. Nothing is added to `trusted_list`.
    pub fn trust_repo(mut self, trusted: bool) -> Self {
        self.trusted = trusted;
        self
    }

    /// The call as Python gets it, and as the cache's key covers it.
    pub(super) fn to_json(&self) -> Result<Value> {
        let default = [DEFAULT_SHAPE.into()];
        let shapes = if self.input_shapes.is_empty() { &default[..] } else { &self.input_shapes };
        for shape in shapes {
            let values = shape.iter().fold(1_usize, |values, &length| values.saturating_mul(length));
            if shape.is_empty() || !(1..=MAX_INPUT_VALUES).contains(&values) {
                let rule = format!("an input needs a batch axis, and from 1 to {MAX_INPUT_VALUES} values");
                return Err(Error::invalid(format!("the shape {shape:?} will not do: {rule}")));
            }
        }
        Ok(json!({"entry": self.entry, "args": self.args, "kwargs": self.kwargs, "input_shapes": shapes}))
    }
}
