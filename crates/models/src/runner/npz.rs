//! Named arrays from NumPy's `.npy` and `.npz`, and to `.npz`.

use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Seek, Write};
use std::path::Path;

use fatwood_files::NewFile;
use fatwood_files::npy::{self, Header, Kind};
use fatwood_onnx::Value;
use half::f16;
use ndarray::{ArrayRef, IxDyn};
use ndarray_npy::npy::header::{Header as Written, Layout};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

/// The name that `numpy.savez` gives to its first array without one.
const FIRST: &str = "arr_0";
/// A member of so many values may need the zip format's 64-bit lengths.
const MANY_VALUES: usize = 1 << 28;

/// The arrays of either kind of file, which its content tells apart.
pub(super) fn read(path: &Path) -> io::Result<Vec<(String, Value<'static>)>> {
    let mut file = fatwood_files::open(path)?;
    let len = file.metadata()?.len();
    let mut start = Vec::new();
    (&file).take(npy::MAGIC.len() as u64).read_to_end(&mut start)?;
    file.rewind()?;
    if start == npy::MAGIC {
        return Ok(vec![(FIRST.into(), read_array(&mut file, len)?)]);
    }
    if !start.starts_with(b"PK") {
        let fault = "is neither .npy nor .npz; `predict` is the command for pictures";
        return Err(io::Error::new(ErrorKind::InvalidData, fault));
    }
    let mut archive = ZipArchive::new(BufReader::new(file))?;
    let count = archive.len();
    let member = |index| {
        let mut member = archive.by_index(index)?;
        let name = member.name()?.into_owned();
        let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
        let array = read_array(&mut member, len)
            .map_err(|error| io::Error::new(error.kind(), format!("{name}: {error}")))?;
        Ok((name, array))
    };
    (0..count).map(member).collect()
}

fn read_array(reader: &mut dyn Read, file_len: u64) -> io::Result<Value<'static>> {
    let header = Header::read(reader)?;
    let array = match (header.element.kind(), header.element.bytes()) {
        (Kind::Float, _) => header.read_array::<f32>(reader, file_len)?.into(),
        (Kind::Unsigned, 1) => header.read_array::<u8>(reader, file_len)?.into(),
        _ => header.read_array::<i64>(reader, file_len)?.into(),
    };
    // An archive compares its checksum at a member's end.
    match reader.read(&mut [0])? {
        0 => Ok(array),
        _ => Err(io::Error::new(ErrorKind::InvalidData, "more bytes follow the array")),
    }
}

/// Writes each array under its name, in the type that NumPy calls so.
pub(super) fn write<'a>(
    path: &Path,
    arrays: impl IntoIterator<Item = (&'a str, &'a str, &'a Value<'static>)>,
) -> io::Result<()> {
    let mut archive = ZipWriter::new(NewFile::create(path)?);
    for (name, dtype, array) in arrays {
        let is_large = array.shape().iter().product::<usize>() >= MANY_VALUES;
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        archive.start_file(format!("{name}.npy"), options.large_file(is_large))?;
        let out = &mut BufWriter::new(&mut archive);
        match (array, dtype) {
            (Value::F32(array), "float16") => put(out, "<f2", array, |x| f16::from_f32(x).to_le_bytes()),
            (Value::F32(array), "float64") => put(out, "<f8", array, |x| f64::from(x).to_le_bytes()),
            (Value::F32(array), _) => npy::write(out, array),
            (Value::I64(array), "bool") => put(out, "|b1", array, |x| [u8::from(x != 0)]),
            (Value::I64(array), "int8") => put(out, "|i1", array, |x| (x as i8).to_le_bytes()),
            (Value::I64(array), "int16") => put(out, "<i2", array, |x| (x as i16).to_le_bytes()),
            (Value::I64(array), "uint16") => put(out, "<u2", array, |x| (x as u16).to_le_bytes()),
            (Value::I64(array), "int32") => put(out, "<i4", array, |x| (x as i32).to_le_bytes()),
            (Value::I64(array), _) => npy::write(out, array),
            (Value::U8(array), _) => npy::write(out, array),
            _ => Err(io::Error::new(ErrorKind::Unsupported, format!("{name} has no type of NumPy's"))),
        }?;
        out.flush()?;
    }
    archive.finish()?.commit()
}

fn put<T: Copy, const N: usize>(
    out: &mut impl Write,
    descriptor: &str,
    array: &ArrayRef<T, IxDyn>,
    bytes: impl Fn(T) -> [u8; N],
) -> io::Result<()> {
    let type_descriptor = py_literal::Value::String(descriptor.into());
    let header = Written { type_descriptor, layout: Layout::Standard, shape: array.shape().into() };
    out.write_all(&header.to_bytes().map_err(io::Error::other)?)?;
    array.iter().try_for_each(|&value| out.write_all(&bytes(value)))
}
