//! Flow in the two forms that the Middlebury benchmark made usual: its colour wheel and its `.flo` file.

use std::f32::consts::TAU;
use std::io::{self, Write};

use ndarray::{Array3, ArrayRef3};
use rayon::prelude::*;

use crate::{Error, ErrorKind, Result};

/// The wheel's corners, and the steps from each to the next: more where the eye tells more hues apart.
const WHEEL: [([f32; 3], f32); 6] = [
    ([1.0, 0.0, 0.0], 15.0),
    ([1.0, 1.0, 0.0], 6.0),
    ([0.0, 1.0, 0.0], 4.0),
    ([0.0, 1.0, 1.0], 11.0),
    ([0.0, 0.0, 1.0], 13.0),
    ([1.0, 0.0, 1.0], 6.0),
];
const LAST_STEP: f32 = 54.0;

fn check(flow: &ArrayRef3<f32>) -> Result<(usize, usize)> {
    match flow.dim() {
        (height, width, 2) => Ok((height, width)),
        _ => Err(Error::new(
            ErrorKind::Frames,
            format_args!("flow is H,W,2, but the shape is {:?}", flow.shape()),
        )),
    }
}

/// Draws H,W,2 flow as H,W,3 RGB. The hue is the direction: red to the right, yellow down, light blue to the left and
/// violet up. Rest is white, motion of `scale` pixels has its full colour, and faster motion is darker. NaN is black.
///
/// # Errors
/// If `flow` has another shape.
pub fn flow_colours(flow: &ArrayRef3<f32>, scale: f32) -> Result<Array3<u8>> {
    let (height, width) = check(flow)?;
    let flow = flow.as_standard_layout();
    let vectors = flow.as_slice().expect("the layout is standard").as_chunks::<2>().0;
    let colours: Vec<[u8; 3]> = vectors.par_iter().map(|&[dx, dy]| colour(dx / scale, dy / scale)).collect();
    Ok(Array3::from_shape_vec((height, width, 3), colours.into_flattened())
        .expect("a colour for each vector"))
}

fn colour(dx: f32, dy: f32) -> [u8; 3] {
    let turn = dy.atan2(dx) / TAU;
    let mut step = LAST_STEP * if turn < 0.0 { turn + 1.0 } else { turn };
    let mut corner = 0;
    while corner + 1 < WHEEL.len() && step > WHEEL[corner].1 {
        step -= WHEEL[corner].1;
        corner += 1;
    }
    let (from, steps) = WHEEL[corner];
    let to = WHEEL[(corner + 1) % WHEEL.len()].0;
    let speed = (dx * dx + dy * dy).sqrt();
    std::array::from_fn(|channel| {
        let hue = from[channel] + (to[channel] - from[channel]) * step / steps;
        let level = if speed > 1.0 { 0.75 * hue } else { 1.0 - speed * (1.0 - hue) };
        (255.0 * level + 0.5) as u8
    })
}

/// A scale for [`flow_colours`]: the speed that one pixel in 200 exceeds, and at least 1.
pub fn flow_scale(flow: &ArrayRef3<f32>) -> f32 {
    let speeds =
        flow.rows().into_iter().map(|vector| vector.iter().map(|part| part * part).sum::<f32>().sqrt());
    let mut speeds: Vec<f32> = speeds.filter(|speed| speed.is_finite()).chain([1.0]).collect();
    let rank = speeds.len() - 1 - speeds.len() / 200;
    speeds.select_nth_unstable_by(rank, f32::total_cmp).1.max(1.0)
}

/// Writes H,W,2 flow as a `.flo` file.
///
/// # Errors
/// Those of `writer`, and `InvalidInput` if `flow` has another shape.
pub fn write_flo(writer: &mut (impl Write + ?Sized), flow: &ArrayRef3<f32>) -> io::Result<()> {
    let (height, width) = check(flow).map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
    writer.write_all(b"PIEH")?;
    for side in [width, height] {
        writer.write_all(&i32::try_from(side).map_err(io::Error::other)?.to_le_bytes())?;
    }
    flow.outer_iter().try_for_each(|row| {
        writer.write_all(&row.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>())
    })
}
