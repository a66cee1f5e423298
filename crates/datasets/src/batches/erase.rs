//! torchvision's `RandomErasing`, with its default sizes and value.

use rand::{Rng, RngExt};

const AREAS: [f64; 2] = [0.02, 0.33];
/// A rectangle's height over its width.
const RATIOS: [f64; 2] = [0.3, 3.3];
const ATTEMPTS: usize = 10;

/// With some `probability`, zeroes one rectangle in all planes of `size` in `values`, and gives its top, left, height and
/// width.
pub(super) fn erase<T: Copy + Default>(
    values: &mut [T],
    size: [usize; 2],
    probability: f64,
    random: &mut impl Rng,
) -> Option<[usize; 4]> {
    if !random.random_bool(probability) {
        return None;
    }
    let attempt = |_| {
        let area = random.random_range(AREAS[0]..AREAS[1]);
        sides(size, area, random.random_range(RATIOS[0].ln()..RATIOS[1].ln()).exp())
    };
    let sides = (0..ATTEMPTS).find_map(attempt)?;
    let corner = [0, 1].map(|axis| random.random_range(0..=size[axis] - sides[axis]));
    clear(values, size, corner, sides);
    Some([corner[0], corner[1], sides[0], sides[1]])
}

/// Of a rectangle with this share of the area and this ratio, if it fits.
pub(super) fn sides([height, width]: [usize; 2], area: f64, ratio: f64) -> Option<[usize; 2]> {
    let pixels = (height * width) as f64 * area;
    let sides = [pixels * ratio, pixels / ratio].map(|square| square.sqrt().round_ties_even() as usize);
    (sides[0] < height && sides[1] < width).then_some(sides)
}

pub(super) fn clear<T: Copy + Default>(
    values: &mut [T],
    [height, width]: [usize; 2],
    [top, left]: [usize; 2],
    sides: [usize; 2],
) {
    for plane in values.chunks_exact_mut(height * width) {
        let rows = plane.chunks_exact_mut(width).skip(top).take(sides[0]);
        rows.for_each(|row| row[left..left + sides[1]].fill(T::default()));
    }
}
