//! Products of many pairs of matrices.

use super::{MatMul, PACKED_DEPTH};
use crate::Cpu;
use crate::panels::{Matrix, Panels};
use crate::parts::PANEL;
use crate::product::Addend;
use crate::shared::Shared;

/// A right side of up to so many values is packed whole, by the task that multiplies its pair.
const SMALL: usize = 2 * PACKED_DEPTH * PANEL;

/// Overwrites each matrix of `y` with the product of that of `a` and that of `b`. `size` has the rows of `a`, its
/// columns, and the columns of `b`.
pub fn matmul(cpu: &Cpu, size: [usize; 3], a: &[f32], b: &[f32], y: &mut [f32]) {
    let [rows, depth, columns] = size;
    assert!(!size.contains(&0), "an empty matrix in products of {size:?}");
    let lens = [rows.strict_mul(depth), depth.strict_mul(columns), rows.strict_mul(columns)];
    let pairs = a.len() / lens[0];
    assert_eq!(
        [a.len(), b.len(), y.len()],
        lens.map(|len| len.strict_mul(pairs)),
        "not products of {size:?}"
    );
    let left = |pair: usize| Matrix::Rows(&a[pair * lens[0]..], depth);
    let right = |pair: usize| Matrix::Rows(&b[pair * lens[1]..], columns);
    if pairs < 2 || lens[1] > SMALL {
        for (pair, y) in y.chunks_mut(lens[2]).enumerate() {
            MatMul::new(size, left(pair), right(pair)).run(cpu, y);
        }
        return;
    }
    let y = Shared::new(y);
    cpu.run(pairs, Panels::len([depth, columns]), |pair, mut scratch| {
        let panels = Panels::new(cpu.isa(), right(pair), [depth, columns], &mut scratch);
        // SAFETY: each task has its own matrix.
        unsafe {
            panels.multiply(cpu.isa(), (left(pair), rows), Addend::None, (&y, pair * lens[2], columns))
        };
    });
}
