//! A tensor's `data` in JSON: a flat list, or lists that are nested as its shape says.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::datatype::{Datatype, Numbers};

/// Reads straight into numbers: a tree of JSON values would take eight times their memory.
pub(super) fn read(data: &RawValue, shape: &[usize], datatype: Datatype) -> Result<Numbers, String> {
    let mut numbers = match datatype.range() {
        Some(_) => Numbers::Integers(Vec::new()),
        None => Numbers::Floats(Vec::new()),
    };
    let element = Element { shape, datatype, numbers: &mut numbers };
    match element.deserialize(data).map_err(|error| error.to_string())? {
        Found::List => Ok(numbers),
        Found::Number if shape.iter().all(|&len| len == 1) => Ok(numbers),
        Found::Number => Err("it is one number, not a list".into()),
    }
}

/// A number, or a list for the axes that are left.
struct Element<'a> {
    shape: &'a [usize],
    datatype: Datatype,
    numbers: &'a mut Numbers,
}

#[derive(Clone, Copy, PartialEq)]
enum Found {
    Number,
    List,
}

impl Element<'_> {
    /// Takes a number, which is `whole` if an integer has it exactly.
    fn push<E: Error>(self, number: f64, whole: Option<i64>) -> Result<Found, E> {
        let whole = whole.filter(|whole| self.datatype.range().is_some_and(|range| range.contains(whole)));
        match (self.numbers, whole) {
            (Numbers::Integers(all), Some(whole)) => all.push(whole),
            (Numbers::Floats(all), _) if (number as f32).is_finite() => all.push(number as f32),
            _ => return Err(E::custom(format_args!("{number:?} does not fit {}", self.datatype.name()))),
        }
        Ok(Found::Number)
    }
}

impl<'de> DeserializeSeed<'de> for Element<'_> {
    type Value = Found;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Found, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Element<'_> {
    type Value = Found;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a list, or a value of {}", self.datatype.name())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Found, E> {
        match self.datatype {
            Datatype::Bool => self.visit_i64(value.into()),
            other => Err(E::custom(format_args!("{value} does not fit {}", other.name()))),
        }
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Found, E> {
        self.push(number as f64, Some(number))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Found, E> {
        self.push(number as f64, number.try_into().ok())
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Found, E> {
        let is_exact = number.fract() == 0.0 && number.abs() < (1_u64 << f64::MANTISSA_DIGITS) as f64;
        self.push(number, is_exact.then_some(number as i64))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Found, A::Error> {
        let Self { shape, datatype, numbers } = self;
        let inner = shape.get(1..).unwrap_or_default();
        let mut kind = None;
        let mut count = 0;
        while let Some(found) = list.next_element_seed(Element { shape: inner, datatype, numbers })? {
            if *kind.get_or_insert(found) != found {
                return Err(A::Error::custom("a list mixes numbers and lists"));
            }
            count += 1;
        }
        // Lists of the wrong lengths may hold the right number of values, as for a picture with its channels last.
        let (what, wanted) = match kind {
            Some(Found::List) if inner.is_empty() => {
                return Err(A::Error::custom("it is nested deeper than its shape"));
            }
            Some(Found::List) => ("lists", shape[0]),
            _ => ("values", shape.iter().product()),
        };
        if count != wanted {
            return Err(A::Error::custom(format_args!(
                "a list has {count} {what}, where {shape:?} needs {wanted}"
            )));
        }
        Ok(Found::List)
    }
}
