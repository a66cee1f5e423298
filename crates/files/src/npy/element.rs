//! The element types that a file may have, and those that a caller may ask for.

use std::any::type_name;
use std::{fmt, io};

use half::f16;

use super::{invalid, unsupported};

/// An element of an array: `f32`, `f64`, or an integer of 8 to 64 bits.
pub trait Number: sealed::Number {}

mod sealed {
    pub trait Number: bytemuck::Pod + ndarray_npy::WritableElement {
        const KIND: super::Kind;

        fn from_integer(value: i128) -> Option<Self>;
        fn from_float(value: f64) -> Option<Self>;
    }
}

macro_rules! integers {
    ($kind:ident: $($type:ty),*) => {$(
        impl Number for $type {}

        impl sealed::Number for $type {
            const KIND: Kind = Kind::$kind;

            fn from_integer(value: i128) -> Option<Self> {
                value.try_into().ok()
            }

            fn from_float(value: f64) -> Option<Self> {
                Self::from_integer(value as i128).filter(|_| value.fract() == 0.0)
            }
        }
    )*};
}

macro_rules! floats {
    ($($type:ty),*) => {$(
        impl Number for $type {}

        impl sealed::Number for $type {
            const KIND: Kind = Kind::Float;

            fn from_integer(value: i128) -> Option<Self> {
                Some(value as Self)
            }

            fn from_float(value: f64) -> Option<Self> {
                Some(value as Self)
            }
        }
    )*};
}

integers!(Unsigned: u8, u16, u32, u64);
integers!(Signed: i8, i16, i32, i64);
floats!(f32, f64);

/// The sort of number in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A byte that is 0 or 1.
    Bool,
    /// An integer without a sign.
    Unsigned,
    /// An integer in two's complement.
    Signed,
    /// An IEEE 754 float.
    Float,
}

const LETTERS: [(char, Kind); 4] =
    [('b', Kind::Bool), ('u', Kind::Unsigned), ('i', Kind::Signed), ('f', Kind::Float)];

/// A file's element type. It is parsed from NumPy's name, such as `<f4`, and shown as that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element {
    kind: Kind,
    bytes: u8,
    big_endian: bool,
}

impl std::str::FromStr for Element {
    type Err = io::Error;

    fn from_str(descriptor: &str) -> io::Result<Self> {
        let big_endian =
            descriptor.starts_with('>') || (cfg!(target_endian = "big") && !descriptor.starts_with('<'));
        let code = descriptor.trim_start_matches(['<', '>', '|', '=']);
        let parsed = LETTERS.iter().find_map(|&(letter, kind)| Some((kind, code.strip_prefix(letter)?)));
        match parsed.and_then(|(kind, digits)| Some((kind, digits.parse().ok()?))) {
            Some(
                (kind @ (Kind::Bool | Kind::Unsigned | Kind::Signed), bytes @ 1)
                | (kind @ (Kind::Unsigned | Kind::Signed | Kind::Float), bytes @ (2 | 4 | 8)),
            ) => Ok(Self { kind, bytes, big_endian }),
            _ if code == "O" => Err(unsupported("object arrays are pickles, which are not read")),
            _ => Err(unsupported(&format!("the element type {descriptor:?} is not read"))),
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = if self.big_endian { '>' } else { '<' };
        let letter = LETTERS.iter().find(|(_, kind)| *kind == self.kind).map_or('?', |&(letter, _)| letter);
        write!(f, "{order}{letter}{}", self.bytes)
    }
}

impl Element {
    /// The sort of number.
    pub fn kind(self) -> Kind {
        self.kind
    }

    /// The length of one value.
    pub fn bytes(self) -> usize {
        self.bytes.into()
    }

    /// Whether the file's values are `T`s, in either byte order.
    pub(super) fn is<T: Number>(self) -> bool {
        self.kind == T::KIND && self.bytes() == size_of::<T>()
    }

    pub(super) fn is_swapped(self) -> bool {
        self.bytes > 1 && self.big_endian != cfg!(target_endian = "big")
    }

    pub(super) fn convert<T: Number>(self, bytes: &[u8], values: &mut [T]) -> io::Result<()> {
        let misfit = |value: String| invalid(format!("{value} does not fit in {}", type_name::<T>()));
        let integer = |value| T::from_integer(value).ok_or_else(|| misfit(value.to_string()));
        let float = |value| T::from_float(value).ok_or_else(|| misfit(value.to_string()));
        let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let unused_bits = 64 - 8 * self.bytes;
        for (value, bytes) in values.iter_mut().zip(bytes.chunks_exact(self.bytes())) {
            let bits =
                if self.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) };
            *value = match (self.kind, self.bytes) {
                (Kind::Float, 2) => float(f16::from_bits(bits as u16).into()),
                (Kind::Float, 4) => float(f32::from_bits(bits as u32).into()),
                (Kind::Float, _) => float(f64::from_bits(bits)),
                (Kind::Signed, _) => integer(((bits << unused_bits).cast_signed() >> unused_bits).into()),
                (Kind::Unsigned | Kind::Bool, _) => integer(bits.into()),
            }?;
        }
        Ok(())
    }
}
