//! The protocol's types of element, and their bytes: little-endian, row-major and with no padding.

use std::ops::RangeInclusive;

use fatwood_models::{Port, Value};
use half::{bf16, f16};

/// Those that a graph can take or give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Datatype {
    Bool,
    Uint8,
    Uint16,
    Int8,
    Int16,
    Int32,
    Int64,
    Fp16,
    Bf16,
    Fp32,
    Fp64,
}

/// Each with NumPy's name, the protocol's, and its bytes. BF16 is Triton's addition.
const ALL: [(Datatype, &str, &str, usize); 11] = [
    (Datatype::Bool, "bool", "BOOL", 1),
    (Datatype::Uint8, "uint8", "UINT8", 1),
    (Datatype::Uint16, "uint16", "UINT16", 2),
    (Datatype::Int8, "int8", "INT8", 1),
    (Datatype::Int16, "int16", "INT16", 2),
    (Datatype::Int32, "int32", "INT32", 4),
    (Datatype::Int64, "int64", "INT64", 8),
    (Datatype::Fp16, "float16", "FP16", 2),
    (Datatype::Bf16, "bfloat16", "BF16", 2),
    (Datatype::Fp32, "float32", "FP32", 4),
    (Datatype::Fp64, "float64", "FP64", 8),
];

/// A tensor's elements, as the engine holds them.
#[derive(Debug, PartialEq)]
pub(super) enum Numbers {
    Floats(Vec<f32>),
    Integers(Vec<i64>),
}

impl Datatype {
    #[cfg(test)]
    pub(super) fn all() -> [Self; 11] {
        ALL.map(|(datatype, ..)| datatype)
    }

    /// The one that a port declares.
    pub(super) fn of(port: &Port) -> Option<Self> {
        ALL.iter().find(|(_, numpy, ..)| port.dtype == Some(*numpy)).map(|&(datatype, ..)| datatype)
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        ALL.iter().find(|(_, _, own, _)| *own == name).map(|&(datatype, ..)| datatype)
    }

    /// For an output that declares none.
    pub(super) fn holding(value: &Value) -> Self {
        match value {
            Value::I64(_) => Self::Int64,
            Value::U8(_) => Self::Uint8,
            _ => Self::Fp32,
        }
    }

    pub(super) fn name(self) -> &'static str {
        ALL[self as usize].2
    }

    pub(super) fn bytes(self) -> usize {
        ALL[self as usize].3
    }

    /// Its values, unless they are floats.
    pub(super) fn range(self) -> Option<RangeInclusive<i64>> {
        Some(match self {
            Self::Bool => 0..=1,
            Self::Uint8 => 0..=u8::MAX.into(),
            Self::Uint16 => 0..=u16::MAX.into(),
            Self::Int8 => i8::MIN.into()..=i8::MAX.into(),
            Self::Int16 => i16::MIN.into()..=i16::MAX.into(),
            Self::Int32 => i32::MIN.into()..=i32::MAX.into(),
            Self::Int64 => i64::MIN..=i64::MAX,
            Self::Fp16 | Self::Bf16 | Self::Fp32 | Self::Fp64 => return None,
        })
    }

    pub(super) fn decode(self, bytes: &[u8]) -> Numbers {
        fn each<const N: usize, T>(bytes: &[u8], number: impl Fn([u8; N]) -> T) -> Vec<T> {
            bytes.as_chunks().0.iter().map(|&bytes| number(bytes)).collect()
        }
        use Numbers::{Floats, Integers};
        match self {
            Self::Bool => Integers(each(bytes, |[byte]| i64::from(byte != 0))),
            Self::Uint8 => Integers(each(bytes, |[byte]| byte.into())),
            Self::Uint16 => Integers(each(bytes, |bytes| u16::from_le_bytes(bytes).into())),
            Self::Int8 => Integers(each(bytes, |bytes| i8::from_le_bytes(bytes).into())),
            Self::Int16 => Integers(each(bytes, |bytes| i16::from_le_bytes(bytes).into())),
            Self::Int32 => Integers(each(bytes, |bytes| i32::from_le_bytes(bytes).into())),
            Self::Int64 => Integers(each(bytes, i64::from_le_bytes)),
            Self::Fp16 => Floats(each(bytes, |bytes| f16::from_le_bytes(bytes).into())),
            Self::Bf16 => Floats(each(bytes, |bytes| bf16::from_le_bytes(bytes).into())),
            Self::Fp32 => Floats(each(bytes, f32::from_le_bytes)),
            Self::Fp64 => Floats(each(bytes, |bytes| f64::from_le_bytes(bytes) as f32)),
        }
    }

    /// Appends `numbers`, which are of this type.
    pub(super) fn encode(self, numbers: &Numbers, out: &mut Vec<u8>) {
        match (numbers, self) {
            (Numbers::Floats(all), Self::Fp16) => {
                out.extend(all.iter().flat_map(|&x| f16::from_f32(x).to_le_bytes()))
            }
            (Numbers::Floats(all), Self::Bf16) => {
                out.extend(all.iter().flat_map(|&x| bf16::from_f32(x).to_le_bytes()))
            }
            (Numbers::Floats(all), Self::Fp64) => {
                out.extend(all.iter().flat_map(|&x| f64::from(x).to_le_bytes()))
            }
            (Numbers::Floats(all), _) => out.extend(all.iter().flat_map(|x| x.to_le_bytes())),
            // A narrower integer is the first bytes of a wider one.
            (Numbers::Integers(all), _) => {
                all.iter().for_each(|x| out.extend(&x.to_le_bytes()[..self.bytes()]))
            }
        }
    }
}

impl Numbers {
    /// In row-major order.
    pub(super) fn of(value: &Value) -> Self {
        match value {
            Value::I64(array) => Self::Integers(array.iter().copied().collect()),
            Value::U8(array) => Self::Integers(array.iter().map(|&byte| byte.into()).collect()),
            floats => Self::Floats(floats.view().into_f32().iter().copied().collect()),
        }
    }
}
