use fatwood_kernels::{Cpu, add_sums, add_sums_of_products, softmax};

use crate::{assert_close, cpus, random, rng, wide};

#[test]
fn sums_match_plain_loops_on_any_number_of_threads() {
    let shapes =
        [[1, 1, 1], [40, 1000, 1], [1, 77, 33], [1, 3, 5000], [5, 70, 17], [300, 2, 100], [3, 700, 56]];
    for shape @ [outer, len, inner] in shapes {
        let x = random(&mut rng(1), outer * len * inner);
        let start = random(&mut rng(2), outer * inner);
        let factors = random(&mut rng(3), x.len());
        let mut want = wide(&start);
        let mut want_products = wide(&start);
        for (index, &term) in x.iter().enumerate() {
            let sum = index / (len * inner) * inner + index % inner;
            want[sum] += f64::from(term);
            want_products[sum] += f64::from(term) * f64::from(factors[index]);
        }
        for cpu in cpus() {
            let [alone, shared] = [Cpu::with_threads(1).with_isa(cpu.isa()), cpu].map(|cpu| {
                let mut y = start.clone();
                add_sums(&cpu, &x, len, inner, &mut y);
                let mut products = start.clone();
                add_sums_of_products(&cpu, &x, &factors, len, inner, &mut products);
                [y, products]
            });
            assert_close(&shared[0], &want, &format!("{shape:?}"));
            assert_close(&shared[1], &want_products, &format!("products of {shape:?}"));
            assert_eq!(alone, shared);
        }
    }
}

#[test]
fn softmax_matches_plain_loops_and_bears_large_and_masked_scores() {
    for cpu in cpus() {
        for width in [1, 15, 16, 17, 1000] {
            let mut rows: Vec<_> = random(&mut rng(3), 20 * width).iter().map(|x| 500.0 + 8.0 * x).collect();
            rows.iter_mut().skip(1).step_by(width).filter(|_| width > 1).for_each(|x| *x = f32::NEG_INFINITY);
            let mut want: Vec<_> = wide(&rows).iter().map(|x| (x - 500.0).exp()).collect();
            for row in want.chunks_mut(width) {
                let sum: f64 = row.iter().sum();
                row.iter_mut().for_each(|x| *x /= sum);
            }
            softmax(&cpu, width, &mut rows);
            assert_close(&rows, &want, &format!("rows of {width}"));
        }
    }
}
