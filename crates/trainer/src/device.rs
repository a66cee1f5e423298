//! A step of training as plain data, for a model that can do all of it on a device of its own, such as a GPU.
//!
//! The built-in losses and optimizers describe themselves in these terms. Users of the trainer need none of this: it
//! takes that path by itself when the model offers an [`Accelerator`], and no ritual, regularizer or other rank needs the
//! rows on the host. The enums are exhaustive, so that the compiler shows a back end what it lacks.

use std::fmt;

use fatwood_kernels::{AdagradStep, AdamStep, Buffer, RmsPropStep, SgdStep};
use fatwood_param_memory::Mirror;
use ndarray::IxDyn;

use crate::{BoxError, NamedArrays, Pixels};

/// What a [`Model`](crate::Model) offers if its rows live on a device.
pub trait Accelerator {
    /// The shape of the first output that training gives for these inputs.
    fn training_shape(&mut self, inputs: &NamedArrays<'_>) -> Result<IxDyn, BoxError>;

    /// The same for [bytes](Work::bytes) of this shape.
    fn training_shape_for_bytes(&mut self, shape: &[usize]) -> Result<IxDyn, BoxError>;

    /// Does the `work`. With a lesson it returns the outputs too, which are those for the `inputs` unless it has bytes.
    fn work(
        &mut self,
        inputs: &NamedArrays<'_>,
        work: Work<'_>,
    ) -> Result<(Outcome, NamedArrays<'_>), BoxError>;
}

/// One or both halves of a step.
#[derive(Debug)]
pub struct Work<'a> {
    /// Adds a batch's gradient to the memory's.
    pub lesson: Option<Lesson<'a>>,
    /// Then steps the weights, and clears their gradient.
    pub stepping: Option<Stepping<'a>>,
    /// The lesson's one input, in place of floats.
    pub bytes: Option<Delivery<'a>>,
}

/// A batch of bytes, and the way to the next.
pub struct Delivery<'a> {
    /// This step's. The device has its bytes already if the last step fetched the same ticket.
    pub parcel: Parcel<'a>,
    /// To be called once, while the device works.
    pub next: &'a mut dyn Upcoming,
}

impl fmt::Debug for Delivery<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").field("parcel", &self.parcel).finish_non_exhaustive()
    }
}

/// The inputs of one batch.
#[derive(Clone, Debug)]
pub struct Parcel<'a> {
    /// No other batch in this process has the same.
    pub ticket: u64,
    /// Its bytes, and what they stand for.
    pub pixels: Pixels<'a>,
}

/// The batch of the next step.
pub trait Upcoming {
    /// Waits for it. There is none at the end of an epoch, or if it cannot be read.
    fn fetch(&mut self) -> Option<Parcel<'_>>;
}

/// A forward pass, the loss of the first output, and a backward pass.
#[derive(Clone, Copy, Debug)]
pub struct Lesson<'a> {
    /// That of [`Mode::Train`](crate::Mode::Train).
    pub seed: u64,
    /// The loss.
    pub formula: Formula,
    /// A number for each element of the output, whose meaning the formula's term gives.
    pub targets: &'a [f32],
    /// What the gradient is multiplied by, as a part of a larger batch.
    pub share: f32,
    /// What the gradient of earlier batches is multiplied by first. 0 clears it, whatever it holds.
    pub kept: f32,
}

/// A loss: a sum over all outputs, times a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Formula {
    /// What each output and its target add to the sum.
    pub term: Term,
    /// Usually one over the number of samples or outputs.
    pub scale: f64,
}

/// What an output `y` and its target `t` add to a [`Formula`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Term {
    /// `-t · ln(softmax(y))`, along the last axis. Smoothing and the classes' weights are in the targets.
    CrossEntropy,
    /// `(y - t)²`.
    Squared,
    /// `|y - t|`.
    Absolute,
    /// That of [`Huber`](crate::Huber).
    Huber {
        /// The distance beyond which it is straight.
        delta: f64,
    },
    /// That of [`BinaryCrossEntropy`](crate::BinaryCrossEntropy).
    Binary {
        /// How many times a positive target counts.
        positive_weight: f64,
    },
}

/// An update. It is left out if the lesson's loss, or the norm of a gradient that is clipped, is not finite.
#[derive(Debug)]
pub struct Stepping<'a> {
    /// What is done to the gradient first.
    pub clip: Option<Clipping>,
    /// For each parameter, unless it is frozen.
    pub rules: &'a [Option<Rule>],
    /// For each parameter.
    pub histories: &'a mut [History],
}

/// A [`Clip`](crate::Clip).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clipping {
    /// Of the whole gradient's Euclidean norm.
    Norm(f64),
    /// Of each element.
    Value(f64),
}

/// How one parameter is stepped. Its arrays are those that its optimizer [names](crate::Optimizer::arrays).
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    /// By [`Sgd`](crate::Sgd).
    Sgd(SgdStep),
    /// By [`Adam`](crate::Adam) or [`AdamW`](crate::AdamW).
    Adam(AdamStep),
    /// By [`RmsProp`](crate::RmsProp).
    RmsProp(RmsPropStep),
    /// By [`Adagrad`](crate::Adagrad).
    Adagrad {
        /// Its settings.
        step: AdagradStep,
        /// What the sums start from, if this is the first step.
        start: Option<f32>,
    },
}

/// What an optimizer remembers of one parameter: nothing, until that is first stepped.
#[derive(Debug, Default)]
pub struct History {
    pub(crate) steps: u64,
    /// Each has at least a number for each weight.
    pub arrays: Vec<Mirror<Buffer>>,
}

/// How some [`Work`] went.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    /// Of the lesson, with no share.
    pub loss: f64,
    /// Of the gradient before it was clipped, if it was.
    pub norm: f64,
    /// Whether the update was made.
    pub has_stepped: bool,
}
