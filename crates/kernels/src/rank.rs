//! The places of the largest values.

use std::cmp::Ordering;

use crate::Cpu;
use crate::cpu::CHUNK;
use crate::shared::Shared;

/// Overwrites each row of `y` with the indices of the largest values in that row of `x`, the largest first. Of equal
/// values the first comes first, and a NaN beats any number.
///
/// A row of `x` has `width` values, and at most 2²⁴.
pub fn top_indices(cpu: &Cpu, x: &[f32], width: usize, y: &mut [f32]) {
    assert!((1..=1 << 24).contains(&width) && !x.is_empty(), "cannot rank rows of {width}");
    let rows = x.len() / width;
    let count = y.len() / rows;
    let fits = x.len() == rows * width && y.len() == rows * count && (1..=width).contains(&count);
    assert!(fits, "not whole rows of {width} and {count}");
    let band = CHUNK.div_ceil(width);
    let y = Shared::new(y);
    cpu.run(rows.div_ceil(band), width, |task, scratch| {
        let order: &mut [u32] = bytemuck::cast_slice_mut(scratch);
        for (row, x) in x.chunks(width).enumerate().skip(task * band).take(band) {
            let compare = |a: &u32, b: &u32| descending(x[*a as usize], x[*b as usize]).then(a.cmp(b));
            order.iter_mut().zip(0..).for_each(|(place, index)| *place = index);
            order.select_nth_unstable_by(count - 1, compare);
            order[..count].sort_unstable_by(compare);
            // SAFETY: each task has its own rows.
            let y = unsafe { y.part(row * count, count) };
            y.iter_mut().zip(&*order).for_each(|(y, &index)| *y = index as f32);
        }
    });
}

fn descending(a: f32, b: f32) -> Ordering {
    b.partial_cmp(&a).unwrap_or_else(|| b.is_nan().cmp(&a.is_nan()))
}
