//! Our matrix product beside the gemm crate's, on the three products of a linear layer's training step.

use anyhow::Result;
use fatwood_kernels::{Cpu, Linear};

use crate::timing::seconds_per_call;

/// A matrix, and the steps between its rows and between its columns.
type Strided<'a> = (&'a [f32], usize, usize);

/// `c = keep * c + a · b`, where `c` is `m × n` in row order.
fn product(
    [m, k, n]: [usize; 3],
    (a, a_row, a_column): Strided,
    (b, b_row, b_column): Strided,
    keep: f32,
    c: &mut [f32],
) {
    assert_eq!([a.len(), b.len(), c.len()], [m * k, k * n, m * n]);
    let [a_row, a_column, b_row, b_column] = [a_row, a_column, b_row, b_column].map(|step| step as isize);
    let a = a.as_ptr();
    let b = b.as_ptr();
    let c = c.as_mut_ptr();
    // SAFETY: each matrix is dense, in row or column order, and its length was checked.
    unsafe {
        let alone = ::gemm::Parallelism::None;
        ::gemm::gemm(
            m,
            n,
            k,
            c,
            1,
            n as isize,
            keep != 0.0,
            a,
            a_column,
            a_row,
            b,
            b_column,
            b_row,
            keep,
            1.0,
            false,
            false,
            false,
            alone,
        );
    }
}

pub(crate) fn compare() -> Result<()> {
    let cpu = Cpu::with_threads(1);
    println!("\nGFLOP/s of a linear layer, forward and backward, on one thread\n");
    println!("| Batch × inputs × outputs | fatwood | gemm | Ratio |\n| --- | --- | --- | --- |");
    for [n, i, o] in
        [[128, 784, 256], [128, 256, 128], [128, 3136, 128], [32, 2048, 1000], [1024, 1024, 1024]]
    {
        let ramp = |len: usize| (0..len).map(|index| (index % 13) as f32 - 6.0).collect::<Vec<_>>();
        let [x, w, dy, mut y, mut dx, mut dw] = [n * i, o * i, n * o, n * o, n * i, o * i].map(ramp);
        let layer = Linear::new(i, o);
        let ours = seconds_per_call(7, || {
            layer.forward(&cpu, &x, &w, None, &mut y);
            layer.input_gradient(&cpu, &w, &dy, &mut dx);
            layer.add_weight_gradient(&cpu, &x, &dy, &mut dw, None);
            Ok(())
        })?;
        let expected = (y.clone(), dx.clone());
        let theirs = seconds_per_call(7, || {
            product([n, i, o], (&x, i, 1), (&w, 1, i), 0.0, &mut y);
            product([n, o, i], (&dy, o, 1), (&w, i, 1), 0.0, &mut dx);
            product([o, n, i], (&dy, 1, o), (&x, i, 1), 1.0, &mut dw);
            Ok(())
        })?;
        anyhow::ensure!((y, dx) == expected, "the two products of small integers differ");
        let [ours, theirs] = [ours, theirs].map(|seconds| 6e-9 * (n * i * o) as f64 / seconds);
        println!("| {n} × {i} × {o} | {ours:.0} | {theirs:.0} | {:.2}× |", ours / theirs);
    }
    Ok(())
}
