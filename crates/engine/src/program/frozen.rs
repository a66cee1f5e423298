//! Bringing a model's packed weights up to date before a pass.

use std::sync::{RwLockReadGuard, RwLockWriteGuard};
use std::time::Instant;

use fatwood_kernels::Buffer;

use super::{Bindings, Compiled, Program, Session};
use crate::call::{Given, Lookup};
use crate::code::Code;
use crate::error::Error;
use crate::packed::Store;

impl Program {
    /// The model's packed weights, with all that this program reads up to date.
    pub(super) fn packed_weights<'m>(
        &self,
        model: &Bindings<'m>,
        given: Given<'_>,
    ) -> Result<RwLockReadGuard<'m, Store>, Error> {
        let Compiled { main, preparation, frozen, training, .. } = &*self.compiled;
        let store = model.packed.read();
        if frozen.iter().flatten().all(|(key, _)| store.is_current(key, model.version)) {
            return Ok(store);
        }
        drop(store);

        let mut store = model.packed.write();
        let mut prepared = None;
        let mut began = Instant::now();
        for (index, frozen) in frozen.iter().enumerate() {
            let Some((key, recipe)) =
                frozen.as_ref().filter(|(key, _)| !store.is_current(key, model.version))
            else {
                continue;
            };
            let Store { entries, packings } = &mut *store;
            let entry = entries.entry(key.clone()).or_default();
            // Every training step borrows the whole memory, so the version cannot vouch for frozen weights.
            let is_trained = *training || entry.fingerprint.is_some();
            let fingerprint = is_trained.then(|| recipe.fingerprint(model.cpu, model.weights, model.state));
            if entry.version.take().is_none() || fingerprint.is_none() || fingerprint != entry.fingerprint {
                let arena: &Buffer = match &mut prepared {
                    Some(arena) => arena,
                    None => prepared.insert(prepare(preparation, given)?),
                };
                let first = main.graph.inputs().len() - preparation.graph.outputs().len();
                let prepared = |input| preparation.output(arena, input - first);
                main.pack(index, Given { inputs: &Lookup(&prepared), ..given }, &mut [], &mut entry.packed);
                *packings += 1;
            }
            entry.version = Some(model.version);
            entry.fingerprint = fingerprint;
            self.clock.lap(index, &mut began);
        }
        Ok(RwLockWriteGuard::downgrade(store))
    }
}

/// Runs a preparation, and returns the arena that holds its outputs.
fn prepare(code: &Code, given: Given<'_>) -> Result<Buffer, Error> {
    let mut session = Session::new();
    code.reserve(&mut session.arena)?;
    code.schedule.forward.iter().try_for_each(|&index| session.pack_and_run(code, index, given, &mut []))?;
    Ok(session.arena)
}
