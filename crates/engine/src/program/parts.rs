//! Inference on a large batch, a few samples at a time.
//!
//! A mobile network does little arithmetic on large activations. They stay in cache if a part of the batch goes through
//! all layers before the next starts, and that is worth reading the weights again for each part. Its steps are also
//! short, so each thread takes whole parts: none then waits for another, or reads what another has written.

use std::sync::{Mutex, PoisonError};

use fatwood_graph::Graph;

use super::{Bindings, Program, Session};
use crate::error::Error;
use crate::packed::Store;

/// The floats in an arena that a shared cache of 32 MiB holds beside some weights.
const CACHED: usize = 4 << 20;
/// An arena of so many floats gains nothing by being cut further.
const SMALL: usize = CACHED / 4;

/// Into how many equal parts to cut the batch of a `compiled` graph, whose arena has so many floats.
pub(super) fn count(compiled: &Graph, arena: usize) -> usize {
    let first = compiled.inputs().first().and_then(|port| compiled[port.value].shape.first());
    let batch = first.copied().unwrap_or(1);
    let computed =
        compiled.nodes().iter().filter(|node| !node.op.is_view()).flat_map(|node| node.outputs.first());
    let activations: f64 = computed.map(|&value| compiled[value].size() as f64).sum();
    let weights: f64 =
        compiled.params().iter().map(|param| param.shape.iter().product::<usize>() as f64).sum();
    let fitting = (1..=batch).filter(|&parts| {
        batch.is_multiple_of(parts) && arena / parts <= CACHED && weights * parts as f64 <= activations
    });
    fitting.clone().find(|parts| arena / parts <= SMALL).or(fitting.max()).unwrap_or(1)
}

impl Program {
    /// The forward pass of each part, whose outputs are joined.
    pub(super) fn run_parts<'a>(
        &self,
        model: &Bindings<'_>,
        store: &Store,
        session: &mut Session,
        inputs: &(dyn Fn(usize) -> &'a [f32] + Sync),
    ) -> Result<(), Error> {
        let code = &self.compiled.main;
        let parts = self.compiled.parts;
        let outputs = code.graph.outputs().len();
        let Session { joined, threads: sessions, seed, .. } = session;
        joined.try_grow(self.joined_start(outputs)).map_err(|_| code.too_large())?;
        let joined = Mutex::new(joined);
        let run = |part: usize, model: &Bindings<'_>, session: &mut Session, at_once: usize| {
            let share = |index: usize| {
                let len = inputs(index).len() / parts;
                &inputs(index)[part * len..][..len]
            };
            self.run_forward(model, store, session, &share, *seed, at_once)?;
            let mut joined = joined.lock().unwrap_or_else(PoisonError::into_inner);
            for index in 0..outputs {
                let output = code.output(&session.arena, index);
                joined[self.joined_start(index) + part * output.len()..][..output.len()]
                    .copy_from_slice(output);
            }
            Ok(())
        };

        // The parts have the same size on any number of threads, and so do the results' bytes.
        let threads = model.cpu.threads();
        let fits = threads > 1 && code.arena_len.saturating_mul(threads) <= 2 * CACHED;
        let apart = if fits { parts - parts % threads } else { 0 };
        sessions.resize_with(threads, Session::new);
        if apart > 0 {
            // Each thread has its memory, whichever of them then gets the parts.
            sessions.iter_mut().try_for_each(|session| code.reserve(&mut session.arena))?;
            let failure = Mutex::new(None);
            model.cpu.side_by_side(apart, sessions, |part, cpu, session| {
                if let Err(error) = run(part, &Bindings { cpu, ..*model }, session, threads) {
                    *failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
                }
            });
            failure.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), Err)?;
        }
        (apart..parts).try_for_each(|part| run(part, model, &mut sessions[0], 1))
    }

    /// Where the output of this number starts, once its parts are joined.
    pub(super) fn joined_start(&self, output: usize) -> usize {
        let graph = self.graph();
        self.compiled.parts
            * graph.outputs()[..output].iter().map(|port| graph[port.value].size()).sum::<usize>()
    }
}
