//! Products on AMX's tiles, or on a twin of them that any CPU runs.

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod amx;
mod twin;

use crate::parts::PANEL;

/// The bytes of depth that one instruction takes from a row or a column: four numbers, or two in bf16.
pub(crate) const GROUP: usize = 4;
/// The rows of a tile, and the sums or the groups in one of its rows.
pub(crate) const TILE: usize = 16;
/// The bytes in a tile's row.
pub(crate) const TILE_ROW: usize = TILE * GROUP;
/// The rows and the columns of a block of sums, which is two tiles by two.
pub(crate) const SIDE: usize = 2 * TILE;

/// Four bytes for each column of a panel: a group of `B`, or a sum. Sums of bytes are the bits of an `i32`.
pub(crate) type Row = [f32; PANEL];

/// What a group's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Factors {
    /// Unsigned in `A`, and signed in `B`.
    Bytes,
    Bf16,
}

/// Some rows of `A`, and a panel of `B`. For tiles, both go on with zeros up to a whole tile of depth.
#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    pub a: &'a [u8],
    /// The bytes from one row to the next.
    pub a_step: usize,
    pub rows: usize,
    /// A row for each group.
    pub b: &'a [Row],
    pub groups: usize,
    /// The sums of further columns may become anything.
    pub columns: usize,
    /// Whether to add to the sums, and not overwrite them.
    pub accumulate: bool,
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
    /// Multiplies [`SIDE`] rows. Each row of `sums` lies `step` after the one before, and has room for a whole panel.
    pub(crate) fn multiply(&self, factors: Factors, operands: Operands<'_>, sums: &mut [f32], step: usize) {
        assert_eq!(operands.rows, SIDE);
        #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
        if let Some(amx) = &self.amx {
            return amx.multiply(factors, operands, sums, step);
        }
        twin::multiply(factors, operands, sums, step);
    }
}

/// Whether `multiply` does what [`Ready::multiply`] does on the twin: the check at first use.
#[cfg(target_arch = "x86_64")]
pub(crate) fn agrees_with_the_twin(factors: Factors, multiply: impl Fn(Operands, &mut [f32], usize)) -> bool {
    const GROUPS: usize = 3 * TILE;
    const A_STEP: usize = GROUPS * GROUP + TILE_ROW;
    const STEP: usize = PANEL + TILE;

    let mut state = 1_u32;
    let mut next_byte = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 24) as u8
    };
    let mut next_group = |_| match factors {
        Factors::Bytes => f32::from_ne_bytes([(); GROUP].map(|()| next_byte())),
        // Sums of small whole numbers are exact in any order.
        Factors::Bf16 => {
            let [even, odd] = [(); 2].map(|()| f32::from(next_byte() as i8));
            f32::from_bits(crate::math::pair(even, odd))
        }
    };
    let a: Vec<f32> = (0..SIDE * A_STEP / GROUP).map(&mut next_group).collect();
    let b: Vec<f32> = (0..GROUPS * PANEL).map(&mut next_group).collect();
    let mut got = vec![1.0; SIDE * STEP];
    let mut wanted = got.clone();
    [false, true].into_iter().all(|accumulate| {
        let operands = Operands {
            a: bytemuck::cast_slice(&a),
            a_step: A_STEP,
            rows: SIDE,
            b: b.as_chunks().0,
            groups: GROUPS,
            columns: PANEL,
            accumulate,
        };
        multiply(operands, &mut got, STEP);
        twin::multiply(factors, operands, &mut wanted, STEP);
        got.iter().zip(&wanted).all(|(got, wanted)| got.to_bits() == wanted.to_bits())
    })
}
