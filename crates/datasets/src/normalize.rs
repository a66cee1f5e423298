//! Standardising an array over some of its axes.
//!
//! A *cell* is the set of values that share one mean and deviation: one position on the axes that are
//! not reduced. The input is read twice in row order, as *runs* of neighbouring values that lie either
//! all in one cell or in consecutive cells, so the inner loops are plain loops over slices.

use ndarray::{Array, ArrayView, ArrayViewD, Axis, Dimension, Slice};

use pulp::Arch;
use rayon::prelude::*;

use crate::{Error, Result};

/// Fewer values than this are not worth sharing between threads.
const SHARED: usize = 1 << 16;

/// A run this long hides the cost of finding its cell.
const LONG_RUN: usize = 512;

/// Independent sums in a run, which lets the compiler use vector instructions.
const LANES: usize = 16;

/// Computes `(x - mean) / (std + f64::EPSILON)`, with the mean and population deviation taken over `axes`.
///
/// The sums are f64. Values that are all equal give exact zeros, and a NaN spreads to the values that
/// share its mean. The view may have any strides; it is not copied. The work is shared on the current
/// rayon pool, whose size does not change the result.
///
/// ```
/// use fatwood_datasets::{ndarray::array, normalize};
///
/// let rows = array![[0u8, 2], [7, 7]];
/// assert_eq!(normalize(rows.view(), &[1])?, array![[-1.0, 1.0], [0.0, 0.0]]);
/// # Ok::<(), fatwood_datasets::Error>(())
/// ```
///
/// # Errors
///
/// If `axes` is empty, repeats an axis or names one that the array lacks.
pub fn normalize<T, D>(values: ArrayView<'_, T, D>, axes: &[usize]) -> Result<Array<f32, D>>
where
    T: Copy + Into<f64> + Sync,
    D: Dimension,
{
    normalize_cells(values, axes, &mut [])
}

/// What [`normalize_with_moments`] measured. Both arrays have a length of 1 on the reduced axes, so they broadcast.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Moments<D: Dimension> {
    /// The mean.
    pub mean: Array<f64, D>,
    /// The population's standard deviation.
    pub std: Array<f64, D>,
}

/// [`normalize`], which also returns the mean and the deviation, so that later samples can be scaled alike.
///
/// ```
/// use fatwood_datasets::{ndarray::array, normalize_with_moments};
///
/// let (_, moments) = normalize_with_moments(array![[0.0, 10.0], [2.0, 30.0]].view(), &[0])?;
/// assert_eq!((array![[3.0, 0.0]] - &moments.mean) / &moments.std, array![[2.0, -2.0]]);
/// # Ok::<(), fatwood_datasets::Error>(())
/// ```
///
/// # Errors
///
/// As for [`normalize`]. The moments of no values are NaN.
pub fn normalize_with_moments<T, D>(
    values: ArrayView<'_, T, D>,
    axes: &[usize],
) -> Result<(Array<f32, D>, Moments<D>)>
where
    T: Copy + Into<f64> + Sync,
    D: Dimension,
{
    let mut shape = values.raw_dim();
    for (len, reduced) in shape.slice_mut().iter_mut().zip(reduced_axes(values.shape(), axes)?) {
        *len = if reduced { 1 } else { *len };
    }
    let mut cells = vec![Moment { mean: f64::NAN, std: f64::NAN }; shape.size()];
    let normalized = normalize_cells(values, axes, &mut cells)?;
    let cells = Array::from_shape_vec(shape, cells).map_err(Error::invalid_argument)?;
    Ok((normalized, Moments { mean: cells.mapv(|cell| cell.mean), std: cells.mapv(|cell| cell.std) }))
}

#[derive(Clone, Copy)]
struct Moment {
    mean: f64,
    std: f64,
}

/// `moments` has a place for each cell, or is empty.
fn normalize_cells<T: Copy + Into<f64> + Sync, D: Dimension>(
    values: ArrayView<'_, T, D>,
    axes: &[usize],
    moments: &mut [Moment],
) -> Result<Array<f32, D>> {
    let mut reduced = reduced_axes(values.shape(), axes)?;
    let dim = values.raw_dim();
    let mut output = vec![0.0; values.len()];
    fatwood_pages::prefer_huge(&mut output);
    if !values.is_empty() {
        // An axis of length 1 changes no sum, but would cut the runs short.
        let mut values = values.into_dyn();
        while let Some(axis) = values.shape().iter().position(|&len| len == 1) {
            values.index_axis_inplace(Axis(axis), 0);
            reduced.remove(axis);
        }
        normalize_blocks(values, &reduced, &mut Vec::new(), &mut output, moments);
    }
    Array::from_shape_vec(dim, output).map_err(Error::invalid_argument)
}

/// For each axis of `shape`, whether `axes` names it.
fn reduced_axes(shape: &[usize], axes: &[usize]) -> Result<Vec<bool>> {
    let refuse = |cause: String| Err(Error::invalid_argument(cause).at("cannot normalize"));
    if axes.is_empty() {
        return refuse("no axis is given".into());
    }
    let mut reduced = vec![false; shape.len()];
    for &axis in axes {
        match reduced.get_mut(axis) {
            None => return refuse(format!("shape {shape:?} has no axis {axis} (the first is 0)")),
            Some(true) => return refuse(format!("axis {axis} is given twice")),
            Some(flag) => *flag = true,
        }
    }
    Ok(reduced)
}

/// Writes the normalized `values` to `output`. `cells` is scratch space.
fn normalize_blocks<T: Copy + Into<f64> + Sync>(
    values: ArrayViewD<'_, T>,
    reduced: &[bool],
    cells: &mut Vec<Cell>,
    output: &mut [f32],
    moments: &mut [Moment],
) {
    // Blocks along a leading kept axis share nothing, so each is finished while it is in the CPU's cache.
    if let [false, rest @ ..] = reduced {
        let blocks = values.len_of(Axis(0));
        let len = values.len() / blocks;
        let normalize =
            |cells: &mut Vec<Cell>, (index, output): (usize, &mut [f32]), moments: &mut [Moment]| {
                normalize_blocks(values.index_axis(Axis(0), index), rest, cells, output, moments);
            };
        let each = moments.len() / blocks;
        if values.len() < SHARED {
            for (index, output) in output.chunks_mut(len).enumerate() {
                normalize(cells, (index, output), &mut moments[index * each..][..each]);
            }
        } else if moments.is_empty() {
            let blocks = output.par_chunks_mut(len).enumerate();
            blocks.for_each_init(Vec::new, |cells, block| normalize(cells, block, &mut []));
        } else {
            let blocks = output.par_chunks_mut(len).enumerate().zip(moments.par_chunks_mut(each));
            blocks.for_each_init(Vec::new, |cells, (block, moments)| normalize(cells, block, moments));
        }
        return;
    }

    let firsts = values
        .slice_each_axis(|ax| if reduced[ax.axis.index()] { Slice::from(..1) } else { Slice::from(..) });
    cells.clear();
    cells.extend(firsts.iter().map(|&first| Cell::starting_at(first.into())));
    measure(&values, reduced, cells);
    let count = (values.len() / cells.len()) as f64;
    let mut moments = moments.iter_mut();
    for cell in cells.iter_mut() {
        let measured = cell.finish(count);
        if let Some(moment) = moments.next() {
            *moment = measured;
        }
    }
    apply(&values, reduced, cells, output);
}

/// `values` cut across their leading axis, which is reduced, if each half has much more work than `cells`.
fn halves<'a, T>(values: &'a ArrayViewD<'_, T>, cells: &[Cell]) -> Option<[ArrayViewD<'a, T>; 2]> {
    let middle = values.shape().first()? / 2;
    (middle > 0 && values.len() >= SHARED.max(LONG_RUN * cells.len()))
        .then(|| values.view().split_at(Axis(0), middle).into())
}

/// Adds `values` to `cells`, whose sums are zero.
fn measure<T: Copy + Into<f64> + Sync>(values: &ArrayViewD<'_, T>, reduced: &[bool], cells: &mut [Cell]) {
    if let Some([front, back]) = halves(values, cells) {
        let mut others = cells.to_vec();
        rayon::join(|| measure(&front, reduced, cells), || measure(&back, reduced, &mut others));
        return cells.iter_mut().zip(&others).for_each(|(cell, other)| cell.merge(other));
    }
    let one_cell_per_run = reduced.last() != Some(&false);
    for_each_run(values, reduced, |run, cell| {
        vectorised(
            #[inline(always)]
            || match one_cell_per_run {
                true => cells[cell].add_all(run),
                false => cells[cell..].iter_mut().zip(run).for_each(|(cell, &x)| cell.add(x.into())),
            },
        );
    });
}

fn apply<T: Copy + Into<f64> + Sync>(
    values: &ArrayViewD<'_, T>,
    reduced: &[bool],
    cells: &[Cell],
    mut output: &mut [f32],
) {
    if let Some([front, back]) = halves(values, cells) {
        let (first, second) = output.split_at_mut(front.len());
        rayon::join(|| apply(&front, reduced, cells, first), || apply(&back, reduced, cells, second));
        return;
    }
    let one_cell_per_run = reduced.last() != Some(&false);
    for_each_run(values, reduced, |run, cell| {
        let pairs = output.split_off_mut(..run.len()).unwrap_or_default().iter_mut().zip(run);
        let own = cells[cell];
        vectorised(
            #[inline(always)]
            || match one_cell_per_run {
                true => pairs.for_each(|(y, &x)| *y = own.apply(x.into())),
                false => pairs.zip(&cells[cell..]).for_each(|((y, &x), cell)| *y = cell.apply(x.into())),
            },
        );
    });
}

/// Runs `work` with the CPU's widest vectors, as far as it is inlined. The bound spares it a shim that would not be.
fn vectorised(work: impl FnOnce()) {
    Arch::new().dispatch(work);
}

/// Calls `visit` with each run in row order, and the index of the cell that its first value is in.
fn for_each_run<T: Copy>(values: &ArrayViewD<'_, T>, reduced: &[bool], mut visit: impl FnMut(&[T], usize)) {
    let shape = values.shape();
    let mut outer_axes = shape.len();
    let mut run_len = 1;
    while outer_axes > 0 && run_len < LONG_RUN && reduced.get(outer_axes - 1) == reduced.last() {
        outer_axes -= 1;
        run_len *= shape[outer_axes];
    }
    let cells_per_run = if reduced.last() == Some(&false) { run_len } else { 1 };

    let mut position = vec![0; outer_axes];
    let mut visit_next = |run: &[T]| {
        let kept_axes = (0..outer_axes).filter(|&axis| !reduced[axis]);
        visit(run, kept_axes.fold(0, |index, axis| index * shape[axis] + position[axis]) * cells_per_run);
        for axis in (0..outer_axes).rev() {
            position[axis] += 1;
            if position[axis] < shape[axis] {
                break;
            }
            position[axis] = 0;
        }
    };

    if let Some(slice) = values.as_slice() {
        return slice.chunks_exact(run_len).for_each(visit_next);
    }
    let mut run = Vec::with_capacity(run_len);
    values.iter().for_each(|&value| {
        run.push(value);
        if run.len() == run_len {
            visit_next(&run);
            run.clear();
        }
    });
}

/// Inlined, this leads the compiler to pair a sum with a square in each vector, at an eighth of the width.
#[inline(never)]
fn total(lanes: &[f64; LANES]) -> f64 {
    lanes.iter().sum()
}

/// The statistics of one cell.
///
/// Sums are of distances from the cell's first value. Equal values then sum to exactly zero, and the
/// variance loses no precision to a large mean, although it takes only one pass.
#[derive(Clone, Copy)]
struct Cell {
    /// The first value; after `finish`, the mean.
    centre: f64,
    sum: f64,
    squares: f64,
    /// After `finish`, `1 / (std + eps)`.
    scale: f64,
}

impl Cell {
    fn starting_at(first: f64) -> Self {
        Self { centre: first, sum: 0.0, squares: 0.0, scale: 0.0 }
    }

    #[inline]
    fn add(&mut self, value: f64) {
        let distance = value - self.centre;
        self.sum += distance;
        self.squares += distance * distance;
    }

    #[inline(always)]
    fn add_all<T: Copy + Into<f64>>(&mut self, run: &[T]) {
        let (groups, rest) = run.as_chunks::<LANES>();
        let mut sums = [0.0; LANES];
        let mut squares = [0.0; LANES];
        for group in groups {
            for lane in 0..LANES {
                let distance = group[lane].into() - self.centre;
                sums[lane] += distance;
                squares[lane] += distance * distance;
            }
        }
        self.sum += total(&sums);
        self.squares += total(&squares);
        rest.iter().for_each(|&value| self.add(value.into()));
    }

    /// Both must have started at the same value.
    fn merge(&mut self, other: &Self) {
        self.sum += other.sum;
        self.squares += other.squares;
    }

    fn finish(&mut self, count: f64) -> Moment {
        let offset = self.sum / count;
        // Rounding may leave the variance just below zero. Unlike `max`, `clamp` keeps a NaN.
        let variance = (self.squares / count - offset * offset).clamp(0.0, f64::INFINITY);
        self.centre += offset;
        self.scale = 1.0 / (variance.sqrt() + f64::EPSILON);
        Moment { mean: self.centre, std: variance.sqrt() }
    }

    #[inline]
    fn apply(&self, value: f64) -> f32 {
        ((value - self.centre) * self.scale) as f32
    }
}
