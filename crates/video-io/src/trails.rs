//! Point tracks as dots, with lines that fade behind them.

use fatwood_images::{distinct_colour, draw_dot};
use ndarray::{ArrayView3, ArrayViewMut3};

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Marks {
    pub(crate) radius: Option<f32>,
    /// In frames.
    pub(crate) trail: usize,
}

impl Marks {
    pub(crate) fn check(self) -> Result<()> {
        match self.radius.filter(|radius| !radius.is_finite() || *radius <= 0.0) {
            Some(radius) => {
                Err(Error::input(format_args!("the radius must be a positive number, not {radius}")))
            }
            None => Ok(()),
        }
    }

    /// Draws frame `now` of T,N,2 or T,N,3 `tracks`.
    pub(crate) fn draw(self, mut frame: ArrayViewMut3<'_, u8>, tracks: ArrayView3<'_, f32>, now: usize) {
        let (height, width, _) = frame.dim();
        let radius = self.radius.unwrap_or((height.min(width) as f32 / 150.0).max(2.0));
        let seen = |time: usize, point: usize| {
            let place = [tracks[[time, point, 0]], tracks[[time, point, 1]]];
            let is_visible = tracks.get([time, point, 2]).is_none_or(|&visibility| visibility > 0.5);
            (is_visible && place.iter().all(|value| value.is_finite())).then_some(place)
        };
        let points = 0..tracks.dim().1;
        for point in points.clone() {
            // A trail ends where the point was last hidden.
            let places = || (now.saturating_sub(self.trail)..=now).rev().map_while(|time| seen(time, point));
            for (age, (later, earlier)) in places().zip(places().skip(1)).enumerate() {
                let opacity = 0.9 * (1.0 - age as f32 / self.trail as f32);
                draw_line(&mut frame, [earlier, later], radius / 3.0, distinct_colour(point), opacity);
            }
        }
        for (point, place) in points.filter_map(|point| Some((point, seen(now, point)?))) {
            draw_dot(&mut frame, place, radius, distinct_colour(point));
        }
    }
}

/// A line with soft edges, which reaches so far to each side.
fn draw_line(
    frame: &mut ArrayViewMut3<'_, u8>,
    ends: [[f32; 2]; 2],
    reach: f32,
    colour: [f32; 3],
    opacity: f32,
) {
    let is_steep = (ends[1][1] - ends[0][1]).abs() > (ends[1][0] - ends[0][0]).abs();
    let mut frame = frame.view_mut();
    let [mut from, mut to] = ends;
    if is_steep {
        frame.swap_axes(0, 1);
        from.reverse();
        to.reverse();
    }
    let (height, width, _) = frame.dim();
    let slope = (to[1] - from[1]) / (to[0] - from[0]);
    let reach = reach * slope.hypot(1.0);
    // The casts saturate. Lines that join share no column, so none is painted twice.
    for column in from[0].min(to[0]).ceil() as usize..(from[0].max(to[0]).ceil() as usize).min(width) {
        let middle = from[1] + slope * (column as f32 - from[0]);
        for row in (middle - reach) as usize..((middle + reach + 2.0) as usize).min(height) {
            let cover = opacity * (reach + 0.5 - (row as f32 - middle).abs()).clamp(0.0, 1.0);
            for (channel, level) in colour.into_iter().enumerate() {
                let sample = &mut frame[[row, column, channel]];
                *sample = (f32::from(*sample) * (1.0 - cover) + level * cover).round() as u8;
            }
        }
    }
}
