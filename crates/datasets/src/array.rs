//! Arrays whose element type is known only once a file is open.

use ndarray::ArrayD;

/// An array with the element type that its file declares, in the machine's byte order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum AnyArray {
    /// Unsigned bytes.
    U8(ArrayD<u8>),
    /// Signed bytes.
    I8(ArrayD<i8>),
    /// Unsigned 16-bit integers.
    U16(ArrayD<u16>),
    /// Signed 16-bit integers.
    I16(ArrayD<i16>),
    /// Unsigned 32-bit integers.
    U32(ArrayD<u32>),
    /// Signed 32-bit integers.
    I32(ArrayD<i32>),
    /// Unsigned 64-bit integers.
    U64(ArrayD<u64>),
    /// Signed 64-bit integers.
    I64(ArrayD<i64>),
    /// Single-precision floats.
    F32(ArrayD<f32>),
    /// Double-precision floats.
    F64(ArrayD<f64>),
}

/// Evaluates one expression for an array of integers and another for an array of floats.
macro_rules! match_array {
    ($any:expr, integers($i:pat) => $on_integers:expr, floats($f:pat) => $on_floats:expr $(,)?) => {
        match $any {
            AnyArray::U8($i) => $on_integers,
            AnyArray::I8($i) => $on_integers,
            AnyArray::U16($i) => $on_integers,
            AnyArray::I16($i) => $on_integers,
            AnyArray::U32($i) => $on_integers,
            AnyArray::I32($i) => $on_integers,
            AnyArray::U64($i) => $on_integers,
            AnyArray::I64($i) => $on_integers,
            AnyArray::F32($f) => $on_floats,
            AnyArray::F64($f) => $on_floats,
        }
    };
}
pub(crate) use match_array;

impl AnyArray {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        match_array!(self, integers(array) => array.shape(), floats(array) => array.shape())
    }

    /// The same values as f32, unscaled and rounded to the nearest.
    pub fn into_f32(self) -> ArrayD<f32> {
        match self {
            Self::F32(array) => array,
            #[allow(clippy::unnecessary_cast, reason = "the macro also expands for f32")]
            other => match_array!(
                other,
                integers(array) => array.mapv(|value| value as f32),
                floats(array) => array.mapv(|value| value as f32),
            ),
        }
    }
}
