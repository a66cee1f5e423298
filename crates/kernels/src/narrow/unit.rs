//! The instructions that multiply narrow numbers.

use super::TILE_ROWS;
#[cfg(target_arch = "x86_64")]
use super::vectors;
use crate::Isa;
use crate::ahead::Streams;
use crate::isa::Bf16Unit;
use crate::tiles::{Factors, GROUP, Operands, Ready, SIDE, Tiles};

/// One that this CPU has. All those for bytes give the same, exact sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Tiles(Tiles, Factors),
    /// AVX-512's dot products.
    #[cfg(target_arch = "x86_64")]
    Vectors(Factors),
    /// For bytes.
    #[cfg(target_arch = "x86_64")]
    Avx2,
}

impl Unit {
    /// The fastest for bytes that goes with an instruction set.
    pub(crate) fn for_bytes(isa: Isa) -> Self {
        if let Some(tiles) = isa.tiles() {
            return Self::Tiles(tiles, Factors::Bytes);
        }
        #[cfg(target_arch = "x86_64")]
        if isa.has_avx() {
            return if isa.has_avx512() && has_vnni() { Self::Vectors(Factors::Bytes) } else { Self::Avx2 };
        }
        Self::Tiles(Tiles::TWIN, Factors::Bytes)
    }

    /// The one for bf16, if that was asked for and is faster than `f32`.
    pub(crate) fn for_bf16(isa: Isa) -> Option<Self> {
        match isa.bf16()? {
            Bf16Unit::Tiles(tiles) => Some(Self::Tiles(tiles, Factors::Bf16)),
            #[cfg(target_arch = "x86_64")]
            Bf16Unit::Vectors(_) => Some(Self::Vectors(Factors::Bf16)),
            Bf16Unit::Floats => None,
        }
    }

    /// Of one for bytes.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Tiles(Tiles::TWIN, _) => "plain Rust",
            Self::Tiles(..) => "AMX",
            #[cfg(target_arch = "x86_64")]
            Self::Vectors(_) => "AVX-512 VNNI",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => "AVX2",
        }
    }

    pub(crate) fn has_tiles(self) -> bool {
        matches!(self, Self::Tiles(..))
    }

    /// The rows that it takes are a multiple of this.
    pub(crate) fn strip(self) -> usize {
        match self {
            Self::Tiles(..) => SIDE,
            #[cfg(target_arch = "x86_64")]
            Self::Vectors(_) => 1,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => TILE_ROWS,
        }
    }

    /// The rows whose sums are best finished together.
    pub(super) fn piece(self) -> usize {
        if self.has_tiles() { SIDE } else { 4 * TILE_ROWS }
    }

    /// Whether it reads nothing of `A` but the rows and groups that count.
    pub(super) fn reads_any_rows(self) -> bool {
        self.strip() == 1
    }

    /// Whether it wants the bytes of `A` as `i16`.
    pub(super) fn is_wide(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        if self == Self::Avx2 {
            return true;
        }
        false
    }

    /// The bytes that a group takes in `A`.
    pub(super) fn group_bytes(self) -> usize {
        if self.is_wide() { 2 * GROUP } else { GROUP }
    }

    /// How often [`Unit::multiply`] moves its streams on, for so many rows and groups.
    pub(crate) fn steps(self, rows: usize, groups: usize) -> usize {
        if self.has_tiles() { rows.div_ceil(SIDE) * groups } else { rows.div_ceil(TILE_ROWS) * groups / 2 }
    }

    /// What [`Unit::multiply`] needs on this thread.
    pub(crate) fn set_up(self) -> Ready {
        match self {
            Self::Tiles(tiles, _) => tiles.set_up(),
            #[cfg(target_arch = "x86_64")]
            _ => Tiles::TWIN.set_up(),
        }
    }

    /// Multiplies whole [strips](Unit::strip). Each row of `sums` lies `step` after the one before, and has room for a
    /// whole panel.
    pub(crate) fn multiply(
        self,
        ready: &Ready,
        operands: Operands,
        ahead: &mut Streams,
        sums: &mut [f32],
        step: usize,
    ) {
        match self {
            Self::Tiles(_, factors) => {
                for top in (0..operands.rows).step_by(SIDE) {
                    let strip = Operands { a: &operands.a[top * operands.a_step..], rows: SIDE, ..operands };
                    (0..operands.groups).for_each(|_| ahead.step());
                    ready.multiply(factors, strip, &mut sums[top * step..], step);
                }
            }
            #[cfg(target_arch = "x86_64")]
            // SAFETY: the CPU has the instructions of any unit that is made.
            Self::Vectors(Factors::Bytes) => unsafe { vectors::vnni(operands, ahead, sums, step) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Self::Vectors(Factors::Bf16) => unsafe { vectors::bf16::<GROUP>(operands, ahead, sums, step) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Self::Avx2 => unsafe { vectors::avx2(operands, ahead, sums, step) },
        }
    }

    /// The same for an `A` that lies as `B` does: in a panel, with a row for each group. Only AVX-512 BF16 reads that.
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub(crate) fn multiply_transposed(
        self,
        operands: Operands,
        ahead: &mut Streams,
        sums: &mut [f32],
        step: usize,
    ) {
        #[cfg(target_arch = "x86_64")]
        if self == Self::Vectors(Factors::Bf16) {
            // SAFETY: the CPU has the instructions of any unit that is made.
            return unsafe {
                vectors::bf16::<{ size_of::<crate::tiles::Row>() }>(operands, ahead, sums, step)
            };
        }
        panic!("{self:?} reads the rows of `A` in order");
    }
}

/// Whether the CPU has AVX-512 VNNI, and that computes what the tiles' twin does.
#[cfg(target_arch = "x86_64")]
fn has_vnni() -> bool {
    static USABLE: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    *USABLE.get_or_init(|| {
        let unit = Unit::Vectors(Factors::Bytes);
        let multiply = |operands: Operands, sums: &mut [f32], step| {
            unit.multiply(&unit.set_up(), operands, &mut Streams::none(), sums, step);
        };
        is_x86_feature_detected!("avx512vnni") && crate::tiles::agrees_with_the_twin(Factors::Bytes, multiply)
    })
}

impl Isa {
    /// What multiplies bytes: `AMX`, `AVX-512 VNNI`, `AVX2` or `plain Rust`.
    pub fn int8_instructions(self) -> &'static str {
        Unit::for_bytes(self).name()
    }
}
