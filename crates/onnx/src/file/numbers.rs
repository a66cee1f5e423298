//! The numbers of a stored tensor.

use std::ops::RangeInclusive;

use half::{bf16, f16};
use rten_onnx::onnx::{DataType, TensorProto};

use super::malformed;
use crate::error::{Error, ErrorKind};

/// A constant. `f64` holds every length and index that a graph computes with.
pub(crate) struct Numbers {
    pub shape: Vec<usize>,
    pub dtype: DataType,
    pub values: Vec<f64>,
}

pub(crate) fn is_float(dtype: DataType) -> bool {
    matches!(dtype, DataType::FLOAT | DataType::DOUBLE | DataType::FLOAT16 | DataType::BFLOAT16)
}

/// The numbers of an integer type, if this is one that can be read.
pub(crate) fn range_of(dtype: DataType) -> Option<RangeInclusive<f64>> {
    Some(match dtype {
        DataType::BOOL => 0.0..=1.0,
        DataType::UINT8 => 0.0..=u8::MAX.into(),
        DataType::INT8 => i8::MIN.into()..=i8::MAX.into(),
        DataType::UINT16 => 0.0..=u16::MAX.into(),
        DataType::INT16 => i16::MIN.into()..=i16::MAX.into(),
        DataType::INT32 => i32::MIN.into()..=i32::MAX.into(),
        DataType::INT64 => i64::MIN as f64..=i64::MAX as f64,
        _ => return None,
    })
}

/// The bytes of one element, for a type that can be read.
fn width(dtype: DataType) -> Option<usize> {
    Some(match dtype {
        DataType::BOOL | DataType::INT8 | DataType::UINT8 => 1,
        DataType::INT16 | DataType::UINT16 | DataType::FLOAT16 | DataType::BFLOAT16 => 2,
        DataType::INT32 | DataType::FLOAT => 4,
        DataType::INT64 | DataType::DOUBLE => 8,
        _ => return None,
    })
}

/// The bytes of raw data, or else the count of listed numbers.
pub(super) fn stored_len(tensor: &TensorProto) -> usize {
    let listed = tensor.float_data.len()
        + tensor.double_data.len()
        + tensor.int32_data.len()
        + tensor.int64_data.len();
    tensor.raw_data.as_ref().map_or(listed, |bytes| bytes.borrow().len())
}

/// The shape and the type of a tensor whose data fill it. `None` for a type that cannot be read.
pub(super) fn header(tensor: &TensorProto) -> Result<Option<(Vec<usize>, DataType)>, Error> {
    let Some((dtype, width)) = tensor.data_type.and_then(|dtype| Some((dtype, width(dtype)?))) else {
        return Ok(None);
    };
    let unit = if tensor.raw_data.is_some() { width } else { 1 };
    let shape: Option<Vec<usize>> = tensor.dims.iter().map(|&len| len.try_into().ok()).collect();
    // Empty or not, the other axes must be countable.
    let count = |shape: &Vec<usize>| {
        let count = shape.iter().try_fold(unit, |count, &len| count.checked_mul(len.max(1)))?;
        Some(if shape.contains(&0) { 0 } else { count })
    };
    match shape.filter(|shape| count(shape) == Some(stored_len(tensor))) {
        Some(shape) => Ok(Some((shape, dtype))),
        None => {
            let name = tensor.name.as_deref().unwrap_or_default();
            Err(malformed(format_args!(
                "the data of the tensor `{name}` do not fill its shape, {:?}",
                tensor.dims
            )))
        }
    }
}

/// Appends the numbers of a tensor that has this [`header`].
pub(super) fn append(tensor: &TensorProto, dtype: DataType, row: &mut Vec<f32>) -> Result<(), Error> {
    let count = tensor.dims.iter().product::<i64>() as usize;
    row.try_reserve(count)
        .map_err(|_| Error::new(ErrorKind::Io, "there is not enough memory for the weights"))?;
    match &tensor.raw_data {
        Some(bytes) if dtype == DataType::FLOAT => {
            row.extend(bytes.borrow().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)));
        }
        _ => each_number(tensor, dtype, |number| row.push(number as f32)),
    }
    Ok(())
}

fn each_number(tensor: &TensorProto, dtype: DataType, mut visit: impl FnMut(f64)) {
    // A list of 32-bit integers holds all narrower types, and the bits of 16-bit floats.
    let from_bits = |bits: i64| match dtype {
        DataType::FLOAT16 => f16::from_bits(bits as u16).into(),
        DataType::BFLOAT16 => bf16::from_bits(bits as u16).into(),
        DataType::FLOAT => f32::from_bits(bits as u32).into(),
        DataType::DOUBLE => f64::from_bits(bits as u64),
        DataType::BOOL => f64::from(bits != 0),
        DataType::INT8 => (bits as i8).into(),
        DataType::INT16 => (bits as i16).into(),
        DataType::INT32 => (bits as i32).into(),
        _ => bits as f64,
    };
    if let Some(bytes) = &tensor.raw_data {
        for element in bytes.borrow().chunks(width(dtype).unwrap_or(1)) {
            visit(from_bits(element.iter().rev().fold(0, |bits, &byte| bits << 8 | i64::from(byte))));
        }
        return;
    }
    tensor.float_data.iter().for_each(|&number| visit(number.into()));
    tensor.double_data.iter().for_each(|&number| visit(number));
    tensor.int32_data.iter().for_each(|&bits| visit(from_bits(bits.into())));
    tensor.int64_data.iter().for_each(|&bits| visit(from_bits(bits)));
}

impl Numbers {
    /// `None` for a type that cannot be read.
    pub(super) fn new(tensor: &TensorProto) -> Result<Option<Self>, Error> {
        Ok(header(tensor)?.map(|(shape, dtype)| {
            let mut values = Vec::new();
            each_number(tensor, dtype, |number| values.push(number));
            Self { shape, dtype, values }
        }))
    }
}
