//! The five linear maps of Winograd's F(4×4, 3×3), along one axis.
//!
//! They evaluate polynomials at 0, ±`A`, ±`B` and infinity, and interpolate back. With the usual ±1 and ±2, the
//! rounding error is several times larger.

use pulp::Simd;

use crate::simd::Lanes;

const A: f32 = 0.625;
const B: f32 = 1.5;
const AA: f32 = A * A;
const BB: f32 = B * B;
/// What the values at 0, ±`A` and ±`B` are multiplied by, so that interpolation needs no division.
const SCALES: [f32; 3] = [1.0 / (AA * BB), 0.5 / (AA * (AA - BB)), 0.5 / (BB * (BB - AA))];

/// Six inputs to six points.
#[inline(always)]
pub(super) fn input<S: Simd>(d: [Lanes<S>; 6]) -> [Lanes<S>; 6] {
    let even_a = d[4].plus(-BB, d[2]);
    let odd_a = d[3].plus(-BB, d[1]);
    let even_b = d[4].plus(-AA, d[2]);
    let odd_b = d[3].plus(-AA, d[1]);
    [
        d[4].plus(-AA - BB, d[2]).plus(AA * BB, d[0]),
        even_a.plus(A, odd_a),
        even_a.plus(-A, odd_a),
        even_b.plus(B, odd_b),
        even_b.plus(-B, odd_b),
        d[5].plus(-AA - BB, d[3]).plus(AA * BB, d[1]),
    ]
}

/// For each point, the factors of the three taps.
pub(super) const TAPS: [[f32; 3]; 6] = {
    let [zero, a, b] = SCALES;
    [
        [zero, 0.0, 0.0],
        [a, a * A, a * AA],
        [a, -a * A, a * AA],
        [b, b * B, b * BB],
        [b, -b * B, b * BB],
        [0.0, 0.0, 1.0],
    ]
};

/// Three taps to six points: [`TAPS`], in fewer steps.
#[inline(always)]
pub(super) fn weight<S: Simd>(g: [Lanes<S>; 3]) -> [Lanes<S>; 6] {
    let [zero, a, b] = SCALES;
    let even_a = (g[0] * a).plus(a * AA, g[2]);
    let even_b = (g[0] * b).plus(b * BB, g[2]);
    [
        g[0] * zero,
        even_a.plus(a * A, g[1]),
        even_a.plus(-a * A, g[1]),
        even_b.plus(b * B, g[1]),
        even_b.plus(-b * B, g[1]),
        g[2],
    ]
}

/// The transpose of [`weight`].
#[inline(always)]
pub(super) fn weight_gradient<S: Simd>(u: [Lanes<S>; 6]) -> [Lanes<S>; 3] {
    let [zero, a, b] = SCALES;
    let even_a = u[1] + u[2];
    let even_b = u[3] + u[4];
    [
        (u[0] * zero).plus(a, even_a).plus(b, even_b),
        ((u[1] - u[2]) * (a * A)).plus(b * B, u[3] - u[4]),
        u[5].plus(a * AA, even_a).plus(b * BB, even_b),
    ]
}

/// Six points to four outputs.
#[inline(always)]
pub(super) fn output<S: Simd>(m: [Lanes<S>; 6]) -> [Lanes<S>; 4] {
    let even_a = m[1] + m[2];
    let odd_a = m[1] - m[2];
    let even_b = m[3] + m[4];
    let odd_b = m[3] - m[4];
    [
        m[0] + even_a + even_b,
        (odd_a * A).plus(B, odd_b),
        (even_a * AA).plus(BB, even_b),
        m[5].plus(A * AA, odd_a).plus(B * BB, odd_b),
    ]
}

/// The transpose of [`output`].
#[inline(always)]
pub(super) fn output_gradient<S: Simd>(y: [Lanes<S>; 4]) -> [Lanes<S>; 6] {
    let even_a = y[0].plus(AA, y[2]);
    let odd_a = y[1].plus(AA, y[3]);
    let even_b = y[0].plus(BB, y[2]);
    let odd_b = y[1].plus(BB, y[3]);
    [y[0], even_a.plus(A, odd_a), even_a.plus(-A, odd_a), even_b.plus(B, odd_b), even_b.plus(-B, odd_b), y[3]]
}
