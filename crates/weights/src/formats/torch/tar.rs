//! PyTorch's first container: a tar archive of `storages`, `tensors` and `pickle`.
//!
//! The first two are tables: a pickled count, then for each row a pickled tuple followed by raw numbers.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::scanner::Scanner;
use super::{Records, assemble, label, storage_dtype};
use crate::formats::{Contents, Format};
use crate::layout::Layout;
use crate::pickle::Value;
use crate::source::Source;
use crate::storage::Storage;
use crate::stored::Stored;
use crate::{DType, Error, Result};

/// A row of `storages`, or a view of one.
#[derive(Clone)]
struct Row {
    storage: Arc<Storage>,
    window: Range<usize>,
    dtype: DType,
    device: Vec<u8>,
}

pub(in crate::formats) fn read(source: &Arc<Source>) -> Result<Contents> {
    let [mut storages, mut tensors, mut saved] = members(source, ["storages", "tensors", "pickle"])?;
    let storages = read_storages(&mut storages)?;
    let records = Records { tensors: read_tensors(&mut tensors, &storages)?, ..Records::default() };
    assemble(source, Format::TorchTar, &saved.pickle()?.parse()?, &records)
}

fn members<'a, const N: usize>(source: &'a Arc<Source>, names: [&str; N]) -> Result<[Scanner<'a>; N]> {
    let unreadable =
        |error: io::Error| Error::cut_off(format_args!("its tar archive cannot be read: {error}"));
    let mut found = [const { None }; N];
    for entry in tar::Archive::new(source.reader(0..source.len())).entries_with_seek().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let start = usize::try_from(entry.raw_file_position()).unwrap_or(usize::MAX);
        let len = usize::try_from(entry.size()).unwrap_or(usize::MAX);
        let member = Scanner::new(source, start, len)?;
        if let Some(slot) = names.iter().position(|name| *entry.path_bytes() == *name.as_bytes()) {
            found[slot] = Some(member);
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

fn read_storages(input: &mut Scanner<'_>) -> Result<HashMap<i64, Row>> {
    let malformed = || Error::damaged("its table of storages is malformed");
    let mut rows = HashMap::new();
    for _ in 0..input.pickle()?.parse()?.root.size().ok_or_else(malformed)? {
        let row = input.pickle()?;
        let row = row.parse()?;
        let Some(&[Value::Int(key), device, class]) = row.sequence(row.root) else { return Err(malformed()) };
        let dtype = storage_dtype(&row, class)?;
        let device = label(device).ok_or_else(malformed)?.to_vec();
        let storage = input.storage(dtype)?;
        rows.insert(key, Row { window: 0..storage.len(), storage, dtype, device });
    }

    let views = input.pickle()?;
    let views = views.parse()?;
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

fn read_tensors(input: &mut Scanner<'_>, storages: &HashMap<i64, Row>) -> Result<HashMap<i64, Stored>> {
    let malformed = || Error::damaged("its table of tensors is malformed");
    let mut tensors = HashMap::new();
    for _ in 0..input.pickle()?.parse()?.root.size().ok_or_else(malformed)? {
        let row = input.pickle()?;
        let row = row.parse()?;
        let Some(&[Value::Int(key), Value::Int(storage), _class]) = row.sequence(row.root) else {
            return Err(malformed());
        };
        let Row { storage, window, dtype, device } = storages.get(&storage).ok_or_else(malformed)?.clone();
        let rank = input.size(4)?;
        let _padding = input.size(4)?;
        let mut sizes = || (0..rank).map(|_| input.size(8)).collect::<Result<Vec<_>>>();
        let shape = sizes()?;
        let strides = sizes()?;
        let tensor = Stored::new(Layout::strided(dtype, &shape, &strides)?, storage, window, input.size(8)?)?;
        tensors.insert(key, tensor.saved_from(&device));
    }
    Ok(tensors)
}
