//! Filling an output from inputs that lie in another order, or are repeated along some axes.

use crate::Cpu;
use crate::block::{each_block, lanes, load_each, store};
use crate::cpu::CHUNK;

/// One axis of the output.
#[derive(Clone, Copy, Debug)]
struct Axis<const N: usize> {
    len: usize,
    /// From one element to the next in each input. Zero repeats it.
    strides: [usize; N],
}

/// How to walk `N` inputs while a contiguous output is written.
#[derive(Clone, Debug)]
pub struct Strided<const N: usize> {
    /// The innermost first. There is at least one.
    axes: Vec<Axis<N>>,
}

impl<const N: usize> Strided<N> {
    /// From the output's axes, the outermost first: the length of each, and its stride in each input.
    pub fn new(axes: impl DoubleEndedIterator<Item = (usize, [usize; N])>) -> Self {
        let mut merged: Vec<Axis<N>> = Vec::new();
        for (len, strides) in axes.rev().filter(|&(len, _)| len != 1) {
            match merged.last_mut() {
                Some(inner) if inner.strides.map(|stride| stride.strict_mul(inner.len)) == strides => {
                    inner.len = inner.len.strict_mul(len);
                }
                _ => merged.push(Axis { len, strides }),
            }
        }
        if merged.is_empty() {
            merged.push(Axis { len: 1, strides: [1; N] });
        }
        Self { axes: merged }
    }

    /// Calls `visit(starts, run)` for each run of `y` along the innermost axis, with its start in each input.
    fn each_run(&self, cpu: &Cpu, y: &mut [f32], visit: impl Fn([usize; N], &mut [f32]) + Sync) {
        let size = self.axes.iter().fold(1_usize, |size, axis| size.strict_mul(axis.len));
        assert_eq!(y.len(), size, "the output does not fit {self:?}");
        let width = self.axes[0].len;
        let next = self.axes.get(1).copied().unwrap_or(Axis { len: 1, strides: [0; N] });
        cpu.for_chunks(
            y,
            CHUNK,
            #[inline(always)]
            |mut at, mut rest| {
                while !rest.is_empty() {
                    let mut starts = [0; N];
                    let mut index = at;
                    for axis in &self.axes {
                        for input in 0..N {
                            starts[input] += index % axis.len * axis.strides[input];
                        }
                        index /= axis.len;
                    }
                    // Whole runs follow each other along the next axis, with no need to divide again.
                    let column = at % width;
                    let runs = if column == 0 { next.len - at / width % next.len } else { 1 };
                    let matrix;
                    (matrix, rest) = rest.split_at_mut(rest.len().min(runs * width - column));
                    at += matrix.len();
                    for run in matrix.chunks_mut(width) {
                        visit(starts, run);
                        (0..N).for_each(|input| starts[input] += next.strides[input]);
                    }
                }
            },
        );
    }
}

impl Strided<1> {
    /// Overwrites `y` with the elements of `x`.
    pub fn copy(&self, cpu: &Cpu, x: &[f32], y: &mut [f32]) {
        if let [rows, columns, matrices @ ..] = &self.axes[..]
            && (rows.strides, columns.strides) == ([columns.len], [1])
            && matrices.len() <= 1
            && matrices.iter().all(|axis| axis.strides == [rows.len * columns.len])
        {
            return crate::transpose(cpu, rows.len, columns.len, &x[..y.len()], y);
        }
        let [stride] = self.axes[0].strides;
        self.each_run(
            cpu,
            y,
            #[inline(always)]
            |[start], y| match stride {
                0 => y.fill(x[start]),
                1 => y.copy_from_slice(&x[start..][..y.len()]),
                _ => {
                    for (i, y) in y.iter_mut().enumerate() {
                        *y = x[start + i * stride];
                    }
                }
            },
        );
    }
}

impl Strided<2> {
    /// Overwrites `y` with `function` of the elements of `a` and `b`. Mark it `#[inline(always)]`.
    pub fn zip(
        &self,
        cpu: &Cpu,
        a: &[f32],
        b: &[f32],
        y: &mut [f32],
        function: impl Fn(f32, f32) -> f32 + Sync,
    ) {
        let strides = self.axes[0].strides;
        self.each_run(
            cpu,
            y,
            #[inline(always)]
            |[a_start, b_start], y| {
                let a = &a[a_start..];
                let b = &b[b_start..];
                let len = y.len();
                match strides {
                    [1, 1] => {
                        for ((y, &a), &b) in y.iter_mut().zip(&a[..len]).zip(&b[..len]) {
                            *y = function(a, b);
                        }
                    }
                    [1, 0] => {
                        for (y, &a) in y.iter_mut().zip(&a[..len]) {
                            *y = function(a, b[0]);
                        }
                    }
                    [0, 1] => {
                        for (y, &b) in y.iter_mut().zip(&b[..len]) {
                            *y = function(a[0], b);
                        }
                    }
                    [a_stride, b_stride] => {
                        for (i, y) in y.iter_mut().enumerate() {
                            *y = function(a[i * a_stride], b[i * b_stride]);
                        }
                    }
                }
            },
        );
    }
}

impl Strided<1> {
    /// Sets each element of `y` to `function` of itself and the element of `b`. Mark it `#[inline(always)]`.
    pub fn update(&self, cpu: &Cpu, b: &[f32], y: &mut [f32], function: impl Fn(f32, f32) -> f32 + Sync) {
        let [stride] = self.axes[0].strides;
        self.each_run(
            cpu,
            y,
            #[inline(always)]
            |[start], y| match (stride, y.len()) {
                (0, _) => y.iter_mut().for_each(|y| *y = function(*y, b[start])),
                (1, len) => each_block(
                    len,
                    #[inline(always)]
                    |at, len| {
                        let [own, other] = load_each([y, &b[start..]], at, len);
                        store(y, at, len, lanes(|i| function(own[i], other[i])));
                    },
                ),
                _ => y
                    .iter_mut()
                    .zip(b[start..].iter().step_by(stride))
                    .for_each(|(y, &b)| *y = function(*y, b)),
            },
        );
    }
}

/// Copies the rows of `x` into those of `y`, which have `width` values, from column `first` on.
pub fn place_columns(cpu: &Cpu, x: &[f32], y: &mut [f32], width: usize, first: usize) {
    assert!(width > 0 && !y.is_empty() && y.len().is_multiple_of(width), "not whole rows of {width}");
    let rows = y.len() / width;
    let columns = x.len() / rows;
    assert!(x.len() == rows * columns && first.strict_add(columns) <= width, "the columns do not fit");
    cpu.for_chunks(y, CHUNK.next_multiple_of(width), |start, y| {
        for (row, y) in (start / width..).zip(y.chunks_exact_mut(width)) {
            y[first..][..columns].copy_from_slice(&x[row * columns..][..columns]);
        }
    });
}
