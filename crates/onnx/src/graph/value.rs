//! Arrays to and from the runtime's tensors.

use ndarray::{Array, ArrayD, ArrayView, CowArray, Dimension, IxDyn};
use rten::{DataType, ValueOrView, ValueType};
use rten_tensor::{Layout, Tensor, TensorView};

use crate::error::{Error, ErrorKind};

/// An input or output of a [`Graph`](crate::Graph). Arrays and views of these element types convert to it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// Floating-point numbers, of whatever width the file declares.
    F32(CowArray<'a, f32, IxDyn>),
    /// Signed integers, which the runtime holds in at most 32 bits, and booleans as 0 and 1.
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

    pub(super) fn to_runtime(&self, wanted: Option<ValueType>) -> Result<ValueOrView<'_>, Error> {
        Ok(match self {
            Self::F32(array) => match array.as_slice() {
                Some(values) => TensorView::from_data(array.shape(), values).into(),
                None => converted::<_, f32>(array)?.into(),
            },
            Self::I64(array) if wanted == Some(ValueType::Tensor(DataType::Int8)) => {
                converted::<_, i8>(array)?.into()
            }
            Self::I64(array) => converted::<_, i32>(array)?.into(),
            Self::U8(array) => converted::<_, u8>(array)?.into(),
        })
    }

    pub(super) fn from_runtime(value: rten::Value) -> Result<Self, Error> {
        Ok(match value {
            rten::Value::FloatTensor(tensor) => array(tensor).into(),
            rten::Value::Int32Tensor(tensor) => array(tensor).mapv(i64::from).into(),
            rten::Value::Int8Tensor(tensor) => array(tensor).mapv(i64::from).into(),
            rten::Value::UInt8Tensor(tensor) => array(tensor).into(),
            _ => return Err(Error::new(ErrorKind::Unsupported, "an output is a sequence, not an array")),
        })
    }
}

fn converted<T: Copy + std::fmt::Display, U: TryFrom<T>>(
    array: &CowArray<T, IxDyn>,
) -> Result<Tensor<U>, Error> {
    let convert = |&number: &T| {
        let fault = || format!("{number} does not fit the runtime's {}", std::any::type_name::<U>());
        U::try_from(number).map_err(|_| Error::new(ErrorKind::Input, fault()))
    };
    Ok(Tensor::from_data(array.shape(), array.iter().map(convert).collect::<Result<Vec<_>, _>>()?))
}

fn array<T: Clone>(tensor: Tensor<T>) -> ArrayD<T> {
    ArrayD::from_shape_vec(IxDyn(tensor.shape()), tensor.into_data()).expect("a tensor fills its shape")
}
