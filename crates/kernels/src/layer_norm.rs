use crate::block::{lanes, load};
use crate::cpu::CHUNK;
use crate::elementwise::add_into;
use crate::floats::in_f32;
use crate::math::sum_of;
use crate::{Cpu, Floats, FloatsMut, columns};

/// Gives each row a mean of 0 and a variance of 1, and then each column its own `weight` and `bias`.
#[derive(Clone, Copy, Debug)]
pub struct LayerNorm {
    width: usize,
    epsilon: f32,
}

impl LayerNorm {
    /// For rows of `width` values, at least one. `epsilon` is added to each variance.
    pub fn new(width: usize, epsilon: f32) -> Self {
        assert!(width > 0, "a layer normalization needs columns");
        Self { width, epsilon }
    }

    /// Overwrites `y`.
    pub fn forward(&self, cpu: &Cpu, x: &[f32], affine: [&[f32]; 2], y: &mut [f32]) {
        self.forward_mixed(cpu, x, affine, FloatsMut::F32(y));
    }

    /// The same for an output of either precision.
    pub fn forward_mixed(&self, cpu: &Cpu, x: &[f32], [weight, bias]: [&[f32]; 2], y: FloatsMut) {
        self.check(&[x], &[weight, bias]);
        in_f32(cpu, self.width, [Some(Floats::F32(x)), None], y, false, &|[x, _], y| {
            let rows = x.unwrap_or_default().chunks_exact(self.width);
            cpu.isa().run(
                #[inline(always)]
                || {
                    for (y, x) in y.chunks_exact_mut(self.width).zip(rows) {
                        let [mean, scale] = self.measure(x);
                        for (((y, x), weight), bias) in y.iter_mut().zip(x).zip(weight).zip(bias) {
                            *y = (x - mean) * scale * weight + bias;
                        }
                    }
                },
            );
        });
    }

    /// Overwrites `dx` with the input's gradient.
    pub fn input_gradient(&self, cpu: &Cpu, x: &[f32], weight: &[f32], dy: &[f32], dx: &mut [f32]) {
        self.input_gradient_adding(cpu, x, weight, dy, None, dx);
    }

    /// The same plus any `addend`, such as the gradient that went round a residual branch.
    pub fn input_gradient_adding(
        &self,
        cpu: &Cpu,
        x: &[f32],
        weight: &[f32],
        dy: &[f32],
        addend: Option<&[f32]>,
        dx: &mut [f32],
    ) {
        self.check(&[x, dy, dx, addend.unwrap_or(x)], &[weight]);
        let width = self.width;
        let share = (width as f32).recip();
        cpu.for_chunks(
            dx,
            CHUNK.next_multiple_of(width),
            #[inline(always)]
            |start, dx| {
                for (dx, at) in dx.chunks_exact_mut(width).zip((start..).step_by(width)) {
                    let x = &x[at..][..width];
                    for ((dx, dy), weight) in dx.iter_mut().zip(&dy[at..]).zip(weight) {
                        *dx = dy * weight;
                    }
                    let [mean, scale] = self.measure(x);
                    let offset = share * sum_of([dx, dx], |dx, _| dx);
                    let slope = share * scale * scale * sum_of([dx, x], |dx, x| dx * (x - mean));
                    for (dx, x) in dx.iter_mut().zip(x) {
                        *dx = scale * (*dx - offset - slope * (x - mean));
                    }
                    if let Some(addend) = addend {
                        add_into(&addend[at..], dx);
                    }
                }
            },
        );
    }

    /// Adds to the gradients of the weight and the bias.
    pub fn add_weight_gradient(&self, cpu: &Cpu, x: &[f32], dy: &[f32], [dw, db]: [&mut [f32]; 2]) {
        self.check(&[x, dy], &[dw, db]);
        let width = self.width;
        let rows = x.len() / self.width;
        let mut workspace = cpu.workspace();
        let (statistics, scratch) =
            workspace.first(2 * (rows + columns::SCRATCH * width)).split_at_mut(2 * rows);
        let statistics = statistics.as_chunks_mut().0;
        cpu.for_chunks(
            statistics,
            CHUNK.div_ceil(width),
            #[inline(always)]
            |first, statistics| {
                for (statistics, x) in statistics.iter_mut().zip(x[first * width..].chunks_exact(width)) {
                    *statistics = self.measure(x);
                }
            },
        );
        let statistics = &*statistics;
        columns::sum(
            cpu,
            scratch,
            [rows, width],
            [x, dy].map(Floats::F32),
            |_| (),
            #[inline(always)]
            |_, at, _, len| {
                let [mean, scale] = statistics[at / width];
                let x = load(x, at, len);
                let dy = load(dy, at, len);
                [lanes(|i| dy[i] * (x[i] - mean) * scale), dy]
            },
            |column, [weight, bias]| {
                dw[column] += weight as f32;
                db[column] += bias as f32;
            },
        );
    }

    /// A row's mean, and the inverse of its deviation.
    #[inline(always)]
    fn measure(&self, row: &[f32]) -> [f32; 2] {
        let mean = sum_of([row, row], |x, _| x) / self.width as f32;
        let variance = sum_of([row, row], |x, _| (x - mean) * (x - mean)) / self.width as f32;
        [mean, (variance + self.epsilon).sqrt().recip()]
    }

    fn check(&self, matrices: &[&[f32]], rows: &[&[f32]]) {
        let len = matrices[0].len() / self.width * self.width;
        assert!(
            matrices.iter().all(|matrix| matrix.len() == len)
                && rows.iter().all(|row| row.len() == self.width),
            "a slice does not fit {self:?}"
        );
    }
}

/// Multiplies each column of `x` by its `weight`. The same call on a gradient is the backward pass.
pub fn scale_columns(cpu: &Cpu, x: &[f32], weight: &[f32], y: &mut [f32]) {
    let width = weight.len();
    assert!(width > 0 && x.len() == y.len() && x.len().is_multiple_of(width), "not whole rows of {width}");
    cpu.for_chunks(
        y,
        CHUNK.next_multiple_of(width),
        #[inline(always)]
        |start, y| {
            for (y, x) in y.chunks_exact_mut(width).zip(x[start..].chunks_exact(width)) {
                for ((y, x), weight) in y.iter_mut().zip(x).zip(weight) {
                    *y = x * weight;
                }
            }
        },
    );
}

/// Adds to the gradient of the weight of [`scale_columns`].
pub fn add_scale_gradient(cpu: &Cpu, x: &[f32], dy: &[f32], dw: &mut [f32]) {
    let width = dw.len();
    assert!(width > 0 && x.len() == dy.len() && x.len().is_multiple_of(width), "not whole rows of {width}");
    columns::sum(
        cpu,
        cpu.workspace().first(columns::SCRATCH * width),
        [x.len() / width, width],
        [x, dy].map(Floats::F32),
        |_| (),
        #[inline(always)]
        |_, at, _, len| {
            let x = load(x, at, len);
            let dy = load(dy, at, len);
            [lanes(|i| x[i] * dy[i])]
        },
        |column, [sum]| dw[column] += sum as f32,
    );
}
