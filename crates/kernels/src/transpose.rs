use crate::cpu::CHUNK;
use crate::{Cpu, Isa};

/// Transposes each `rows × columns` matrix of `x` into `y`.
///
/// With channels as rows and pixels as columns this turns N,C,H,W into N,H,W,C; swap the two to go back.
pub fn transpose(cpu: &Cpu, rows: usize, columns: usize, x: &[f32], y: &mut [f32]) {
    let size = rows.strict_mul(columns);
    assert!(
        size > 0 && x.len() == y.len() && x.len().is_multiple_of(size),
        "not whole {rows}x{columns} matrices"
    );
    if rows == 3 {
        return interleave(cpu, columns, x, y);
    }
    cpu.for_chunks(y, CHUNK.next_multiple_of(size), |start, chunk| {
        for (x, y) in x[start..].chunks(size).zip(chunk.chunks_mut(size)) {
            transpose_into(cpu.isa(), x, columns, [rows, columns], y, (0..).step_by(rows));
        }
    });
}

/// Turns pictures of three planes with so many `pixels` into pixels of three colours. Threads share even one picture.
fn interleave(cpu: &Cpu, pixels: usize, x: &[f32], y: &mut [f32]) {
    cpu.for_chunks(
        y.as_chunks_mut::<3>().0,
        CHUNK / 2,
        #[inline(always)]
        |mut at, mut rest| {
            while !rest.is_empty() {
                let first = at % pixels;
                let run;
                (run, rest) = rest.split_at_mut(rest.len().min(pixels - first));
                let picture = &x[3 * (at - first)..];
                let [red, green, blue] =
                    [0, 1, 2].map(|plane| &picture[plane * pixels + first..][..run.len()]);
                for (index, pixel) in run.iter_mut().enumerate() {
                    *pixel = [red[index], green[index], blue[index]];
                }
                at += run.len();
            }
        },
    );
}

/// Copies `from[row * step + column]` to `to[place + row]`, where `places` lists each column's place.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn transpose_into(
    isa: Isa,
    from: &[f32],
    step: usize,
    [rows, columns]: [usize; 2],
    to: &mut [f32],
    places: impl Iterator<Item = usize>,
) {
    #[cfg(target_arch = "x86_64")]
    if isa.has_avx() && rows >= 8 && columns >= 4 {
        // SAFETY: the CPU has AVX.
        return unsafe { avx::transpose_blocks(from, step, [rows, columns], to, places) };
    }
    for (column, place) in places.take(columns).enumerate() {
        for (row, to) in to[place..][..rows].iter_mut().enumerate() {
            *to = from[row * step + column];
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx {
    use std::arch::x86_64::{
        _mm256_loadu2_m128, _mm256_shuffle_ps, _mm256_storeu_ps, _mm256_unpackhi_ps, _mm256_unpacklo_ps,
    };

    /// Columns to finish before going on: a few lines of each row.
    const COLUMNS_AT_ONCE: usize = 64;

    /// [`super::transpose_into`] in blocks of 8 rows and 4 columns. The last blocks overlap their neighbours.
    #[target_feature(enable = "avx")]
    pub(super) fn transpose_blocks(
        from: &[f32],
        step: usize,
        [rows, columns]: [usize; 2],
        to: &mut [f32],
        mut places: impl Iterator<Item = usize>,
    ) {
        assert!(rows >= 8 && columns >= 4 && (rows - 1).strict_mul(step).strict_add(columns) <= from.len());
        let mut table = [0; COLUMNS_AT_ONCE];
        for part in crate::parts::even_parts(columns, COLUMNS_AT_ONCE) {
            let table = &mut table[..part.len()];
            table.fill_with(|| {
                places
                    .next()
                    .filter(|place| place.strict_add(rows) <= to.len())
                    .expect("a place for each column")
            });
            for row in (0..rows).step_by(8).map(|row| row.min(rows - 8)) {
                for column in (0..table.len()).step_by(4).map(|column| column.min(table.len() - 4)) {
                    let block = from.as_ptr().wrapping_add(row * step + part.start + column);
                    let places = &table[column..column + 4];
                    // SAFETY: `block` spans 8 rows of 4 values. Rows `i` and `i + 4` share a register.
                    let load = |i: usize| unsafe {
                        _mm256_loadu2_m128(block.add((i + 4) * step), block.add(i * step))
                    };
                    let a = load(0);
                    let b = load(1);
                    let c = load(2);
                    let d = load(3);
                    let ab_low = _mm256_unpacklo_ps(a, b);
                    let ab_high = _mm256_unpackhi_ps(a, b);
                    let cd_low = _mm256_unpacklo_ps(c, d);
                    let cd_high = _mm256_unpackhi_ps(c, d);
                    let turned = [
                        _mm256_shuffle_ps::<0x44>(ab_low, cd_low),
                        _mm256_shuffle_ps::<0xEE>(ab_low, cd_low),
                        _mm256_shuffle_ps::<0x44>(ab_high, cd_high),
                        _mm256_shuffle_ps::<0xEE>(ab_high, cd_high),
                    ];
                    for i in 0..4 {
                        // SAFETY: each place was checked to have room for all rows.
                        unsafe { _mm256_storeu_ps(to.as_mut_ptr().add(places[i] + row), turned[i]) };
                    }
                }
            }
        }
    }
}
