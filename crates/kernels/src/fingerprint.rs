use std::sync::atomic::{AtomicU64, Ordering};

use crate::Cpu;
use crate::cpu::CHUNK;

/// A number that changes when any bit of `values` does, short of a coincidence. It costs one read of them, so it is
/// a cheap way to learn that packed weights are still good. It is no defence against someone who wants a collision.
pub fn fingerprint(cpu: &Cpu, values: &[f32]) -> u64 {
    let total = AtomicU64::new(0);
    cpu.run(values.len().div_ceil(CHUNK), 0, |task, _| {
        let start = task * CHUNK;
        let mut sum = 0_u64;
        cpu.isa().run(
            #[inline(always)]
            || {
                for (i, value) in values[start..values.len().min(start + CHUNK)].iter().enumerate() {
                    let z = (((start + i) as u64) << 32 | u64::from(value.to_bits()))
                        .wrapping_mul(0x9E37_79B9_7F4A_7C15);
                    sum = sum.wrapping_add(z ^ (z >> 29));
                }
            },
        );
        total.fetch_add(sum, Ordering::Relaxed);
    });
    total.into_inner()
}
