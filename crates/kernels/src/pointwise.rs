//! Any function of each element, compiled for the instruction set. Mark it `#[inline(always)]`, or it may run
//! without vectors.

use crate::floats::in_f32;
use crate::{Cpu, Floats, FloatsMut};

/// Sets `y[i] = function(x[i])`. Without `x`, it works in place.
pub fn map(cpu: &Cpu, x: Option<&[f32]>, y: &mut [f32], function: impl Fn(f32) -> f32 + Sync) {
    map_mixed(cpu, x.map(Floats::F32), FloatsMut::F32(y), function);
}

/// [`map`] on tensors of either precision.
pub fn map_mixed(cpu: &Cpu, x: Option<Floats>, y: FloatsMut, function: impl Fn(f32) -> f32 + Sync) {
    in_f32(cpu, 1, [x, None], y, x.is_none(), &|[x, _], y| {
        cpu.isa().run(
            #[inline(always)]
            || match x {
                Some(x) => {
                    for (y, &x) in y.iter_mut().zip(x) {
                        *y = function(x);
                    }
                }
                None => {
                    for y in y {
                        *y = function(*y);
                    }
                }
            },
        );
    });
}

/// Sets `y[i] = function(a[i], b[i])`. One of the two may be missing, and is then what `y` holds.
pub fn zip(
    cpu: &Cpu,
    a: Option<&[f32]>,
    b: Option<&[f32]>,
    y: &mut [f32],
    function: impl Fn(f32, f32) -> f32 + Sync,
) {
    zip_mixed(cpu, a.map(Floats::F32), b.map(Floats::F32), FloatsMut::F32(y), function);
}

/// [`zip`] on tensors of either precision.
pub fn zip_mixed(
    cpu: &Cpu,
    a: Option<Floats>,
    b: Option<Floats>,
    y: FloatsMut,
    function: impl Fn(f32, f32) -> f32 + Sync,
) {
    in_f32(cpu, 1, [a, b], y, a.is_none() || b.is_none(), &|operands, y| {
        cpu.isa().run(
            #[inline(always)]
            || match operands {
                [Some(a), Some(b)] => {
                    for ((y, &a), &b) in y.iter_mut().zip(a).zip(b) {
                        *y = function(a, b);
                    }
                }
                [Some(a), None] => {
                    for (y, &a) in y.iter_mut().zip(a) {
                        *y = function(a, *y);
                    }
                }
                [None, Some(b)] => {
                    for (y, &b) in y.iter_mut().zip(b) {
                        *y = function(*y, b);
                    }
                }
                [None, None] => panic!("only one operand can be the output"),
            },
        );
    });
}
