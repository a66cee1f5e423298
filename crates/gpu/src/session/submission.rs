//! One trip to the device: numbers go in, some stages run, and results come back.

use std::sync::Arc;

use super::bound::Bound;
use super::{Outputs, Session};
use crate::code::{Home, Slot, Stage};
use crate::device::bytes;
use crate::error::{Error, ErrorKind};
use crate::kernels::{self, status};
use crate::program::Code;

/// The most programs that stay bound. Each keeps its frozen weights as its kernels read them.
const KEPT: usize = 6;

pub(super) struct Submission<'a> {
    session: &'a mut Session,
    code: &'a Code,
    encoder: wgpu::CommandEncoder,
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
        let mut submission = Submission { session: self, code, encoder };
        submission.clear(code.status, status::LEN);
        Ok(submission)
    }
}

impl Submission<'_> {
    pub(super) fn send_state(&mut self, state: &[f32]) -> Result<(), Error> {
        self.session.bound[0].send_state(state)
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
        let [from, to] = [&pages.sending[place.page], &pages.inbox[place.page]];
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
        let Self { session, code, mut encoder } = self;
        let Session { gpu, pages, rows, bound, .. } = session;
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
        gpu.submit(encoder, &pages.sending, &pages.fetching[..lens.len()])?;
        for (page, &len) in lens.iter().enumerate() {
            gpu.take(&pages.fetching[page], &mut results.pages[page][..len])?;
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
