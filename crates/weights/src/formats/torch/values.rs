//! The numbers and strings that a checkpoint has beside its tensors, named as those are.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::children::children;
use super::flatten::spell;
use crate::Result;
use crate::limits::{self, Budget};
use crate::pickle::{Node, Pair, Pickle, Value};

/// The name of a value that was saved alone.
const BARE_NAME: &str = "value";
/// Roughly the memory that a value takes, besides its text.
const VALUE_COST: usize = 32;

/// The values, and whether those are all. No tensor depends on them, so a limit only ends the search.
pub(super) fn values(pickle: &Pickle<'_>) -> (BTreeMap<String, Json>, bool) {
    let mut walk = Walk { pickle, values: BTreeMap::new(), open: Vec::new(), budget: Budget::values() };
    let is_whole = walk.visit("", pickle.root).is_ok();
    (walk.values, is_whole)
}

struct Walk<'p, 'a> {
    pickle: &'p Pickle<'a>,
    values: BTreeMap<String, Json>,
    /// The nodes on the current path.
    open: Vec<usize>,
    budget: Budget,
}

impl<'a> Walk<'_, 'a> {
    fn visit(&mut self, name: &str, value: Value<'a>) -> Result<()> {
        if let Some(plain) = self.plain(value)? {
            self.values.insert(if name.is_empty() { BARE_NAME } else { name }.into(), plain);
            return Ok(());
        }
        let Value::Node(index) = value else { return Ok(()) };
        if self.open.contains(&index) || self.open.len() == limits::DEPTH {
            return Ok(());
        }
        self.open.push(index);
        for (position, (key, child)) in self.children(value)?.into_iter().enumerate() {
            let key = spell(self.pickle, key).unwrap_or_else(|| position.to_string());
            self.budget.spend(1 + name.len() + key.len())?;
            self.visit(&if name.is_empty() { key } else { format!("{name}.{key}") }, child)?;
        }
        self.open.pop();
        Ok(())
    }

    /// Those that tensors are looked for in, all items of a sequence, and the attributes of a script's arguments.
    fn children(&mut self, value: Value<'a>) -> Result<Vec<Pair<'a>>> {
        let pickle = self.pickle;
        if let Some(items) = pickle.sequence(value) {
            self.budget.spend(items.len())?;
            return Ok((0..).map(Value::Int).zip(items.iter().copied()).collect());
        }
        let is_arguments = |callee| matches!(pickle.global(callee), Some((b"argparse", b"Namespace")));
        let arguments = pickle.object(value).filter(|object| is_arguments(object.callee));
        let node: Option<&Node<'a>> = pickle.node(arguments.map_or(value, |object| object.state));
        node.map_or(Ok(Vec::new()), |node| children(pickle, node, &mut self.budget))
    }

    /// A number or a string, or a list of nothing else.
    fn plain(&mut self, value: Value<'a>) -> Result<Option<Json>> {
        let Some(items) = self.pickle.sequence(value) else { return self.scalar(value) };
        let items: Result<Option<Vec<_>>> = items
            .iter()
            .map(|&item| self.scalar(item).transpose())
            .collect::<Option<Result<_>>>()
            .transpose();
        Ok(items?.map(Json::Array))
    }

    fn scalar(&mut self, value: Value<'a>) -> Result<Option<Json>> {
        self.budget.spend(VALUE_COST + value.text().map_or(0, <[u8]>::len))?;
        Ok(match numpy_scalar(self.pickle, value).unwrap_or(value) {
            Value::Bool(truth) => Some(truth.into()),
            Value::Int(number) => Some(number.into()),
            Value::Float(number) if number.is_finite() => Some(number.into()),
            Value::Float(number) => Some(number.to_string().to_lowercase().into()),
            Value::Text(text) => str::from_utf8(text).ok().map(Json::from),
            Value::None | Value::BigInt(_) | Value::Node(_) | Value::Opaque => None,
        })
    }
}

/// A number of NumPy's, as a metric often is: a call of `scalar` on a `dtype` and on little-endian bytes.
fn numpy_scalar<'a>(pickle: &Pickle<'a>, value: Value<'a>) -> Option<Value<'a>> {
    let call = pickle.object(value)?;
    let (b"numpy.core.multiarray" | b"numpy._core.multiarray", b"scalar") = pickle.global(call.callee)?
    else {
        return None;
    };
    let &[dtype, bytes] = pickle.sequence(call.args)? else { return None };
    let first_argument = |value| pickle.sequence(pickle.object(value)?.args)?.first()?.text();
    pickle.sequence(pickle.object(dtype)?.state)?.get(1).filter(|order| order.text() == Some(b"<"))?;
    let bytes: Vec<u8> = match bytes.text() {
        Some(bytes) => bytes.get(..8).unwrap_or(bytes).into(),
        // Before protocol 3, bytes are a call of `encode` on a string with a letter for each.
        None => {
            let letters = first_argument(bytes).filter(|text| text.len() <= 16)?;
            str::from_utf8(letters)
                .ok()?
                .chars()
                .map(|letter| u8::try_from(letter).ok())
                .collect::<Option<_>>()?
        }
    };
    Some(match first_argument(dtype)? {
        b"f8" => Value::Float(f64::from_le_bytes(bytes.try_into().ok()?)),
        b"f4" => Value::Float(f32::from_le_bytes(bytes.try_into().ok()?).into()),
        b"i8" => Value::Int(i64::from_le_bytes(bytes.try_into().ok()?)),
        b"i4" => Value::Int(i32::from_le_bytes(bytes.try_into().ok()?).into()),
        _ => return None,
    })
}
