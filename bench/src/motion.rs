use anyhow::Result;
use fatwood::files::npy;
use fatwood::motion::{BoxTracker, Detection, Quality, optical_flow};
use fatwood::ndarray::{Array1, Axis, Ix2, Ix4};

use crate::timing::seconds_per_call;

/// Saves the flow of a `pair` of 2,H,W,C as `out`, and returns the seconds of one call.
pub(crate) fn flow(pair: &str, quality: &str, out: &str) -> Result<f64> {
    let pair = npy::load::<u8>(pair)?.into_dimensionality::<Ix4>()?;
    let quality = match quality {
        "quick" => Quality::Quick,
        "fine" => Quality::Fine,
        _ => Quality::Careful,
    };
    let flow = || optical_flow(&pair.index_axis(Axis(0), 0), &pair.index_axis(Axis(0), 1), quality);
    npy::save(out, &flow()?)?;
    seconds_per_call(3, || Ok(flow()?))
}

/// Saves an id, or 0, for each row of frame, x0, y0, x1, y1, score. The frames rise.
pub(crate) fn ids(boxes: &str, threshold: f32, out: &str) -> Result<()> {
    let boxes = npy::load::<f32>(boxes)?.into_dimensionality::<Ix2>()?;
    let mut tracker = BoxTracker::new().threshold(threshold);
    let mut ids = Vec::new();
    for frame in 0..=boxes.column(0).last().map_or(0, |&last| last as usize) {
        let rows = boxes.outer_iter().filter(|row| row[0] as usize == frame);
        let detections: Vec<_> =
            rows.map(|row| Detection::new([row[1], row[2], row[3], row[4]], row[5])).collect();
        ids.extend(tracker.update(&detections).into_iter().map(|id| id.unwrap_or(0) as i64));
    }
    Ok(npy::save(out, &Array1::from(ids))?)
}
