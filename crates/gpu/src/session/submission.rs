//! One trip to the device: numbers go in, some stages run, and results come back.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use fatwood_trainer::device::{Parcel, Upcoming};

use super::bound::Bound;
use super::{Outputs, Session};
use crate::code::{Home, Stage};
use crate::device::bytes;
use crate::error::{Error, ErrorKind};
use crate::kernels::{self, status, unpack};
use crate::program::Code;
use crate::slot::Slot;

/// The most programs that stay bound. Each keeps its frozen weights as its kernels read them.
const KEPT: usize = 6;

pub(super) struct Submission<'a> {
    session: &'a mut Session,
    code: &'a Code,
    encoder: wgpu::CommandEncoder,
    /// The buffer with this batch's bytes, and the next batch.
    relay: Option<(wgpu::Buffer, &'a mut dyn Upcoming)>,
}

impl Session {
    /// Makes room for a program. The rows must have been sent.
    pub(super) fn begin<'a>(&'a mut self, code: &'a Arc<Code>) -> Result<Submission<'a>, Error> {
        if !self.pages.has_room(&code.placement) || self.bound_moves != self.rows.moves {
            self.bound.iter_mut().for_each(Bound::unbind);
            self.bound_moves = self.rows.moves;
            self.pages.make_room(&self.gpu, &code.placement)?;
        }
        match self.bound.iter().position(|bound| Arc::ptr_eq(&bound.code, code)) {
            Some(index) => self.bound[..=index].rotate_right(1),
            None => {
                self.bound.truncate(KEPT - 1);
                self.bound.insert(0, Bound::new(code)?);
            }
        }
        self.has_activations = false;
        let encoder = self.gpu.encoder();
        let mut submission = Submission { session: self, code, encoder, relay: None };
        submission.clear(code.status, status::LEN);
        Ok(submission)
    }
}

impl<'a> Submission<'a> {
    /// Sends what a forward pass reads beside the weights and the inputs.
    pub(super) fn send_state(&mut self, state: &[f32], seed: u64) -> Result<(), Error> {
        check_len("its state", state.len().min(self.code.state_len), self.code.state_len)?;
        self.session.bound[0].send_state(state)?;
        let words = [seed as u32, (seed >> 32) as u32].map(f32::from_bits);
        self.send(self.code.seed, "its seed", || &words)
    }

    pub(super) fn send_inputs<'f>(&mut self, inputs: impl Fn(usize) -> &'f [f32]) -> Result<(), Error> {
        let code = self.code;
        for (index, port) in code.graph.inputs()[..code.inputs].iter().enumerate() {
            self.send(code.slots[port.value.index()], &port.name, || inputs(index))?;
        }
        Ok(())
    }

    /// Sends what [`Stage::Unpack`] reads. The next batch is then fetched and staged while the device runs.
    pub(super) fn send_bytes(
        &mut self,
        parcel: &Parcel<'_>,
        next: &'a mut dyn Upcoming,
    ) -> Result<(), Error> {
        let given = self.code.training.as_ref().and_then(|training| training.unpack.as_ref());
        let given =
            given.ok_or_else(|| ErrorKind::Input.because("the program cannot take its inputs as bytes"))?;
        check_len("its input", parcel.pixels.bytes().len(), given.len)?;
        let legend = unpack::legend(&parcel.pixels);
        self.send(given.legend, "its levels", || &legend)?;

        let Session { gpu, pages, staging, .. } = &mut *self.session;
        let from = staging.hand_over(gpu, parcel)?;
        let to = self.code.place(given.bytes).expect("a kernel reads them");
        let len = bytes(given.len.div_ceil(4));
        self.encoder.copy_buffer_to_buffer(&from, 0, &pages.inbox[to.page], bytes(to.start), len);
        self.relay = Some((from, next));
        Ok(())
    }

    /// Fills a tensor of the inbox, unless no kernel reads it. `floats` is only called if one does.
    pub(super) fn send<'f>(
        &mut self,
        slot: Slot,
        what: &str,
        floats: impl FnOnce() -> &'f [f32],
    ) -> Result<(), Error> {
        let (Some(place), Some(tensor)) = (self.code.place(slot), slot.tensor()) else { return Ok(()) };
        let floats = floats();
        check_len(what, floats.len(), self.code.tensors[tensor].len)?;
        let pages = &self.session.pages;
        let start = bytes(place.start);
        let from = &pages.sending[place.page];
        let to = &pages.inbox[place.page];
        self.session.gpu.put(from, place.start, floats)?;
        self.encoder.copy_buffer_to_buffer(from, start, to, start, bytes(floats.len()));
        Ok(())
    }

    /// Zeroes a tensor of the inbox or the outbox.
    pub(super) fn clear(&mut self, slot: Slot, len: usize) {
        if let Some(place) = self.code.place(slot) {
            let pages = &self.session.pages;
            let buffers = if place.home == Home::Inbox { &pages.inbox } else { &pages.outbox };
            self.encoder.clear_buffer(&buffers[place.page], bytes(place.start), Some(bytes(len)));
        }
    }

    /// Runs `stages`, after any preparation that is due, and returns the [`status`]. `results` gets the outbox.
    pub(super) fn run(
        self,
        stages: impl Iterator<Item = Stage> + Clone,
        results: &mut Outputs,
    ) -> Result<[f32; status::LEN], Error> {
        let Self { session, code, mut encoder, relay } = self;
        let Session { gpu, pages, rows, staging, bound, .. } = session;
        let bound = &mut bound[0];
        let runs_network = stages.clone().any(|stage| matches!(stage, Stage::Forward | Stage::Backward));
        let is_due = runs_network && bound.prepared != Some(rows.version);
        let stages = is_due.then_some(Stage::Prepare).into_iter().chain(stages);
        stages.clone().try_for_each(|stage| bound.bind(stage, pages, rows))?;
        let mut pass = encoder.begin_compute_pass(&Default::default());
        stages.flat_map(|stage| bound.dispatches(stage)).for_each(|dispatch| dispatch.encode(&mut pass));
        drop(pass);

        let lens = code.placement.pages(Home::Outbox);
        for (page, &len) in lens.iter().enumerate() {
            encoder.copy_buffer_to_buffer(&pages.outbox[page], 0, &pages.fetching[page], 0, bytes(len));
        }
        results.make_room(lens)?;
        let (staged, next) = relay.unzip();
        let sending: Vec<_> = pages.sending.iter().cloned().chain(staged).collect();
        gpu.start(encoder, &sending, &pages.fetching[..lens.len()])?;
        // If staging fails, the next step tries again, and has the error. A loader's panic waits for the buffers.
        let stage_next = || next.and_then(|next| next.fetch()).map(|parcel| staging.fill(gpu, &parcel).ok());
        let staged = catch_unwind(AssertUnwindSafe(stage_next));
        gpu.wait()?;
        for (page, &len) in lens.iter().enumerate() {
            gpu.take(&pages.fetching[page], &mut results.pages[page][..len])?;
        }
        if let Err(panic) = staged {
            resume_unwind(panic);
        }
        if is_due {
            bound.prepared = Some(rows.version);
        }

        let report =
            code.place(code.status).and_then(|place| results.pages[place.page][place.start..].first_chunk());
        let report = report.copied().unwrap_or_default();
        let Some(node) = (report[status::NODE] as usize).checked_sub(1) else { return Ok(report) };
        let node = &code.graph.nodes()[node];
        let fault = kernels::fault(&code.graph, node, report[status::NUMBER]);
        Err(ErrorKind::Input.because(format!("layer `{}` {fault}", node.source.name)))
    }
}

pub(super) fn check_len(what: &str, given: usize, wanted: usize) -> Result<(), Error> {
    match given == wanted {
        true => Ok(()),
        false => Err(ErrorKind::Input
            .because(format!("the network needs {wanted} numbers for {what}, and gets {given}"))),
    }
}
