use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::{DerefMut, Range};

use ndarray::{ArrayView, ArrayViewD, ArrayViewMut, ArrayViewMutD, Dimension, IntoDimension};

use crate::error::{Cause, Error};
use crate::mirror::Mirror;
use crate::param::{Owner, Param, Remap};
use crate::rows::Rows;

const WEIGHTS: usize = 0;
const GRADIENT: usize = 1;

/// Two rows of `f32`, weights and gradients, divided into named parameters with no gaps.
#[derive(Clone)]
pub struct Memory {
    owner: Owner,
    rows: Rows,
    len: usize,
    params: Vec<(String, Param)>,
    /// One for each of `params`.
    frozen: Vec<bool>,
    /// For each name, a row and an index in `params`.
    names: HashMap<String, (usize, usize)>,
}

impl Memory {
    /// An empty memory, which allocates when the first parameter is added.
    pub fn new() -> Self {
        Self {
            owner: Owner::new(),
            rows: Rows::default(),
            len: 0,
            params: Vec::new(),
            frozen: Vec::new(),
            names: HashMap::new(),
        }
    }

    /// An empty memory with room for at least `capacity` weights.
    pub fn with_capacity(capacity: usize) -> Result<Self, Error> {
        let mut memory = Self::new();
        memory.rows.reserve(0, capacity).ok_or_else(|| Cause::TooLarge(format!("{capacity} weights")))?;
        Ok(memory)
    }

    /// The number of weights in all parameters.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no weights.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many weights fit before the rows move.
    pub fn capacity(&self) -> usize {
        self.rows.capacity()
    }

    /// Gives the next free range, zeroed, to a new parameter. When the rows are full they double, and keep their
    /// values.
    pub fn add<S: IntoDimension>(
        &mut self,
        name: impl Into<String>,
        shape: S,
    ) -> Result<Param<S::Dim>, Error> {
        let name = self.unused(name.into())?;
        let shape = shape.into_dimension();
        // ndarray also bounds the other axes of an empty array.
        let bound = shape
            .slice()
            .iter()
            .try_fold(1_isize, |size, &len| size.checked_mul(len.max(1).try_into().ok()?));
        let end = bound.and_then(|_| self.len.checked_add(shape.size()));
        let end = end
            .filter(|&end| self.rows.reserve(self.len, end).is_some())
            .ok_or_else(|| Cause::TooLarge(format!("`{name}`, of shape {:?}", shape.slice())))?;
        let param = Param { owner: self.owner, start: self.len, shape };
        self.names.insert(name.clone(), (WEIGHTS, self.params.len()));
        self.params.push((name, param.clone().into_dyn()));
        self.frozen.push(false);
        self.len = end;
        Ok(param)
    }

    /// Lets [`Memory::get`] find the gradient of the parameter `param_name` as `name`.
    pub fn add_gradient(&mut self, name: impl Into<String>, param_name: &str) -> Result<(), Error> {
        let name = self.unused(name.into())?;
        let Some(&(WEIGHTS, index)) = self.names.get(param_name) else {
            return Err(Cause::UnknownName(param_name.into()).into());
        };
        self.names.insert(name, (GRADIENT, index));
        Ok(())
    }

    /// Appends the parameters, values and names of `others`, in order, and returns a [`Remap`] for the handles of
    /// each. This memory's own handles stay valid.
    pub fn merge<'a>(&mut self, others: impl IntoIterator<Item = &'a Self>) -> Result<Vec<Remap>, Error> {
        self.merge_under(others.into_iter().map(|other| ("", other)))
    }

    /// [`Memory::merge`], with each memory's names under a prefix and a dot, as a PyTorch module's are under its
    /// attribute: `left` makes `0.bias` into `left.0.bias`. An empty prefix adds nothing.
    pub fn merge_under<'a>(
        &mut self,
        others: impl IntoIterator<Item = (&'a str, &'a Self)>,
    ) -> Result<Vec<Remap>, Error> {
        let others: Vec<_> = others.into_iter().collect();
        let mut seen = HashSet::new();
        let mut names =
            others.iter().flat_map(|(prefix, other)| other.names.keys().map(|name| under(prefix, name)));
        if let Some(name) = names.find(|name| self.contains(name) || !seen.insert(name.clone())) {
            return Err(Cause::DuplicateName(name).into());
        }
        let total = others.iter().fold(self.len, |total, (_, other)| total.saturating_add(other.len));
        self.rows.reserve(self.len, total).ok_or_else(|| Cause::TooLarge(format!("{total} weights")))?;
        if others.iter().any(|(_, other)| other.has_gradient()) {
            self.reserve_gradient()?;
        }
        Ok(others.into_iter().map(|(prefix, other)| self.append(prefix, other)).collect())
    }

    fn append(&mut self, prefix: &str, other: &Self) -> Remap {
        let remap = Remap { from: other.owner, to: self.owner, offset: self.len };
        let first = self.params.len();
        self.len += other.len;
        self.weights_mut()[remap.offset..].copy_from_slice(other.weights());
        if other.has_gradient() {
            self.gradient_mut()[remap.offset..].copy_from_slice(other.gradient());
        }
        for (name, param) in &other.params {
            self.params.push((under(prefix, name), remap.apply(param.clone())));
        }
        for (name, &(row, index)) in &other.names {
            self.names.insert(under(prefix, name), (row, first + index));
        }
        self.frozen.extend(&other.frozen);
        remap
    }

    fn unused(&self, name: String) -> Result<String, Cause> {
        if self.contains(&name) { Err(Cause::DuplicateName(name)) } else { Ok(name) }
    }

    /// All weights, in the order that their parameters were added.
    pub fn weights(&self) -> &[f32] {
        self.rows.weights(self.len)
    }

    /// All weights, to change.
    pub fn weights_mut(&mut self) -> &mut [f32] {
        self.rows.weights_mut(self.len)
    }

    /// Whether the gradient row exists. It is allocated, as zeros, when anything first asks for a gradient, so a model
    /// that only predicts has none.
    pub fn has_gradient(&self) -> bool {
        self.rows.has_gradient()
    }

    /// Allocates the gradient row now, so that a lack of memory is an error here and not an abort later.
    pub fn reserve_gradient(&mut self) -> Result<(), Error> {
        Ok(self.rows.reserve_gradient().ok_or_else(|| Cause::TooLarge(format!("{} gradients", self.len)))?)
    }

    /// The gradient of each weight.
    pub fn gradient(&self) -> &[f32] {
        self.rows.gradient(self.len)
    }

    /// The gradient of each weight, to change.
    pub fn gradient_mut(&mut self) -> &mut [f32] {
        let [_, gradient] = self.rows.mirrors_mut();
        &mut gradient.get_mut()[..self.len]
    }

    /// The weights and the gradient together.
    pub fn rows_mut(&mut self) -> (&mut [f32], &mut [f32]) {
        self.rows.both_mut(self.len).into()
    }

    /// The weight row, for a back end that keeps a copy on a device. It may be longer than the memory.
    pub fn weights_mirror(&self) -> &Mirror<impl DerefMut<Target = [f32]> + use<>> {
        &self.rows.weights
    }

    /// The same for the weights and the gradient, for a back end that changes them there.
    pub fn mirrors_mut(&mut self) -> [&mut Mirror<impl DerefMut<Target = [f32]> + use<>>; 2] {
        self.rows.mirrors_mut()
    }

    /// Overwrites all weights.
    pub fn set(&mut self, values: &[f32]) -> Result<(), Error> {
        if values.len() != self.len {
            return Err(Cause::WrongLength { given: values.len(), expected: self.len }.into());
        }
        self.weights_mut().copy_from_slice(values);
        Ok(())
    }

    /// Each parameter's name and handle, in the order of the rows.
    pub fn params(&self) -> impl ExactSizeIterator<Item = (&str, &Param)> {
        self.params.iter().map(|(name, param)| (name.as_str(), param))
    }

    /// Freezes the parameters whose names `frozen` accepts, and thaws the others. Backward passes and optimizers skip
    /// frozen parameters.
    pub fn freeze(&mut self, mut frozen: impl FnMut(&str) -> bool) {
        self.frozen.iter_mut().zip(&self.params).for_each(|(flag, (name, _))| *flag = frozen(name));
    }

    /// Whether this is the name of a frozen parameter.
    pub fn is_frozen(&self, name: &str) -> bool {
        self.names.get(name).is_some_and(|&(row, index)| row == WEIGHTS && self.frozen[index])
    }

    /// The parts of the rows that are not frozen, in order, with neighbours joined.
    pub fn trainable(&self) -> impl Iterator<Item = Range<usize>> {
        trainable(&self.params, &self.frozen)
    }

    /// Each [trainable](Memory::trainable) part with its weights and its gradient.
    pub fn trainable_mut(&mut self) -> impl Iterator<Item = (Range<usize>, &mut [f32], &mut [f32])> {
        let mut rest = self.rows.both_mut(self.len);
        let mut taken = 0;
        trainable(&self.params, &self.frozen).map(move |part| {
            let [weights, gradient] = rest.each_mut().map(|row| {
                &mut row.split_off_mut(..part.end - taken).expect("the part lies in the row")
                    [part.start - taken..]
            });
            taken = part.end;
            (part, weights, gradient)
        })
    }

    /// Whether a parameter or a gradient has this name.
    pub fn contains(&self, name: &str) -> bool {
        self.names.contains_key(name)
    }

    /// The parameter, or the gradient, with this name.
    pub fn get(&self, name: &str) -> Option<ArrayViewD<'_, f32>> {
        let &(row, index) = self.names.get(name)?;
        Some(self.row_view(row, self.params[index].1.clone()))
    }

    /// The parameter, or the gradient, with this name, to change.
    pub fn get_mut(&mut self, name: &str) -> Option<ArrayViewMutD<'_, f32>> {
        let &(row, index) = self.names.get(name)?;
        let param = self.params[index].1.clone();
        Some(if row == WEIGHTS { self.view_mut(param) } else { self.gradient_view_mut(param) })
    }

    /// A parameter's weights.
    #[track_caller]
    pub fn view<D: Dimension>(&self, param: Param<D>) -> ArrayView<'_, f32, D> {
        self.row_view(WEIGHTS, param)
    }

    /// A parameter's weights, to change.
    #[track_caller]
    pub fn view_mut<D: Dimension>(&mut self, param: Param<D>) -> ArrayViewMut<'_, f32, D> {
        self.owner.check(param.owner);
        let values = &mut self.weights_mut()[param.range()];
        ArrayViewMut::from_shape(param.shape, values).expect("the range fits the shape")
    }

    /// A parameter's gradient.
    #[track_caller]
    pub fn gradient_view<D: Dimension>(&self, param: Param<D>) -> ArrayView<'_, f32, D> {
        self.row_view(GRADIENT, param)
    }

    /// A parameter's gradient, to change.
    #[track_caller]
    pub fn gradient_view_mut<D: Dimension>(&mut self, param: Param<D>) -> ArrayViewMut<'_, f32, D> {
        self.views_mut(param).1
    }

    /// A parameter's weights and its gradient together.
    #[track_caller]
    pub fn views_mut<D: Dimension>(
        &mut self,
        param: Param<D>,
    ) -> (ArrayViewMut<'_, f32, D>, ArrayViewMut<'_, f32, D>) {
        self.owner.check(param.owner);
        let shaped =
            |row| ArrayViewMut::from_shape(param.shape.clone(), row).expect("the range fits the shape");
        self.rows.both_mut(self.len).map(|row| &mut row[param.range()]).map(shaped).into()
    }

    #[track_caller]
    fn row_view<D: Dimension>(&self, row: usize, param: Param<D>) -> ArrayView<'_, f32, D> {
        self.owner.check(param.owner);
        let values = &if row == WEIGHTS { self.weights() } else { self.gradient() }[param.range()];
        ArrayView::from_shape(param.shape, values).expect("the range fits the shape")
    }
}

fn under(prefix: &str, name: &str) -> String {
    if prefix.is_empty() { name.into() } else { format!("{prefix}.{name}") }
}

fn trainable(params: &[(String, Param)], frozen: &[bool]) -> impl Iterator<Item = Range<usize>> {
    let thawed = params.iter().zip(frozen).filter(|(_, frozen)| !**frozen);
    let mut ranges = thawed.map(|((_, param), _)| param.range()).filter(|range| !range.is_empty()).peekable();
    std::iter::from_fn(move || {
        let mut joined = ranges.next()?;
        while let Some(next) = ranges.next_if(|next| next.start == joined.end) {
            joined.end = next.end;
        }
        Some(joined)
    })
}

impl Default for Memory {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Memory ")?;
        f.debug_map().entries(self.params().map(|(name, param)| (name, param.shape()))).finish()
    }
}
