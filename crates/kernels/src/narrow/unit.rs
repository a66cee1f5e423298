//! The instructions that multiply bytes.

#[cfg(target_arch = "x86_64")]
use super::vectors;
use crate::Isa;
use crate::tiles::{Factors, Operands, Ready, SIDE, Sums, TILE_ROW, Tiles};

/// One that this CPU has. All give the same, exact sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Tiles(Tiles),
    #[cfg(target_arch = "x86_64")]
    Vnni,
    #[cfg(target_arch = "x86_64")]
    Avx2,
}

/// Some rows of the input's windows, and a panel of weights.
#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    /// In bytes or, if the unit [is wide](Unit::is_wide), in `i16`. There are whole [strips](Unit::strip).
    pub a: &'a [u8],
    /// From one row to the next, in elements. It is the depth in whole tiles, or more.
    pub a_step: usize,
    pub b: [&'a [u8]; 2],
    pub depth: usize,
    /// The sums of further columns may be left as they are.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    pub columns: usize,
}

impl Unit {
    /// The fastest that goes with an instruction set.
    pub(crate) fn of(isa: Isa) -> Self {
        if let Some(tiles) = isa.tiles() {
            return Self::Tiles(tiles);
        }
        #[cfg(target_arch = "x86_64")]
        if isa.has_avx() {
            return if isa.has_avx512() && has_vnni() { Self::Vnni } else { Self::Avx2 };
        }
        Self::Tiles(Tiles::TWIN)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Tiles(Tiles::TWIN) => "plain Rust",
            Self::Tiles(_) => "AMX",
            #[cfg(target_arch = "x86_64")]
            Self::Vnni => "AVX-512 VNNI",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => "AVX2",
        }
    }

    /// The rows that it takes at once.
    pub(super) fn strip(self) -> usize {
        match self {
            Self::Tiles(_) => SIDE,
            #[cfg(target_arch = "x86_64")]
            Self::Vnni => vectors::VNNI_ROWS,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => vectors::AVX2_ROWS,
        }
    }

    /// Whether it wants the input in 16 bits.
    pub(super) fn is_wide(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        if self == Self::Avx2 {
            return true;
        }
        false
    }

    /// What [`Unit::multiply`] needs on this thread.
    pub(super) fn set_up(self) -> Ready {
        match self {
            Self::Tiles(tiles) => tiles.set_up(),
            #[cfg(target_arch = "x86_64")]
            _ => Tiles::TWIN.set_up(),
        }
    }

    /// Overwrites `sums`, which are whole strips.
    pub(super) fn multiply(self, ready: &Ready, block: Block<'_>, sums: &mut [Sums]) {
        let Block { a, a_step, b, depth, .. } = block;
        match self {
            Self::Tiles(_) => {
                for (strip, sums) in sums.as_chunks_mut().0.iter_mut().enumerate() {
                    let a = &a[strip * SIDE * a_step..];
                    ready.multiply(
                        Factors::Bytes,
                        Operands { a, a_step, b, tiles: depth.div_ceil(TILE_ROW) },
                        sums,
                    );
                }
            }
            #[cfg(target_arch = "x86_64")]
            // SAFETY: the CPU has the instructions of any unit that is made.
            Self::Vnni => unsafe { vectors::vnni(a, a_step, b, depth.div_ceil(4), sums) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Self::Avx2 => unsafe {
                vectors::avx2(bytemuck::cast_slice(a), a_step, b, depth.div_ceil(4), block.columns, sums);
            },
        }
    }
}

/// Whether the CPU has AVX-512 VNNI, and that computes what the tiles' twin does.
#[cfg(target_arch = "x86_64")]
fn has_vnni() -> bool {
    use std::sync::OnceLock;

    use crate::tiles::{TILE, noise};

    static USABLE: OnceLock<bool> = OnceLock::new();
    *USABLE.get_or_init(|| {
        let depth = 2 * TILE_ROW;
        let sums = |unit: Unit| {
            let a = noise(SIDE * depth, 1);
            let b = [2, 3].map(|seed| noise(TILE * depth, seed));
            let mut sums = [[-1; SIDE]; SIDE];
            let block = Block { a: &a, a_step: depth, b: [&b[0], &b[1]], depth, columns: SIDE };
            unit.multiply(&unit.set_up(), block, &mut sums);
            sums
        };
        is_x86_feature_detected!("avx512vnni") && sums(Unit::Vnni) == sums(Unit::Tiles(Tiles::TWIN))
    })
}
