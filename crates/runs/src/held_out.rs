//! The samples that a run held out, as its record has them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fatwood_datasets::Collection;
use serde::{Deserialize, Serialize};

/// Which items of the training data a run held out: a bit for each, the lowest first, in Base64.
///
/// A resume and `eval` take it from the record. They so need no search for copies, and do not depend on its rules.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct HeldOut(String);

impl HeldOut {
    pub(crate) fn new(held: &[bool]) -> Self {
        let byte = |bits: &[bool]| bits.iter().rfold(0, |byte, &bit| byte << 1 | u8::from(bit));
        Self(STANDARD.encode(held.chunks(8).map(byte).collect::<Vec<_>>()))
    }

    /// For each item of `all`. `None` if it is of other data.
    pub(crate) fn of(&self, all: &Collection) -> Option<Vec<bool>> {
        let items = all.items().count();
        let bytes = STANDARD.decode(&self.0).ok().filter(|bytes| bytes.len() == items.div_ceil(8))?;
        let held: Vec<_> = (0..items).map(|item| bytes[item / 8] >> (item % 8) & 1 == 1).collect();
        held.contains(&false).then_some(held)
    }
}
