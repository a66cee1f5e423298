//! Where a model looked: parts of the picture are covered in turn, and what lessens the mistake is lit (Zeiler and
//! Fergus, 2014). It needs only the model's outputs, so it suits any family and any ONNX file.

use fatwood_nn::ndarray::{Array2, Array3, ArrayD, ArrayView1, ArrayViewD, Axis, Slice};
use fatwood_video_io::{Filter, Frame};

use crate::Mistake;
use crate::logits::Logits;

/// The picture is so many cells high and wide.
const CELLS: usize = 7;
/// A cover is so many cells high and wide, and moves by one.
const COVER: usize = 2;
const PLACES: usize = CELLS - COVER + 1;
/// The forward passes of one map: one for each place of the cover, and one without.
const PASSES: usize = PLACES * PLACES + 1;

/// How many mistakes get a map after a job of so many forward `passes`: what adds a fiftieth to it, and at least four.
pub(crate) fn maps_within(passes: usize) -> usize {
    (passes / (50 * PASSES)).max(4)
}

/// How much each cell of `input`, a batch of one picture, speaks for the mistake, from 0 to 1.
pub(super) fn map(input: ArrayViewD<f32>, mistake: &Mistake, logits: &mut Logits) -> Option<Array2<f32>> {
    let outputs = logits.of(covered(input)?.view()).ok()?;
    let evidence = |row: ArrayView1<f32>| {
        let given = if mistake.guesses.contains(&mistake.guess) { row[mistake.guess] } else { 0.0 };
        let true_one = if mistake.labels.contains(&mistake.label) { row[mistake.label] } else { 0.0 };
        given - true_one
    };
    let whole = evidence(outputs.row(PASSES - 1));
    let covers = |cell: usize| cell.saturating_sub(COVER - 1)..=cell.min(PLACES - 1);
    let drops = Array2::from_shape_fn((CELLS, CELLS), |(y, x)| {
        let places = covers(y).flat_map(|top| covers(x).map(move |left| top * PLACES + left));
        let sum: f32 = places.clone().map(|place| whole - evidence(outputs.row(place))).sum();
        (sum / places.count() as f32).max(0.0)
    });
    let largest = drops.fold(0.0, |largest, &drop| drop.max(largest));
    Some(if largest.is_normal() { drops / largest } else { Array2::zeros((CELLS, CELLS)) })
}

/// The picture with the cover, of its mean colour, at each place, and last as it is.
fn covered(input: ArrayViewD<f32>) -> Option<ArrayD<f32>> {
    let &[1, ref channels @ .., height, width] = input.shape() else { return None };
    let planes = input.to_shape((channels.iter().product(), height, width)).ok()?;
    let means: Vec<_> = planes.outer_iter().map(|plane| plane.mean().unwrap_or(0.0)).collect();
    let mut batch = planes.broadcast((PASSES, means.len(), height, width))?.as_standard_layout().into_owned();
    let span = |place: usize, side: usize| {
        Slice::from(place * side / CELLS..((place + COVER) * side).div_ceil(CELLS))
    };
    for (place, mut picture) in batch.outer_iter_mut().take(PASSES - 1).enumerate() {
        picture.slice_axis_inplace(Axis(1), span(place / PLACES, height));
        picture.slice_axis_inplace(Axis(2), span(place % PLACES, width));
        picture.outer_iter_mut().zip(&means).for_each(|(mut plane, &mean)| plane.fill(mean));
    }
    batch.into_shape_with_order([&[PASSES], &input.shape()[1..]].concat()).ok()
}

/// `picture`, dark and grey where the `map` is low, and glowing where it is high.
pub(super) fn paint(picture: Frame, map: &Array2<f32>) -> Option<Frame> {
    const GLOW: [f32; 3] = [255.0, 150.0, 20.0];
    let size = [picture.height(), picture.width()];
    let cells = Array3::from_shape_fn((CELLS, CELLS, 3), |(y, x, _)| (255.0 * map[[y, x]]) as u8);
    let heat = Frame::from_array(cells).ok()?.resize_and_crop(size, Filter::Bicubic, [0, 0], size).ok()?;
    let mut pixels = picture.into_array();
    for (mut pixel, heat) in pixels.rows_mut().into_iter().zip(heat.view().rows()) {
        let heat = f32::from(heat[0]) / 255.0;
        let grey = pixel.iter().map(|&value| f32::from(value)).sum::<f32>() / 3.0;
        for (value, glow) in pixel.iter_mut().zip(GLOW) {
            let lit = 0.55 * f32::from(*value) + 0.45 * glow;
            *value = (heat * lit + (1.0 - heat) * 0.4 * grey) as u8;
        }
    }
    Frame::from_array(pixels).ok()
}
