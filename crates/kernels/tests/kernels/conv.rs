use fatwood_kernels::{Conv, ConvGradient, Cpu, Image, MaxPool, PackedConv, Window, relu_backward};
use rand::RngExt;

use crate::max_pool::{Slide, naive_sources, windows};
use crate::{assert_close, assert_gradient, cpus, pick, poisoned, random, rng, wide};

#[derive(Debug)]
struct Case {
    batch: usize,
    input: Image,
    outputs: usize,
    slide: Slide,
    relu: bool,
    pool: Option<[usize; 2]>,
}

impl Case {
    fn plain(&self) -> Conv {
        Conv::new(self.input, self.outputs, Window::new(self.slide[0], self.slide[1], self.slide[2])).unwrap()
    }

    fn conv(&self) -> Conv {
        let conv = self.plain().relu(self.relu);
        let pool =
            self.pool.map(|size| MaxPool::new(conv.output(), Window::new(size, size, [0, 0])).unwrap());
        pool.map_or(conv, |pool| conv.with_pool(&pool).unwrap())
    }

    /// Calls `visit` with the indices of the feature, the input and the weight in each multiplication.
    fn each_product(&self, mut visit: impl FnMut(usize, usize, usize)) {
        let inputs = self.input.channels;
        let taps = self.slide[0][0] * self.slide[0][1];
        for (place, window) in windows(self.batch, self.input, self.slide).into_iter().enumerate() {
            for (tap, pixel) in window {
                for (o, i) in (0..self.outputs * inputs).map(|n| (n / inputs, n % inputs)) {
                    visit(place * self.outputs + o, pixel * inputs + i, (o * inputs + i) * taps + tap);
                }
            }
        }
    }

    /// The output, and for each of its values the feature that its gradient reaches, if any.
    fn naive(&self, x: &[f64], weight: &[f64], bias: &[f64]) -> (Vec<f64>, Vec<Option<usize>>) {
        let image = self.plain().output();
        let mut features = bias.repeat(self.batch * image.height * image.width);
        self.each_product(|f, i, w| features[f] += x[i] * weight[w]);
        let size = self.pool.unwrap_or([1, 1]);
        let output =
            |f: usize| if self.relu && features[f] <= 0.0 { (0.0, None) } else { (features[f], Some(f)) };
        naive_sources(&features, image, [size, size, [0, 0]]).into_iter().map(output).unzip()
    }

    /// Random input, weight, bias and output gradient.
    fn values(&self, seed: u64) -> [Vec<f32>; 4] {
        let weights = self.outputs * self.input.channels * self.slide[0][0] * self.slide[0][1];
        let rng = &mut rng(seed);
        [self.batch * self.input.size(), weights, self.outputs, self.batch * self.conv().output().size()]
            .map(|len| random(rng, len))
    }

    /// The output, then the gradients of the input, weight and bias; the gradients are added to `start`.
    fn run(&self, cpu: &Cpu, [x, weight, bias, dy]: &[Vec<f32>; 4], start: f32) -> [Vec<f32>; 4] {
        let conv = self.conv();
        let mut packed = PackedConv::default();
        let mut y = poisoned(dy.len());
        let mut argmax = vec![u16::MAX; dy.len()];
        conv.pack(cpu, weight, None, Some(bias), &mut packed);
        conv.forward(cpu, x, &packed, &mut y, &mut argmax);
        let mut dx = poisoned(x.len());
        let mut dw = vec![start; weight.len()];
        let mut db = vec![start; bias.len()];
        let mut dy = dy.clone();
        if self.relu {
            relu_backward(cpu, &y, &mut dy);
        }
        let gradient = ConvGradient::new(&dy, &argmax);
        if start != 0.0 {
            dx.fill(start);
        }
        conv.input_gradient(cpu, weight, &gradient, &mut dx, start != 0.0);
        conv.add_weight_gradient(cpu, x, &gradient, &mut dw, Some(&mut db));
        [y, dx, dw, db]
    }
}

fn cases(count: usize) -> Vec<Case> {
    let rng = &mut rng(4);
    let mut case = || {
        let slide: Slide = [1..6, 1..4, 0..4].map(|range| [0; 2].map(|_| rng.random_range(range.clone())));
        let slide = if rng.random_bool(0.2) { [slide[0], slide[1], [0, 0]] } else { slide };
        let channels = pick(rng, &[1, 2, 3, 9, 16, 33, 70]);
        let outputs = pick(rng, &[1, 5, 16, 20, 32, 48, 64, 67]);
        let input = Image { height: rng.random_range(5..11), width: rng.random_range(5..11), channels };
        let batch = if channels * outputs < 64 { pick(rng, &[0, 1, 5, 37]) } else { rng.random_range(1..3) };
        let mut case = Case { batch, input, outputs, slide, relu: rng.random(), pool: None };
        let Image { height, width, .. } = case.plain().output();
        case.pool = rng.random_bool(0.5).then(|| [height, width].map(|len| rng.random_range(1..=len.min(3))));
        case
    };
    (0..count).map(|_| case()).collect()
}

/// Large enough to be cut into several bands.
fn tall(pool: Option<[usize; 2]>) -> Case {
    let input = Image { height: 101, width: 70, channels: 2 };
    Case { batch: 2, input, outputs: 20, slide: [[3, 3], [1, 1], [1, 1]], relu: true, pool }
}

/// Pooled, with window rows of whole blocks, which the backward pass takes sparsely.
fn sparse() -> [Case; 5] {
    let case = |batch, [height, width, channels]: [usize; 3], outputs, slide, relu, pool| Case {
        batch,
        input: Image { height, width, channels },
        outputs,
        slide,
        relu,
        pool: Some(pool),
    };
    [
        case(35, [4, 5, 16], 7, [[3, 3], [1, 1], [1, 1]], true, [2, 2]),
        case(1, [14, 15, 32], 70, [[3, 3], [1, 1], [1, 1]], true, [2, 2]),
        case(2, [13, 17, 12], 19, [[2, 4], [2, 1], [0, 3]], false, [3, 2]),
        case(2, [9, 16, 144], 16, [[1, 1], [2, 3], [0, 0]], true, [1, 4]),
        case(1, [61, 90, 16], 3, [[1, 3], [1, 1], [2, 0]], false, [2, 2]),
    ]
}

/// Pooled 2×2 with few values in a window, which the forward pass does in registers.
fn shallow() -> [Case; 4] {
    let case = |batch, [height, width, channels]: [usize; 3], outputs, slide, relu| Case {
        batch,
        input: Image { height, width, channels },
        outputs,
        slide,
        relu,
        pool: Some([2, 2]),
    };
    [
        case(9, [9, 7, 3], 83, [[3, 3], [1, 1], [1, 1]], true),
        case(3, [13, 18, 1], 48, [[5, 5], [2, 3], [0, 0]], false),
        case(1, [6, 33, 1], 5, [[1, 31], [1, 1], [2, 0]], true),
        case(0, [4, 4, 2], 32, [[2, 2], [1, 1], [0, 1]], true),
    ]
}

/// 3×3 with channels enough for Winograd's way: tiles that overhang, several blocks of them, and ragged panels.
fn winograd() -> [Case; 7] {
    let case = |batch, [height, width, channels]: [usize; 3], outputs, padding, relu, pool| Case {
        batch,
        input: Image { height, width, channels },
        outputs,
        slide: [[3, 3], [1, 1], padding],
        relu,
        pool,
    };
    [
        case(2, [8, 8, 16], 16, [1, 1], false, None),
        case(1, [7, 7, 70], 67, [1, 1], true, None),
        case(2, [9, 13, 17], 33, [0, 2], false, None),
        case(3, [31, 29, 16], 18, [1, 0], false, None),
        case(2, [11, 15, 20], 65, [1, 1], true, Some([2, 2])),
        case(1, [4, 4, 130], 20, [1, 1], false, Some([2, 2])),
        case(0, [8, 8, 16], 16, [1, 1], false, None),
    ]
}

/// The bound that `docs/performance.md` states, on inputs as ReLU leaves them, whose errors do not cancel.
#[test]
fn winograd_stays_within_its_error_bound() {
    for (side, channels) in [(12, 16), (8, 128), (4, 512)] {
        let input = Image { height: side, width: side, channels };
        let case =
            Case { batch: 1, input, outputs: 16, slide: [[3, 3], [1, 1], [1, 1]], relu: false, pool: None };
        let mut values = case.values(7);
        values[0].iter_mut().for_each(|x| *x = x.max(0.0));
        let (want, _) = case.naive(&wide(&values[0]), &wide(&values[1]), &wide(&values[2]));
        let largest = want.iter().fold(0.0_f64, |largest, y| largest.max(y.abs()));
        for cpu in cpus() {
            let [y, ..] = case.run(&cpu, &values, 0.0);
            let error =
                y.iter().zip(&want).fold(0.0_f64, |error, (&y, want)| error.max((f64::from(y) - want).abs()));
            assert!(error <= 4e-6 * largest, "{case:?} on {cpu:?}: {error} of {largest}");
        }
    }
}

#[test]
fn an_addend_comes_before_the_relu() {
    for case in cases(20).into_iter().chain(winograd()).map(|case| Case { pool: None, relu: false, ..case }) {
        let [x, weight, bias, addend] = case.values(8);
        let plain = case.naive(&wide(&x), &wide(&weight), &wide(&bias)).0;
        let want: Vec<f64> =
            plain.iter().zip(wide(&addend)).map(|(y, addend)| (y + addend).max(0.0)).collect();
        for cpu in cpus() {
            let conv = case.conv().relu(true);
            let mut packed = PackedConv::default();
            let mut y = poisoned(want.len());
            conv.pack(&cpu, &weight, None, Some(&bias), &mut packed);
            conv.forward_adding(&cpu, &x, &packed, &addend, &mut y);
            assert_close(&y, &want, &format!("{case:?} on {cpu:?}"));
        }
    }
}

#[test]
fn matches_the_twin() {
    let cpus = cpus();
    for (seed, case) in cases(120)
        .into_iter()
        .chain([tall(None), tall(Some([2, 2]))])
        .chain(shallow())
        .chain(sparse())
        .chain(winograd())
        .enumerate()
    {
        let values = case.values(seed as u64);
        let [x, weight, bias, dy] = values.each_ref().map(|values| wide(values));
        let (y, sources) = case.naive(&x, &weight, &bias);
        let mut features = vec![0.0; case.batch * case.plain().output().size()];
        sources.iter().zip(dy).filter_map(|(f, dy)| Some(((*f)?, dy))).for_each(|(f, dy)| features[f] = dy);
        let mut dx = vec![1.0; x.len()];
        let mut dw = vec![1.0; weight.len()];
        let mut db = vec![1.0; bias.len()];
        case.each_product(|f, i, w| {
            dx[i] += features[f] * weight[w];
            dw[w] += features[f] * x[i];
        });
        features.iter().enumerate().for_each(|(f, gradient)| db[f % case.outputs] += gradient);

        for cpu in &cpus {
            let expected = [("y", &y), ("dx", &dx), ("dw", &dw), ("db", &db)];
            for (got, (name, want)) in case.run(cpu, &values, 1.0).iter().zip(expected) {
                assert_close(got, want, &format!("{name} of {case:?} on {cpu:?}"));
            }
        }
    }
}

#[test]
fn bf16_is_exact_for_factors_that_it_holds() {
    let cpus = crate::bf16::cpus(3);
    for case in cases(80).into_iter().chain([tall(None)]).chain(sparse()).chain(winograd()) {
        let values = case.values(9).map(|values| crate::bf16::rounded(&values));
        let wanted = case.run(&Cpu::new(), &values, 1.0);
        for cpu in &cpus {
            for (got, want) in case.run(cpu, &values, 1.0).iter().zip(&wanted) {
                assert_close(got, &wide(want), &format!("{case:?}"));
            }
        }
    }
}

#[test]
fn gradients_match_finite_differences() {
    let cpu = Cpu::new();
    for case in
        cases(25).into_iter().chain(sparse().into_iter().take(3)).chain(winograd().into_iter().take(3))
    {
        let values = case.values(5);
        let [x, weight, bias, dy] = &values;
        let [_, dx, dw, db] = case.run(&cpu, &values, 0.0);
        let what = format!("{case:?}");
        assert_gradient(|x| case.naive(x, &wide(weight), &wide(bias)).0, x, dy, &dx, &what);
        assert_gradient(|weight| case.naive(&wide(x), weight, &wide(bias)).0, weight, dy, &dw, &what);
        assert_gradient(|bias| case.naive(&wide(x), &wide(weight), bias).0, bias, dy, &db, &what);
    }
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let one = Cpu::with_threads(1);
    let many = Cpu::with_threads(5);
    for case in cases(40).into_iter().chain([tall(None)]).chain(shallow()).chain(sparse()).chain(winograd()) {
        let values = case.values(6);
        assert_eq!(case.run(&one, &values, 0.0), case.run(&many, &values, 0.0), "{case:?}");
    }
}
