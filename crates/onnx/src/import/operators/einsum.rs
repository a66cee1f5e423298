//! Einstein's sums of one or two operands, as a product of matrices.

use fatwood_graph::ValueId;
use fatwood_graph::ops::{self, Binary};

use super::Made;
use crate::import::builder::Builder;
use crate::import::fault::{Result, require, unsupported};
use crate::import::reader::Reader;

/// A value, with a label for each axis. Those of an ellipsis count its axes from the end, and lie below all letters.
struct Operand {
    value: ValueId,
    labels: Vec<u8>,
}

fn labels(term: &str, dots: usize) -> Vec<u8> {
    let (before, after) = term.split_once("...").unwrap_or((term, ""));
    let dots = if term.contains("...") { dots } else { 0 };
    before.bytes().chain((0..dots as u8).rev()).chain(after.bytes()).collect()
}

impl Operand {
    fn len(&self, b: &Builder, label: u8) -> Option<usize> {
        Some(b.shape(self.value)[self.labels.iter().position(|&own| own == label)?])
    }

    /// With an axis for each group of labels. The axes with other labels are summed.
    fn grouped(&self, b: &mut Builder, groups: &[&[u8]]) -> Made {
        let kept = groups.concat();
        let (mut order, summed): (Vec<_>, Vec<_>) =
            (0..self.labels.len()).partition(|&axis| kept.contains(&self.labels[axis]));
        order.sort_by_key(|&axis| kept.iter().position(|&label| label == self.labels[axis]));
        let length = |group: &&[u8]| group.iter().filter_map(|&label| self.len(b, label)).product();
        let shape: Vec<_> = groups.iter().map(length).collect();
        let sums = b.reduce(Binary::Add, self.value, &summed)?;
        let sorted = b.permute(sums, &[order, summed].concat())?;
        b.reshape(sorted, &shape)
    }

    /// The product with `other`, summed over the shared labels that are not `kept`.
    fn times(&self, b: &mut Builder, other: &Self, kept: &[u8]) -> Result<Self> {
        let choose = |of: &Self, with: &Self, is_shared: bool, is_kept: bool| -> Vec<u8> {
            let fits =
                |label: &u8| with.labels.contains(label) == is_shared && kept.contains(label) == is_kept;
            of.labels.iter().copied().filter(fits).collect()
        };
        let stack = choose(self, other, true, true);
        let depth = choose(self, other, true, false);
        let rows = choose(self, other, false, true);
        let columns = choose(other, self, false, true);
        if stack.iter().chain(&depth).any(|&label| self.len(b, label) != other.len(b, label)) {
            return Err(unsupported("broadcasting"));
        }
        let inputs =
            [self.grouped(b, &[&stack, &rows, &depth])?, other.grouped(b, &[&stack, &depth, &columns])?];
        let product = b.add(ops::MatMul, &inputs)?;
        let labels = [stack, rows, columns].concat();
        let shape: Vec<_> =
            labels.iter().filter_map(|&label| self.len(b, label).or(other.len(b, label))).collect();
        Ok(Self { value: b.reshape(product, &shape)?, labels })
    }
}

pub(super) fn einsum(b: &mut Builder, node: &Reader) -> Made {
    let equation = node.text("equation", "")?.replace(' ', "");
    let (terms, result) =
        equation.split_once("->").map_or((&*equation, None), |(terms, result)| (terms, Some(result)));
    let inputs = node.all_inputs()?;
    let fault = format!("cannot apply `{equation}` to its inputs");
    require(terms.split(',').count() == inputs.len() && equation.len() <= 256, &fault)?;
    let mut operands = Vec::new();
    let mut most_dots = 0;
    for (term, value) in terms.split(',').zip(inputs) {
        let dots = b.rank(value).saturating_sub(labels(term, 0).len());
        let labels = labels(term, dots);
        require(labels.len() == b.rank(value), &fault)?;
        if (0..labels.len()).any(|axis| labels[..axis].contains(&labels[axis])) {
            return Err(unsupported("a diagonal"));
        }
        most_dots = most_dots.max(dots);
        operands.push(Operand { value, labels });
    }

    // Without a result, it has the ellipsis, and then the letters that occur once, sorted.
    let count = |letter: &u8| terms.bytes().filter(|other| other == letter).count();
    let once = (b'A'..=b'z').filter(|letter| count(letter) == 1);
    let kept = result
        .map_or_else(|| [labels("...", most_dots), once.collect()].concat(), |term| labels(term, most_dots));
    let whole = match &operands[..] {
        [first, second] => first.times(b, second, &kept)?,
        [_] => operands.remove(0),
        _ => return Err(unsupported("more than two operands")),
    };
    require(kept.iter().all(|label| whole.labels.contains(label)), &fault)?;
    whole.grouped(b, &kept.chunks(1).collect::<Vec<_>>())
}
