//! The processor's limit: independent multiply-adds in vector registers, and nothing else.

use std::hint::black_box;

use fatwood::nn::Cpu;
use pulp::{Arch, Simd, WithSimd};

use crate::steps::Turns;

const ROUNDS: usize = 1 << 18;
const SUMS: usize = 12;

/// Returns the number of operations.
struct Burn;

impl WithSimd for Burn {
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        let factor = black_box(simd.splat_f32s(0.5));
        let mut sums = black_box([simd.splat_f32s(1.0); SUMS]);
        for _ in 0..ROUNDS {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f32s(*sum, factor, factor);
            }
        }
        black_box(sums);
        2 * ROUNDS * SUMS * S::F32_LANES
    }
}

/// The same with the dot products of AVX-512.
#[cfg(target_arch = "x86_64")]
mod narrow {
    use std::arch::x86_64::*;

    use super::{ROUNDS, black_box};

    /// These instructions take longer to finish, so more of them must be under way.
    const SUMS: usize = 20;
    const LANES: usize = 16;

    #[target_feature(enable = "avx512f,avx512bf16")]
    pub(super) fn bf16() -> usize {
        let factors = black_box(_mm512_cvtne2ps_pbh(_mm512_set1_ps(0.5), _mm512_set1_ps(0.5)));
        let mut sums = black_box([_mm512_set1_ps(1.0); SUMS]);
        for _ in 0..ROUNDS {
            for sum in &mut sums {
                *sum = _mm512_dpbf16_ps(*sum, factors, factors);
            }
        }
        black_box(sums);
        2 * ROUNDS * SUMS * LANES * 2
    }

    #[target_feature(enable = "avx512f,avx512vnni")]
    pub(super) fn int8() -> usize {
        let factors = black_box(_mm512_set1_epi8(3));
        let mut sums = black_box([_mm512_set1_epi32(1); SUMS]);
        for _ in 0..ROUNDS {
            for sum in &mut sums {
                *sum = _mm512_dpbusd_epi32(*sum, factors, factors);
            }
        }
        black_box(sums);
        2 * ROUNDS * SUMS * LANES * 4
    }
}

/// Burns in the instructions for this type, or in `f32` if there are none.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn burn(cpu: &Cpu, dtype: &str) -> usize {
    match cpu.isa().name() {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the CPU has the instructions.
        "avx512" if dtype == "bf16" && is_x86_feature_detected!("avx512bf16") => unsafe { narrow::bf16() },
        #[cfg(target_arch = "x86_64")]
        // SAFETY: as above.
        "avx512" if dtype == "int8" && is_x86_feature_detected!("avx512vnni") => unsafe { narrow::int8() },
        #[cfg(target_arch = "x86_64")]
        "avx2" => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3).dispatch(Burn),
        _ => Arch::new().dispatch(Burn),
    }
}

/// A worker like those of [`crate::steps`].
pub(crate) fn serve(cpu: &Cpu, dtype: &str) {
    let mut turns = Turns::new();
    let mut done = vec![0; 16 * cpu.threads()];
    loop {
        cpu.for_chunks(&mut done, 1, |_, done| done[0] = burn(cpu, dtype));
        if !turns.more(|| done.iter().sum::<usize>() as f64) {
            return;
        }
    }
}
