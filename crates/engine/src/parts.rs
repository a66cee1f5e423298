//! Inference on a large batch, a few samples at a time.
//!
//! A mobile network does little arithmetic on large activations. They stay in cache if a part of the batch goes through
//! all layers before the next starts, and that is worth reading the weights again for each part.

use fatwood_graph::Graph;

/// The floats in an arena that a shared cache of 32 MiB holds beside some weights.
const CACHED: usize = 4 << 20;

/// Into how many equal parts to cut the batch of a `compiled` graph, whose arena has so many floats.
pub(crate) fn count(compiled: &Graph, arena: usize) -> usize {
    let first = compiled.inputs().first().and_then(|port| compiled[port.value].shape.first());
    let batch = first.copied().unwrap_or(1);
    let Some(parts) = (1..=batch).find(|&parts| batch.is_multiple_of(parts) && arena / parts <= CACHED)
    else {
        return 1;
    };
    let computed =
        compiled.nodes().iter().filter(|node| !node.op.is_view()).flat_map(|node| node.outputs.first());
    let activations: f64 = computed.map(|&value| compiled[value].size() as f64).sum();
    let weights: f64 =
        compiled.params().iter().map(|param| param.shape.iter().product::<usize>() as f64).sum();
    if weights * parts as f64 <= activations { parts } else { 1 }
}
