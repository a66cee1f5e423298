//! What follows a product in `f32`, while a task's part of the result is in L2.

use crate::activation::Rows;
use crate::ahead::prefetch;
use crate::block::BLOCK;
use crate::product::Addend;
use crate::shared::Shared;
use crate::{Activation, Ending, Floats, FloatsMut, Isa};

/// So many rows ahead, the tensors that are not yet in cache are asked for.
const LEAD: usize = 8;

/// An [`Ending`] in `f32`, for tasks that run at once.
#[derive(Default)]
pub(super) struct Finish<'a> {
    /// The product itself does these two.
    pub addend: Addend<'a>,
    pub relu: bool,
    kept: Option<Shared<'a>>,
    activation: Activation,
    slope: Option<(Activation, &'a [f32])>,
}

impl<'a> Finish<'a> {
    /// For an output of `len` floats. A layer with `relu` has no other `activation`.
    pub(super) fn new(relu: bool, activation: Activation, ending: Ending<'a>, len: usize) -> Self {
        let floats = |tensor: Floats<'a>| match tensor {
            Floats::F32(floats) if floats.len() == len => floats,
            _ => panic!("an ending needs {len} values in f32"),
        };
        let addend = match ending.addend {
            Some(_) if ending.adds_output => panic!("an ending has one addend"),
            Some(addend) => Addend::Other(floats(addend)),
            None => Addend::output_if(ending.adds_output),
        };
        let kept = ending.kept.map(|kept| match kept {
            FloatsMut::F32(floats) if floats.len() == len => Shared::new(floats),
            _ => panic!("an ending needs {len} values in f32"),
        });
        // What is kept comes before the ReLU.
        let is_late = relu && kept.is_some();
        let activation = if is_late { Activation::Relu } else { activation };
        let slope = ending.slope.map(|(function, inputs)| (function, floats(inputs)));
        Self { addend, relu: relu && !is_late, kept, activation, slope }
    }

    /// # Safety
    /// Nothing else may touch those rows of the outputs meanwhile.
    pub(super) unsafe fn apply(&self, isa: Isa, y: &Shared, rows: Rows) {
        let starts = (0..rows.count).map(|row| rows.start + row * rows.step);
        let ask_for = |row: *const f32| {
            (0..rows.len)
                .step_by(BLOCK)
                .for_each(|column| prefetch(row.wrapping_add(LEAD * rows.step + column)));
        };
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(kept) = &self.kept {
                for start in starts.clone() {
                    let to = kept.part(start, rows.len);
                    ask_for(to.as_ptr());
                    to.copy_from_slice(y.part(start, rows.len));
                }
            }
            self.activation.apply_to_rows(isa, y, rows);
            if let Some((function, inputs)) = self.slope {
                for start in starts {
                    ask_for(inputs[start..].as_ptr());
                    function.multiply_by_slope(isa, &inputs[start..], y.part(start, rows.len));
                }
            }
        }
    }
}
