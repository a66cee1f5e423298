//! Products on AMX's tiles, or on a twin of them that any CPU runs.

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod amx;
mod twin;

/// The rows of a tile, and the sums in one of its rows.
pub(crate) const TILE: usize = 16;
/// The bytes in a tile's row.
pub(crate) const TILE_ROW: usize = 64;
/// The rows and the columns of a block of sums, which is two tiles by two.
pub(crate) const SIDE: usize = 2 * TILE;

/// A row of a block: the bits of `i32` sums for bytes, and of `f32` sums for bf16.
pub(crate) type Sums = [i32; SIDE];

/// What a tile's four bytes are.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Factors {
    /// Unsigned in `A`, and signed in `B`.
    Bytes,
    /// Two steps of depth.
    Bf16,
}

/// The operands of one block.
#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    /// [`SIDE`] rows, each `a_step` after the one before.
    pub a: &'a [u8],
    pub a_step: usize,
    /// The left and the right [`TILE`] columns. Each row of one has four bytes of depth for each column.
    pub b: [&'a [u8]; 2],
    /// The depth, in tiles. It is not zero.
    pub tiles: usize,
}

/// What runs the tiles' instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tiles {
    is_real: bool,
}

/// The tiles, while this thread has them set up.
pub(crate) struct Ready {
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    amx: Option<amx::Configured>,
}

impl Tiles {
    pub(crate) const TWIN: Self = Self { is_real: false };

    /// The CPU's own, if it has them, the system allows them, and they compute what the twin does.
    pub(crate) fn real() -> Option<Self> {
        #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
        if amx::is_usable() {
            return Some(Self { is_real: true });
        }
        None
    }

    /// A thread must have only one result at a time.
    pub(crate) fn set_up(self) -> Ready {
        Ready {
            #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
            // SAFETY: only `real` sets that, once the instructions are allowed.
            amx: self.is_real.then(|| unsafe { amx::Configured::new() }),
        }
    }
}

impl Ready {
    /// Overwrites `sums` with `A · B`.
    #[inline(always)]
    pub(crate) fn multiply(&self, factors: Factors, operands: Operands<'_>, sums: &mut [Sums; SIDE]) {
        #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
        if let Some(amx) = &self.amx {
            return amx.multiply(factors, operands, sums);
        }
        twin::multiply(factors, operands, sums);
    }
}

/// Bytes with no pattern, for the checks at first use.
#[cfg(target_arch = "x86_64")]
pub(crate) fn noise(len: usize, seed: u32) -> Vec<u8> {
    let states = std::iter::successors(Some(seed), |state| {
        Some(state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223))
    });
    states.skip(1).take(len).map(|state| (state >> 24) as u8).collect()
}
