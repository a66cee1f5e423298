//! Two buffers that take turns: the device reads one batch's bytes while the host writes the next's.

use fatwood_trainer::device::Parcel;
use wgpu::Buffer;

use crate::device::{Gpu, Role, bytes};
use crate::error::Error;

#[derive(Default)]
pub(super) struct Staging {
    /// The host writes this one.
    filling: Option<Buffer>,
    /// That of the batch in it.
    ticket: Option<u64>,
    other: Option<Buffer>,
}

impl Staging {
    /// Writes a batch's bytes, unless they are there already.
    pub(super) fn fill(&mut self, gpu: &Gpu, parcel: &Parcel<'_>) -> Result<(), Error> {
        if self.ticket == Some(parcel.ticket) {
            return Ok(());
        }
        self.ticket = None;
        let pixels = parcel.pixels.bytes();
        let words = pixels.len().div_ceil(4);
        // Both grow at once, so that no later step of this size allocates.
        for buffer in [&mut self.filling, &mut self.other] {
            if buffer.as_ref().is_none_or(|buffer| buffer.size() < bytes(words)) {
                *buffer = Some(gpu.buffer(Role::Sending, words, "a batch")?);
            }
        }
        gpu.put_bytes(self.filling.as_ref().expect("it was just made"), 0, pixels)?;
        self.ticket = Some(parcel.ticket);
        Ok(())
    }

    /// The buffer with this batch's bytes, for the next submission. The host goes on with the other.
    pub(super) fn hand_over(&mut self, gpu: &Gpu, parcel: &Parcel<'_>) -> Result<Buffer, Error> {
        self.fill(gpu, parcel)?;
        self.ticket = None;
        std::mem::swap(&mut self.filling, &mut self.other);
        Ok(self.other.clone().expect("it has been filled"))
    }
}
