//! Weighted sums along one axis: resizing, strided and mirrored slices, and pooling in its rarer forms.

use crate::Cpu;
use crate::cpu::CHUNK;

/// Overwrites `y`, which is `outer × outputs × inner`, from `x`, which is `outer × len × inner`.
///
/// Output `n` of the middle axis is the sum over `taps[ends[n - 1]..ends[n]]`, each an index and a weight.
pub fn resample(cpu: &Cpu, x: &[f32], inner: usize, taps: &[(u32, f32)], ends: &[usize], y: &mut [f32]) {
    let outer = y.len() / ends.len().strict_mul(inner);
    let fits = y.len() == outer * ends.len() * inner && x.len().is_multiple_of(outer.strict_mul(inner));
    assert!(fits && outer > 0, "not whole matrices with rows of {inner}");
    let matrix = x.len() / outer;
    cpu.for_chunks(
        y,
        CHUNK.next_multiple_of(inner),
        #[inline(always)]
        |start, y| {
            let mut x = &x[start / inner / ends.len() * matrix..];
            let mut output = start / inner % ends.len();
            for y in y.chunks_exact_mut(inner) {
                let first = if output == 0 { 0 } else { ends[output - 1] };
                mix(&x[..matrix], &taps[first..ends[output]], y);
                output += 1;
                if output == ends.len() {
                    output = 0;
                    x = &x[matrix..];
                }
            }
        },
    );
}

#[inline(always)]
fn mix(x: &[f32], taps: &[(u32, f32)], y: &mut [f32]) {
    let Some((&(index, weight), others)) = taps.split_first() else { return y.fill(0.0) };
    let len = y.len();
    for (y, x) in y.iter_mut().zip(&x[index as usize * len..][..len]) {
        *y = weight * x;
    }
    for &(index, weight) in others {
        for (y, x) in y.iter_mut().zip(&x[index as usize * len..][..len]) {
            *y += weight * x;
        }
    }
}
