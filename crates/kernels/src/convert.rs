//! Between `f32` and bf16, a block at a time.
//!
//! The compiler does not vectorize the rounding, so this names the instructions. Every CPU on which bf16 is faster than
//! `f32` has them; the plain way only serves the twin of AMX's tiles.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use crate::Isa;
use crate::block::{Block, each_block, load, store};
use crate::math::to_bf16;

/// What converts. Inlined into [`Isa::run_converting`], it is known to the compiler and costs no branch.
#[derive(Clone, Copy)]
pub(crate) struct Converter {
    /// Whether the CPU has AVX-512 BF16, which takes denormal numbers for zero.
    #[cfg(target_arch = "x86_64")]
    is_native: bool,
}

impl Isa {
    /// [`Isa::run`] for code that reads or writes bf16.
    #[inline(always)]
    pub(crate) fn run_converting(self, work: impl FnOnce(Converter)) {
        #[cfg(target_arch = "x86_64")]
        if self.converts_natively() {
            // SAFETY: the CPU has all of those instructions.
            return unsafe { run_natively(work) };
        }
        self.run(
            #[inline(always)]
            || {
                work(Converter {
                    #[cfg(target_arch = "x86_64")]
                    is_native: false,
                });
            },
        );
    }

    /// The same for code that is of use only with AVX-512 BF16, and so is compiled for nothing else.
    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub(crate) fn run_with_avx512_bf16(self, work: impl FnOnce(Converter)) {
        #[cfg(target_arch = "x86_64")]
        if self.converts_natively() {
            // SAFETY: the CPU has all of those instructions.
            return unsafe { run_natively(work) };
        }
        panic!("the kernel was made for another instruction set than {}", self.name());
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn converts_natively(self) -> bool {
        self.has_avx512() && is_x86_feature_detected!("avx512bf16")
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512bf16,avx512bw,avx512cd,avx512dq,avx512vl,bmi1,bmi2,fma,lzcnt,popcnt")]
fn run_natively(work: impl FnOnce(Converter)) {
    work(Converter { is_native: true });
}

impl Converter {
    #[inline(always)]
    pub(crate) fn round(self, block: Block) -> Block<u16> {
        #[cfg(target_arch = "x86_64")]
        if self.is_native {
            // SAFETY: the CPU has the instruction, and the result is 16 numbers of 16 bits.
            return unsafe {
                std::mem::transmute::<__m256bh, Block<u16>>(_mm512_cvtneps_pbh(bytemuck::cast(block)))
            };
        }
        plainly(block, to_bf16)
    }

    #[inline(always)]
    pub(crate) fn widen(self, block: Block<u16>) -> Block {
        #[cfg(target_arch = "x86_64")]
        if self.is_native {
            // SAFETY: the CPU has the instructions.
            return bytemuck::cast(unsafe {
                _mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(bytemuck::cast(block)))
            });
        }
        plainly(block, |half| f32::from_bits(u32::from(half) << 16))
    }

    /// Lane `i` holds lane `i` of both, as [`pair`] does.
    #[inline(always)]
    pub(crate) fn interleave(self, even: Block<u16>, odd: Block<u16>) -> Block<u32> {
        #[cfg(target_arch = "x86_64")]
        if self.is_native {
            // SAFETY: the CPU has the instructions.
            return bytemuck::cast(unsafe {
                _mm512_or_si512(_mm512_cvtepu16_epi32(bytemuck::cast(even)), bytemuck::cast(self.widen(odd)))
            });
        }
        let [even, odd]: [Block<u32>; 2] = bytemuck::cast([self.widen(even), self.widen(odd)]);
        std::array::from_fn(|i| even[i] >> 16 | odd[i])
    }

    /// [`Converter::interleave`] of both, rounded.
    #[inline(always)]
    pub(crate) fn round_pairs(self, even: Block, odd: Block) -> Block<u32> {
        #[cfg(target_arch = "x86_64")]
        if self.is_native {
            let order = crate::block::lanes(|i| (i | (even.len() + i) << 16) as u32);
            // SAFETY: the CPU has the instructions, and the first one's result is 32 numbers of 16 bits.
            return bytemuck::cast(unsafe {
                let both = _mm512_cvtne2ps_pbh(bytemuck::cast(odd), bytemuck::cast(even));
                _mm512_permutexvar_epi16(
                    bytemuck::cast(order),
                    std::mem::transmute::<__m512bh, __m512i>(both),
                )
            });
        }
        self.interleave(self.round(even), self.round(odd))
    }

    /// Fills `to` from the start of `from`.
    #[inline(always)]
    pub(crate) fn round_into(self, from: &[f32], to: &mut [u16]) {
        let from = &from[..to.len()];
        each_block(
            to.len(),
            #[inline(always)]
            |at, len| store(to, at, len, self.round(load(from, at, len))),
        );
    }
}

/// Kept out of the loops around it, which mostly run on `f32` where this is compiled in.
#[cold]
#[inline(never)]
fn plainly<T, U>(block: Block<T>, convert: fn(T) -> U) -> Block<U> {
    block.map(convert)
}
