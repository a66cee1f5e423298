//! From a piece of sums to the output.

use crate::block::{each_block, lanes, load, load_each, store};
use crate::floats::SharedFloats;
use crate::narrow::{Piece, Places};
use crate::parts::PANEL;
use crate::tiles::{Row, SIDE};
use crate::{Activation, Ending, Floats, FloatsMut, Isa};

/// An [`Ending`] and its output, for tasks that run at once.
pub(super) struct Finish<'a> {
    isa: Isa,
    activation: Activation,
    addend: Option<Floats<'a>>,
    adds_output: bool,
    kept: Option<SharedFloats<'a>>,
    slope: Option<(Activation, Floats<'a>)>,
    y: SharedFloats<'a>,
}

impl<'a> Finish<'a> {
    pub(super) fn new(isa: Isa, activation: Activation, ending: Ending<'a>, y: FloatsMut<'a>) -> Self {
        let Ending { addend, adds_output, kept, slope } = ending;
        let kept = kept.map(FloatsMut::shared);
        let y = y.shared();
        let lens =
            [addend.map(Floats::len), kept.as_ref().map(SharedFloats::len), slope.map(|(_, x)| x.len())];
        assert!(lens.into_iter().flatten().all(|len| len == y.len()), "slices differ in length");
        Self { isa, activation, addend, adds_output, kept, slope, y }
    }

    /// Of the output.
    pub(super) fn len(&self) -> usize {
        self.y.len()
    }

    /// # Safety
    /// Nothing else may touch the piece's places in the outputs meanwhile.
    pub(super) unsafe fn apply(&self, piece: Piece) {
        let Piece { sums, header, places } = piece;
        let isa = self.isa;
        if let Some(addend) = self.addend {
            add(isa, addend, places, sums);
        }
        if self.adds_output {
            // SAFETY: the caller's promise.
            add_terms(isa, |at, len| unsafe { self.y.read(at, len) }, places, sums);
        }
        // Where nothing comes between, the bias and a ReLU go with the last pass.
        let mut bias = header.first().unwrap_or(&[0.0; PANEL]);
        let mut activation = self.activation;
        if let Some(kept) = &self.kept {
            // SAFETY: as above.
            unsafe { write(isa, sums, bias, false, places, kept) };
        }
        if activation.after_product() != Activation::Identity || self.slope.is_some() {
            isa.run(
                #[inline(always)]
                || {
                    for row in sums.iter_mut() {
                        for i in 0..PANEL {
                            row[i] += bias[i];
                        }
                    }
                },
            );
            activation.apply(isa, sums.as_flattened_mut());
            bias = &[0.0; PANEL];
            activation = Activation::Identity;
        }
        if let Some((function, inputs)) = self.slope {
            let mut widened = [[0.0; PANEL]; SIDE];
            let widened = &mut widened[..sums.len()];
            add(isa, inputs, places, widened);
            function.multiply_by_slope(isa, widened.as_flattened(), sums.as_flattened_mut());
        }
        // SAFETY: as above.
        unsafe { write(isa, sums, bias, activation == Activation::Relu, places, &self.y) };
    }
}

/// Adds to each row the values that `terms` finds for its offset and length.
#[inline(always)]
fn add_terms<'a>(isa: Isa, terms: impl Fn(usize, usize) -> Floats<'a>, places: Places, sums: &mut [Row]) {
    isa.run_converting(
        #[inline(always)]
        move |converter| {
            places.each_row(
                sums,
                #[inline(always)]
                |at, sums| {
                    let terms = terms(at, sums.len());
                    terms.prefetch(places.lead, sums.len());
                    each_block(
                        sums.len(),
                        #[inline(always)]
                        |column, len| {
                            let before = load(sums, column, len);
                            let terms = terms.load(converter, column, len);
                            store(sums, column, len, lanes(|i| before[i] + terms[i]));
                        },
                    );
                },
            );
        },
    );
}

#[inline(never)]
fn add(isa: Isa, addend: Floats, places: Places, sums: &mut [Row]) {
    add_terms(isa, move |at, len| addend.part(at..at + len), places, sums);
}

/// Writes the sums plus the bias, through ReLU if asked.
#[inline(never)]
unsafe fn write(isa: Isa, sums: &mut [Row], bias: &Row, relu: bool, places: Places, y: &SharedFloats) {
    let floor = if relu { 0.0 } else { f32::NEG_INFINITY };
    isa.run_converting(
        #[inline(always)]
        move |converter| {
            places.each_row(
                sums,
                #[inline(always)]
                |at, sums| {
                    y.prefetch(at + places.lead, sums.len());
                    // SAFETY: as for `Finish::apply`.
                    let mut to = unsafe { y.part(at, sums.len()) };
                    each_block(
                        sums.len(),
                        #[inline(always)]
                        |column, len| {
                            let [sums, bias] = load_each([sums, bias], column, len);
                            let results = lanes(|i| sums[i] + bias[i]);
                            to.store(
                                converter,
                                column,
                                len,
                                lanes(|i| if results[i] < floor { floor } else { results[i] }),
                            );
                        },
                    );
                },
            );
        },
    );
}
