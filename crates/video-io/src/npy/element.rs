//! The element types that a file may have, and those that a caller may ask for.

use std::any::type_name;

use half::f16;

use crate::{Error, Result};

/// The element of a track array: `f32`, `f64`, or an integer of 8 to 64 bits.
pub trait Number: sealed::Number {}

mod sealed {
    pub trait Number: bytemuck::Pod + ndarray_npy::WritableElement {
        /// NumPy's letter for this kind of number.
        const KIND: u8;

        fn from_integer(value: i128) -> Option<Self>;
        fn from_float(value: f64) -> Option<Self>;
    }
}

macro_rules! integers {
    ($kind:literal: $($type:ty),*) => {$(
        impl Number for $type {}

        impl sealed::Number for $type {
            const KIND: u8 = $kind;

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
            const KIND: u8 = b'f';

            fn from_integer(value: i128) -> Option<Self> {
                Some(value as Self)
            }

            fn from_float(value: f64) -> Option<Self> {
                Some(value as Self)
            }
        }
    )*};
}

integers!(b'u': u8, u16, u32, u64);
integers!(b'i': i8, i16, i32, i64);
floats!(f32, f64);

/// A file's element type.
#[derive(Clone, Copy)]
pub(super) struct Element {
    /// NumPy's letter: `b`ool, `u`nsigned, `i`nteger or `f`loat.
    pub(super) kind: u8,
    bytes: u8,
    big_endian: bool,
}

impl Element {
    pub(super) fn parse(descriptor: &str) -> Result<Self> {
        let big_endian =
            descriptor.starts_with('>') || (cfg!(target_endian = "big") && !descriptor.starts_with('<'));
        match *descriptor.trim_start_matches(['<', '>', '|', '=']).as_bytes() {
            [kind @ (b'b' | b'u' | b'i'), digit @ b'1']
            | [kind @ (b'u' | b'i' | b'f'), digit @ (b'2' | b'4' | b'8')] => {
                Ok(Self { kind, bytes: digit - b'0', big_endian })
            }
            [b'O'] => {
                Err(Error::unsupported("object arrays are pickles, which are not read; save plain numbers"))
            }
            _ => Err(Error::unsupported(format_args!(
                "the type {descriptor:?} is not read; save plain numbers"
            ))),
        }
    }

    pub(super) fn bytes(self) -> usize {
        self.bytes.into()
    }

    /// Whether the file's bytes are values of `T` as they stand.
    pub(super) fn is<T: Number>(self) -> bool {
        self.kind == T::KIND
            && self.bytes() == size_of::<T>()
            && self.big_endian == cfg!(target_endian = "big")
    }

    pub(super) fn convert<T: Number>(self, bytes: &[u8], values: &mut [T]) -> Result<()> {
        let misfit =
            |value: String| Error::data(format_args!("{value} does not fit in {}", type_name::<T>()));
        let integer = |value| T::from_integer(value).ok_or_else(|| misfit(value.to_string()));
        let float = |value| T::from_float(value).ok_or_else(|| misfit(value.to_string()));
        let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let unused_bits = 64 - 8 * self.bytes;
        for (value, bytes) in values.iter_mut().zip(bytes.chunks_exact(self.bytes())) {
            let bits =
                if self.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) };
            *value = match (self.kind, self.bytes) {
                (b'f', 2) => float(f16::from_bits(bits as u16).into()),
                (b'f', 4) => float(f32::from_bits(bits as u32).into()),
                (b'f', _) => float(f64::from_bits(bits)),
                (b'i', _) => integer(((bits << unused_bits).cast_signed() >> unused_bits).into()),
                _ => integer(bits.into()),
            }?;
        }
        Ok(())
    }
}
