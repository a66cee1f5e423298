//! Any function of each element, compiled for the instruction set. Mark it `#[inline(always)]`, or it may run
//! without vectors.

use crate::Cpu;
use crate::cpu::CHUNK;

/// Sets `y[i] = function(x[i])`. Without `x`, it works in place.
pub fn map(cpu: &Cpu, x: Option<&[f32]>, y: &mut [f32], function: impl Fn(f32) -> f32 + Sync) {
    assert!(x.is_none_or(|x| x.len() == y.len()), "slices differ in length");
    cpu.for_chunks(
        y,
        CHUNK,
        #[inline(always)]
        |start, y| match x {
            Some(x) => {
                for (y, &x) in y.iter_mut().zip(&x[start..]) {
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
}

/// Sets `y[i] = function(a[i], b[i])`. One of the two may be missing, and is then what `y` holds.
pub fn zip(
    cpu: &Cpu,
    a: Option<&[f32]>,
    b: Option<&[f32]>,
    y: &mut [f32],
    function: impl Fn(f32, f32) -> f32 + Sync,
) {
    assert!([a, b].iter().flatten().all(|x| x.len() == y.len()), "slices differ in length");
    cpu.for_chunks(
        y,
        CHUNK,
        #[inline(always)]
        |start, y| match (a, b) {
            (Some(a), Some(b)) => {
                for ((y, &a), &b) in y.iter_mut().zip(&a[start..]).zip(&b[start..]) {
                    *y = function(a, b);
                }
            }
            (Some(a), None) => {
                for (y, &a) in y.iter_mut().zip(&a[start..]) {
                    *y = function(a, *y);
                }
            }
            (None, Some(b)) => {
                for (y, &b) in y.iter_mut().zip(&b[start..]) {
                    *y = function(*y, b);
                }
            }
            (None, None) => panic!("only one operand can be the output"),
        },
    );
}
