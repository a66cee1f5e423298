//! Arrays in the types that a file declares.

use ndarray::ArrayD;
use rten_onnx::onnx::DataType;

use crate::Value;
use crate::error::{Error, ErrorKind};
use crate::file::{Declared, is_float, range_of};

impl Value<'_> {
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
