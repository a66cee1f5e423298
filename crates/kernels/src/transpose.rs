use crate::cpu::CHUNK;
use crate::{Cpu, Isa};

/// Transposes each `rows × columns` matrix of `x` into `y`.
///
/// With channels as rows and pixels as columns this turns N,C,H,W into N,H,W,C; swap the two to go back.
pub fn transpose(cpu: &Cpu, rows: usize, columns: usize, x: &[f32], y: &mut [f32]) {
    let size = rows * columns;
    assert!(
        size > 0 && x.len() == y.len() && x.len().is_multiple_of(size),
        "not whole {rows}x{columns} matrices"
    );
    cpu.for_chunks(y, CHUNK.next_multiple_of(size), |start, chunk| {
        for (x, y) in x[start..].chunks(size).zip(chunk.chunks_mut(size)) {
            transpose_into(cpu.isa(), x, columns, [rows, columns], y, |column| column * rows);
        }
    });
}

/// Copies `from[row * step + column]` to `to[place(column) + row]`.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn transpose_into(
    isa: Isa,
    from: &[f32],
    step: usize,
    [rows, columns]: [usize; 2],
    to: &mut [f32],
    place: impl Fn(usize) -> usize,
) {
    let (mut done_rows, mut done_columns) = (0, 0);
    #[cfg(target_arch = "x86_64")]
    if isa.has_avx() {
        (done_rows, done_columns) = (rows - rows % 8, columns - columns % 8);
        // SAFETY: the CPU has AVX.
        unsafe { avx::transpose_blocks(from, step, [done_rows, done_columns], to, &place) };
    }
    for column in if done_rows == rows { done_columns } else { 0 }..columns {
        let (first, to) =
            (if column < done_columns { done_rows } else { 0 }, &mut to[place(column)..][..rows]);
        for row in first..rows {
            to[row] = from[row * step + column];
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx {
    use std::arch::x86_64::{
        _mm256_loadu2_m128, _mm256_shuffle_ps, _mm256_storeu_ps, _mm256_unpackhi_ps, _mm256_unpacklo_ps,
    };

    /// Rows to finish before going on, so that few lines are being read at once.
    const ROWS_AT_ONCE: usize = 16;

    /// [`super::transpose_into`] for sizes that are multiples of 8.
    #[target_feature(enable = "avx")]
    pub(super) fn transpose_blocks(
        from: &[f32],
        step: usize,
        [rows, columns]: [usize; 2],
        to: &mut [f32],
        place: impl Fn(usize) -> usize,
    ) {
        for top in (0..rows).step_by(ROWS_AT_ONCE) {
            let height = ROWS_AT_ONCE.min(rows - top);
            for column in (0..columns).step_by(4) {
                let places = [place(column), place(column + 1), place(column + 2), place(column + 3)];
                for row in (top..top + height).step_by(8) {
                    let block = from[row * step + column..][..7 * step + 4].as_ptr();
                    // SAFETY: `block` spans 8 rows of 4 values. Rows `i` and `i + 4` share a register.
                    let load = |i: usize| unsafe {
                        _mm256_loadu2_m128(block.add((i + 4) * step), block.add(i * step))
                    };
                    let (a, b, c, d) = (load(0), load(1), load(2), load(3));
                    let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
                    let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
                    let turned = [
                        _mm256_shuffle_ps::<0x44>(ab_low, cd_low),
                        _mm256_shuffle_ps::<0xEE>(ab_low, cd_low),
                        _mm256_shuffle_ps::<0x44>(ab_high, cd_high),
                        _mm256_shuffle_ps::<0xEE>(ab_high, cd_high),
                    ];
                    for i in 0..4 {
                        let start = places[i] + row;
                        // SAFETY: the slice has 8 values.
                        unsafe { _mm256_storeu_ps(to[start..start + 8].as_mut_ptr(), turned[i]) };
                    }
                }
            }
        }
    }
}
