//! Reads a configuration in full. A reader takes each key out of [`Keys`] in one of these ways:
//!
//! | The key | Taken with |
//! | --- | --- |
//! | Is honoured | [`Keys::get`], [`Keys::or`], [`Keys::section`] |
//! | Has values that we follow and others that we cannot | [`Keys::only`], [`Keys::neutral`], [`Keys::choice`] |
//! | Changes nothing | [`Keys::inert`] |
//! | Changes training alone, and is not applied | [`Keys::unapplied`] |
//!
//! Whatever is left when the reader returns is named. So a key that nobody thought of is never passed over in silence.

use std::fmt::Display;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use super::{unsupported, wrong};
use crate::Error;

/// The most characters of a value, and the most keys, that a message quotes.
const MAX_QUOTED: usize = 60;
const MAX_NAMED: usize = 8;

/// The keys of one JSON object that are not yet accounted for. A null is as good as no key.
pub(super) struct Keys<'a> {
    /// The names of the objects around it, each with a dot.
    prefix: String,
    left: Map<String, Value>,
    found: &'a mut Findings,
}

/// The keys that a reading did not follow.
#[derive(Default)]
pub(super) struct Findings {
    /// Those that no reader took.
    pub unknown: Vec<String>,
    /// Those of them that are `true`, and so ask for something.
    pub switches: Vec<String>,
    /// Those that their own library is known to pass over, though their writer may have meant something by them.
    pub unread: Vec<String>,
    /// See [`Keys::unapplied`].
    pub unapplied: Vec<String>,
}

/// A height and a width, or one number for both.
#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "expected a whole number, or a list of a height and a width")]
pub(super) enum Sides {
    Square(usize),
    Listed([usize; 2]),
}

/// A class's name, which may be a number.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a name or a number")]
pub(super) enum Name {
    Text(String),
    Number(serde_json::Number),
}

/// A number for each channel, or one for all.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number, or a list of numbers")]
enum Numbers {
    One(f32),
    Listed(Vec<f32>),
}

impl<'a> Keys<'a> {
    /// Gives `object` to `reader`, and notes in `found` what that did not follow.
    pub(super) fn read<T>(
        object: Map<String, Value>,
        found: &'a mut Findings,
        reader: impl FnOnce(&mut Keys) -> Result<T, Error>,
    ) -> Result<T, Error> {
        Self { prefix: String::new(), left: object, found }.give_to(reader)
    }

    fn give_to<T>(mut self, reader: impl FnOnce(&mut Keys) -> Result<T, Error>) -> Result<T, Error> {
        self.left.retain(|_, value| !value.is_null());
        let result = reader(&mut self)?;
        let switches = self.left.iter().filter(|(_, value)| **value == true);
        self.found.switches.extend(switches.map(|(key, _)| format!("{}{key}", self.prefix)));
        let unknown = self.take_rest();
        self.found.unknown.extend(unknown);
        Ok(result)
    }

    /// The value of `key`, which is still to be taken.
    pub(super) fn peek(&self, key: &str) -> Option<&Value> {
        self.left.get(key)
    }

    /// Takes `key`. If it has another type, the error names it.
    pub(super) fn get<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, Error> {
        let Some(value) = self.left.remove(key) else { return Ok(None) };
        serde_path_to_error::deserialize(&value).map(Some).map_err(|error| {
            let steps = error.path().iter().filter(|step| !matches!(step, Segment::Unknown));
            let within: String = steps.map(|step| format!(", at {step}")).collect();
            self.wrong(key, format_args!("cannot be {}{within}: {}", quoted(&value), error.inner()))
        })
    }

    /// Takes `key`, or its library's default.
    pub(super) fn or<T: DeserializeOwned>(&mut self, key: &str, default: T) -> Result<T, Error> {
        Ok(self.get(key)?.unwrap_or(default))
    }

    /// Takes a count, which is refused past `most`.
    pub(super) fn at_most(&mut self, key: &str, most: usize) -> Result<Option<usize>, Error> {
        match self.get(key)? {
            Some(count) if count > most => {
                Err(self.wrong(key, format_args!("must be at most {most}, not {count}")))
            }
            count => Ok(count),
        }
    }

    /// Takes a number from 0 to 1, or its library's default.
    pub(super) fn share(&mut self, key: &str, default: f32) -> Result<f32, Error> {
        match self.or(key, default)? {
            share @ 0.0..=1.0 => Ok(share),
            other => Err(self.wrong(key, format_args!("must be from 0 to 1, not {other}"))),
        }
    }

    /// Takes the side of a square, which may be written twice.
    pub(super) fn square(&mut self, key: &str, default: usize) -> Result<usize, Error> {
        match <[usize; 2]>::from(self.or(key, Sides::Square(default))?) {
            [height, width] if height == width => Ok(height),
            sides => Err(self.unsupported(key, format_args!("{sides:?}, which is no square,"))),
        }
    }

    /// Takes a number for each of so many channels. One number serves them all.
    pub(super) fn per_channel(
        &mut self,
        key: &str,
        channels: usize,
        default: &[f32],
    ) -> Result<Vec<f32>, Error> {
        let numbers = match self.get(key)? {
            Some(Numbers::One(number)) => vec![number],
            Some(Numbers::Listed(numbers)) => numbers,
            None => default.into(),
        };
        match numbers.len() {
            1 => Ok(numbers.repeat(channels)),
            count if count == channels => Ok(numbers),
            count => Err(self.wrong(key, format_args!("has {count} numbers for {channels} channels"))),
        }
    }

    /// Gives the object under `key`, or an empty one, to a reader of its own.
    pub(super) fn section<T>(
        &mut self,
        key: &str,
        reader: impl FnOnce(&mut Keys) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let left = self.or(key, Map::new())?;
        Keys { prefix: format!("{}{key}.", self.prefix), left, found: self.found }.give_to(reader)
    }

    /// Takes `key`, and gives what its value stands for in `choices`. Any other value is refused.
    pub(super) fn choice<V, T>(&mut self, key: &str, choices: &[(V, T)]) -> Result<Option<T>, Error>
    where
        V: Clone + Into<Value>,
        T: Copy,
    {
        let Some(value) = self.left.remove(key) else { return Ok(None) };
        let known: Vec<Value> = choices.iter().map(|(known, _)| known.clone().into()).collect();
        let is_same =
            |known: &Value| *known == value || known.is_number() && known.as_f64() == value.as_f64();
        match known.iter().position(is_same) {
            Some(index) => Ok(Some(choices[index].1)),
            None => {
                let known = known.iter().map(Value::to_string).collect::<Vec<_>>().join(" or ");
                Err(self.unsupported(key, format_args!("{}, in place of {known},", quoted(&value))))
            }
        }
    }

    /// Takes `key`, and refuses it unless it has one of the values that we follow.
    pub(super) fn only<V: Clone + Into<Value>>(&mut self, key: &str, values: &[V]) -> Result<(), Error> {
        self.choice(key, &values.iter().map(|value| (value.clone(), ())).collect::<Vec<_>>()).map(drop)
    }

    /// [`Keys::only`] for each key of the object `values`, which has the value that asks for nothing.
    pub(super) fn neutral(&mut self, values: Value) -> Result<(), Error> {
        values
            .as_object()
            .into_iter()
            .flatten()
            .try_for_each(|(key, value)| self.only(key, std::slice::from_ref(value)))
    }

    /// Takes keys that change nothing. Spaces part the `names`, and a `*` in one stands for any letters.
    pub(super) fn inert(&mut self, names: &str) {
        self.left.retain(|key, _| !is_among(key, names));
    }

    /// Takes the rates of kinds of regularization that training here does not apply, and notes those that are not 0.
    pub(super) fn unapplied(&mut self, names: &str) -> Result<(), Error> {
        let keys: Vec<_> = self.left.keys().filter(|key| is_among(key, names)).cloned().collect();
        for key in keys {
            if self.or(&key, 0.0)? != 0.0 {
                self.found.unapplied.push(format!("{}{key}", self.prefix));
            }
        }
        Ok(())
    }

    /// Takes all other keys, where the library is known to read no others.
    pub(super) fn rest_is_unread(&mut self) {
        let unread = self.take_rest();
        self.found.unread.extend(unread);
    }

    fn take_rest(&mut self) -> Vec<String> {
        std::mem::take(&mut self.left).keys().map(|key| format!("{}{key}", self.prefix)).collect()
    }

    /// The error that `key` is wrong.
    pub(super) fn wrong(&self, key: &str, fault: impl Display) -> Error {
        wrong(format!("`{}{key}` {fault}", self.prefix))
    }

    /// The error that `key` has a value that is valid, but that we cannot follow.
    pub(super) fn unsupported(&self, key: &str, value: impl Display) -> Error {
        unsupported(format_args!("`{}{key}` of {value}", self.prefix))
    }
}

impl From<Sides> for [usize; 2] {
    fn from(sides: Sides) -> Self {
        match sides {
            Sides::Square(side) => [side; 2],
            Sides::Listed(sides) => sides,
        }
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        match name {
            Name::Text(text) => text,
            Name::Number(number) => number.to_string(),
        }
    }
}

/// Some keys, for a message.
pub(super) fn listed(keys: &[String]) -> String {
    let named: Vec<_> = keys.iter().take(MAX_NAMED).map(|key| format!("`{}`", key.escape_debug())).collect();
    match keys.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

fn is_among(key: &str, names: &str) -> bool {
    names.split_whitespace().any(|name| match name.split_once('*') {
        Some((start, end)) => key.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => key == name,
    })
}

fn quoted(value: &Value) -> String {
    let text = value.to_string();
    match text.char_indices().nth(MAX_QUOTED) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text,
    }
}
