//! The memory that all programs of a session share.

use wgpu::Buffer;

use crate::code::{Home, Placement};
use crate::device::{Gpu, Role, bytes};
use crate::error::Error;

#[derive(Default)]
pub(super) struct Pages {
    pub arena: Vec<Buffer>,
    pub inbox: Vec<Buffer>,
    pub outbox: Vec<Buffer>,
    /// The inbox's twin, which the host can write.
    pub sending: Vec<Buffer>,
    /// The outbox's twin, which the host can read.
    pub fetching: Vec<Buffer>,
    /// Bound in the place of an operand that a kernel does without.
    pub nothing: Vec<Buffer>,
}

impl Pages {
    /// Each list of buffers, with what it is for and the floats that a program needs in each.
    fn lists<'a>(&mut self, placement: &'a Placement) -> [(&mut Vec<Buffer>, Role, &'a [usize]); 6] {
        [
            (&mut self.arena, Role::Storage, placement.pages(Home::Arena)),
            (&mut self.inbox, Role::Storage, placement.pages(Home::Inbox)),
            (&mut self.outbox, Role::Storage, placement.pages(Home::Outbox)),
            (&mut self.sending, Role::Sending, placement.pages(Home::Inbox)),
            (&mut self.fetching, Role::Fetching, placement.pages(Home::Outbox)),
            (&mut self.nothing, Role::Storage, &[1]),
        ]
    }

    pub(super) fn has_room(&mut self, placement: &Placement) -> bool {
        self.lists(placement).into_iter().all(|(buffers, _, lens)| {
            lens.iter()
                .enumerate()
                .all(|(page, &len)| buffers.get(page).is_some_and(|buffer| holds(buffer, len)))
        })
    }

    /// What a page held is lost if it has to grow.
    pub(super) fn make_room(&mut self, gpu: &Gpu, placement: &Placement) -> Result<(), Error> {
        for (buffers, role, lens) in self.lists(placement) {
            for (page, &len) in lens.iter().enumerate() {
                if buffers.get(page).is_some_and(|buffer| holds(buffer, len)) {
                    continue;
                }
                // Freed first, the old one is not held beside the new.
                if page < buffers.len() {
                    buffers.remove(page).destroy();
                }
                buffers.insert(page, gpu.buffer(role, len, "activations")?);
            }
        }
        Ok(())
    }
}

fn holds(buffer: &Buffer, floats: usize) -> bool {
    buffer.size() >= bytes(floats)
}
