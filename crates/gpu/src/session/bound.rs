//! A program's kernels, bound to one session's buffers.

use std::sync::Arc;

use wgpu::{BindingResource, Buffer, BufferBinding};

use super::pages::Pages;
use super::rows::Rows;
use crate::code::{Content, Home, Place, Stage};
use crate::device::{Dispatch, Role, bytes};
use crate::error::Error;
use crate::program::Code;
use crate::slot::{Area, Slot};

/// Each kernel's numbers start on a multiple of so many, which is the 256 bytes that any device accepts.
const NUMBERS: usize = 64;

pub(super) struct Bound {
    pub code: Arc<Code>,
    kept: Vec<Buffer>,
    /// The state as it was last sent.
    state: Vec<f32>,
    /// The version of the weights that [`Stage::Prepare`] last ran on, unless the state has changed since.
    pub prepared: Option<u64>,
    /// Each is bound when it is first needed.
    stages: [Option<Vec<Dispatch>>; Stage::COUNT],
}

impl Code {
    /// Where a slot lies, if it is a tensor's that some kernel touches.
    pub(super) fn place(&self, slot: Slot) -> Option<Place> {
        let place = self.placement.places[slot.tensor()?]?;
        Some(Place { start: place.start + slot.start, ..place })
    }

    /// Each tensor that the host fills once, with its place.
    fn contents(&self) -> impl Iterator<Item = (&Content, Place)> {
        let tensors = self.tensors.iter().zip(&self.placement.places);
        tensors.filter_map(|(tensor, &place)| Some((tensor.content.as_ref()?, place?)))
    }
}

impl Bound {
    pub(super) fn new(code: &Arc<Code>) -> Result<Self, Error> {
        let page = |&len: &usize| code.gpu.buffer(Role::Storage, len, "constants and frozen weights");
        let kept = code.placement.pages(Home::Kept).iter().map(page).collect::<Result<Vec<_>, _>>()?;
        for (content, place) in code.contents() {
            if let Content::Constant(numbers) = content {
                code.gpu.write(&kept[place.page], place.start, numbers)?;
            }
        }
        let state = vec![0.0; code.state_len];
        Ok(Self { code: Arc::clone(code), kept, state, prepared: None, stages: Default::default() })
    }

    /// Sends the parts of the state that kernels read, and that have changed.
    pub(super) fn send_state(&mut self, state: &[f32]) -> Result<(), Error> {
        for (content, place) in self.code.contents() {
            let Content::State(range) = content else { continue };
            let given = &state[range.clone()];
            let sent = &mut self.state[range.clone()];
            if bytemuck::cast_slice::<_, u32>(given) != bytemuck::cast_slice::<_, u32>(sent) {
                self.prepared = None;
                self.code.gpu.write(&self.kept[place.page], place.start, given)?;
                sent.copy_from_slice(given);
            }
        }
        Ok(())
    }

    /// Lets go of the session's buffers.
    pub(super) fn unbind(&mut self) {
        self.stages = Default::default();
    }

    pub(super) fn dispatches(&self, stage: Stage) -> &[Dispatch] {
        self.stages[stage as usize].as_deref().unwrap_or_default()
    }

    pub(super) fn bind(&mut self, stage: Stage, pages: &Pages, rows: &Rows) -> Result<(), Error> {
        if self.stages[stage as usize].is_some() {
            return Ok(());
        }
        let code = &*self.code;
        let locate = |slot: Slot| match (slot.area, code.place(slot)) {
            (_, Some(Place { home, page, start })) => {
                let buffers = match home {
                    Home::Arena => &pages.arena,
                    Home::Inbox => &pages.inbox,
                    Home::Outbox => &pages.outbox,
                    Home::Kept => &self.kept,
                };
                (&buffers[page], start)
            }
            // An optimizer may not need all its arrays.
            (Area::Row { row, page, .. }, _) => {
                (rows.page(row, page).unwrap_or(&pages.nothing[0]), slot.start)
            }
            _ => (&pages.nothing[0], 0),
        };
        let kernels =
            || code.launches.iter().filter(|launch| launch.stage == stage).map(|launch| &launch.kernel);

        let mut words = Vec::new();
        let mut ranges = Vec::new();
        for kernel in kernels() {
            let start = words.len();
            words.extend(kernel.operands.iter().map(|operand| locate(operand.slot).1 as u32));
            words.extend(&kernel.numbers);
            words.resize(words.len().next_multiple_of(NUMBERS), 0);
            ranges.push(start..words.len());
        }
        let numbers = code.gpu.buffer(Role::Numbers, words.len(), "the kernels' sizes")?;
        code.gpu.write(&numbers, 0, bytemuck::cast_slice(&words))?;
        let dispatches = kernels().zip(ranges).map(|(kernel, range)| {
            let size = bytes(range.len()).try_into().ok();
            let own =
                BindingResource::Buffer(BufferBinding { buffer: &numbers, offset: bytes(range.start), size });
            let operands = kernel.operands.iter().map(|operand| locate(operand.slot).0.as_entire_binding());
            code.gpu.bind(kernel, [own].into_iter().chain(operands))
        });
        self.stages[stage as usize] = Some(dispatches.collect::<Result<_, _>>()?);
        Ok(())
    }
}
