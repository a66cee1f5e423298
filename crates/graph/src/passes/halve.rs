use crate::graph::Graph;
use crate::memory::owners;
use crate::value::{DType, ValueId};

/// What a back end's kernel for one node can do with bf16. A value that a node reads twice counts once for each place.
#[derive(Clone, Debug, Default)]
pub struct Halves {
    /// The operands that it rounds to bf16 anyway, as the factors of a product.
    pub factors: Vec<ValueId>,
    /// The other operands and the outputs that may lie in memory as bf16.
    pub others: Vec<ValueId>,
}

/// Stores values as bf16 where all that touch them can. `halves` has an entry for each node, and layouts must be chosen.
///
/// 16 bits start at a product and are handed on from there. Any other value is halved only if products alone read it,
/// which changes no number. So coordinates and indices keep their digits. A sum of bf16 and `f32` is halved too if all
/// its readers take bf16, where PyTorch's autocast would keep it in `f32`.
pub fn halve(graph: &mut Graph, halves: &[Halves]) {
    let owners = owners(graph);
    let mut is_readable = vec![true; owners.len()];
    // `None` for a value that nothing reads.
    let mut is_only_a_factor = vec![None; owners.len()];
    for (node, halves) in graph.nodes.iter().zip(halves).filter(|(node, _)| !node.op.is_view()) {
        for operand in node.operands() {
            let count = |values: &[ValueId]| values.iter().filter(|&&value| value == operand).count();
            let places = node.operands().filter(|&other| other == operand).count();
            is_readable[owners[operand.0].0] &= count(&halves.factors) + count(&halves.others) >= places;
            *is_only_a_factor[owners[operand.0].0].get_or_insert(true) &= count(&halves.factors) >= places;
        }
    }
    graph.outputs.iter().for_each(|port| is_readable[owners[port.value.0].0] = false);

    let Graph { nodes, values, .. } = graph;
    for (node, halves) in nodes.iter().zip(halves) {
        let reads_bf16 = node.operands().any(|operand| values[operand.0].dtype == DType::Bf16);
        let is_rounded = reads_bf16 || !halves.factors.is_empty();
        for output in &node.outputs {
            let is_halved = match node.op.is_view() {
                true => reads_bf16,
                false => {
                    halves.others.contains(output)
                        && is_readable[output.0]
                        && (is_rounded || is_only_a_factor[output.0] == Some(true))
                }
            };
            if is_halved {
                values[output.0].dtype = DType::Bf16;
            }
        }
    }
}
