//! The container before PyTorch 1.6: five pickles in a row, then each storage after its element count.
//!
//! The numbers are little-endian whichever machine wrote them.

use std::collections::HashMap;
use std::sync::Arc;

use super::scanner::Scanner;
use super::{Records, StorageId, assemble, label};
use crate::formats::{Contents, Format};
use crate::pickle::Value;
use crate::source::Source;
use crate::{Error, Result};

const MAGIC: Value<'_> = Value::BigInt(b"\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19");
const VERSION: Value<'_> = Value::Int(1001);

pub(in crate::formats) fn read(source: &Arc<Source>) -> Result<Contents> {
    let mut input = Scanner::new(source, 0, source.len())?;
    if input.pickle()?.parse()?.root != MAGIC {
        return Err(Error::not_weights("it is a Python pickle that `torch.save` did not write"));
    }
    if input.pickle()?.parse()?.root != VERSION {
        return Err(Error::unsupported("this version of PyTorch's legacy format is not supported"));
    }
    let _system = input.pickle()?;
    let saved = input.pickle()?;
    let saved = saved.parse()?;
    let keys = input.pickle()?;
    let keys = keys.parse()?;

    // Only the references to a storage say how wide its elements are, and so where the next one starts.
    let mut ids = HashMap::new();
    for id in saved.nodes.iter().filter_map(|node| StorageId::parse(&saved, node)) {
        let id = id?;
        ids.entry(id.key).or_insert(id);
    }

    let mismatch = || Error::damaged("its storages are not the ones that its pickle describes");
    let mut records = Records::default();
    for &key in keys.sequence(keys.root).ok_or_else(mismatch)? {
        let id = label(key).and_then(|key| ids.get(key)).ok_or_else(mismatch)?;
        let storage = input.storage(id.dtype)?;
        if storage.len() != id.len {
            return Err(mismatch());
        }
        records.storages.insert(id.key.to_vec(), storage);
    }
    assemble(source, Format::TorchLegacy, &saved, &records)
}
