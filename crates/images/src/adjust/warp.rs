//! Affine maps that take the nearest pixel.

/// For the column and then the row that a place takes its pixel from: the factors of its own column and row, and an
/// offset. Whole numbers are the pixels' edges.
pub(super) type Map = [[f64; 3]; 2];

/// Pillow steps through the source in fixed point, and that decides which pixel is the nearest.
const FRACTION_BITS: u32 = 16;

pub(super) fn rotation(size: [usize; 2], degrees: f64) -> Map {
    let (sine, cosine) = degrees.rem_euclid(360.0).to_radians().sin_cos();
    let [y, x] = size.map(|side| side as f64 / 2.0);
    [[cosine, -sine, x - cosine * x + sine * y], [sine, cosine, y - sine * x - cosine * y]]
}

pub(super) fn warp(pixels: &mut [[u8; 3]], [height, width]: [usize; 2], map: Map) {
    let fixed = |value: f64| (value * f64::from(1 << FRACTION_BITS) + 0.5).floor() as i64;
    let map = map.map(|[across, down, offset]| [across, down, offset + across / 2.0 + down / 2.0].map(fixed));
    let source = pixels.to_vec();
    for (row, pixels) in (0_i64..).zip(pixels.chunks_exact_mut(width)) {
        let mut place = map.map(|[_, down, offset]| row.saturating_mul(down).saturating_add(offset));
        for pixel in pixels {
            // A place before the start wraps to one past the end.
            let [x, y] = place.map(|place| (place >> FRACTION_BITS) as usize);
            *pixel = if x < width && y < height { source[y * width + x] } else { [0; 3] };
            place = [0, 1].map(|axis| place[axis].saturating_add(map[axis][0]));
        }
    }
}
