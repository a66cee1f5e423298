//! Sizes whose products wrap around must not pass the checks that unsafe code relies on.
//!
//! A debug build panics on any overflow, so it is `cargo test --release` that gives these their meaning.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fatwood_kernels::{Attention, Buffer, Cpu, Linear, catch_out_of_memory, transpose};

#[test]
fn sizes_that_wrap_around_are_refused() {
    let cpu = &Cpu::with_threads(2);
    let x = &[0.0; 512];
    let wraps_to_64 = (1 << (usize::BITS - 3)) + 64;
    let refused =
        |kernel: &dyn Fn(&mut [f32])| catch_unwind(AssertUnwindSafe(|| kernel(&mut [0.0; 512]))).is_err();
    assert!(refused(&|y| transpose(cpu, 8, wraps_to_64, x, y)));
    assert!(refused(&|y| Linear::new(8, wraps_to_64).forward(cpu, &x[..64], x, None, y)));
    assert!(refused(&|y| Attention::new(2, 4, wraps_to_64).forward(cpu, &[0.0; 1536], y)));
}

#[test]
fn memory_that_is_refused_is_an_error_and_other_panics_pass() {
    let grow = |len| catch_out_of_memory(|| Buffer::default().first(len).len());
    assert_eq!(grow(5), Ok(5));
    assert!(grow(usize::MAX / 8).unwrap_err().to_string().contains("not enough memory"));
    assert!(catch_unwind(|| catch_out_of_memory(|| assert_eq!(grow(1), Ok(2)))).is_err());
}
