//! The Rust types that tensors are read as, and the conversions to `f32`.

use half::{bf16, f16};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, TryFromBytes};

use crate::DType;

/// A Rust type that matches a [`DType`]: the integers, `f32`, `f64`, [`half`]'s two floats, and `bool`.
pub trait Element: Sealed {
    /// The dtype that this type matches.
    const DTYPE: DType;
}

/// Fills a slice from the little-endian bytes of just as many elements, at any alignment.
type Decoder<T> = fn(&[u8], &mut [T]);

/// The workings of [`Element`], which other crates can neither name nor implement.
pub trait Sealed: Copy + Send + Sync + FromZeros + IntoBytes + Immutable + 'static {
    /// `None` if the bytes are misaligned, or are not all valid values.
    fn cast(bytes: &[u8]) -> Option<&[Self]>;

    /// `None` if `dtype` cannot be read as this type.
    fn decoder(dtype: DType) -> Option<Decoder<Self>>;
}

macro_rules! numbers {
    ($($type:ty = $dtype:ident $(or $convert:ident)?),+) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl Sealed for $type {
            fn cast(bytes: &[u8]) -> Option<&[Self]> {
                <[Self]>::ref_from_bytes(bytes).ok()
            }

            fn decoder(dtype: DType) -> Option<Decoder<Self>> {
                let copy: Decoder<Self> = |bytes, out| out.as_mut_bytes().copy_from_slice(bytes);
                (dtype == Self::DTYPE).then_some(copy)$(.or($convert(dtype)))?
            }
        }
    )+};
}

numbers!(f32 = F32 or to_f32, f64 = F64, f16 = F16, bf16 = BF16);
numbers!(i8 = I8, i16 = I16, i32 = I32, i64 = I64, u8 = U8, u16 = U16, u32 = U32, u64 = U64);

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl Sealed for bool {
    fn cast(bytes: &[u8]) -> Option<&[Self]> {
        <[Self]>::try_ref_from_bytes(bytes).ok()
    }

    fn decoder(dtype: DType) -> Option<Decoder<Self>> {
        (dtype == DType::Bool).then_some(|bytes, out| map(bytes, out, |[byte]| byte != 0))
    }
}

fn to_f32(dtype: DType) -> Option<Decoder<f32>> {
    macro_rules! each {
        ($convert:expr) => {
            Some(|bytes, out| map(bytes, out, $convert))
        };
    }
    match dtype {
        DType::F64 => each!(|b| f64::from_le_bytes(b) as f32),
        DType::F16 => each!(|b| f16::from_le_bytes(b).to_f32()),
        DType::BF16 => each!(|b| bf16::from_le_bytes(b).to_f32()),
        DType::I8 => each!(|b| i8::from_le_bytes(b).into()),
        DType::I16 => each!(|b| i16::from_le_bytes(b).into()),
        DType::I32 => each!(|b| i32::from_le_bytes(b) as f32),
        DType::I64 => each!(|b| i64::from_le_bytes(b) as f32),
        DType::U8 => each!(|[b]| b.into()),
        DType::U16 => each!(|b| u16::from_le_bytes(b).into()),
        DType::U32 => each!(|b| u32::from_le_bytes(b) as f32),
        DType::U64 => each!(|b| u64::from_le_bytes(b) as f32),
        DType::Bool => each!(|[b]| (b != 0).into()),
        DType::F8E4M3 => each!(|[b]| if b & 0x7f == 0x7f { f32::NAN } else { signed(b, 3, 7) }),
        DType::F8E4M3Fnuz => each!(|[b]| if b == 0x80 { f32::NAN } else { signed(b, 3, 8) }),
        DType::F8E5M2 => each!(|[b]| f16::from_le_bytes([0, b]).to_f32()),
        DType::F8E5M2Fnuz => each!(|[b]| if b == 0x80 { f32::NAN } else { signed(b, 2, 16) }),
        DType::F8E5M3Fnu => each!(|[b]| if b == 0xff { f32::NAN } else { unsigned(b, 3, 15) }),
        DType::F8E8M0 => each!(|[b]| match b {
            0 => f32::MIN_POSITIVE / 2.0,
            0xff => f32::NAN,
            _ => f32::from_bits(u32::from(b) << 23),
        }),
        _ => None,
    }
}

#[inline]
fn map<const N: usize, T>(bytes: &[u8], out: &mut [T], convert: impl Fn([u8; N]) -> T) {
    for (slot, element) in out.iter_mut().zip(bytes.as_chunks().0) {
        *slot = convert(*element);
    }
}

/// The value of a finite 8-bit float whose top bit is its sign.
fn signed(bits: u8, mantissa_bits: u32, bias: u32) -> f32 {
    let magnitude = unsigned(bits & 0x7f, mantissa_bits, bias);
    if bits & 0x80 == 0 { magnitude } else { -magnitude }
}

/// The value of a finite float made of an exponent above a mantissa.
fn unsigned(bits: u8, mantissa_bits: u32, bias: u32) -> f32 {
    let exponent = u32::from(bits >> mantissa_bits);
    let mantissa = bits & ((1 << mantissa_bits) - 1);
    // A subnormal lacks the leading one, and shares the scale of exponent 1.
    let significand = mantissa | u8::from(exponent != 0) << mantissa_bits;
    f32::from(significand) * f32::from_bits((exponent.max(1) + 127 - bias - mantissa_bits) << 23)
}
