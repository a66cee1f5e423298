//! Running programs.

mod bound;
mod pages;
mod rows;
mod staging;
mod step;
mod submission;
mod timing;

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use fatwood_param_memory::Memory;

use self::bound::Bound;
use self::pages::Pages;
use self::rows::Rows;
use self::staging::Staging;
use self::submission::check_len;
use crate::code::Stage;
use crate::device::Gpu;
use crate::error::{Error, ErrorKind};
use crate::program::{Code, Program};
use crate::slot::RowId;

/// One model's memory on a GPU: its rows, and the activations of any of its programs.
///
/// Rows are sent when they have changed on the host, and fetched when someone there looks at what the device has
/// changed. Once a session has run a program, running it again is one submission, and makes nothing new on the device.
pub struct Session {
    gpu: Gpu,
    pages: Pages,
    rows: Rows,
    staging: Staging,
    /// The last one used comes first.
    bound: Vec<Bound>,
    /// The rows' moves when those were bound.
    bound_moves: u64,
    /// Whether the arena has what the first one's backward pass reads.
    has_activations: bool,
    /// The settings of an update, on their way.
    table: Vec<f32>,
    /// What comes back of a submission that has no outputs.
    report: Outputs,
}

// A pass that a panic cut short leaves nothing that the next one relies on.
impl UnwindSafe for Session {}
impl RefUnwindSafe for Session {}

/// A graph's parameters, one after another. More may follow.
#[derive(Clone, Copy, Debug)]
pub enum Weights<'a> {
    /// They are sent again whenever they have changed.
    Memory(&'a Memory),
    /// They are sent once, so the session must never be given others.
    Fixed(&'a [f32]),
}

/// The model that a program runs.
#[derive(Clone, Copy, Debug)]
pub struct Bindings<'a> {
    /// The graph's parameters.
    pub weights: Weights<'a>,
    /// The graph's state, one piece after another.
    pub state: &'a [f32],
}

/// What a pass has brought back. It serves any program, and only ever grows.
#[derive(Clone, Debug, Default)]
pub struct Outputs {
    pages: Vec<Vec<f32>>,
}

impl Outputs {
    /// No memory yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The graph's output of this number. They must be those of a forward pass of `program`.
    pub fn get(&self, program: &Program, index: usize) -> &[f32] {
        let code = &program.0;
        let value = code.graph.outputs()[index].value;
        let place = code.place(code.slots[value.index()]).expect("a kernel writes each output");
        &self.pages[place.page][place.start..][..code.graph[value].size()]
    }

    fn make_room(&mut self, lens: &[usize]) -> Result<(), Error> {
        self.pages.resize_with(self.pages.len().max(lens.len()), Vec::new);
        for (page, &len) in self.pages.iter_mut().zip(lens).filter(|(page, len)| page.len() < **len) {
            let lack =
                |_| ErrorKind::TooLarge.because(format!("there is not enough memory for {len} outputs"));
            page.try_reserve_exact(len - page.len()).map_err(lack)?;
            page.resize(len, 0.0);
        }
        Ok(())
    }
}

impl Session {
    /// A session that has no memory yet.
    pub fn new(gpu: &Gpu) -> Self {
        Self {
            gpu: gpu.clone(),
            pages: Pages::default(),
            rows: Rows::default(),
            staging: Staging::default(),
            bound: Vec::new(),
            bound_moves: 0,
            has_activations: false,
            table: Vec::new(),
            report: Outputs::new(),
        }
    }

    /// Runs the forward pass. `inputs` gives each of the graph's by its number, and `seed` decides dropout's masks.
    pub fn forward<'a>(
        &mut self,
        program: &Program,
        model: &Bindings<'_>,
        inputs: impl Fn(usize) -> &'a [f32],
        seed: u64,
        outputs: &mut Outputs,
    ) -> Result<(), Error> {
        self.send_weights(&program.0, model.weights)?;
        let mut submission = self.begin(&program.0)?;
        submission.send_state(model.state, seed)?;
        submission.send_inputs(inputs)?;
        submission.run([Stage::Forward].into_iter(), outputs)?;
        self.has_activations = true;
        Ok(())
    }

    /// Whether the last thing that it ran was this program's forward pass, so that the backward pass can follow.
    pub fn has_activations(&self, program: &Program) -> bool {
        self.has_activations && Arc::ptr_eq(&self.bound[0].code, &program.0)
    }

    /// Adds to the gradient in `memory`, and uses up the activations of the forward pass.
    ///
    /// `gradients` gives that of each output by its number. Beyond the first, one that no trained parameter feeds into is
    /// not asked for.
    pub fn backward<'a>(
        &mut self,
        program: &Program,
        memory: &mut Memory,
        gradients: impl Fn(usize) -> &'a [f32],
    ) -> Result<(), Error> {
        let code = &program.0;
        if code.training.is_none() || !self.has_activations(program) {
            return Err(
                ErrorKind::Input.because("no forward pass of training came before this backward pass")
            );
        }
        self.send_rows(code, memory)?;
        let mut report = std::mem::take(&mut self.report);
        let mut submission = self.begin(code)?;
        for (index, port) in code.graph.inputs()[code.inputs..].iter().enumerate() {
            submission.send(code.slots[port.value.index()], &port.name, || gradients(index))?;
        }
        let [_, gradient] = memory.mirrors_mut();
        gradient.outdate();
        submission.run([Stage::Backward].into_iter(), &mut report)?;
        self.report = report;
        Ok(())
    }

    fn send_weights(&mut self, code: &Code, weights: Weights<'_>) -> Result<(), Error> {
        if !self.gpu.is_same(&code.gpu) {
            return Err(ErrorKind::Input.because("the program was compiled for another GPU"));
        }
        let len = code.rows.len();
        match weights {
            Weights::Memory(memory) => {
                check_len("its weights", memory.len().min(len), len)?;
                self.rows.send(&self.gpu, RowId::Weights, &code.rows, memory.weights_mirror())
            }
            Weights::Fixed(weights) => {
                check_len("its weights", weights.len().min(len), len)?;
                self.rows.send_fixed(&self.gpu, &code.rows, weights)
            }
        }
    }

    /// The weights and the gradient.
    fn send_rows(&mut self, code: &Code, memory: &mut Memory) -> Result<(), Error> {
        self.send_weights(code, Weights::Memory(memory))?;
        memory.reserve_gradient().map_err(|error| ErrorKind::TooLarge.because(error.to_string()))?;
        let [_, gradient] = memory.mirrors_mut();
        self.rows.send(&self.gpu, RowId::Gradient, &code.rows, gradient)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("gpu", &self.gpu).finish_non_exhaustive()
    }
}
