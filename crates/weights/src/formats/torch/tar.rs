//! PyTorch's first container: a tar archive of `storages`, `tensors` and `pickle`.
//!
//! The first two are tables: a pickled count, then for each row a pickled tuple followed by raw numbers.

use std::collections::HashMap;
use std::io::{self, Cursor};
use std::ops::Range;
use std::sync::Arc;

use super::legacy::read_storage;
use super::{Records, assemble, label, storage_dtype};
use crate::formats::{Contents, Format};
use crate::layout::Layout;
use crate::pickle::{Input, Pickle, Value};
use crate::storage::{Source, Storage};
use crate::stored::Stored;
use crate::{DType, Error, Result};

/// A row of `storages`, or a view of one.
#[derive(Clone)]
struct Row<'a> {
    storage: Arc<Storage>,
    window: Range<usize>,
    dtype: DType,
    device: &'a [u8],
}

pub(in crate::formats) fn read(source: &Arc<Source>) -> Result<Contents> {
    let [mut storages, mut tensors, mut saved] = members(source.bytes(), ["storages", "tensors", "pickle"])?;
    let storages = read_storages(source, &mut storages)?;
    let records = Records { tensors: read_tensors(&mut tensors, &storages)?, ..Records::default() };
    assemble(source, Format::TorchTar, &Pickle::read(&mut saved)?, &records)
}

fn members<'a, const N: usize>(file: &'a [u8], names: [&str; N]) -> Result<[Input<'a>; N]> {
    let unreadable =
        |error: io::Error| Error::cut_off(format_args!("its tar archive cannot be read: {error}"));
    let mut found = [const { None }; N];
    for entry in tar::Archive::new(Cursor::new(file)).entries_with_seek().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let start = usize::try_from(entry.raw_file_position()).unwrap_or(usize::MAX);
        let len = usize::try_from(entry.size()).unwrap_or(usize::MAX);
        Input::new(file, start).take(len)?;
        if let Some(slot) = names.iter().position(|name| *entry.path_bytes() == *name.as_bytes()) {
            found[slot] = Some(Input::new(&file[..start + len], start));
        }
    }
    match found.iter().position(Option::is_none) {
        None => Ok(found.map(|input| input.expect("none is missing"))),
        Some(_) if found.iter().all(Option::is_none) => {
            Err(Error::not_weights("it is a tar archive of other files; unpack it first"))
        }
        Some(slot) => Err(Error::cut_off(format_args!("its tar archive lacks `{}`", names[slot]))),
    }
}

fn read_storages<'a>(source: &Arc<Source>, input: &mut Input<'a>) -> Result<HashMap<i64, Row<'a>>> {
    let malformed = || Error::damaged("its table of storages is malformed");
    let mut rows = HashMap::new();
    for _ in 0..Pickle::read(input)?.root.size().ok_or_else(malformed)? {
        let row = Pickle::read(input)?;
        let Some(&[Value::Int(key), device, class]) = row.sequence(row.root) else { return Err(malformed()) };
        let (dtype, device) = (storage_dtype(&row, class)?, label(device).ok_or_else(malformed)?);
        let storage = read_storage(source, input, dtype)?;
        rows.insert(key, Row { window: 0..storage.len(), storage, dtype, device });
    }

    let views = Pickle::read(input)?;
    for &view in views.sequence(views.root).ok_or_else(malformed)? {
        let Some(&[Value::Int(key), Value::Int(whole), start, count]) = views.sequence(view) else {
            return Err(malformed());
        };
        let whole = rows.get(&whole).ok_or_else(malformed)?;
        let past =
            |from: usize, count: Value<'_>| from.checked_add(count.size()?.checked_mul(whole.dtype.size())?);
        let start = past(whole.window.start, start).ok_or_else(malformed)?;
        let window = start..past(start, count).ok_or_else(malformed)?;
        rows.insert(key, Row { window, ..whole.clone() });
    }
    Ok(rows)
}

fn read_tensors(input: &mut Input<'_>, storages: &HashMap<i64, Row<'_>>) -> Result<HashMap<i64, Stored>> {
    let malformed = || Error::damaged("its table of tensors is malformed");
    let mut tensors = HashMap::new();
    for _ in 0..Pickle::read(input)?.root.size().ok_or_else(malformed)? {
        let row = Pickle::read(input)?;
        let Some(&[Value::Int(key), Value::Int(storage), _class]) = row.sequence(row.root) else {
            return Err(malformed());
        };
        let Row { storage, window, dtype, device } = storages.get(&storage).ok_or_else(malformed)?.clone();
        let rank = input.size(4)?;
        let _padding = input.take(4)?;
        let mut sizes = || (0..rank).map(|_| input.size(8)).collect::<Result<Vec<_>>>();
        let (shape, strides) = (sizes()?, sizes()?);
        let tensor = Stored::new(Layout::strided(dtype, &shape, &strides)?, storage, window, input.size(8)?)?;
        tensors.insert(key, tensor.saved_from(device));
    }
    Ok(tensors)
}
