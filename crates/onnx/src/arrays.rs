//! The arrays that go into a graph and come out of it, and what is declared of them.

use std::fmt;

use ndarray::{Array, ArrayD, ArrayView, CowArray, Dimension, IxDyn};

/// An input or output of a graph. Arrays and views of these element types convert to it.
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

    /// The same numbers, borrowed.
    pub fn view(&self) -> Value<'_> {
        match self {
            Self::F32(array) => array.view().into(),
            Self::I64(array) => array.view().into(),
            Self::U8(array) => array.view().into(),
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
}

/// What a file declares of one of its inputs or outputs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// Its name.
    pub name: String,
    /// Its shape, if that is declared, with `None` for an axis of any length.
    pub shape: Option<Vec<Option<usize>>>,
    /// NumPy's name for the type of its elements, such as `float32`, `uint8` or `bool`, if that is declared and can be run.
    pub dtype: Option<&'static str>,
}

impl Port {
    /// One for a batch of any size, whose samples are floats of this shape.
    pub fn for_samples(name: impl Into<String>, sample: &[usize]) -> Self {
        let shape = [None].into_iter().chain(sample.iter().copied().map(Some)).collect();
        Self { name: name.into(), shape: Some(shape), dtype: Some("float32") }
    }

    /// The length of the first axis, if only one will do.
    pub fn fixed_batch(&self) -> Option<usize> {
        *self.shape.as_ref()?.first()?
    }

    /// Whether an array of this shape is as declared.
    pub fn fits(&self, shape: &[usize]) -> bool {
        self.shape.as_ref().is_none_or(|declared| {
            let mut axes = declared.iter().zip(shape);
            declared.len() == shape.len()
                && axes.all(|(declared, &got)| declared.is_none_or(|len| len == got))
        })
    }
}

/// As in `input [?, 3, 224, 224]`.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(shape) = &self.shape else { return f.write_str(&self.name) };
        let axes: Vec<_> = shape.iter().map(|axis| axis.map_or("?".into(), |len| len.to_string())).collect();
        write!(f, "{} [{}]", self.name, axes.join(", "))
    }
}
