use std::collections::{HashMap, HashSet};

use crate::error::Error;
use crate::graph::Graph;
use crate::layout::Layout;
use crate::node::Node;
use crate::ops::rules::Layouts;
use crate::ops::{Op, Reorder};
use crate::passes::prune;
use crate::value::{Origin, ValueId};

/// Gives each computed value the layout that its node's kernels write, and adds a [`Reorder`] wherever a reader wants
/// another.
///
/// The outputs end up plain, and in memory of their own rather than an input's or a weight's.
pub fn choose_layouts(graph: &mut Graph) -> Result<(), Error> {
    let (backward, forward): (Vec<_>, Vec<_>) =
        std::mem::take(&mut graph.nodes).into_iter().partition(|node| node.source.backward);
    let mut chooser = Chooser::default();
    graph.source.backward = false;
    forward.into_iter().try_for_each(|node| chooser.place(graph, node))?;
    for index in 0..graph.outputs.len() {
        let value = graph.outputs[index].value;
        let value = chooser.in_layout(graph, value, Layout::plain(graph[value].shape.len()))?;
        graph.outputs[index].value =
            if chooser.is_borrowed(graph, value) { graph.add(Reorder, &[value])? } else { value };
    }
    backward.into_iter().try_for_each(|node| chooser.place(graph, node))?;
    // An expansion may have been made again in another layout, and have no reader left.
    prune(graph);
    Ok(())
}

#[derive(Default)]
struct Chooser {
    /// The copies of each value in other layouts.
    copies: HashMap<ValueId, Vec<ValueId>>,
    /// The node behind each value that is an expansion, which can write any layout.
    expansions: HashMap<ValueId, Node>,
    /// The views of values that no node computes.
    borrowed: HashSet<ValueId>,
}

impl Chooser {
    fn place(&mut self, graph: &mut Graph, mut node: Node) -> Result<(), Error> {
        graph.source = node.source.clone();
        let inputs: Vec<_> = node.inputs.iter().map(|&input| &graph[input]).collect();
        let shape = node.outputs.first().map_or(&[][..], |&output| &graph[output].shape);
        let Layouts { inputs: mut wanted, output: layout } = node.op.rules().layouts(&inputs, shape);
        let epilogue = node.epilogue;
        wanted.extend([epilogue.scale, epilogue.bias].into_iter().flatten().map(|_| Layout::plain(1)));
        wanted.extend(epilogue.addend.map(|_| layout.clone()));
        wanted.extend(epilogue.slope.map(|_| layout.clone()));
        for (operand, wanted) in node.operands_mut().zip(wanted) {
            *operand = self.in_layout(graph, *operand, wanted)?;
        }

        for output in &node.outputs {
            let value = &mut graph.values[output.0];
            if value.shape.len() == layout.order().len() {
                value.layout = layout.clone();
            }
        }
        if node.op.is_view() && self.is_borrowed(graph, node.inputs[0]) {
            self.borrowed.insert(node.outputs[0]);
        }
        if let Op::Expand(_) = node.op {
            self.expansions.insert(node.outputs[0], node.clone());
        }
        graph.nodes.push(node);
        Ok(())
    }

    /// `value`, or a copy of it, that lies as `layout` says.
    fn in_layout(&mut self, graph: &mut Graph, value: ValueId, layout: Layout) -> Result<ValueId, Error> {
        let fits = |&other: &ValueId| graph[other].layout.agrees(&layout, &graph[other].shape);
        let copies = self.copies.entry(value).or_default();
        if let Some(found) = [value].into_iter().chain(copies.iter().copied()).find(fits) {
            return Ok(found);
        }
        let copy = match self.expansions.get(&value) {
            Some(expansion) => graph.add(expansion.op.clone(), &expansion.inputs)?,
            None => graph.add(Reorder, &[value])?,
        };
        graph.values[copy.0].layout = layout;
        copies.push(copy);
        Ok(copy)
    }

    fn is_borrowed(&self, graph: &Graph, value: ValueId) -> bool {
        graph[value].origin != Origin::Computed || self.borrowed.contains(&value)
    }
}
