//! What detectors learn by.

mod detr;
mod fcos;
mod overlap;

use fatwood_images::Bounds;
use fatwood_trainer::{Error, Loss, Metric, Targets};
use ndarray::{Array3, ArrayView1, ArrayView2, ArrayView3, ArrayViewD, ArrayViewMutD, Ix3, s};

use super::cells::cells;
use super::decoding::largest;
use crate::architectures::Matching;

/// The IoU from which a box counts as found.
const FOUND: f32 = 0.5;

/// A detector's own loss, for a [`Trainer`](fatwood_trainer::Trainer) of its [network](crate::Detector::network_mut).
///
/// An FCOS has the sum of torchvision's three terms. A DETR has transformers' loss, with the weights of its
/// configuration. Both take the network's one output in training, or all of those in evaluation side by side.
#[derive(Clone, Copy, Debug)]
pub struct BoxLoss {
    /// The height and width of the input.
    pub(super) frame: [usize; 2],
    pub(super) classes: usize,
    /// That of a DETR.
    pub(super) matching: Option<Matching>,
}

/// The share of the true boxes for which a cell or query that the [loss](BoxLoss) holds responsible has the right class,
/// and an IoU of 0.5 or more. A batch with no boxes has 1.
#[derive(Clone, Copy, Debug)]
pub struct BoxRecall(BoxLoss);

/// A true box, in pixels of the input.
#[derive(Clone, Copy)]
struct Truth {
    class: usize,
    bounds: Bounds,
}

/// A row of a picture's predictions, and the place of the true box that it is to give.
#[derive(Clone, Copy)]
struct Pair {
    row: usize,
    truth: usize,
}

impl BoxLoss {
    /// The targets for pictures that have these classes and boxes, in pixels of the network's input.
    ///
    /// A row is a class and four edges. Shorter lists are filled up with rows of the class −1.
    pub fn targets(pictures: &[Vec<(usize, Bounds)>]) -> Array3<f32> {
        let most = pictures.iter().map(Vec::len).max().unwrap_or(0).max(1);
        let mut targets = Array3::from_elem((pictures.len(), most, 5), -1.0);
        for (mut rows, boxes) in targets.outer_iter_mut().zip(pictures) {
            for (mut row, &(class, Bounds { x0, y0, x1, y1 })) in rows.outer_iter_mut().zip(boxes) {
                row.assign(&ArrayView1::from(&[class as f32, x0, y0, x1, y1]));
            }
        }
        targets
    }

    /// A metric that goes with it.
    pub fn recall(self) -> BoxRecall {
        BoxRecall(self)
    }

    fn truths(&self, targets: &Targets<'_>) -> Result<Vec<Vec<Truth>>, Error> {
        let misfit = || Error::other("the targets are not those of `BoxLoss::targets`");
        let Targets::Values(values) = targets else { return Err(misfit()) };
        let values = values.view().into_dimensionality::<Ix3>().ok().filter(|values| values.dim().2 == 5);
        let truth = |row: ArrayView1<f32>| {
            let truth = Truth { class: row[0] as usize, bounds: [row[1], row[2], row[3], row[4]].into() };
            match truth.class < self.classes && truth.bounds.area().is_normal() {
                true => Ok(truth),
                false => Err(Error::other(format!(
                    "the box {row} has no area, or none of the {} classes",
                    self.classes
                ))),
            }
        };
        let picture =
            |rows: ArrayView2<f32>| rows.outer_iter().filter(|row| row[0] >= 0.0).map(truth).collect();
        values.ok_or_else(misfit)?.outer_iter().map(picture).collect()
    }

    fn predictions<'a>(
        &self,
        outputs: ArrayViewD<'a, f32>,
        pictures: usize,
    ) -> Result<ArrayView3<'a, f32>, Error> {
        let fits = |&(count, rows, columns): &(usize, usize, usize)| {
            let has_rows = match self.matching {
                Some(matching) => rows > 0 && rows.is_multiple_of(matching.queries),
                None => rows == cells(self.frame).len(),
            };
            count == pictures && has_rows && columns == self.classes + 5
        };
        let misfit = Error::other(format!(
            "outputs of {:?} are not this detector's for {pictures} pictures",
            outputs.shape()
        ));
        outputs.into_dimensionality::<Ix3>().ok().filter(|outputs| fits(&outputs.dim())).ok_or(misfit)
    }
}

impl Metric for BoxLoss {
    fn measure(&self, outputs: ArrayViewD<'_, f32>, targets: &Targets<'_>) -> Result<f64, Error> {
        let mut unused = ndarray::ArrayD::zeros(outputs.shape());
        self.differentiate(outputs, targets, unused.view_mut())
    }
}

impl Loss for BoxLoss {
    fn differentiate(
        &self,
        outputs: ArrayViewD<'_, f32>,
        targets: &Targets<'_>,
        mut gradient: ArrayViewMutD<'_, f32>,
    ) -> Result<f64, Error> {
        let truths = self.truths(targets)?;
        let predictions = self.predictions(outputs, truths.len())?;
        gradient.fill(0.0);
        let gradient = gradient.into_dimensionality::<Ix3>().ok().filter(|it| it.dim() == predictions.dim());
        let gradient =
            gradient.ok_or_else(|| Error::other("the gradient does not have the outputs' shape"))?;
        if !predictions.iter().all(|value| value.is_finite()) {
            return Ok(f64::NAN);
        }
        Ok(match self.matching {
            Some(matching) => matching.loss(self.frame, predictions, &truths, gradient),
            None => fcos::loss(&cells(self.frame), predictions, &truths, gradient),
        })
    }
}

impl Metric for BoxRecall {
    fn measure(&self, outputs: ArrayViewD<'_, f32>, targets: &Targets<'_>) -> Result<f64, Error> {
        let BoxLoss { frame, classes, matching } = self.0;
        let truths = self.0.truths(targets)?;
        let predictions = self.0.predictions(outputs, truths.len())?;
        let cells = cells(frame);
        let mut found = 0;
        for (rows, truths) in
            predictions.outer_iter().zip(&truths).filter(|(rows, _)| rows.iter().all(|it| it.is_finite()))
        {
            let rows = rows.slice_move(s![matching.map_or(0, |it| -(it.queries as isize)).., ..]);
            let pairs =
                matching.map_or_else(|| fcos::pairs(&cells, truths), |it| it.pairs(frame, rows, truths));
            let mut is_found = vec![false; truths.len()];
            for Pair { row, truth } in pairs {
                let bounds = match matching {
                    Some(_) => detr::bounds(rows.row(row)).scaled(frame[1] as f32, frame[0] as f32),
                    None => cells[row].bounds(rows.slice(s![row, classes..])),
                };
                let (class, _) = largest(rows.slice(s![row, ..classes]));
                is_found[truth] |= class == truths[truth].class && bounds.iou(truths[truth].bounds) >= FOUND;
            }
            found += is_found.into_iter().filter(|&is_found| is_found).count();
        }
        Ok(match truths.iter().map(Vec::len).sum::<usize>() {
            0 => 1.0,
            all => found as f64 / all as f64,
        })
    }
}
