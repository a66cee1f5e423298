//! From a detector's outputs to boxes. Each kind of head is one [`Decoding`].

use fatwood_images::{Bounds, Placement};
use ndarray::{ArrayView1, ArrayView2, s};
use serde::{Deserialize, Serialize};

use super::cells::cells;
use crate::Problem;

/// What a network gives for a picture, where C is the number of classes. Boxes are in pixels of its input unless they
/// are shares of its width and height.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Decoding {
    /// Two outputs with a row for each query: C logits and one for "no object"; and a centre and a size, as shares.
    Detr,
    /// A column for each cell: a centre, a size and C probabilities. YOLOv8 and YOLO11.
    Columns,
    /// The same, and then masks or key points.
    ColumnsAndMore,
    /// A row for each anchor: a centre, a size, the probability of an object, and C of its class. YOLOv5's own exports.
    Anchors,
    /// A row for each box, with no doubles among them: its edges, its probability, its class, and perhaps more.
    Finished,
    /// A row for each query: a centre and a size as shares, then C probabilities, or one and its class. RT-DETR.
    Shares,
    /// Three outputs with a row for each [cell](cells): C logits; its reach to each edge; and how central it is.
    Fcos,
}

/// A box in pixels of the picture, which may still be a double of another.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub bounds: Bounds,
    pub class: usize,
    pub prob: f32,
}

impl Decoding {
    /// The probability that the head's own library asks of a box.
    pub(super) fn threshold(self) -> f32 {
        if matches!(self, Self::Detr | Self::Fcos) { 0.5 } else { 0.25 }
    }

    /// The IoU above which that library takes two boxes for one, if the head gives doubles.
    pub(super) fn iou(self) -> Option<f32> {
        match self {
            Self::Columns | Self::ColumnsAndMore => Some(0.7),
            Self::Anchors => Some(0.45),
            Self::Fcos => Some(0.6),
            Self::Detr | Self::Finished | Self::Shares => None,
        }
    }

    /// Whether that library cuts boxes off at the picture's edges.
    pub(super) fn clips(self) -> bool {
        !matches!(self, Self::Detr | Self::Shares)
    }

    /// How many of the network's first outputs it reads.
    pub(super) fn outputs(self) -> usize {
        match self {
            Self::Fcos => 3,
            Self::Detr => 2,
            _ => 1,
        }
    }

    /// The boxes above `threshold` in one picture's `outputs`, or `None` if those do not have the form for so many classes.
    pub(super) fn candidates(
        self,
        outputs: &[ArrayView2<f32>],
        classes: usize,
        placement: &Placement,
        threshold: f32,
    ) -> Option<Vec<Candidate>> {
        if self == Self::Fcos {
            return in_cells(outputs, classes, placement, threshold);
        }
        let first = *outputs.first()?;
        let rows =
            if matches!(self, Self::Columns | Self::ColumnsAndMore) { first.reversed_axes() } else { first };
        let columns = rows.ncols();
        let is_class = |&number: &f32| number.fract() == 0.0 && (0.0..classes as f32).contains(&number);
        let is_labelled = || columns >= 6 && rows.column(5).iter().all(is_class);
        let (places, scoring) = match self {
            Self::Detr if columns == classes + 1 => (*outputs.get(1)?, Scoring::Softmax),
            // With two classes both forms have six columns, but no sigmoid gives only whole numbers.
            Self::Shares if columns == 6 && is_labelled() => (rows, Scoring::Labelled),
            Self::Columns | Self::Shares if columns == 4 + classes => (rows, Scoring::EachClass),
            Self::ColumnsAndMore if columns > 4 + classes => (rows, Scoring::EachClass),
            Self::Anchors if columns == 5 + classes => (rows, Scoring::Objectness),
            Self::Finished if is_labelled() => (rows, Scoring::Labelled),
            _ => return None,
        };
        if places.nrows() != rows.nrows() || places.ncols() < 4 {
            return None;
        }
        let frame = Bounds::whole(placement.frame);
        let candidate = |(row, place): (ArrayView1<f32>, ArrayView1<f32>)| {
            let (class, prob) = Some(scoring.best(row, classes)).filter(|&(_, prob)| prob > threshold)?;
            let numbers: [f32; 4] = std::array::from_fn(|index| place[index]);
            let bounds = match self {
                Self::Finished => numbers.into(),
                Self::Detr | Self::Shares => {
                    Bounds::from_centre(numbers).scaled(frame.width(), frame.height())
                }
                _ => Bounds::from_centre(numbers),
            };
            Some(Candidate { bounds: placement.to_picture(bounds), class, prob })
        };
        Some(rows.outer_iter().zip(places.outer_iter()).filter_map(candidate).collect())
    }
}

/// A cell gives a box for each class that passes, as in torchvision.
fn in_cells(
    outputs: &[ArrayView2<f32>],
    classes: usize,
    placement: &Placement,
    threshold: f32,
) -> Option<Vec<Candidate>> {
    let cells = cells(placement.frame);
    let &[logits, reaches, centredness] = outputs else { return None };
    if [logits.dim(), reaches.dim(), centredness.dim()]
        != [classes, 4, 1].map(|columns| (cells.len(), columns))
    {
        return None;
    }
    let sigmoid = |logit: f32| 1.0 / (1.0 + (-logit).exp());
    let mut found = Vec::new();
    for (row, cell) in cells.into_iter().enumerate() {
        let bounds = placement.to_picture(cell.bounds(reaches.row(row)));
        let weight = sigmoid(centredness[[row, 0]]);
        let probs = logits.row(row).into_iter().map(|&logit| (sigmoid(logit) * weight).sqrt()).enumerate();
        found.extend(probs.filter(|&(_, prob)| prob > threshold).map(|(class, prob)| Candidate {
            bounds,
            class,
            prob,
        }));
    }
    Some(found)
}

/// Where a row has its class.
#[derive(Clone, Copy)]
enum Scoring {
    Softmax,
    EachClass,
    Objectness,
    Labelled,
}

impl Scoring {
    /// The likeliest class, and its probability.
    fn best(self, row: ArrayView1<f32>, classes: usize) -> (usize, f32) {
        match self {
            Self::Softmax => largest(ArrayView1::from(&Problem::SingleLabel.scores(row)[..classes])),
            Self::EachClass => largest(row.slice(s![4..4 + classes])),
            Self::Objectness => {
                let (class, prob) = largest(row.slice(s![5..]));
                (class, prob * row[4])
            }
            Self::Labelled => (row[5] as usize, row[4]),
        }
    }
}

/// The first of the largest, and its place.
pub(super) fn largest(values: ArrayView1<f32>) -> (usize, f32) {
    let later_if_larger = |best: (usize, f32), next: (usize, f32)| if next.1 > best.1 { next } else { best };
    values.iter().copied().enumerate().fold((0, f32::NEG_INFINITY), later_if_larger)
}
