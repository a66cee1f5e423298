use ndarray::{Array, ArrayD, ArrayView, ArrayViewD, CowArray, Dimension, Ix1, IxDyn};

use crate::{Error, Named, NamedArrays, Pixels};

/// Inputs for a model; the first axis counts samples. Any `f32` array, view or reference converts to this.
#[derive(Clone, Debug)]
pub struct Inputs<'a>(pub(crate) Values<'a>);

#[derive(Clone, Debug)]
pub(crate) enum Values<'a> {
    /// A model can read these where they are.
    Borrowed(ArrayViewD<'a, f32>),
    Owned(ArrayD<f32>),
    Pixels(CowArray<'a, u8, IxDyn>),
    Levelled(Pixels<'a>),
    Indices(CowArray<'a, u32, IxDyn>),
}

impl<'a> Inputs<'a> {
    /// Bytes that stand for `byte / 255`. They are converted a batch at a time, so a dataset takes a quarter of
    /// the memory that its floats would.
    pub fn pixels<D: Dimension>(pixels: impl Into<CowArray<'a, u8, D>>) -> Self {
        Self(Values::Pixels(pixels.into().into_dyn()))
    }

    /// Indices for an embedding layer. A model gets them as floats, which are exact up to 2²⁴.
    pub fn indices<D: Dimension>(indices: impl Into<CowArray<'a, u32, D>>) -> Self {
        Self(Values::Indices(indices.into().into_dyn()))
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        match &self.0 {
            Values::Borrowed(values) => values.shape(),
            Values::Owned(values) => values.shape(),
            Values::Pixels(values) => values.shape(),
            Values::Levelled(values) => values.shape(),
            Values::Indices(values) => values.shape(),
        }
    }

    pub(crate) fn view(&self) -> Inputs<'_> {
        match &self.0 {
            Values::Borrowed(values) => values.view().into(),
            Values::Owned(values) => values.view().into(),
            Values::Pixels(values) => Inputs::pixels(values.view()),
            Values::Levelled(values) => values.view().into(),
            Values::Indices(values) => Inputs::indices(values.view()),
        }
    }
}

impl<D: Dimension> From<Array<f32, D>> for Inputs<'_> {
    fn from(array: Array<f32, D>) -> Self {
        Self(Values::Owned(array.into_dyn()))
    }
}

impl<'a, D: Dimension> From<&'a Array<f32, D>> for Inputs<'a> {
    fn from(array: &'a Array<f32, D>) -> Self {
        array.view().into()
    }
}

impl<'a, D: Dimension> From<ArrayView<'a, f32, D>> for Inputs<'a> {
    fn from(array: ArrayView<'a, f32, D>) -> Self {
        Self(Values::Borrowed(array.into_dyn()))
    }
}

impl<'a> From<Pixels<'a>> for Inputs<'a> {
    fn from(pixels: Pixels<'a>) -> Self {
        Self(Values::Levelled(pixels))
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

from_arrays!(Targets, [D: Dimension], f32, D, |array: CowArray<'a, f32, D>| Self::Values(array.into_dyn()));
from_arrays!(Targets, [], u32, Ix1, Self::Classes);

/// Inputs with their targets, borrowed or owned, in any memory layout.
#[derive(Clone, Debug)]
pub struct Samples<'a> {
    pub(crate) inputs: Inputs<'a>,
    pub(crate) targets: Targets<'a>,
    pub(crate) named_inputs: Named<'a, Inputs<'a>>,
    pub(crate) named_targets: Named<'a, Targets<'a>>,
}

impl<'a> Samples<'a> {
    /// Checks that there are samples, and a target for each.
    pub fn new(inputs: impl Into<Inputs<'a>>, targets: impl Into<Targets<'a>>) -> Result<Self, Error> {
        let samples = Self::maybe_empty(inputs.into(), targets.into())?;
        if samples.count() == 0 { Err(Error::no_samples()) } else { Ok(samples) }
    }

    /// Adds inputs for the model's input `name`. Those of [`Samples::new`] go to its first.
    pub fn input(mut self, name: &'a str, inputs: impl Into<Inputs<'a>>) -> Result<Self, Error> {
        let inputs = inputs.into();
        self.check_named("inputs", name, inputs.shape(), self.named_inputs.get(name).is_some())?;
        self.named_inputs.push(name, inputs);
        Ok(self)
    }

    /// Adds targets for the trainer's [head](crate::Head) `name`.
    pub fn target(mut self, name: &'a str, targets: impl Into<Targets<'a>>) -> Result<Self, Error> {
        let targets = targets.into();
        self.check_named("targets", name, targets.shape(), self.named_targets.get(name).is_some())?;
        self.named_targets.push(name, targets);
        Ok(self)
    }

    fn check_named(&self, what: &str, name: &str, shape: &[usize], is_taken: bool) -> Result<(), Error> {
        let count = self.count();
        if name.is_empty() || is_taken {
            return Err(Error::data(format!("further {what} need a name of their own, not `{name}`")));
        }
        if shape.first() != Some(&count) || shape.contains(&0) {
            return Err(Error::data(format!(
                "there are {count} samples, but the {what} `{name}` are {shape:?}"
            )));
        }
        Ok(())
    }

    /// The same samples, borrowed.
    pub(crate) fn view(&self) -> Samples<'_> {
        Samples {
            inputs: self.inputs.view(),
            targets: self.targets.view(),
            named_inputs: self.named_inputs.iter().map(|(name, inputs)| (name, inputs.view())).collect(),
            named_targets: self.named_targets.iter().map(|(name, targets)| (name, targets.view())).collect(),
        }
    }

    /// A rank's share of a batch may have no samples.
    pub(crate) fn maybe_empty(inputs: Inputs<'a>, targets: Targets<'a>) -> Result<Self, Error> {
        let samples = Self { inputs, targets, named_inputs: Named::new(), named_targets: Named::new() };
        let shapes @ (x, y) = (samples.inputs.shape(), samples.targets.shape());
        match (x.first(), y.first()) {
            (Some(x), Some(y)) if x != y => Err(Error::data(format!("there are {x} inputs but {y} targets"))),
            (Some(0), _) => Ok(samples),
            (Some(_), Some(_)) if !x.contains(&0) && !y.contains(&0) => Ok(samples),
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
    /// The model's other inputs.
    pub named_inputs: NamedArrays<'a>,
    /// The targets of the trainer's [heads](crate::Head).
    pub named_targets: Named<'a, Targets<'a>>,
}

impl<'a> Batch<'a> {
    /// A batch for [`Learner::learn`](crate::Learner::learn), such as an altered copy of another.
    pub fn new<D: Dimension>(inputs: ArrayView<'a, f32, D>, targets: impl Into<Targets<'a>>) -> Self {
        Self {
            inputs: inputs.into_dyn(),
            targets: targets.into(),
            named_inputs: Named::new(),
            named_targets: Named::new(),
        }
    }

    /// The same batch, borrowed, for a [`Ritual`](crate::Ritual) to replace some of its fields.
    pub fn view(&self) -> Batch<'_> {
        Batch {
            inputs: self.inputs.view(),
            targets: self.targets.view(),
            named_inputs: self.named_inputs.iter().map(|(name, inputs)| (name, inputs.view())).collect(),
            named_targets: self.named_targets.iter().map(|(name, targets)| (name, targets.view())).collect(),
        }
    }

    /// All inputs, as [`Model::forward_named`](crate::Model::forward_named) takes them.
    pub fn all_inputs(&self) -> NamedArrays<'_> {
        let others = self.named_inputs.iter().map(|(name, inputs)| (name, inputs.view()));
        [("", self.inputs.view())].into_iter().chain(others).collect()
    }
}
