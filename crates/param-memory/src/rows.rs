use std::alloc::{Layout, handle_alloc_error};
use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;

use crate::mirror::Mirror;

/// Floats in a cache line.
const LINE: usize = 16;

/// Zeroed floats that start on a cache line.
///
/// They are aligned by hand inside a plain allocation, because only that gets untouched pages from the system.
#[derive(Default)]
pub(crate) struct Row(Vec<f32>);

impl Row {
    fn try_new(capacity: usize) -> Option<Self> {
        bytemuck::allocation::try_zeroed_vec(capacity.checked_add(LINE)?).ok().map(Self)
    }

    /// For callers that cannot return an error, and so fail as a `Vec` does.
    fn new(capacity: usize) -> Self {
        let layout = || Layout::array::<f32>(capacity).expect("the weights have this size");
        Self::try_new(capacity).unwrap_or_else(|| handle_alloc_error(layout()))
    }

    fn filled_from(mut self, other: &Mirror<Self>, len: usize) -> Mirror<Self> {
        self[..len].copy_from_slice(&other.get()[..len]);
        Mirror::new(self)
    }

    fn start(&self) -> usize {
        (self.0.as_ptr().addr().wrapping_neg() / size_of::<f32>() % LINE).min(self.0.len())
    }
}

impl Deref for Row {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.0[self.start()..]
    }
}

impl DerefMut for Row {
    fn deref_mut(&mut self) -> &mut [f32] {
        let start = self.start();
        &mut self.0[start..]
    }
}

/// Two equal rows. The gradient's is allocated when it is first asked for, so a model that never trains has none.
#[derive(Default)]
pub(crate) struct Rows {
    pub weights: Mirror<Row>,
    gradient: OnceLock<Mirror<Row>>,
    capacity: usize,
}

impl Rows {
    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    /// Makes room for `needed` values a row, at least doubling, and keeps the first `used`. `None` if there is
    /// no memory.
    pub(crate) fn reserve(&mut self, used: usize, needed: usize) -> Option<()> {
        if needed > self.capacity {
            let capacity = needed.max(2 * self.capacity).checked_next_multiple_of(LINE)?;
            let grown = |row: &Mirror<Row>| Some(Row::try_new(capacity)?.filled_from(row, used));
            let gradient = match self.gradient.get() {
                Some(gradient) => grown(gradient)?.into(),
                None => OnceLock::new(),
            };
            *self = Self { weights: grown(&self.weights)?, gradient, capacity };
        }
        Some(())
    }

    pub(crate) fn has_gradient(&self) -> bool {
        self.gradient.get().is_some()
    }

    /// `None` if there is no memory.
    pub(crate) fn reserve_gradient(&mut self) -> Option<()> {
        if !self.has_gradient() {
            self.gradient = Mirror::new(Row::try_new(self.capacity)?).into();
        }
        Some(())
    }

    /// The first `len` weights. The methods below take `len` likewise.
    pub(crate) fn weights(&self, len: usize) -> &[f32] {
        &self.weights.get()[..len]
    }

    pub(crate) fn weights_mut(&mut self, len: usize) -> &mut [f32] {
        &mut self.weights.get_mut()[..len]
    }

    pub(crate) fn gradient(&self, len: usize) -> &[f32] {
        &self.gradient_mirror().get()[..len]
    }

    /// The weights and the gradient.
    pub(crate) fn both_mut(&mut self, len: usize) -> [&mut [f32]; 2] {
        self.mirrors_mut().map(|row| &mut row.get_mut()[..len])
    }

    pub(crate) fn mirrors_mut(&mut self) -> [&mut Mirror<Row>; 2] {
        self.gradient_mirror();
        [&mut self.weights, self.gradient.get_mut().expect("it was just allocated")]
    }

    fn gradient_mirror(&self) -> &Mirror<Row> {
        self.gradient.get_or_init(|| Mirror::new(Row::new(self.capacity)))
    }
}

impl Clone for Rows {
    fn clone(&self) -> Self {
        let copy = |row: &Mirror<Row>| Row::new(self.capacity).filled_from(row, self.capacity);
        let gradient = self.gradient.get().map_or_else(OnceLock::new, |gradient| copy(gradient).into());
        Self { weights: copy(&self.weights), gradient, capacity: self.capacity }
    }
}
