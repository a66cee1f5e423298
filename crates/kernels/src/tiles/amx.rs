//! AMX itself. Stable Rust has neither its intrinsics nor its feature test, so this is assembly.

use std::arch::asm;
use std::arch::x86_64::{__cpuid, __cpuid_count};
use std::marker::PhantomData;
use std::sync::OnceLock;

use super::{Factors, Operands, Row, SIDE, TILE, TILE_ROW, agrees_with_the_twin};
use crate::parts::PANEL;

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
        if !(is_there && is_allowed()) {
            return false;
        }
        // SAFETY: the CPU has the instructions, and Linux allows them.
        let amx = unsafe { Configured::new() };
        [Factors::Bytes, Factors::Bf16].into_iter().all(|factors| {
            agrees_with_the_twin(factors, |operands, sums, step| amx.multiply(factors, operands, sums, step))
        })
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

    pub(super) fn multiply(&self, factors: Factors, operands: Operands<'_>, sums: &mut [f32], step: usize) {
        let Operands { a, a_step, b, groups, columns, accumulate, .. } = operands;
        let tiles = groups.div_ceil(TILE);
        assert!(a_step.strict_mul(SIDE - 1).strict_add(tiles.strict_mul(TILE_ROW)) <= a.len());
        assert!(tiles * TILE <= b.len() && columns <= PANEL);
        assert!(step.strict_mul(SIDE - 1).strict_add(PANEL) <= sums.len());
        let sums = sums.as_mut_ptr();
        // Tiles cannot be operands of `asm!`, so all that a block of sums goes through is one block.
        macro_rules! block {
            ($dot:literal, $column:expr) => {
                // SAFETY: the tiles are set up, and all that it reads and writes was checked.
                unsafe {
                    asm!(
                        "test {accumulate}, {accumulate}",
                        "jz 2f",
                        "tileloadd tmm0, [{top} + {sums_step}]",
                        "tileloadd tmm1, [{top} + {sums_step} + 64]",
                        "tileloadd tmm2, [{bottom} + {sums_step}]",
                        "tileloadd tmm3, [{bottom} + {sums_step} + 64]",
                        "jmp 3f",
                        "2:",
                        "tilezero tmm0",
                        "tilezero tmm1",
                        "tilezero tmm2",
                        "tilezero tmm3",
                        "3:",
                        "test {tiles}, {tiles}",
                        "jz 5f",
                        "4:",
                        "tileloadd tmm4, [{upper} + {a_step}]",
                        "tileloadd tmm6, [{b} + {b_step}]",
                        concat!($dot, " tmm0, tmm4, tmm6"),
                        "tileloadd tmm7, [{b} + {b_step} + 64]",
                        concat!($dot, " tmm1, tmm4, tmm7"),
                        "tileloadd tmm5, [{lower} + {a_step}]",
                        concat!($dot, " tmm2, tmm5, tmm6"),
                        concat!($dot, " tmm3, tmm5, tmm7"),
                        "add {upper}, 64",
                        "add {lower}, 64",
                        "add {b}, {b_tile}",
                        "dec {tiles}",
                        "jnz 4b",
                        "5:",
                        "tilestored [{top} + {sums_step}], tmm0",
                        "tilestored [{top} + {sums_step} + 64], tmm1",
                        "tilestored [{bottom} + {sums_step}], tmm2",
                        "tilestored [{bottom} + {sums_step} + 64], tmm3",
                        upper = inout(reg) a.as_ptr() => _,
                        lower = inout(reg) a[TILE * a_step..].as_ptr() => _,
                        b = inout(reg) b.as_ptr().cast::<f32>().wrapping_add($column) => _,
                        tiles = inout(reg) tiles => _,
                        a_step = in(reg) a_step,
                        b_step = in(reg) size_of::<Row>(),
                        b_tile = const TILE * size_of::<Row>(),
                        accumulate = in(reg) usize::from(accumulate),
                        top = in(reg) sums.add($column),
                        bottom = in(reg) sums.add(TILE * step + $column),
                        sums_step = in(reg) step * size_of::<f32>(),
                        out("tmm0") _, out("tmm1") _, out("tmm2") _, out("tmm3") _,
                        out("tmm4") _, out("tmm5") _, out("tmm6") _, out("tmm7") _,
                        options(nostack),
                    )
                }
            };
        }
        for column in (0..columns).step_by(SIDE) {
            match factors {
                Factors::Bytes => block!("tdpbusd", column),
                Factors::Bf16 => block!("tdpbf16ps", column),
            }
        }
    }
}

impl Drop for Configured {
    fn drop(&mut self) {
        // SAFETY: the CPU has the instruction.
        unsafe { asm!("tilerelease", options(nostack)) };
    }
}
