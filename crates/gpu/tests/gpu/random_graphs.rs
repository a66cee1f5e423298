use std::collections::BTreeSet;

use fatwood_graph::ops::Op;

use crate::case::Case;
use crate::generator::random_graph;
use crate::{GPU, OnGpu};

/// `FATWOOD_GRAPHS` asks for more.
const GRAPHS: u64 = 400;

#[test]
fn the_gpu_agrees_with_the_interpreter_forward_and_backward() {
    let graphs = std::env::var("FATWOOD_GRAPHS").map_or(GRAPHS, |count| count.parse().unwrap());
    let mut whole = OnGpu::new(GPU.clone());
    let mut compared = 0;
    let mut kinds = BTreeSet::new();
    for seed in 0..graphs {
        let graph = random_graph(seed);
        if graph.nodes().iter().any(|node| matches!(node.op, Op::Custom(_))) {
            continue;
        }
        let case = Case::new(&graph, seed);
        let Some(want) = case.oracle() else { continue };
        compared += 1;
        // Every other graph has pages that just hold its largest tensor, so that most tensors lie at an edge.
        let mut paged = OnGpu::new(crate::edges::smallest_pages(&graph));
        kinds.extend(case.check(&graph, if seed % 2 == 0 { &mut whole } else { &mut paged }, &want));
    }
    assert!(compared > graphs * 7 / 10, "only {compared} graphs were steady enough to compare");
    for kind in [
        "conv+add+relu",
        "conv input gradient+add",
        "linear+add",
        "batch norm+relu",
        "add+relu",
        "dropout",
        "sum of products",
    ] {
        assert!(kinds.contains(kind), "no graph had `{kind}`, only {kinds:?}");
    }
}
