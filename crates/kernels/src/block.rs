//! Fixed-size groups of channels. A loop over a whole block compiles to straight vector code on every
//! instruction set, where a loop over a short slice would spend its time in the scalar remainder.

/// Floats in a block: one cache line, and one AVX-512 register.
pub(crate) const BLOCK: usize = 16;

const HALF: usize = BLOCK / 2;

pub(crate) type Block<T = f32> = [T; BLOCK];

/// `len` rounded up to whole blocks.
pub(crate) fn padded(len: usize) -> usize {
    len.next_multiple_of(BLOCK)
}

/// Calls `visit(start, len)` for each block of `0..count`; `len` is a constant in all calls but the last, and in
/// that too if it is half a block, as it is for many mobile networks' channels.
#[inline(always)]
pub(crate) fn each_block(count: usize, mut visit: impl FnMut(usize, usize)) {
    for block in 0..count / BLOCK {
        visit(block * BLOCK, BLOCK);
    }
    match count % BLOCK {
        0 => {}
        HALF => visit(count - HALF, HALF),
        rest => visit(count - rest, rest),
    }
}

/// `len` values from `start`, followed by zeros.
#[inline(always)]
pub(crate) fn load<T: Copy + Default>(values: &[T], start: usize, len: usize) -> Block<T> {
    let mut block = [T::default(); BLOCK];
    block[..len].copy_from_slice(&values[start..start + len]);
    block
}

/// [`load`] for several slices.
#[inline(always)]
pub(crate) fn load_each<const N: usize>(rows: [&[f32]; N], start: usize, len: usize) -> [Block; N] {
    let mut blocks = [[0.0; BLOCK]; N];
    for (block, row) in blocks.iter_mut().zip(rows) {
        *block = load(row, start, len);
    }
    blocks
}

/// Writes the first `len` values of `block` from `start` on.
#[inline(always)]
pub(crate) fn store<T: Copy>(values: &mut [T], start: usize, len: usize, block: Block<T>) {
    values[start..start + len].copy_from_slice(&block[..len]);
}

/// The block whose lane `i` is `lane(i)`. Unlike `array::from_fn`, this always inlines, and so takes on its
/// caller's instruction set.
#[inline(always)]
pub(crate) fn lanes<T: Copy + Default>(lane: impl Fn(usize) -> T) -> Block<T> {
    let mut block = [T::default(); BLOCK];
    for (i, value) in block.iter_mut().enumerate() {
        *value = lane(i);
    }
    block
}
