//! AMX itself. Stable Rust has neither its intrinsics nor its feature test, so this is assembly.

use std::arch::asm;
use std::arch::x86_64::{__cpuid, __cpuid_count};
use std::marker::PhantomData;
use std::sync::OnceLock;

use super::{Factors, Operands, SIDE, Sums, TILE, TILE_ROW, noise, twin};

/// AMX-BF16, AMX-TILE and AMX-INT8, in EDX of CPUID's leaf 7.
const FEATURES: u32 = 1 << 22 | 1 << 24 | 1 << 25;
const SYS_ARCH_PRCTL: i64 = 158;
const ARCH_REQ_XCOMP_PERM: usize = 0x1023;
const XFEATURE_XTILEDATA: usize = 18;

/// What `ldtilecfg` reads.
#[repr(C, align(64))]
struct Configuration {
    palette: u8,
    reserved: [u8; 15],
    bytes_in_a_row: [u16; 16],
    rows: [u8; 16],
}

/// Eight whole tiles. The entries of the other eight must be zero.
static WHOLE: Configuration = Configuration {
    palette: 1,
    reserved: [0; 15],
    bytes_in_a_row: [64, 64, 64, 64, 64, 64, 64, 64, 0, 0, 0, 0, 0, 0, 0, 0],
    rows: [16, 16, 16, 16, 16, 16, 16, 16, 0, 0, 0, 0, 0, 0, 0, 0],
};

pub(super) fn is_usable() -> bool {
    static USABLE: OnceLock<bool> = OnceLock::new();
    *USABLE.get_or_init(|| {
        let is_there = __cpuid(0).eax >= 7 && __cpuid_count(7, 0).edx & FEATURES == FEATURES;
        // SAFETY: the CPU has the instructions, and Linux allows them.
        is_there && is_allowed() && agrees_with_the_twin(&unsafe { Configured::new() })
    })
}

/// Asks Linux to let this process use the tiles. It refuses if a thread's signal stack could not hold them.
fn is_allowed() -> bool {
    let result: i64;
    // SAFETY: this request touches no memory.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") SYS_ARCH_PRCTL => result,
            in("rdi") ARCH_REQ_XCOMP_PERM,
            in("rsi") XFEATURE_XTILEDATA,
            out("rcx") _,
            out("r11") _,
            options(nostack),
        );
    }
    result == 0
}

fn agrees_with_the_twin(amx: &Configured) -> bool {
    const TILES: usize = 3;
    const STEP: usize = (TILES + 1) * TILE_ROW;
    [Factors::Bytes, Factors::Bf16].into_iter().all(|factors| {
        let numbers = |len: usize, seed: u32| match factors {
            Factors::Bytes => noise(len, seed),
            // Sums of small whole numbers are exact in any order.
            Factors::Bf16 => {
                let bf16 = |byte: u8| ((f32::from(byte as i8).to_bits() >> 16) as u16).to_le_bytes();
                noise(len / 2, seed).into_iter().flat_map(bf16).collect()
            }
        };
        let a = numbers(SIDE * STEP, 1);
        let b = [2, 3].map(|seed| numbers(TILES * TILE * TILE_ROW, seed));
        let operands = Operands { a: &a, a_step: STEP, b: [&b[0], &b[1]], tiles: TILES };
        let mut got = [[-1; SIDE]; SIDE];
        let mut wanted = got;
        amx.multiply(factors, operands, &mut got);
        twin::multiply(factors, operands, &mut wanted);
        got == wanted
    })
}

/// This thread's tiles, set up. Dropping it frees the system from saving them at each switch of threads.
pub(super) struct Configured(PhantomData<*const ()>);

impl Configured {
    /// # Safety
    /// The CPU must have AMX, and Linux must have allowed it.
    pub(super) unsafe fn new() -> Self {
        // SAFETY: the caller's promise, and the configuration is valid.
        unsafe { asm!("ldtilecfg [{}]", in(reg) &WHOLE, options(nostack)) };
        Self(PhantomData)
    }

    pub(super) fn multiply(&self, factors: Factors, operands: Operands<'_>, sums: &mut [Sums; SIDE]) {
        let Operands { a, a_step, b, tiles } = operands;
        let depth = tiles.strict_mul(TILE_ROW);
        assert!(tiles > 0 && a_step.strict_mul(SIDE - 1).strict_add(depth) <= a.len());
        assert!(b.iter().all(|b| depth.strict_mul(TILE) <= b.len()));
        // Tiles cannot be operands of `asm!`, so the whole loop is one block.
        macro_rules! block {
            ($dot:literal) => {
                // SAFETY: the tiles are set up, the loop reads what was checked, and it writes all of `sums`.
                unsafe {
                    asm!(
                        "tilezero tmm0",
                        "tilezero tmm1",
                        "tilezero tmm2",
                        "tilezero tmm3",
                        "2:",
                        "tileloadd tmm4, [{upper} + {a_step}]",
                        "tileloadd tmm6, [{left} + {b_step}]",
                        concat!($dot, " tmm0, tmm4, tmm6"),
                        "tileloadd tmm7, [{right} + {b_step}]",
                        concat!($dot, " tmm1, tmm4, tmm7"),
                        "tileloadd tmm5, [{lower} + {a_step}]",
                        concat!($dot, " tmm2, tmm5, tmm6"),
                        concat!($dot, " tmm3, tmm5, tmm7"),
                        "add {upper}, 64",
                        "add {lower}, 64",
                        "add {left}, 1024",
                        "add {right}, 1024",
                        "dec {tiles}",
                        "jnz 2b",
                        "tilestored [{sums} + {sums_step}], tmm0",
                        "tilestored [{sums} + {sums_step} + 64], tmm1",
                        "tilestored [{sums} + {sums_step} + 2048], tmm2",
                        "tilestored [{sums} + {sums_step} + 2112], tmm3",
                        upper = inout(reg) a.as_ptr() => _,
                        lower = inout(reg) a[TILE * a_step..].as_ptr() => _,
                        left = inout(reg) b[0].as_ptr() => _,
                        right = inout(reg) b[1].as_ptr() => _,
                        tiles = inout(reg) tiles => _,
                        a_step = in(reg) a_step,
                        b_step = in(reg) TILE_ROW,
                        sums = in(reg) sums.as_mut_ptr(),
                        sums_step = in(reg) size_of::<Sums>(),
                        out("tmm0") _, out("tmm1") _, out("tmm2") _, out("tmm3") _,
                        out("tmm4") _, out("tmm5") _, out("tmm6") _, out("tmm7") _,
                        options(nostack),
                    )
                }
            };
        }
        match factors {
            Factors::Bytes => block!("tdpbusd"),
            Factors::Bf16 => block!("tdpbf16ps"),
        }
    }
}

impl Drop for Configured {
    fn drop(&mut self) {
        // SAFETY: the CPU has the instruction.
        unsafe { asm!("tilerelease", options(nostack)) };
    }
}
