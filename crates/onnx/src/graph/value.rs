//! The arrays that go into a file's graph and come out of it.

use ndarray::{Array, ArrayD, ArrayView, CowArray, Dimension, IxDyn};
use rten_onnx::onnx::DataType;

use crate::error::{Error, ErrorKind};
use crate::file::{Declared, is_float, range_of};

/// An input or output of a [`Graph`](crate::Graph). Arrays and views of these element types convert to it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// Floating-point numbers, of whatever width the file declares.
    F32(CowArray<'a, f32, IxDyn>),
    /// Integers other than bytes, and booleans as 0 and 1. The engine computes with those below 2²⁴, and rten in 32 bits.
    I64(CowArray<'a, i64, IxDyn>),
    /// Bytes.
    U8(CowArray<'a, u8, IxDyn>),
}

macro_rules! from_arrays {
    ($($variant:ident($element:ty)),*) => {$(
        impl<'a, D: Dimension> From<ArrayView<'a, $element, D>> for Value<'a> {
            fn from(array: ArrayView<'a, $element, D>) -> Self {
                Self::$variant(array.into_dyn().into())
            }
        }

        impl<D: Dimension> From<Array<$element, D>> for Value<'_> {
            fn from(array: Array<$element, D>) -> Self {
                Self::$variant(array.into_dyn().into())
            }
        }
    )*};
}

from_arrays!(F32(f32), I64(i64), U8(u8));

impl Value<'_> {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::F32(array) => array.shape(),
            Self::I64(array) => array.shape(),
            Self::U8(array) => array.shape(),
        }
    }

    /// The numbers as `f32`, converted if they are integers.
    pub fn into_f32(self) -> ArrayD<f32> {
        match self {
            Self::F32(array) => array.into_owned(),
            Self::I64(array) => array.mapv(|number| number as f32),
            Self::U8(array) => array.mapv(f32::from),
        }
    }

    pub(super) fn to_f64(&self) -> ArrayD<f64> {
        match self {
            Self::F32(array) => array.mapv(f64::from),
            Self::I64(array) => array.mapv(|number| number as f64),
            Self::U8(array) => array.mapv(f64::from),
        }
    }

    pub(super) fn dtype(&self) -> DataType {
        match self {
            Self::F32(_) => DataType::FLOAT,
            Self::I64(_) => DataType::INT64,
            Self::U8(_) => DataType::UINT8,
        }
    }

    /// The same numbers in the variant that holds the `declared` type, if they are numbers of that type.
    pub(super) fn conformed(&self, declared: &Declared) -> Result<Value<'_>, Error> {
        let dtype = declared.dtype.unwrap_or(self.dtype());
        let refuse = |what: String| {
            Error::new(
                ErrorKind::Input,
                format_args!("the input `{}` takes {dtype}, not {what}", declared.name),
            )
        };
        match (self, range_of(dtype)) {
            (Self::F32(array), None) => Ok(array.view().into()),
            (Self::I64(array), None) if !is_float(dtype) => Ok(array.view().into()),
            (_, None) => Err(refuse("integers".into())),
            (Self::I64(array), _) if dtype == DataType::INT64 => Ok(array.view().into()),
            (Self::U8(array), _) if dtype == DataType::UINT8 => Ok(array.view().into()),
            (_, Some(range)) => {
                let numbers = self.to_f64();
                match numbers.iter().find(|number| number.fract() != 0.0 || !range.contains(number)) {
                    Some(number) => Err(refuse(format!("the number {}", *number as f32))),
                    None if dtype == DataType::UINT8 => Ok(numbers.mapv(|number| number as u8).into()),
                    None => Ok(numbers.mapv(|number| number as i64).into()),
                }
            }
        }
    }

    /// An output of this shape and type, from the engine's floats.
    pub(super) fn from_floats(shape: &[usize], dtype: DataType, floats: &[f32]) -> Result<Self, Error> {
        Ok(match dtype {
            _ if is_float(dtype) => array(shape, floats, |number| number)?.into(),
            DataType::UINT8 => array(shape, floats, |number| number as u8)?.into(),
            _ => array(shape, floats, |number| number as i64)?.into(),
        })
    }
}

fn array<T>(shape: &[usize], floats: &[f32], convert: impl Fn(f32) -> T) -> Result<ArrayD<T>, Error> {
    let too_large =
        || Error::new(ErrorKind::Run, format_args!("there is not enough memory for an output of {shape:?}"));
    let mut numbers = Vec::new();
    numbers.try_reserve_exact(floats.len()).map_err(|_| too_large())?;
    numbers.extend(floats.iter().map(|&number| convert(number)));
    ArrayD::from_shape_vec(shape, numbers).map_err(|_| too_large())
}
