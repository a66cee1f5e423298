//! Every bound on what a file may ask for. `docs/limits.md` states them.

use crate::{Error, Result};

/// The most dimensions in a tensor.
pub(crate) const RANK: usize = 64;
/// The most levels of dicts, lists, tuples and modules inside one another.
pub(crate) const DEPTH: usize = 128;
/// The most bytes in a safetensors header (the format's own limit) or in an index of shards.
pub(crate) const JSON_BYTES: usize = 100_000_000;
/// The most instructions in one pickle. A tensor takes about 35.
pub(crate) const PICKLE_STEPS: usize = 1 << 25;
/// The most bytes in the name of a storage or a device.
pub(crate) const LABEL_BYTES: usize = 255;

const MIB: usize = 1 << 20;

/// An allowance that grows with a file's length, so that a small file cannot ask for a big job.
pub(crate) struct Budget {
    what: &'static str,
    limit: usize,
    spent: usize,
}

impl Budget {
    /// For bytes of tensor data. Compression, tied weights and `expand` all make them outnumber the file's.
    pub(crate) fn data(what: &'static str, file_len: usize) -> Self {
        Self::new(what, 256 * MIB, 64, file_len)
    }

    /// For bytes of pickle, once inflated.
    pub(crate) fn pickle(file_len: usize) -> Self {
        Self::new("its pickle unpacks to", MIB, 32, file_len)
    }

    /// For flattening: a unit for each value visited and each byte kept. A pickle can hold one list many
    /// times over, so its paths can outnumber its bytes exponentially.
    pub(crate) fn flattening(pickle_len: usize) -> Self {
        Self::new("its nested values flatten to", 4 * MIB, 32, pickle_len)
    }

    /// For the numbers and strings beside the tensors: a unit for each byte that they and their names take.
    pub(crate) fn values() -> Self {
        Self::new("its numbers and strings take", 64 * MIB, 0, 0)
    }

    fn new(what: &'static str, base: usize, per_byte: usize, len: usize) -> Self {
        Self { what, limit: len.saturating_mul(per_byte).saturating_add(base), spent: 0 }
    }

    pub(crate) fn spend(&mut self, amount: usize) -> Result<()> {
        self.spent = self.spent.saturating_add(amount);
        if self.spent > self.limit {
            let Self { what, limit, .. } = self;
            return Err(Error::too_large(format_args!(
                "{what} more than {limit} bytes, the limit for a file of this size"
            )));
        }
        Ok(())
    }
}
