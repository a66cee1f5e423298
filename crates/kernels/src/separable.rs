//! A linear map along both axes of a small square, as Winograd's transforms are.

/// Applies `map` along both axes of the square whose values `get(row, column)` gives, and shows `put` each result.
#[inline(always)]
pub(crate) fn both_axes<T: Copy, const FROM: usize, const TO: usize>(
    zero: T,
    map: impl Fn([T; FROM]) -> [T; TO],
    get: impl Fn(usize, usize) -> T,
    mut put: impl FnMut(usize, usize, T),
) {
    let mut half = [[zero; FROM]; TO];
    for row in 0..FROM {
        let mut line = [zero; FROM];
        for column in 0..FROM {
            line[column] = get(row, column);
        }
        let line = map(line);
        for column in 0..TO {
            half[column][row] = line[column];
        }
    }
    for column in 0..TO {
        let line = map(half[column]);
        for row in 0..TO {
            put(row, column, line[row]);
        }
    }
}

/// Passes a function where a closure's attribute is needed for it to be inlined.
macro_rules! inlined {
    ($function:path) => {
        crate::isa::inlined(
            #[inline(always)]
            |line| $function(line),
        )
    };
}
pub(crate) use inlined;
