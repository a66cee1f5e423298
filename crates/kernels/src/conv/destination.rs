//! Where a convolution's results go.

use pulp::Simd;

use crate::block::lanes;
use crate::product::Addend;
use crate::shared::Shared;
use crate::simd::Lanes;

/// Where a convolution's tasks put their results.
pub(crate) struct Destination<'a> {
    pub y: Shared<'a>,
    pub argmax: Shared<'a, u16>,
    pub addend: Addend<'a>,
}

impl Destination<'_> {
    /// Pools a 2×2 `square` of features, and writes the first `len` channels and their argmax from `at` on.
    ///
    /// # Safety
    /// Nothing else may touch those outputs meanwhile.
    #[inline(always)]
    pub(super) unsafe fn write_pooled<S: Simd>(
        &self,
        simd: S,
        square: [Lanes<S>; 4],
        relu: bool,
        at: usize,
        len: usize,
    ) {
        let mut best = square[0].values;
        let mut winner = simd.splat_u32s(0);
        for position in 1..4 {
            let value = square[position].values;
            let wins = simd
                .or_m32s(simd.greater_than_f32s(value, best), simd.not_m32s(simd.equal_f32s(value, value)));
            best = simd.select_f32s(wins, value, best);
            winner = simd.select_u32s(wins, simd.splat_u32s(position as u32), winner);
        }
        let (best, winner): (_, &[u32]) =
            (Lanes::new(simd, best), bytemuck::cast_slice(std::slice::from_ref(&winner)));
        let winner = lanes(|lane| winner.get(lane).map_or(0, |&winner| winner as u16));
        // SAFETY: `pointer` and `part` check the bounds, and the caller vouches for the rest.
        unsafe {
            if relu { best.relu() } else { best }.write(self.y.pointer(at..at + len), len);
            match self.argmax.part(at, len) {
                whole if len == S::F32_LANES => whole.copy_from_slice(&winner[..S::F32_LANES]),
                part => part.copy_from_slice(&winner[..len]),
            }
        }
    }
}
