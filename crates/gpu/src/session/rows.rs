//! A model's rows on the device, kept in step with those on the host.

use std::ops::{DerefMut, Range};
use std::sync::Arc;

use fatwood_param_memory::{Mirror, Remote};
use fatwood_trainer::BoxError;
use fatwood_trainer::device::History;
use wgpu::Buffer;

use crate::code::RowPages;
use crate::device::{Gpu, Role};
use crate::error::{Error, ErrorKind};
use crate::slot::RowId;

/// One row in pages. The host's copies hold on to it, so they can be fetched after the session has gone.
pub(super) struct Row {
    gpu: Gpu,
    pages: Vec<(Range<usize>, Buffer)>,
}

impl Row {
    /// Each page that has some of `range`, with where that starts in the page, and its part of the range.
    fn pieces(&self, range: Range<usize>) -> impl Iterator<Item = (&Buffer, usize, Range<usize>)> {
        self.pages.iter().filter_map(move |(page, buffer)| {
            let shared = page.start.max(range.start)..page.end.min(range.end);
            (!shared.is_empty()).then(|| {
                (buffer, shared.start - page.start, shared.start - range.start..shared.end - range.start)
            })
        })
    }
}

impl Remote for Row {
    fn read(&self, start: usize, to: &mut [f32]) -> Result<(), BoxError> {
        let mut pieces = self.pieces(start..start + to.len());
        Ok(pieces.try_for_each(|(buffer, start, part)| self.gpu.read(buffer, start, &mut to[part]))?)
    }

    fn write(&self, start: usize, from: &[f32]) -> Result<(), BoxError> {
        let mut pieces = self.pieces(start..start + from.len());
        Ok(pieces.try_for_each(|(buffer, start, part)| self.gpu.write(buffer, start, &from[part]))?)
    }
}

#[derive(Default)]
pub(super) struct Rows {
    rows: [Option<Arc<Row>>; RowId::COUNT],
    /// Goes up whenever a row has moved, so that kernels must be bound again.
    pub moves: u64,
    /// Goes up whenever the weights have changed.
    pub version: u64,
}

impl Rows {
    pub(super) fn page(&self, row: RowId, page: usize) -> Option<&Buffer> {
        Some(&self.rows[row.index()].as_ref()?.pages.get(page)?.1)
    }

    /// The row, if it is cut as `layout` says.
    fn fitting(&self, id: RowId, layout: &RowPages) -> Option<Arc<dyn Remote>> {
        let row = self.rows[id.index()].as_ref()?;
        row.pages.iter().map(|(page, _)| page).eq(&layout.pages).then(|| Arc::clone(row) as _)
    }

    /// Puts a new row in the place of any old one, which whoever is linked to it can still fetch.
    fn renew(&mut self, gpu: &Gpu, id: RowId, layout: &RowPages) -> Result<Arc<dyn Remote>, Error> {
        self.rows[id.index()] = None;
        self.moves += 1;
        let what = match id {
            RowId::Weights => "weights",
            RowId::Gradient => "gradients",
            RowId::Array(_) => "the optimizer's state",
        };
        let page = |page: &Range<usize>| Ok((page.clone(), gpu.buffer(Role::Storage, page.len(), what)?));
        let pages = layout.pages.iter().map(page).collect::<Result<_, Error>>()?;
        Ok(Arc::clone(self.rows[id.index()].insert(Arc::new(Row { gpu: gpu.clone(), pages }))) as _)
    }

    /// Brings the weights or the gradient up to date on the device.
    pub(super) fn send<T: DerefMut<Target = [f32]>>(
        &mut self,
        gpu: &Gpu,
        id: RowId,
        layout: &RowPages,
        mirror: &Mirror<T>,
    ) -> Result<(), Error> {
        let linked = self.fitting(id, layout).filter(|row| mirror.is_linked(row));
        let row = linked.map_or_else(|| self.renew(gpu, id, layout), Ok)?;
        let was_copied = mirror.send(&row, 0..layout.len()).map_err(own_error)?;
        self.version += u64::from(was_copied && id == RowId::Weights);
        Ok(())
    }

    /// Sends weights that never change, unless they are there.
    pub(super) fn send_fixed(&mut self, gpu: &Gpu, layout: &RowPages, weights: &[f32]) -> Result<(), Error> {
        if self.fitting(RowId::Weights, layout).is_none() {
            self.version += 1;
            let row = self.renew(gpu, RowId::Weights, layout)?;
            let written = row.write(0, &weights[..layout.len()]).map_err(own_error);
            written.inspect_err(|_| self.rows[RowId::Weights.index()] = None)?;
        }
        Ok(())
    }

    /// Brings the optimizer's arrays up to date on the device.
    pub(super) fn send_arrays(
        &mut self,
        gpu: &Gpu,
        layout: &RowPages,
        histories: &[History],
    ) -> Result<(), Error> {
        for number in 0..histories.iter().map(|history| history.arrays.len()).max().unwrap_or(0) {
            let id = RowId::Array(number);
            let arrays = || {
                let arrays = histories.iter().map(|history| history.arrays.get(number));
                arrays.enumerate().filter_map(|(param, array)| Some((layout.range(param), array?)))
            };
            let linked =
                self.fitting(id, layout).filter(|row| arrays().all(|(_, array)| array.is_linked(row)));
            let row = linked.map_or_else(|| self.renew(gpu, id, layout), Ok)?;
            arrays().try_for_each(|(place, array)| array.send(&row, place).map(drop)).map_err(own_error)?;
        }
        Ok(())
    }
}

/// A mirror hands on a row's error, or the words of one that it met earlier.
fn own_error(error: BoxError) -> Error {
    error.downcast().map_or_else(|other| ErrorKind::Lost.because(other.to_string()), |own| *own)
}
