//! A displacement for each pixel.

use pulp::Simd;
use rayon::prelude::*;

use crate::lanes::with_lanes;

const ROWS_PER_TASK: usize = 32;

/// In pixels of its own size.
pub(crate) struct Field {
    pub(super) height: usize,
    pub(super) width: usize,
    pub(super) vectors: Vec<[f32; 2]>,
}

impl Field {
    pub(super) fn zeros(height: usize, width: usize) -> Self {
        Self { height, width, vectors: vec![[0.0; 2]; height * width] }
    }

    /// Interpolated. Outside, the nearest edge goes on.
    #[inline(always)]
    pub(crate) fn at(&self, x: f32, y: f32) -> [f32; 2] {
        let (left, right, across) = neighbours(x, self.width);
        let (top, bottom, down) = neighbours(y, self.height);
        let row =
            |y: usize| mix(self.vectors[y * self.width + left], self.vectors[y * self.width + right], across);
        mix(row(top), row(bottom), down)
    }

    /// The same motion in frames of `size`, which were halved so many times for this field.
    pub(super) fn enlarge(self, halvings: u32, [height, width]: [usize; 2]) -> Vec<[f32; 2]> {
        if halvings == 0 {
            return self.vectors;
        }
        let factor = (1 << halvings) as f32;
        let source = |at: usize, side: usize| neighbours((at as f32 + 0.5) / factor - 0.5, side);
        let columns: Vec<_> = (0..width).map(|x| source(x, self.width)).collect();
        let widen = |y: usize| -> Vec<[f32; 2]> {
            let row = &self.vectors[y * self.width..][..self.width];
            columns.iter().map(|&(left, right, across)| mix(row[left], row[right], across)).collect()
        };
        let mut vectors = vec![[0.0; 2]; height * width];
        vectors.par_chunks_mut(ROWS_PER_TASK * width).enumerate().for_each(|(task, rows)| {
            let first = task * ROWS_PER_TASK;
            let top = source(first, self.height).0;
            let wide: Vec<_> =
                (top..=source(first + rows.len() / width - 1, self.height).1).map(widen).collect();
            for (y, row) in (first..).zip(rows.chunks_exact_mut(width)) {
                let (above, below, down) = source(y, self.height);
                let sides = [above, below].map(|y| wide[y - top].as_flattened());
                with_lanes!(blend(sides, [factor * (1.0 - down), factor * down], row.as_flattened_mut()));
            }
        });
        vectors
    }
}

#[inline(always)]
fn blend(_: impl Simd, [above, below]: [&[f32]; 2], weights: [f32; 2], row: &mut [f32]) {
    for ((value, above), below) in row.iter_mut().zip(above).zip(below) {
        *value = above * weights[0] + below * weights[1];
    }
}

/// The two pixels around a coordinate, and how far it is from the first.
#[inline(always)]
fn neighbours(at: f32, side: usize) -> (usize, usize, f32) {
    let first = (at as i32).clamp(0, side as i32 - 1);
    (first as usize, (first as usize + 1).min(side - 1), (at - first as f32).clamp(0.0, 1.0))
}

#[inline(always)]
fn mix(from: [f32; 2], to: [f32; 2], share: f32) -> [f32; 2] {
    [from[0] + (to[0] - from[0]) * share, from[1] + (to[1] - from[1]) * share]
}
