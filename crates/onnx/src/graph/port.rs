//! A file's inputs and outputs.

use rten_onnx::onnx::DataType;

use crate::Port;
use crate::file::Declared;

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
}
