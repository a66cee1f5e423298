//! Places, 2×2 matrices and affine maps.

use std::ops::{Add, Mul, Sub};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Xy {
    pub(super) x: f32,
    pub(super) y: f32,
}

/// Its rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Matrix(pub(super) Xy, pub(super) Xy);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Affine {
    pub(super) linear: Matrix,
    pub(super) shift: Xy,
}

#[inline(always)]
pub(super) const fn xy(x: f32, y: f32) -> Xy {
    Xy { x, y }
}

impl Xy {
    pub(super) fn dot(self, other: Self) -> f32 {
        self.x * other.x + self.y * other.y
    }

    pub(super) fn length(self) -> f32 {
        self.dot(self).sqrt()
    }
}

impl Add for Xy {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        xy(self.x + other.x, self.y + other.y)
    }
}

impl Sub for Xy {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        xy(self.x - other.x, self.y - other.y)
    }
}

impl Mul<f32> for Xy {
    type Output = Self;

    fn mul(self, factor: f32) -> Self {
        xy(self.x * factor, self.y * factor)
    }
}

impl Matrix {
    pub(super) const IDENTITY: Self = Self::symmetric(1.0, 0.0, 1.0);

    pub(super) const fn symmetric(xx: f32, both: f32, yy: f32) -> Self {
        Self(xy(xx, both), xy(both, yy))
    }

    pub(super) fn determinant(self) -> f32 {
        self.0.x * self.1.y - self.0.y * self.1.x
    }

    /// The mean of the eigenvalues.
    pub(super) fn mean(self) -> f32 {
        self.0.x.midpoint(self.1.y)
    }

    pub(super) fn plus_diagonal(self, value: f32) -> Self {
        Self(self.0 + xy(value, 0.0), self.1 + xy(0.0, value))
    }

    pub(super) fn inverse(self) -> Self {
        Self(xy(self.1.y, -self.0.y), xy(-self.1.x, self.0.x)) * self.determinant().recip()
    }

    pub(super) fn transposed(self) -> Self {
        Self(xy(self.0.x, self.1.x), xy(self.0.y, self.1.y))
    }

    /// Whether a surface can look so different from one frame to another, and still be recognised.
    pub(super) fn is_plausible(self) -> bool {
        let area = self.determinant();
        (0.04..25.0).contains(&area) && self.0.dot(self.0) + self.1.dot(self.1) < 4.0 * area
    }
}

impl Mul<f32> for Matrix {
    type Output = Self;

    fn mul(self, factor: f32) -> Self {
        Self(self.0 * factor, self.1 * factor)
    }
}

impl Mul<Xy> for Matrix {
    type Output = Xy;

    fn mul(self, vector: Xy) -> Xy {
        xy(self.0.dot(vector), self.1.dot(vector))
    }
}

impl Mul for Matrix {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self(other.transposed() * self.0, other.transposed() * self.1)
    }
}

impl Affine {
    pub(super) const IDENTITY: Self = Self { linear: Matrix::IDENTITY, shift: xy(0.0, 0.0) };

    /// The map with this `linear` part that takes `from` to `to`.
    pub(super) fn through(linear: Matrix, from: Xy, to: Xy) -> Self {
        Self { linear, shift: to - linear * from }
    }

    pub(super) fn apply(self, place: Xy) -> Xy {
        self.linear * place + self.shift
    }

    pub(super) fn after(self, earlier: Self) -> Self {
        Self { linear: self.linear * earlier.linear, shift: self.apply(earlier.shift) }
    }
}
