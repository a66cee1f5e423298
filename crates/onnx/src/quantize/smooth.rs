//! A transformer's activations have a few channels that are far larger than the rest, and would take up all levels.
//!
//! As in SmoothQuant, each channel of a layer normalization is divided by a factor, and the weights that read it are
//! multiplied by that. The factors leave both sides with the same largest magnitude.

use fatwood_nn::Cpu;
use ndarray::{Array1, ArrayViewD, Axis, Zip};

use super::draft::{Constants, Draft, int, operator};
use super::layers::{Weights, magnitudes, scaled};
use super::trials::Trials;
use crate::error::Error;

/// A channel that is all but dead gets no factor beyond this, or below its inverse.
const MAX_FACTOR: f32 = 1000.0;

/// A layer normalization whose output only linear layers read.
struct Site {
    norm: usize,
    /// Each with the axis of its weight's inputs.
    linears: Vec<(usize, usize)>,
    /// Of each channel of the output, so far.
    largest: Array1<f32>,
}

pub(super) fn move_outliers(
    draft: &mut Draft,
    constants: &mut Constants,
    cpu: &Cpu,
    samples: ArrayViewD<'_, f32>,
) -> Result<(), Error> {
    let mut sites = sites(draft, constants);
    if sites.is_empty() {
        return Ok(());
    }
    let outputs: Vec<_> = sites.iter().map(|site| &draft.graph.node[site.norm].output[0][..]).collect();
    Trials::new(draft, cpu)?.watch(&draft.graph.node, &outputs, samples, |number, numbers| {
        for row in numbers.lanes(Axis(numbers.ndim() - 1)) {
            sites[number].largest.zip_mut_with(&row, |most, number| *most = most.max(number.abs()));
        }
    })?;
    sites.iter().for_each(|site| site.apply(draft, constants));
    draft.prune();
    Ok(())
}

fn sites(draft: &Draft, constants: &Constants) -> Vec<Site> {
    let nodes = &draft.graph.node;
    let readers = draft.readers();
    let site = |norm: usize| {
        let node = &nodes[norm];
        if operator(node) != "LayerNormalization" || int(node, "axis", -1) != -1 {
            return None;
        }
        let width = constants.get(node.input.get(1)?)?.len();
        let is_row =
            |name: &String| name.is_empty() || constants.get(name).is_some_and(|row| row.shape() == [width]);
        let linear = |&reader: &usize| {
            let Weights { weight, axis, .. } = Weights::of(&nodes[reader], constants)?;
            (weight.ndim() == 2 && weight.len_of(Axis(1 - axis)) == width).then_some((reader, 1 - axis))
        };
        let linears = readers.get(node.output.first()?)?.iter().map(linear).collect::<Option<_>>()?;
        node.input[1..].iter().all(is_row).then(|| Site { norm, linears, largest: Array1::zeros(width) })
    };
    (0..nodes.len()).filter_map(site).collect()
}

impl Site {
    fn apply(&self, draft: &mut Draft, constants: &mut Constants) {
        let mut weights = Array1::<f32>::zeros(self.largest.len());
        for &(linear, axis) in &self.linears {
            let own = magnitudes(&constants[&draft.graph.node[linear].input[1]], axis);
            weights.zip_mut_with(&own, |most, &own| *most = most.max(own));
        }
        let factors = Zip::from(&self.largest).and(&weights).map_collect(|activation, weight| {
            let factor = (activation / weight).sqrt();
            if factor.is_normal() { factor.clamp(MAX_FACTOR.recip(), MAX_FACTOR) } else { 1.0 }
        });
        for &(linear, axis) in &self.linears {
            let weight = scaled(&constants[&draft.graph.node[linear].input[1]], axis, &factors);
            draft.replace(linear, 1, weight, constants);
        }
        for input in 1..draft.graph.node[self.norm].input.len() {
            if let Some(row) = constants.get(&draft.graph.node[self.norm].input[input]) {
                draft.replace(self.norm, input, row / &factors, constants);
            }
        }
    }
}
