//! The container since PyTorch 1.6: a zip archive of one folder, with `data.pkl` and a `data/KEY` per storage.

use std::collections::HashMap;
use std::sync::Arc;

use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::{Records, assemble};
use crate::formats::{self, Contents, Format, Role};
use crate::limits::Budget;
use crate::pickle::{Input, Pickle};
use crate::source::Source;
use crate::storage::Storage;
use crate::{Error, Result};

const PICKLE: &[u8] = b"data.pkl";

/// `file_len` is the length on disk, which is less than `source`'s if that was unpacked.
pub(in crate::formats) fn read(source: &Arc<Source>, file_len: usize, role: Role) -> Result<Contents> {
    let mut members = members(source, file_len)?;
    let mut folders =
        members.keys().filter_map(|name| name.strip_suffix(PICKLE)).filter(|folder| is_top(folder));
    let folder = match (folders.next(), folders.next()) {
        (Some(folder), None) => folder.to_vec(),
        (Some(_), Some(_)) => {
            return Err(Error::unsupported("the zip archive holds more than one checkpoint"));
        }
        (None, _) => return read_zipped_file(source, members, file_len, role),
    };
    let path = |name: &[u8]| [&folder, name].concat();
    if members.contains_key(&path(b"constants.pkl")) {
        return Err(Error::unsupported(
            "TorchScript archives are not supported; save the model's `state_dict()`",
        ));
    }

    let mut budget = Budget::pickle(file_len);
    let mut take = |name: &[u8]| match members.remove(&path(name)) {
        Some(member) => budget.spend(member.len()).and_then(|()| member.to_vec()).map(Some),
        None => Ok(None),
    };
    let big_endian = match take(b"byteorder")?.as_deref() {
        None | Some(b"little") => false,
        Some(b"big") => true,
        Some(_) => return Err(Error::damaged("its byte order is neither little-endian nor big-endian")),
    };
    let pickle = take(PICKLE)?.unwrap_or_default();

    let data = path(b"data/");
    let storages = members
        .into_iter()
        .filter_map(|(name, storage)| Some((name.strip_prefix(&data[..])?.to_vec(), Arc::new(storage))));
    let records = Records { storages: storages.collect(), big_endian, ..Records::default() };
    assemble(source, Format::TorchZip, &Pickle::read(&mut Input::new(&pickle))?, &records)
}

/// Whether this is the archive's root or a folder directly in it.
fn is_top(folder: &[u8]) -> bool {
    folder.strip_suffix(b"/").map_or(folder.is_empty(), |name| !name.contains(&b'/'))
}

/// `torch.hub` has long accepted a checkpoint that is the only file in an ordinary zip archive.
fn read_zipped_file(
    source: &Source,
    members: HashMap<Vec<u8>, Storage>,
    file_len: usize,
    role: Role,
) -> Result<Contents> {
    match members.values().next() {
        Some(only) if members.len() == 1 && role != Role::Unzipped => {
            formats::read(&source.unpacked(only.to_vec()?), file_len, Role::Unzipped)
        }
        _ => Err(Error::not_weights("it is a zip archive without the `data.pkl` that `torch.save` writes")),
    }
}

/// Where each file of the archive lies. None is read.
fn members(source: &Arc<Source>, file_len: usize) -> Result<HashMap<Vec<u8>, Storage>> {
    let unreadable =
        |error: ZipError| Error::cut_off(format_args!("its zip archive cannot be read: {error}"));
    let size = |size: u64| usize::try_from(size).unwrap_or(usize::MAX);
    let mut archive = ZipArchive::new(source.reader(0..source.len())).map_err(unreadable)?;
    if archive.has_duplicate_names() {
        return Err(Error::damaged("two files in its zip archive have the same name"));
    }
    let mut budget = Budget::data("its zip archive unpacks to", file_len);
    let mut members = HashMap::with_capacity(archive.len());
    for index in 0..archive.len() {
        let file = archive.by_index_raw(index).map_err(unreadable)?;
        if file.is_dir() {
            continue;
        }
        let name = file.name_raw();
        let len = size(file.size());
        let packed =
            Storage::new(source, file.data_start().map_or(usize::MAX, size), size(file.compressed_size()))?;
        budget.spend(len)?;
        let storage = match file.compression() {
            _ if file.encrypted() => {
                return Err(Error::unsupported("encrypted zip archives are not supported"));
            }
            CompressionMethod::STORE if packed.len() == len => packed,
            CompressionMethod::STORE => {
                return Err(Error::damaged(format_args!("`{}` has two lengths", name.escape_ascii())));
            }
            CompressionMethod::DEFLATE => packed.deflated(len),
            other => {
                return Err(Error::unsupported(format_args!("zip compression by {other} is not supported")));
            }
        };
        // PyTorch writes zero when it is told to skip checksums.
        members.insert(name.to_vec(), storage.with_crc(Some(file.crc32()).filter(|&crc| crc != 0)));
    }
    Ok(members)
}
