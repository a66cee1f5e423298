//! FCOS's loss: a focal loss of every cell's classes and, for cells that are responsible for a box, the generalized IoU
//! and the cross-entropy of their centredness.

use ndarray::{ArrayView3, ArrayViewMut3, s};

use super::overlap::giou_loss;
use super::{Pair, Truth};
use crate::detector::cells::Cell;

/// How much a cell's own class counts in the focal loss. The others count the rest of 1.
const ALPHA: f64 = 0.25;
const EPSILON: f64 = 1e-7;

/// Of several boxes a cell takes the smallest.
pub(super) fn pairs(cells: &[Cell], truths: &[Truth]) -> Vec<Pair> {
    // torchvision compares these in single precision, so areas within 8 pixels of each other may tie.
    let rank = |truth: usize| -(1e8 - truths[truth].bounds.area());
    let pair = |(row, cell): (usize, &Cell)| {
        let own = (0..truths.len()).filter(|&truth| cell.is_responsible_for(truths[truth].bounds));
        Some(Pair { row, truth: own.min_by(|&a, &b| rank(a).total_cmp(&rank(b)))? })
    };
    cells.iter().enumerate().filter_map(pair).collect()
}

/// The sum of the three terms over the batch, divided by the number of responsible cells. `gradient` starts as zeros.
pub(super) fn loss(
    cells: &[Cell],
    predictions: ArrayView3<f32>,
    truths: &[Vec<Truth>],
    mut gradient: ArrayViewMut3<f32>,
) -> f64 {
    let classes = predictions.dim().2 - 5;
    let pairs: Vec<_> = truths.iter().map(|truths| pairs(cells, truths)).collect();
    let scale = 1.0 / pairs.iter().map(Vec::len).sum::<usize>().max(1) as f64;
    let mut sum = 0.0;
    for (picture, (pairs, truths)) in pairs.iter().zip(truths).enumerate() {
        let mut own_classes = vec![None; cells.len()];
        for &Pair { row, truth } in pairs {
            let Truth { class, bounds } = truths[truth];
            own_classes[row] = Some(class);
            let cell = cells[row];
            let values = predictions.slice(s![picture, row, classes..]);
            let mut slopes = gradient.slice_mut(s![picture, row, classes..]);

            let (overlap, by_edge) = giou_loss(cell.bounds(values), bounds, EPSILON);
            for (edge, outwards) in [-1.0, -1.0, 1.0, 1.0].into_iter().enumerate() {
                slopes[edge] = (scale * outwards * f64::from(cell.side) * by_edge[edge]) as f32;
            }
            let logit = f64::from(values[4]);
            let centredness = cell.centredness(bounds);
            let log = log_sigmoid(logit);
            slopes[4] = (scale * (log.exp() - centredness)) as f32;
            sum += overlap + (1.0 - centredness) * logit - log;
        }
        for (row, own) in own_classes.into_iter().enumerate() {
            for class in 0..classes {
                let (loss, slope) = focal(predictions[[picture, row, class]].into(), own == Some(class));
                gradient[[picture, row, class]] = (scale * slope) as f32;
                sum += loss;
            }
        }
    }
    scale * sum
}

/// The focal loss with a gamma of 2, and its derivative.
fn focal(logit: f64, is_true: bool) -> (f64, f64) {
    let (sign, weight) = if is_true { (1.0, ALPHA) } else { (-1.0, 1.0 - ALPHA) };
    let log = log_sigmoid(sign * logit);
    let wrong = -log.exp_m1();
    let damped = weight * wrong * wrong;
    (-damped * log, sign * damped * (2.0 * (1.0 - wrong) * log - wrong))
}

fn log_sigmoid(logit: f64) -> f64 {
    logit.min(0.0) - (-logit.abs()).exp().ln_1p()
}
