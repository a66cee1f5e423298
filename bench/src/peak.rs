//! The processor's limit: independent multiply-adds in registers, and nothing else.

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
        let (factor, mut sums) = (black_box(simd.splat_f32s(0.5)), black_box([simd.splat_f32s(1.0); SUMS]));
        for _ in 0..ROUNDS {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f32s(*sum, factor, factor);
            }
        }
        black_box(sums);
        2 * ROUNDS * SUMS * S::F32_LANES
    }
}

/// A worker like those of [`crate::steps`].
pub(crate) fn serve(cpu: &Cpu) {
    let arch = match cpu.isa().name() {
        #[cfg(target_arch = "x86_64")]
        "avx2" => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
        _ => Arch::new(),
    };
    let (mut turns, mut done) = (Turns::new(), vec![0; 16 * cpu.threads()]);
    loop {
        cpu.for_chunks(&mut done, 1, |_, done| done[0] = arch.dispatch(Burn));
        if !turns.more(|| done.iter().sum::<usize>() as f64) {
            return;
        }
    }
}
