//! Frames that are rendered from formulas, so that every point's true place is known.

use fatwood_motion::ndarray::{Array3, Array4};

/// A colour texture that goes on for ever. Each `seed` gives another.
pub(crate) fn texture(seed: u32, [x, y]: [f32; 2], channel: usize) -> f32 {
    let node = |column: f32, row: f32| {
        let key = [column as i32 as u32, row as i32 as u32, seed, channel as u32];
        let mix = |hash: u32, part: u32| {
            (hash ^ part).wrapping_mul(0x9e37_79b1).rotate_left(15).wrapping_mul(0x85eb_ca6b)
        };
        (key.into_iter().fold(7, mix) >> 24) as f32
    };
    let octave = |cell: f32| {
        let column = (x / cell).floor();
        let row = (y / cell).floor();
        let [across, down] =
            [x / cell - column, y / cell - row].map(|share| share * share * (3.0 - 2.0 * share));
        let line = |row: f32| node(column, row) * (1.0 - across) + node(column + 1.0, row) * across;
        line(row) * (1.0 - down) + line(row + 1.0) * down
    };
    0.4 * octave(5.0) + 0.5 * octave(17.0)
}

pub(crate) fn frame([height, width]: [usize; 2], level: impl Fn([f32; 2], usize) -> f32) -> Array3<u8> {
    Array3::from_shape_fn((height, width, 3), |(y, x, channel)| {
        level([x as f32, y as f32], channel).round() as u8
    })
}

pub(crate) fn clip(
    frames: usize,
    [height, width]: [usize; 2],
    level: impl Fn(f32, [f32; 2], usize) -> f32,
) -> Array4<u8> {
    Array4::from_shape_fn((frames, height, width, 3), |(time, y, x, channel)| {
        level(time as f32, [x as f32, y as f32], channel).round() as u8
    })
}

pub(crate) fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}
