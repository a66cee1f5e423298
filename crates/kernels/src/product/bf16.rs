//! A sweep in bf16. One instruction multiplies two steps of depth, so both sides are first rounded and packed in pairs.
//! Each pair then passes through the ordinary sweep as if it were one float.

use std::arch::x86_64::{
    __m256bh, __m512, __m512bh, __m512i, _mm512_cvtne2ps_pbh, _mm512_cvtneps_pbh, _mm512_dpbf16_ps,
    _mm512_loadu_ps, _mm512_maskz_loadu_ps, _mm512_permutexvar_epi16, _mm512_set1_ps, _mm512_setzero_ps,
};
use std::mem::{MaybeUninit, transmute};

use pulp::x86::V4;

use super::sweep::Sweep;
use super::{Repeat, SWEEP_DEPTH, SWEEP_ROWS};
use crate::block::{BLOCK, padded};
use crate::parts::PANEL;
use crate::simd::Lanes;

const PAIRS: usize = SWEEP_DEPTH / 2;
/// From one row of packed `A` to the next: an odd number of cache lines, with room for a last register to overhang.
const ROW_STEP: usize = PAIRS + BLOCK;
const PAIR_STEP: usize = SWEEP_ROWS + 2 * BLOCK;

/// `0, step, 2 * step, …`
const fn multiples(step: usize) -> [usize; SWEEP_DEPTH] {
    let mut table = [0; SWEEP_DEPTH];
    let mut i = 0;
    while i < SWEEP_DEPTH {
        table[i] = i * step;
        i += 1;
    }
    table
}

/// Up to a register of neighbouring values.
#[derive(Clone, Copy, Default)]
struct Piece {
    offset: usize,
    /// The first one's place in its table.
    index: u16,
    mask: u16,
}

/// Cuts a table of offsets into pieces.
fn pieces<'a>(offsets: &[usize], list: &'a mut [Piece; SWEEP_DEPTH]) -> &'a [Piece] {
    let mut index = 0;
    let mut count = 0;
    while let Some(&offset) = offsets.get(index) {
        let len =
            offsets[index..].iter().zip(offset..offset + BLOCK).take_while(|&(&at, next)| at == next).count();
        list[count] = Piece { offset, index: index as u16, mask: u16::MAX >> (BLOCK - len) };
        (index, count) = (index + len, count + 1);
    }
    &list[..count]
}

/// Lane `i` holds lane `i` of both, rounded.
#[inline]
#[target_feature(enable = "avx512bf16,avx512bw")]
fn pair(even: __m512, odd: __m512) -> __m512i {
    const ORDER: [[u16; 2]; BLOCK] = {
        let mut order = [[0; 2]; BLOCK];
        let mut i = 0;
        while i < BLOCK {
            order[i] = [i as u16, (i + BLOCK) as u16];
            i += 1;
        }
        order
    };
    // SAFETY: both are 64 bytes, of any value.
    let halves = unsafe { transmute::<__m512bh, __m512i>(_mm512_cvtne2ps_pbh(odd, even)) };
    _mm512_permutexvar_epi16(bytemuck::cast(ORDER), halves)
}

/// Does what [`Sweep::run`] does once, with rounded factors.
///
/// # Safety
/// As for [`Sweep::run`], and the CPU must have AVX-512 BF16.
#[target_feature(enable = "avx512bf16,avx512bw,avx512cd,avx512dq,avx512vl,bmi1,bmi2,fma,lzcnt,popcnt")]
pub(super) unsafe fn run(simd: V4, sweep: &Sweep, ahead: &[f32]) {
    let rows = sweep.a_rows;
    let depth = sweep.depth;
    let width = padded(sweep.columns);
    assert!(rows.len() <= SWEEP_ROWS && depth.len() <= SWEEP_DEPTH && width <= PANEL);
    let mut a_room = MaybeUninit::<[__m512; PAIRS * PAIR_STEP / BLOCK]>::uninit();
    let mut b_room = MaybeUninit::<[__m512; PAIRS * PANEL / BLOCK]>::uninit();
    const { assert!(SWEEP_ROWS * ROW_STEP <= PAIRS * PAIR_STEP && SWEEP_ROWS <= SWEEP_DEPTH) };
    let a = a_room.as_mut_ptr().cast::<f32>();
    let b = b_room.as_mut_ptr().cast::<f32>();
    let pairs = depth.len().div_ceil(2);
    let [mut row_list, mut depth_list] = [[Piece::default(); SWEEP_DEPTH]; 2];
    let row_pieces = pieces(rows, &mut row_list);
    let depth_pieces = pieces(depth, &mut depth_list);

    // SAFETY: reads are of what the caller vouches for, and writes stay in the two rooms. A register that overhangs its
    // piece holds zeros there, which the next piece overwrites.
    unsafe {
        for step in (0..depth.len()).step_by(2) {
            for column in (0..width).step_by(BLOCK) {
                let even = sweep.b.add(step * width + column);
                let odd = if step + 1 < depth.len() {
                    _mm512_loadu_ps(even.add(width))
                } else {
                    _mm512_setzero_ps()
                };
                b.add(step / 2 * width + column).cast::<__m512i>().write(pair(_mm512_loadu_ps(even), odd));
            }
        }
        // `A` is packed along whichever of its axes has the longer pieces.
        let tables = if depth_pieces.len() * rows.len() <= row_pieces.len() * depth.len() {
            for (i, &row) in rows.iter().enumerate() {
                let to = a.add(i * ROW_STEP).cast::<u16>();
                for piece in depth_pieces {
                    let values = _mm512_maskz_loadu_ps(piece.mask, sweep.a.add(row + piece.offset));
                    to.add(piece.index.into()).cast::<__m256bh>().write_unaligned(_mm512_cvtneps_pbh(values));
                }
                to.add(depth.len()).write(0);
            }
            const { &[multiples(ROW_STEP), multiples(1)] }
        } else {
            for (i, steps) in depth.chunks(2).enumerate() {
                for piece in row_pieces {
                    let load =
                        |step: &usize| _mm512_maskz_loadu_ps(piece.mask, sweep.a.add(step + piece.offset));
                    let odd = if let [_, odd] = steps { load(odd) } else { _mm512_setzero_ps() };
                    let to = a.add(i * PAIR_STEP + usize::from(piece.index));
                    to.cast::<__m512i>().write_unaligned(pair(load(&steps[0]), odd));
                }
            }
            const { &[multiples(1), multiples(PAIR_STEP)] }
        };
        Sweep { a, a_rows: &tables[0][..rows.len()], depth: &tables[1][..pairs], b, ..*sweep }.run(
            simd,
            Repeat::ONCE,
            ahead,
            #[inline(always)]
            |sum, a, b| {
                let [a, b] =
                    transmute::<[__m512; 2], [__m512bh; 2]>([_mm512_set1_ps(a), bytemuck::cast(b.values)]);
                Lanes::new(simd, bytemuck::cast(_mm512_dpbf16_ps(bytemuck::cast(sum.values), a, b)))
            },
        );
    }
}
