//! Images inside a frame of zeros, so that a product can read any window without a test.

use crate::cpu::CHUNK;
use crate::{Cpu, Image};

/// Where the pixels of an image go on a canvas: pixel `p` to `offset + p · step`, if the canvas has that place.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    image: Image,
    pub canvas: Image,
    offset: [isize; 2],
    step: [usize; 2],
}

impl Frame {
    /// The canvas has at least the height and width of `size`.
    pub(super) fn new(image: Image, size: [usize; 2], offset: [isize; 2], step: [usize; 2]) -> Self {
        let [height, width] = size;
        let is_needless =
            offset == [0, 0] && step == [1, 1] && height <= image.height && width <= image.width;
        let canvas = if is_needless { image } else { Image { height, width, ..image } };
        Self { image, canvas, offset, step }
    }

    fn changes_nothing(&self) -> bool {
        self.canvas == self.image && self.offset == [0, 0] && self.step == [1, 1]
    }

    /// The floats of scratch that a batch of `images` needs.
    pub(super) fn len(&self, images: &[f32]) -> usize {
        let batch = images.len() / self.image.size();
        if self.changes_nothing() { 0 } else { batch.strict_mul(self.canvas.size()) }
    }

    /// The canvases of a batch of `images`, in `scratch` of [`Frame::len`] floats.
    pub(super) fn draw<'a>(&self, cpu: &Cpu, images: &'a [f32], scratch: &'a mut [f32]) -> &'a [f32] {
        if self.changes_nothing() {
            return images;
        }
        let Self { image, canvas, .. } = *self;
        cpu.for_chunks(scratch, CHUNK.next_multiple_of(canvas.row()), |start, rows| {
            for (row, to) in (start / canvas.row()..).zip(rows.chunks_mut(canvas.row())) {
                let Some(line) = self.source(0, row % canvas.height, image.height) else {
                    to.fill(0.0);
                    continue;
                };
                let from = &images[row / canvas.height * image.size() + line * image.row()..];
                for (column, to) in to.chunks_mut(image.channels).enumerate() {
                    match self.source(1, column, image.width) {
                        Some(pixel) => to.copy_from_slice(&from[pixel * image.channels..][..image.channels]),
                        None => to.fill(0.0),
                    }
                }
            }
        });
        scratch
    }

    /// The pixel that goes to `place` along an axis on which the image has `len`.
    fn source(&self, axis: usize, place: usize, len: usize) -> Option<usize> {
        let distance = place.checked_add_signed(-self.offset[axis])?;
        let step = self.step[axis];
        (distance.is_multiple_of(step) && distance / step < len).then_some(distance / step)
    }
}
