//! What is minimised: the loss of a model's first output, and those of any further heads.

use std::fmt;

use fatwood_kernels::Buffer;
use ndarray::{ArrayView, ArrayViewD, ArrayViewMut, Dimension, IxDyn};

use crate::device::Formula;
use crate::error::{not_negative, require};
use crate::{Batch, CrossEntropy, Error, Loss, Metric, NamedArrays, Score, Targets};

/// The loss for one more output of a model. That output and its [targets](crate::Samples::target) have one name.
pub struct Head {
    /// Empty for the model's first output.
    name: String,
    pub(crate) loss: Box<dyn Loss>,
    pub(crate) metric: Option<Box<dyn Metric>>,
    weight: f64,
    /// Of the last training batch's outputs, if there was one.
    shape: Option<IxDyn>,
    outputs: Buffer,
    gradient: Buffer,
}

impl Head {
    /// Minimises `loss` for the output `name`, with a weight of 1.
    pub fn new(name: &str, loss: impl Loss + 'static) -> Self {
        Self {
            name: name.into(),
            loss: Box::new(loss),
            metric: None,
            weight: 1.0,
            shape: None,
            outputs: Buffer::default(),
            gradient: Buffer::default(),
        }
    }

    /// Multiplies its loss by this in the sum of all.
    #[must_use]
    pub fn weight(self, weight: f64) -> Self {
        Self { weight, ..self }
    }

    /// What [`Trainer::test_head`](crate::Trainer::test_head) measures beside the loss.
    #[must_use]
    pub fn metric(self, metric: impl Metric + 'static) -> Self {
        Self { metric: Some(Box::new(metric)), ..self }
    }

    pub(crate) fn targets<'b>(&self, batch: &'b Batch<'_>) -> Result<Targets<'b>, Error> {
        let targets =
            if self.name.is_empty() { Some(&batch.targets) } else { batch.named_targets.get(&self.name) };
        targets
            .map(Targets::view)
            .ok_or_else(|| Error::data(format!("the data has no targets `{}`", self.name)))
    }

    fn outputs<'b>(&self, all: &'b NamedArrays<'_>) -> Result<ArrayViewD<'b, f32>, Error> {
        let outputs = if self.name.is_empty() { all.first() } else { all.get(&self.name) };
        let missing = || Error::data(format!("the model has no output `{}`", self.name));
        outputs.map(|outputs| outputs.view()).ok_or_else(missing)
    }

    /// Its own loss, with no weight, and its metric or else that loss.
    pub(crate) fn measure(&self, all: &NamedArrays<'_>, batch: &Batch<'_>) -> Result<Score, Error> {
        let loss = self.loss.measure(self.outputs(all)?, &self.targets(batch)?)?;
        self.with_metric(loss, all, batch)
    }

    fn with_metric(&self, loss: f64, all: &NamedArrays<'_>, batch: &Batch<'_>) -> Result<Score, Error> {
        let metric = match &self.metric {
            Some(metric) => metric.measure(self.outputs(all)?, &self.targets(batch)?)?,
            None => loss,
        };
        Score { loss, metric }.check()
    }

    fn keep(&mut self, outputs: &ArrayViewD<'_, f32>) -> Result<(), Error> {
        room(&mut self.outputs, outputs.raw_dim())?.assign(outputs);
        self.shape = Some(outputs.raw_dim());
        Ok(())
    }

    /// Returns its weighted loss, and keeps its outputs and `share` times their gradient.
    fn differentiate(&mut self, all: &NamedArrays<'_>, batch: &Batch<'_>, share: f32) -> Result<f64, Error> {
        let outputs = self.outputs(all)?;
        self.keep(&outputs)?;
        let targets = self.targets(batch)?;
        let mut gradient = room(&mut self.gradient, outputs.raw_dim())?;
        let loss = self.loss.differentiate(outputs, &targets, gradient.view_mut())?;
        let factor = share * self.weight as f32;
        if factor != 1.0 {
            gradient *= factor;
        }
        Ok(self.weight * loss)
    }
}

/// An array of this shape in `buffer`, which grows if it must.
pub(crate) fn room(buffer: &mut Buffer, shape: IxDyn) -> Result<ArrayViewMut<'_, f32, IxDyn>, Error> {
    let len = shape.size();
    buffer.try_grow(len).map_err(|_| Error::too_large(format_args!("a batch of {:?}", shape.slice())))?;
    Ok(ArrayViewMut::from_shape(shape, &mut buffer[..len]).expect("the slice has the shape's size"))
}

impl fmt::Debug for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Head").field("name", &self.name).field("weight", &self.weight).finish_non_exhaustive()
    }
}

pub(crate) struct Objective {
    /// Of the model's first output. Its metric is the trainer's, and its loss says how much a batch counts.
    pub first: Head,
    pub heads: Vec<Head>,
    /// The targets of the first loss's [formula](Loss::formula), at its start.
    table: Buffer,
    table_len: usize,
}

impl Objective {
    pub(crate) fn new() -> Self {
        Self {
            first: Head::new("", CrossEntropy::new()),
            heads: Vec::new(),
            table: Buffer::default(),
            table_len: 0,
        }
    }

    /// Whether a batch needs more of the model than one input and one output.
    pub(crate) fn needs_names(&self, batch: &Batch<'_>) -> bool {
        !(self.heads.is_empty() && batch.named_inputs.is_empty())
    }

    pub(crate) fn head(&self, name: &str) -> Option<&Head> {
        self.heads.iter().find(|head| head.name == name)
    }

    /// The weighted sum of the losses, and the first output's metric.
    pub(crate) fn measure(&self, outputs: &NamedArrays<'_>, batch: &Batch<'_>) -> Result<Score, Error> {
        self.check(batch)?;
        let mut loss = 0.0;
        for head in self.all() {
            loss += head.weight * head.loss.measure(head.outputs(outputs)?, &head.targets(batch)?)?;
        }
        self.first.with_metric(loss, outputs, batch)
    }

    /// [`Objective::measure`], which also keeps the outputs, and `share` times their gradients.
    pub(crate) fn differentiate(
        &mut self,
        outputs: &NamedArrays<'_>,
        batch: &Batch<'_>,
        share: f32,
    ) -> Result<Score, Error> {
        self.check(batch)?;
        let mut loss = self.first.differentiate(outputs, batch, share)?;
        for head in &mut self.heads {
            loss += head.differentiate(outputs, batch, share)?;
        }
        self.first.with_metric(loss, outputs, batch)
    }

    /// The whole objective as data, if it is one built-in loss of outputs that have this shape.
    pub(crate) fn formula(&mut self, batch: &Batch<'_>, shape: IxDyn) -> Result<Option<Formula>, Error> {
        self.check(batch)?;
        if !self.heads.is_empty() {
            return Ok(None);
        }
        self.table_len = shape.size();
        self.first.loss.formula(&batch.targets, room(&mut self.table, shape)?)
    }

    /// The targets of the last formula.
    pub(crate) fn table(&self) -> &[f32] {
        &self.table[..self.table_len]
    }

    /// Keeps the `outputs` for which a device has found the formula's `loss`, and measures them.
    pub(crate) fn score(
        &mut self,
        loss: f64,
        outputs: &NamedArrays<'_>,
        batch: &Batch<'_>,
    ) -> Result<Score, Error> {
        self.first.keep(&self.first.outputs(outputs)?)?;
        self.first.with_metric(loss, outputs, batch)
    }

    pub(crate) fn outputs(&self) -> NamedArrays<'_> {
        self.kept(|head| &head.outputs)
    }

    pub(crate) fn gradients(&self) -> NamedArrays<'_> {
        self.kept(|head| &head.gradient)
    }

    fn kept<'a>(&'a self, buffer: impl Fn(&'a Head) -> &'a Buffer) -> NamedArrays<'a> {
        let array = |head: &'a Head| {
            let shape = head.shape.clone()?;
            let values = &buffer(head)[..shape.size()];
            Some((
                &head.name[..],
                ArrayView::from_shape(shape, values).expect("the slice has the shape's size"),
            ))
        };
        self.all().filter_map(array).collect()
    }

    fn all(&self) -> impl Iterator<Item = &Head> {
        [&self.first].into_iter().chain(&self.heads)
    }

    fn check(&self, batch: &Batch<'_>) -> Result<(), Error> {
        for (index, head) in self.heads.iter().enumerate() {
            not_negative("a head's weight", head.weight)?;
            let is_new = self.all().take(1 + index).all(|earlier| earlier.name != head.name);
            require(is_new, || format!("each head needs a name of its own, not `{}`", head.name))?;
        }
        match batch.named_targets.iter().find(|(name, _)| self.head(name).is_none()) {
            Some((name, _)) => Err(Error::data(format!("the trainer has no head for the targets `{name}`"))),
            None => Ok(()),
        }
    }
}
