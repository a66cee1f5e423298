use crate::graph::Graph;
use crate::node::{Epilogue, Node};
use crate::ops::{Backward, Binary, Op, Quantize, SumOfProducts, Unary, UnaryGradient};
use crate::value::ValueId;

/// Moves additions, max-pooling, activations and roundings into the [`Epilogue`] of the node before them, wherever the back end
/// `accepts` the result. In a backward pass, so does an activation's gradient; a sum takes in the product before it, and an
/// addition an expansion.
///
/// Once the graph has a backward pass, only that is fused: its nodes rely on the forward pass as it is.
pub fn fuse(graph: &mut Graph, accepts: impl Fn(&Graph, &Node) -> bool) {
    let backward = graph.source.backward;
    if !backward {
        pool_before_relu(graph);
    }
    let mut fuser = Fuser {
        uses: graph.uses(),
        learned: graph.learned(),
        producers: vec![None; graph.values.len()],
        nodes: Vec::new(),
    };
    for mut node in std::mem::take(&mut graph.nodes) {
        if node.source.backward == backward {
            let mut candidates = fuser.candidates(graph, &node).into_iter();
            if let Some((absorbed, fused)) = candidates.find(|(_, fused)| accepts(graph, fused)) {
                fuser.nodes[absorbed] = None;
                node = fused;
            }
            if let Some(output) = node.outputs.first() {
                fuser.producers[output.0] = Some(fuser.nodes.len());
            }
        }
        fuser.nodes.push(Some(node));
    }
    graph.nodes = fuser.nodes.into_iter().flatten().collect();
}

struct Fuser {
    uses: Vec<usize>,
    learned: Vec<bool>,
    /// For each value, the index in `nodes` of the node whose first output it is.
    producers: Vec<Option<usize>>,
    /// Those so far. A fused node takes the later one's place, where all its operands are ready.
    nodes: Vec<Option<Node>>,
}

impl Fuser {
    /// The ways to join `node` to an earlier one, each with that one's index, the best first.
    fn candidates(&self, graph: &Graph, node: &Node) -> Vec<(usize, Node)> {
        if node.epilogue != Epilogue::default() {
            return Vec::new();
        }
        match (&node.op, &node.inputs[..]) {
            (&Op::Unary(unary), &[x]) => {
                let needs_input = self.learned[x.0] && !unary.gradient_reads_output();
                let extend = |before: &Node| {
                    let keeps_input = needs_input && !before.undoes_its_activation();
                    let epilogue =
                        Epilogue { keeps_input, activation: Some(unary), ..open_ended(before.epilogue)? };
                    let fits = before.epilogue.activation.is_none()
                        && (!keeps_input || matches!(before.op, Op::Linear(_)));
                    fits.then_some(epilogue)
                };
                let mut joined = self.join(x, node, extend);
                if let Some((_, fused)) = joined.as_mut().filter(|(_, fused)| fused.epilogue.keeps_input) {
                    fused.outputs.push(x);
                }
                joined.into_iter().collect()
            }
            (&Op::Backward(Backward::UnaryGradient(UnaryGradient(function))), &[kept, dy]) => {
                let extend = |before: &Node| {
                    let epilogue = Epilogue { slope: Some((function, kept)), ..open_ended(before.epilogue)? };
                    matches!(before.op, Op::Backward(_)).then_some(epilogue)
                };
                self.join(dy, node, extend).into_iter().collect()
            }
            (&Op::Quantize(Quantize(levels)), &[x]) => {
                let extend = |before: &Node| {
                    let epilogue = Epilogue { result_levels: Some(levels), ..open_ended(before.epilogue)? };
                    matches!(before.op, Op::IntegerProduct(_)).then_some(epilogue)
                };
                self.join(x, node, extend).into_iter().collect()
            }
            (Op::MaxPool(pool), &[x]) => {
                let extend = |before: &Node| {
                    // ReLU and max-pooling commute.
                    let fits = matches!(before.op, Op::Conv(_))
                        && matches!(before.epilogue.activation, None | Some(Unary::Relu))
                        && before.epilogue.addend.is_none()
                        && before.epilogue.pool.is_none();
                    fits.then_some(Epilogue { pool: Some(pool.window), ..before.epilogue })
                };
                self.join(x, node, extend).into_iter().collect()
            }
            (Op::Sum(sum), &[x]) if node.source.backward => {
                let is_product = |before: &Node| {
                    before.op == Binary::Mul.into()
                        && before.epilogue == Epilogue::default()
                        && before.inputs.iter().all(|&factor| graph[factor].shape == graph[x].shape)
                };
                let fuse = |(index, before): (usize, &Node)| {
                    let op = SumOfProducts(sum.clone()).into();
                    (index, Node { op, inputs: before.inputs.clone(), ..node.clone() })
                };
                self.sole_source(x).filter(|(_, before)| is_product(before)).map(fuse).into_iter().collect()
            }
            (Op::Binary(Binary::Add), &[a, b]) if graph[a].shape == graph[b].shape => {
                let add = |x: ValueId, addend: ValueId| {
                    self.join(x, node, |before| match open_ended(before.epilogue)? {
                        epilogue @ Epilogue { addend: None, pool: None, activation: None, .. } => {
                            Some(Epilogue { addend: Some(addend), ..epilogue })
                        }
                        _ => None,
                    })
                };
                let mut candidates: Vec<_> = [add(a, b), add(b, a)].into_iter().flatten().collect();
                // Moving the later node keeps the fewest values waiting.
                candidates.sort_by_key(|&(index, _)| std::cmp::Reverse(index));
                if node.source.backward {
                    candidates.extend([(a, b), (b, a)].into_iter().filter_map(|(whole, expanded)| {
                        let (index, before) = self.sole_source(expanded)?;
                        let broadcast = || Node { inputs: vec![whole, before.inputs[0]], ..node.clone() };
                        matches!(before.op, Op::Expand(_)).then(|| (index, broadcast()))
                    }));
                }
                candidates
            }
            _ => Vec::new(),
        }
    }

    /// The node that computes `x`, with its index, if `x` has one reader.
    fn sole_source(&self, x: ValueId) -> Option<(usize, &Node)> {
        let index = self.producers[x.0].filter(|_| self.uses[x.0] == 1)?;
        Some((index, self.nodes[index].as_ref()?))
    }

    /// The producer of `x` with the outputs of `node`, which alone reads `x`, and the epilogue that `extend` gives.
    fn join(
        &self,
        x: ValueId,
        node: &Node,
        extend: impl Fn(&Node) -> Option<Epilogue>,
    ) -> Option<(usize, Node)> {
        let (index, before) = self.sole_source(x).filter(|(_, before)| takes_epilogue(&before.op))?;
        let others = &before.outputs[1..];
        let mut between = self.nodes[index + 1..].iter().flatten().flat_map(Node::operands);
        if !others.is_empty() && between.any(|operand| others.contains(&operand)) {
            return None;
        }
        let outputs = [&node.outputs[..], others].concat();
        Some((index, Node { epilogue: extend(before)?, outputs, ..before.clone() }))
    }
}

/// The same work with no rounding at its end, so that more can follow. One that comes straight after the product moves
/// to the earlier place. Nothing follows a slope.
fn open_ended(epilogue: Epilogue) -> Option<Epilogue> {
    match epilogue {
        Epilogue { slope: Some(_), .. } => None,
        Epilogue { result_levels: None, .. } => Some(epilogue),
        Epilogue { product_levels: None, addend: None, activation: None, result_levels, .. } => {
            Some(Epilogue { product_levels: result_levels, result_levels: None, ..epilogue })
        }
        _ => None,
    }
}

/// These have no gradient rule that reads their own result, which an epilogue would overwrite.
fn takes_epilogue(op: &Op) -> bool {
    matches!(
        op,
        Op::Conv(_)
            | Op::Linear(_)
            | Op::IntegerProduct(_)
            | Op::BatchNorm(_)
            | Op::RunningNorm(_)
            | Op::Binary(_)
            | Op::Backward(
                Backward::ConvInputGradient(_)
                    | Backward::LayerNormInputGradient(_)
                    | Backward::LinearInputGradient(_)
            )
    )
}

/// Where a gradient flows, swaps a ReLU with the max-pooling after it. The backward pass then needs only the pooled
/// image.
fn pool_before_relu(graph: &mut Graph) {
    let uses = graph.uses();
    let learned = graph.learned();
    let producers = graph.producers();
    for second in 0..graph.nodes.len() {
        let (Op::MaxPool(_), &[between]) = (&graph.nodes[second].op, &graph.nodes[second].inputs[..]) else {
            continue;
        };
        let Some(first) = producers[between.0] else { continue };
        if graph.nodes[first].op != Op::Unary(Unary::Relu) || uses[between.0] != 1 || !learned[between.0] {
            continue;
        }
        graph.nodes.swap(first, second);
        let x = graph.nodes[second].inputs[0];
        let y = graph.nodes[first].outputs[0];
        graph.values[between.0].shape = graph[y].shape.clone();
        graph.nodes[first].inputs[0] = x;
        graph.nodes[first].outputs[0] = between;
        graph.nodes[second].inputs[0] = between;
        graph.nodes[second].outputs[0] = y;
    }
}
