//! Marks on a picture.

use std::ops::Range;

use ndarray::{ArrayViewMut3, s};

/// A full hue for each `number`, as RGB in 0..=255. Neighbouring numbers get hues that are far apart.
pub fn distinct_colour(number: usize) -> [f32; 3] {
    // Steps of the golden ratio.
    let hue = (number as f64 * 0.618_033_988_75).fract() as f32;
    [0.0, 4.0, 2.0].map(|turn: f32| 255.0 * (((hue * 6.0 + turn) % 6.0 - 3.0).abs() - 1.0).clamp(0.0, 1.0))
}

/// Draws a disc on an H,W,3 `frame`. Its edge is soft, so that motion of less than a pixel shows.
///
/// Whole coordinates are pixels' centres. What lies outside the frame, or at NaN, is left out.
pub fn draw_dot(frame: &mut ArrayViewMut3<'_, u8>, [x, y]: [f32; 2], radius: f32, colour: [f32; 3]) {
    // The casts saturate and take NaN to 0, so a point that is nowhere gets an empty range.
    let near = |centre: f32, len: usize| -> Range<usize> {
        (centre - radius) as usize..((centre + radius + 2.0) as usize).min(len)
    };
    let (height, width, _) = frame.dim();
    for row in near(y, height) {
        for column in near(x, width) {
            let cover = (radius + 0.5 - (column as f32 - x).hypot(row as f32 - y)).clamp(0.0, 1.0);
            for (sample, level) in frame.slice_mut(s![row, column, ..]).iter_mut().zip(colour) {
                *sample = (f32::from(*sample) * (1.0 - cover) + level * cover).round() as u8;
            }
        }
    }
}
