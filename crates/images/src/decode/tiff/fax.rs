//! The run-length codes of fax machines and document scanners.

use std::convert::Infallible;

use fax::decoder::{decode_g4, pels};
use fax::maps::{black, white};
use fax::{BitReader, ByteReader, Color};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fax {
    /// Runs of white and black, with each row starting on a byte.
    Rows,
    /// The same runs, with a code before each row.
    Group3,
    /// Each row as its difference from the one above.
    Group4,
}

impl Fax {
    /// Fills `to` with rows of `width` bits, in which the codes' "white" is 0.
    pub(super) fn unpack(self, data: &[u8], width: usize, to: &mut [u8]) -> Option<()> {
        let mut rows = to.chunks_exact_mut(width.div_ceil(8));
        let width = u16::try_from(width).ok()?;
        // The tables look further ahead than the last code is long.
        let data = data.iter().copied().chain([0; 2]);
        if self == Self::Group4 {
            let height = u16::try_from(rows.len()).ok()?;
            return decode_g4(data, width, Some(height), |edges| {
                if let Some(row) = rows.next() {
                    paint(edges, width, row);
                }
            });
        }
        let mut bits = ByteReader::new(data.map(Ok::<u8, Infallible>)).ok()?;
        rows.try_for_each(|row| {
            if self == Self::Group3 {
                // The code is at least eleven zeros, and a one.
                bits.peek(11).filter(|&start| start == 0)?;
                while bits.peek(1)? == 0 {
                    bits.consume(1).ok()?;
                }
                bits.consume(1).ok()?;
            } else {
                bits.consume(bits.bits_to_byte_boundary()).ok()?;
            }
            paint(&edges(&mut bits, width)?, width, row);
            Some(())
        })
    }
}

/// The columns at which one row's runs end. The first run is white.
fn edges(bits: &mut impl BitReader, width: u16) -> Option<Vec<u16>> {
    let mut edges = Vec::new();
    let mut column = 0u16;
    while edges.last() != Some(&width) {
        let run = if edges.len() % 2 == 0 { white::decode(bits) } else { black::decode(bits) }?;
        column = column.checked_add(run).filter(|&column| column <= width)?;
        // Longer ones are only the first part of a run.
        if run < 64 {
            edges.push(column);
        }
    }
    Some(edges)
}

fn paint(edges: &[u16], width: u16, row: &mut [u8]) {
    row.fill(0);
    for (column, colour) in pels(edges, width).enumerate() {
        row[column / 8] |= u8::from(colour == Color::Black) << (7 - column % 8);
    }
}
