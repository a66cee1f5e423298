//! Finding the tensors in a nested value, and naming each by the keys that lead to it.

use super::children::children;
use super::{Records, rebuild};
use crate::formats::Contents;
use crate::limits::{self, Budget};
use crate::pickle::{Pickle, Value};
use crate::{Error, Result};

/// The name of a tensor that was saved alone.
const BARE_NAME: &str = "tensor";
/// Roughly the memory that listing a tensor takes, besides its name and shape.
const TENSOR_COST: usize = 64;
/// The most items in a tuple that is spelled out as a key.
const MAX_KEY_ITEMS: usize = 8;

pub(super) fn flatten(pickle: &Pickle<'_>, records: &Records, contents: Contents) -> Result<Contents> {
    let marks = vec![Mark::Unknown; pickle.nodes.len()];
    let budget = Budget::flattening(pickle.len);
    let mut walk = Walk { pickle, records, contents, path: Vec::new(), marks, budget };
    walk.visit(pickle.root)?;
    Ok(walk.contents)
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Unknown,
    /// On the current path, so that meeting it again closes a cycle.
    Open,
    /// Leads to no tensor from anywhere, and need not be entered twice.
    Barren,
}

struct Walk<'p, 'a> {
    pickle: &'p Pickle<'a>,
    records: &'p Records,
    contents: Contents,
    /// The keys from the root, each with its position among its siblings.
    path: Vec<(Value<'a>, usize)>,
    marks: Vec<Mark>,
    budget: Budget,
}

impl<'a> Walk<'_, 'a> {
    /// Lists the tensors under `value`, and says whether it is barren.
    fn visit(&mut self, value: Value<'a>) -> Result<bool> {
        let Value::Node(index) = value else { return Ok(true) };
        if self.marks[index] != Mark::Unknown {
            return Ok(self.marks[index] == Mark::Barren);
        }
        let node = &self.pickle.nodes[index];
        if let Some(tensor) = rebuild::tensor(self.pickle, self.records, node).transpose() {
            let name = self.name()?;
            let tensor = tensor.map_err(|error| error.in_tensor(&name))?;
            self.budget.spend(TENSOR_COST + 2 * size_of_val(tensor.layout.shape()) + tensor.device.len())?;
            self.contents.insert(name, tensor)?;
            return Ok(false);
        }

        let children = children(self.pickle, node, &mut self.budget)?;
        if !children.is_empty() && self.path.len() == limits::DEPTH {
            let limit = limits::DEPTH;
            return Err(Error::too_large(format_args!(
                "its values are nested deeper than the limit of {limit}"
            )));
        }
        self.marks[index] = Mark::Open;
        let mut barren = true;
        for (position, (key, child)) in children.into_iter().enumerate() {
            self.path.push((key, position));
            barren &= self.visit(child)?;
            self.path.pop();
        }
        self.marks[index] = if barren { Mark::Barren } else { Mark::Unknown };
        Ok(barren)
    }

    fn name(&mut self) -> Result<String> {
        let mut parts = Vec::with_capacity(self.path.len());
        for &(key, position) in &self.path {
            let part = spell(self.pickle, key).unwrap_or_else(|| position.to_string());
            self.budget.spend(1 + part.len())?;
            parts.push(part);
        }
        Ok(if parts.is_empty() { BARE_NAME.to_owned() } else { parts.join(".") })
    }
}

/// A key as Python's `str` gives it, or `None` for an object, which only its class could spell.
pub(super) fn spell<'a>(pickle: &Pickle<'a>, key: Value<'a>) -> Option<String> {
    let Some(items) = pickle.sequence(key) else { return spell_scalar(key) };
    if items.len() > MAX_KEY_ITEMS {
        return None;
    }
    let items = items.iter().map(|&item| match item {
        Value::Text(text) if text.len() > limits::LABEL_BYTES => None,
        Value::Text(_) => spell_scalar(item).map(|text| format!("'{text}'")),
        _ => spell_scalar(item),
    });
    let items = items.collect::<Option<Vec<_>>>()?;
    Some(format!("({}{})", items.join(", "), if items.len() == 1 { "," } else { "" }))
}

fn spell_scalar(key: Value<'_>) -> Option<String> {
    Some(match key {
        Value::Text(text) => String::from_utf8_lossy(text).into_owned(),
        Value::Int(number) => number.to_string(),
        Value::Float(number) => format!("{number:?}"),
        Value::Bool(truth) => if truth { "True" } else { "False" }.to_owned(),
        Value::None => "None".to_owned(),
        Value::BigInt(_) | Value::Node(_) | Value::Opaque => return None,
    })
}
