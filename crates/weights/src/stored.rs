//! A tensor as a file holds it.

use std::ops::Range;
use std::sync::Arc;

use crate::layout::Layout;
use crate::source::{CHUNK, Sink};
use crate::storage::Storage;
use crate::{Error, Result};

/// A tensor that spans so many times its own bytes, as a column does, shares one copy of its storage with its like.
const SPARSE: usize = 4;

/// A tensor that is known to lie within its storage.
#[derive(Clone)]
pub(crate) struct Stored {
    pub(crate) layout: Layout,
    pub(crate) device: Box<str>,
    pub(crate) pending: Pending,
    pub(crate) storage: Arc<Storage>,
    /// The bytes of `storage` from the first element to the last.
    span: Range<usize>,
}

/// What is still to be done to the stored numbers. PyTorch saves negation and conjugation as flags.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Pending {
    pub(crate) swap_bytes: bool,
    pub(crate) negate: bool,
    pub(crate) conjugate: bool,
}

impl Stored {
    /// A tensor from the CPU that starts `offset` elements into `window`, a range of `storage`'s bytes.
    pub(crate) fn new(
        layout: Layout,
        storage: Arc<Storage>,
        window: Range<usize>,
        offset: usize,
    ) -> Result<Self> {
        // An empty tensor reads nothing, wherever it points.
        let start = if layout.len() == 0 { 0 } else { offset.saturating_mul(layout.dtype().size()) };
        let end = start.saturating_add(layout.extent());
        if window.start.max(window.end) > storage.len() || end > window.len() {
            let needed = window.start.saturating_add(end).max(window.end);
            let held = storage.len();
            return Err(Error::damaged(format_args!(
                "the tensor does not fit its storage: it needs {needed} bytes of {held}"
            )));
        }
        let span = window.start + start..window.start + end;
        Ok(Self { layout, device: "cpu".into(), pending: Pending::default(), storage, span })
    }

    pub(crate) fn saved_from(self, device: &[u8]) -> Self {
        Self { device: String::from_utf8_lossy(device).into(), ..self }
    }

    /// The bytes from the first element to the last, if they can be used as they are.
    pub(crate) fn borrow(&self) -> Option<&[u8]> {
        self.is_ready().then(|| self.storage.lend().ok()?.get(self.span.clone()))?
    }

    /// Feeds the elements to `sink`, row-major and little-endian, never splitting one.
    pub(crate) fn stream(&self, sink: Sink<'_>) -> Result<()> {
        if self.is_ready() && self.layout.strides().is_none() {
            return self.storage.stream(self.span.clone(), sink);
        }
        let total = self.layout.byte_len();
        let source = if self.span.len() / SPARSE > total {
            self.storage.kept()?[self.span.clone()].into()
        } else {
            self.storage.part(self.span.clone())?
        };
        let mut buffer = vec![0; total.min(CHUNK)];
        for done in (0..total).step_by(CHUNK) {
            let chunk = &mut buffer[..CHUNK.min(total - done)];
            self.layout.gather(&source, done / self.layout.dtype().size(), chunk);
            self.finish(chunk);
            sink(chunk)?;
        }
        Ok(())
    }

    fn is_ready(&self) -> bool {
        self.pending == Pending::default()
    }

    fn finish(&self, elements: &mut [u8]) {
        if self.is_ready() {
            return;
        }
        let Pending { swap_bytes, negate, conjugate } = self.pending;
        let size = self.layout.dtype().part_size();
        for (index, number) in elements.chunks_exact_mut(size).enumerate() {
            if swap_bytes {
                number.reverse();
            }
            let imaginary = index % 2 == 1;
            if negate != (conjugate && imaginary) {
                number[size - 1] ^= 0x80;
            }
        }
    }
}
