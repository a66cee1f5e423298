//! A file's inputs and outputs.

use std::fmt;

use rten_onnx::onnx::DataType;

use crate::file::Declared;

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

fn numpy_name(dtype: DataType) -> Option<&'static str> {
    Some(match dtype {
        DataType::BOOL => "bool",
        DataType::UINT8 => "uint8",
        DataType::INT8 => "int8",
        DataType::UINT16 => "uint16",
        DataType::INT16 => "int16",
        DataType::INT32 => "int32",
        DataType::INT64 => "int64",
        DataType::BFLOAT16 => "bfloat16",
        DataType::FLOAT16 => "float16",
        DataType::FLOAT => "float32",
        DataType::DOUBLE => "float64",
        _ => return None,
    })
}

impl Port {
    pub(crate) fn new(declared: &Declared) -> Self {
        Self {
            name: declared.name.clone(),
            shape: declared.shape.clone(),
            dtype: declared.dtype.and_then(numpy_name),
        }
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
