use ndarray::{Array, ArrayView, ArrayViewD, CowArray, Dimension, Ix1, IxDyn};

use crate::Error;

/// Inputs for a model; the first axis counts samples. Any `f32` array, view or reference converts to this.
#[derive(Clone, Debug)]
pub struct Inputs<'a>(pub(crate) Values<'a>);

#[derive(Clone, Debug)]
pub(crate) enum Values<'a> {
    Floats(CowArray<'a, f32, IxDyn>),
    Pixels(CowArray<'a, u8, IxDyn>),
}

impl<'a> Inputs<'a> {
    /// Bytes that stand for `byte / 255`. They are converted a batch at a time, so a dataset takes a quarter of
    /// the memory that its floats would.
    pub fn pixels<D: Dimension>(pixels: impl Into<CowArray<'a, u8, D>>) -> Self {
        Self(Values::Pixels(pixels.into().into_dyn()))
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        match &self.0 {
            Values::Floats(values) => values.shape(),
            Values::Pixels(values) => values.shape(),
        }
    }

    pub(crate) fn view(&self) -> Inputs<'_> {
        match &self.0 {
            Values::Floats(values) => values.view().into(),
            Values::Pixels(values) => Inputs::pixels(values.view()),
        }
    }
}

/// What a model should answer; the first axis counts samples. Arrays, views and references convert to this.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Targets<'a> {
    /// A class for each sample, counted from 0.
    Classes(CowArray<'a, u32, Ix1>),
    /// Numbers in the shape of the model's outputs.
    Values(CowArray<'a, f32, IxDyn>),
}

impl Targets<'_> {
    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Classes(classes) => classes.shape(),
            Self::Values(values) => values.shape(),
        }
    }

    /// The same targets, borrowed.
    pub fn view(&self) -> Targets<'_> {
        match self {
            Self::Classes(classes) => classes.view().into(),
            Self::Values(values) => values.view().into(),
        }
    }
}

/// Implements `From` for an array, a reference to one and a view.
macro_rules! from_arrays {
    ($target:ident, [$($generic:tt)*], $element:ty, $axes:ty, $wrap:expr) => {
        from_arrays!(@one $target, [$($generic)*], Array<$element, $axes>, $wrap);
        from_arrays!(@one $target, [$($generic)*], &'a Array<$element, $axes>, $wrap);
        from_arrays!(@one $target, [$($generic)*], ArrayView<'a, $element, $axes>, $wrap);
    };
    (@one $target:ident, [$($generic:tt)*], $array:ty, $wrap:expr) => {
        impl<'a, $($generic)*> From<$array> for $target<'a> {
            fn from(array: $array) -> Self {
                $wrap(CowArray::from(array))
            }
        }
    };
}

from_arrays!(Inputs, [D: Dimension], f32, D, |array: CowArray<'a, f32, D>| Self(Values::Floats(array.into_dyn())));
from_arrays!(Targets, [D: Dimension], f32, D, |array: CowArray<'a, f32, D>| Self::Values(array.into_dyn()));
from_arrays!(Targets, [], u32, Ix1, Self::Classes);

/// Inputs with their targets, borrowed or owned, in any memory layout.
#[derive(Clone, Debug)]
pub struct Samples<'a> {
    pub(crate) inputs: Inputs<'a>,
    pub(crate) targets: Targets<'a>,
}

impl<'a> Samples<'a> {
    /// Checks that there are samples, and a target for each.
    pub fn new(inputs: impl Into<Inputs<'a>>, targets: impl Into<Targets<'a>>) -> Result<Self, Error> {
        let samples = Self::maybe_empty(inputs.into(), targets.into())?;
        if samples.count() == 0 { Err(Error::no_samples()) } else { Ok(samples) }
    }

    /// A rank's share of a batch may have no samples.
    pub(crate) fn maybe_empty(inputs: Inputs<'a>, targets: Targets<'a>) -> Result<Self, Error> {
        let shapes @ (x, y) = (inputs.shape(), targets.shape());
        match (x.first(), y.first()) {
            (Some(x), Some(y)) if x != y => Err(Error::data(format!("there are {x} inputs but {y} targets"))),
            (Some(0), _) => Ok(Self { inputs, targets }),
            (Some(_), Some(_)) if !x.contains(&0) && !y.contains(&0) => Ok(Self { inputs, targets }),
            _ => Err(Error::data(format!(
                "inputs and targets of shapes {shapes:?} hold no values for each sample"
            ))),
        }
    }

    /// The number of samples, which is never zero.
    pub fn count(&self) -> usize {
        self.inputs.shape()[0]
    }

    /// The shape of one input.
    pub fn input_shape(&self) -> &[usize] {
        &self.inputs.shape()[1..]
    }
}

/// The samples of one step, as a model takes them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Batch<'a> {
    /// The inputs.
    pub inputs: ArrayViewD<'a, f32>,
    /// Their targets.
    pub targets: Targets<'a>,
}

impl<'a> Batch<'a> {
    /// A batch for [`Learner::learn`](crate::Learner::learn), such as an altered copy of another.
    pub fn new<D: Dimension>(inputs: ArrayView<'a, f32, D>, targets: impl Into<Targets<'a>>) -> Self {
        Self { inputs: inputs.into_dyn(), targets: targets.into() }
    }
}
