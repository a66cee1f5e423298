//! DETR's loss: each true box gets the query that suits it best, and all other queries are to say "no object".

use fatwood_images::Bounds;
use ndarray::{Array2, ArrayView1, ArrayView2, ArrayView3, ArrayViewMut3, Axis, s};

use super::overlap::giou_loss;
use super::{Pair, Truth};
use crate::Problem;
use crate::architectures::Matching;

/// Far above the cost of any pair, so that as many boxes as can be get a query.
const UNMATCHED: f32 = 1e6;

/// A query's centre and size, as shares of the input.
fn place(row: ArrayView1<f32>) -> [f32; 4] {
    std::array::from_fn(|index| row[row.len() - 4 + index])
}

/// A query's box, in shares of the input.
pub(super) fn bounds(row: ArrayView1<f32>) -> Bounds {
    Bounds::from_centre(place(row))
}

/// How a query's box differs from a true one.
struct Miss {
    /// Of the centre and the size.
    differences: [f64; 4],
    overlap: f64,
    by_edge: [f64; 4],
}

impl Miss {
    fn new(row: ArrayView1<f32>, truth: Truth, [height, width]: [usize; 2]) -> Self {
        let wanted @ Bounds { x0, y0, x1, y1 } = truth.bounds.scaled(1.0 / width as f32, 1.0 / height as f32);
        let centred = [x0.midpoint(x1), y0.midpoint(y1), wanted.width(), wanted.height()];
        let place = place(row);
        let (overlap, by_edge) = giou_loss(bounds(row), wanted, 0.0);
        Self {
            differences: std::array::from_fn(|index| (place[index] - centred[index]).into()),
            overlap,
            by_edge,
        }
    }

    fn distance(&self) -> f64 {
        self.differences.iter().map(|difference| difference.abs()).sum()
    }
}

/// The logarithm of each class's probability, for each of a picture's queries.
fn log_probabilities(rows: ArrayView2<f32>) -> Array2<f64> {
    let logits = rows.slice(s![.., ..-4]);
    let mut logs = Array2::zeros(logits.dim());
    for (mut logs, logits) in logs.outer_iter_mut().zip(logits.axis_chunks_iter(Axis(0), 1)) {
        logs.assign(&Problem::SingleLabel.log_probabilities(logits).expect("the problem has classes"));
    }
    logs
}

impl Matching {
    /// The pairs of least cost, among one picture's queries.
    pub(super) fn pairs(&self, frame: [usize; 2], rows: ArrayView2<f32>, truths: &[Truth]) -> Vec<Pair> {
        let logs = log_probabilities(rows);
        let cost = |truth: usize, row: usize| {
            let miss = Miss::new(rows.row(row), truths[truth], frame);
            let prob = logs[[row, truths[truth].class]].exp();
            Some(
                (self.bbox_cost * miss.distance() + self.giou_cost * miss.overlap - self.class_cost * prob)
                    as f32,
            )
        };
        let pairs = fatwood_motion::assign(truths.len(), rows.nrows(), UNMATCHED, cost);
        pairs.into_iter().map(|(truth, row)| Pair { row, truth }).collect()
    }

    /// The sum of the losses of all decoder layers that `predictions` has. `gradient` starts as zeros.
    pub(super) fn loss(
        &self,
        frame: [usize; 2],
        predictions: ArrayView3<f32>,
        truths: &[Vec<Truth>],
        mut gradient: ArrayViewMut3<f32>,
    ) -> f64 {
        let layers = predictions.axis_chunks_iter(Axis(1), self.queries);
        let layers = layers.zip(gradient.axis_chunks_iter_mut(Axis(1), self.queries));
        layers.map(|(predictions, gradient)| self.layer_loss(frame, predictions, truths, gradient)).sum()
    }

    fn layer_loss(
        &self,
        frame: [usize; 2],
        predictions: ArrayView3<f32>,
        truths: &[Vec<Truth>],
        mut gradient: ArrayViewMut3<f32>,
    ) -> f64 {
        let no_object = predictions.dim().2 - 5;
        let per_box = 1.0 / truths.iter().map(Vec::len).sum::<usize>().max(1) as f64;
        let matched: usize = truths.iter().map(|truths| truths.len().min(self.queries)).sum();
        let weights = matched as f64 + self.no_object_weight * (truths.len() * self.queries - matched) as f64;

        let mut sum = 0.0;
        for ((rows, mut slopes), truths) in
            predictions.outer_iter().zip(gradient.outer_iter_mut()).zip(truths)
        {
            let mut classes = vec![no_object; self.queries];
            for Pair { row, truth } in self.pairs(frame, rows, truths) {
                classes[row] = truths[truth].class;
                let miss = Miss::new(rows.row(row), truths[truth], frame);
                sum += per_box * (self.bbox_weight * miss.distance() + self.giou_weight * miss.overlap);
                let [left, top, right, bottom] = miss.by_edge;
                let by_place = [left + right, top + bottom, (right - left) / 2.0, (bottom - top) / 2.0];
                for (index, difference) in miss.differences.into_iter().enumerate() {
                    let sign = if difference == 0.0 { 0.0 } else { difference.signum() };
                    let slope = self.bbox_weight * sign + self.giou_weight * by_place[index];
                    slopes[[row, no_object + 1 + index]] = (per_box * slope) as f32;
                }
            }
            for (row, (logs, wanted)) in log_probabilities(rows).outer_iter().zip(classes).enumerate() {
                let weight = if wanted == no_object { self.no_object_weight } else { 1.0 } / weights;
                sum -= weight * logs[wanted];
                for (class, log) in logs.iter().enumerate() {
                    slopes[[row, class]] = (weight * (log.exp() - f64::from(class == wanted))) as f32;
                }
            }
        }
        sum
    }
}
