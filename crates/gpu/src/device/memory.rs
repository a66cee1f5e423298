//! Buffers, and copies between them and the host.

use std::sync::atomic::Ordering::Relaxed;

use wgpu::{Buffer, BufferUsages};

use super::Gpu;
use crate::error::{Error, ErrorKind, mebibytes};

/// The most floats that one copy to or from a row carries, so that it needs little memory beside that row.
const PIECE: usize = 16 << 20;

/// What a buffer is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Kernels read and write it.
    Storage,
    /// It holds the kernels' sizes and offsets.
    Numbers,
    /// The host fills it. It is mapped, except while a submission runs.
    Sending,
    /// The host reads it.
    Fetching,
}

pub(crate) fn bytes(floats: usize) -> u64 {
    (floats * size_of::<f32>()) as u64
}

impl Gpu {
    /// A buffer of zeros. `what` names its contents in an error.
    pub(crate) fn buffer(&self, role: Role, floats: usize, what: &str) -> Result<Buffer, Error> {
        let usage = match role {
            Role::Storage => BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
            Role::Numbers => BufferUsages::UNIFORM | BufferUsages::COPY_DST,
            Role::Sending => BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            Role::Fetching => BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        };
        // Kernels also see a buffer as vectors of four.
        let size = bytes(floats.max(1).next_multiple_of(4));
        let descriptor =
            wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: role == Role::Sending };
        self.allocating(floats, what, || self.shared.device.create_buffer(&descriptor))
    }

    /// Runs what takes room for so many floats. A lack of it is an error after which the device still works.
    fn allocating<T>(&self, floats: usize, what: &str, allocate: impl FnOnce() -> T) -> Result<T, Error> {
        self.status()?;
        self.shared.allocations.fetch_add(1, Relaxed);
        let scope = self.shared.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let made = allocate();
        if pollster::block_on(scope.pop()).is_some() {
            return Err(ErrorKind::TooLarge.because(format!(
                "the GPU {} has not enough memory for {} MiB of {what}; a smaller batch or model needs less",
                self.adapter().name,
                mebibytes(floats)
            )));
        }
        self.status().map(|()| made)
    }

    /// Overwrites a part of a buffer, ahead of the next submission.
    pub(crate) fn write(&self, buffer: &Buffer, start: usize, from: &[f32]) -> Result<(), Error> {
        for (start, piece) in (start..).step_by(PIECE).zip(from.chunks(PIECE)) {
            let write = || self.shared.queue.write_buffer(buffer, bytes(start), bytemuck::cast_slice(piece));
            self.allocating(piece.len(), "numbers on their way to it", write)?;
            self.count_sent(piece.len());
            if piece.len() == PIECE {
                self.submit(self.encoder(), &[], &[])?;
            }
        }
        Ok(())
    }

    pub(crate) fn read(&self, buffer: &Buffer, start: usize, to: &mut [f32]) -> Result<(), Error> {
        let fetching = self.buffer(Role::Fetching, to.len().min(PIECE), "numbers on their way from it")?;
        for (start, piece) in (start..).step_by(PIECE).zip(to.chunks_mut(PIECE)) {
            let mut encoder = self.encoder();
            encoder.copy_buffer_to_buffer(buffer, bytes(start), &fetching, 0, bytes(piece.len()));
            self.submit(encoder, &[], std::slice::from_ref(&fetching))?;
            self.take(&fetching, piece)?;
        }
        Ok(())
    }

    /// Fills a part of a buffer for [sending](Role::Sending).
    pub(crate) fn put(&self, sending: &Buffer, start: usize, from: &[f32]) -> Result<(), Error> {
        self.put_bytes(sending, start, bytemuck::cast_slice(from))
    }

    /// `start` still counts floats.
    pub(crate) fn put_bytes(&self, sending: &Buffer, start: usize, from: &[u8]) -> Result<(), Error> {
        let words = from.len().div_ceil(size_of::<f32>());
        let view = sending.get_mapped_range_mut(bytes(start)..bytes(start + words));
        let mut view = view.map_err(|error| self.fail(&format!("failed: {error}")))?;
        view.slice(..from.len()).copy_from_slice(from);
        self.count_sent(words);
        Ok(())
    }

    /// Reads the start of a buffer that a submission has [fetched](Role::Fetching), and frees it for the next.
    pub(crate) fn take(&self, fetching: &Buffer, to: &mut [f32]) -> Result<(), Error> {
        let view = fetching.get_mapped_range(..bytes(to.len()));
        let view = view.map_err(|error| self.fail(&format!("failed: {error}")))?;
        bytemuck::cast_slice_mut(to).copy_from_slice(&view);
        drop(view);
        fetching.unmap();
        self.shared.floats_fetched.fetch_add(to.len() as u64, Relaxed);
        Ok(())
    }

    fn count_sent(&self, floats: usize) {
        self.shared.floats_sent.fetch_add(floats as u64, Relaxed);
    }
}
