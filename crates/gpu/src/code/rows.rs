//! How a model's long rows are cut into pages.

use std::ops::Range;

use fatwood_graph::{Graph, Origin, Variable};

use crate::slot::{Area, RowId, Slot};

/// All rows of a model are cut alike: between parameters, and never between those that a kernel reads as one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RowPages {
    /// Where each parameter starts in the rows, and then where they end.
    pub offsets: Vec<usize>,
    /// The part of the rows in each page. A page is too large only if one tensor is.
    pub pages: Vec<Range<usize>>,
}

impl RowPages {
    pub(crate) fn new(graph: &Graph, limit: usize) -> Self {
        let offsets = Variable::offsets(graph.params());
        let mut may_cut = vec![true; offsets.len()];
        for value in graph.values() {
            if let Origin::Params(params) = &value.origin {
                may_cut[params.start + 1..params.end].fill(false);
            }
        }
        let mut pages: Vec<Range<usize>> = Vec::new();
        for (&end, _) in offsets.iter().zip(may_cut).skip(1).filter(|&(_, may_cut)| may_cut) {
            match pages.last_mut() {
                Some(page) if end - page.start <= limit => page.end = end,
                page => {
                    let start = page.map_or(0, |page| page.end);
                    pages.push(start..end);
                }
            }
        }
        Self { offsets, pages }
    }

    /// The floats in a row.
    pub(crate) fn len(&self) -> usize {
        self.offsets[self.offsets.len() - 1]
    }

    /// The part of the rows that a parameter has.
    pub(crate) fn range(&self, param: usize) -> Range<usize> {
        self.offsets[param]..self.offsets[param + 1]
    }

    /// Where a parameter starts in one of the rows.
    pub(crate) fn slot(&self, row: RowId, param: usize, changes: bool) -> Slot {
        let offset = self.offsets[param];
        let page = self.pages.partition_point(|page| page.end <= offset);
        Slot { area: Area::Row { row, page, changes }, start: offset - self.pages[page].start }
    }
}
