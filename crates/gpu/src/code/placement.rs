//! Tensors in pages. A device addresses only so much at once, so no tensor may cross from one page to the next.

use std::ops::Range;

use super::{Builder, Home};

/// Each tensor starts on a multiple of so many floats, which is the 128 bytes that a GPU fetches at once.
const LINE: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub home: Home,
    pub page: usize,
    pub start: usize,
}

#[derive(Debug)]
pub(crate) struct Placement {
    /// For each tensor, unless no kernel touches it.
    pub places: Vec<Option<Place>>,
    /// For each home, the floats in each of its pages.
    pages: [Vec<usize>; 4],
}

impl Placement {
    /// No tensor may be larger than a page.
    pub(crate) fn new(builder: &Builder) -> Self {
        let Builder { tensors, launches, settings, .. } = builder;
        let mut last_uses = vec![None; tensors.len()];
        for (index, launch) in launches.iter().enumerate() {
            launch.tensors().for_each(|tensor| last_uses[tensor] = Some(index));
        }
        let mut homes: [Vec<Page>; 4] = Default::default();
        let mut taken: Vec<Option<(usize, Range<usize>)>> = vec![None; tensors.len()];
        for (index, launch) in launches.iter().enumerate() {
            for tensor in launch.tensors() {
                let pages = &mut homes[tensors[tensor].home as usize];
                taken[tensor].get_or_insert_with(|| take(pages, tensors[tensor].len, settings.page));
            }
            for tensor in launch.tensors().filter(|&tensor| tensors[tensor].home == Home::Arena) {
                if let (Some((page, range)), true) = (&taken[tensor], last_uses[tensor] == Some(index)) {
                    homes[Home::Arena as usize][*page].used.retain(|used| used != range);
                }
            }
        }
        let place = |(taken, tensor): (&Option<(usize, Range<usize>)>, &super::Tensor)| {
            taken.as_ref().map(|(page, range)| Place { home: tensor.home, page: *page, start: range.start })
        };
        Self {
            places: taken.iter().zip(tensors).map(place).collect(),
            pages: homes.map(|pages| pages.iter().map(|page| page.len).collect()),
        }
    }

    pub(crate) fn pages(&self, home: Home) -> &[usize] {
        &self.pages[home as usize]
    }
}

#[derive(Default)]
struct Page {
    /// In order.
    used: Vec<Range<usize>>,
    /// The most floats that were ever spanned.
    len: usize,
}

/// The first room for so many floats, in a new page if need be.
fn take(pages: &mut Vec<Page>, floats: usize, limit: usize) -> (usize, Range<usize>) {
    let room = |page: &Page| {
        let starts = [0].into_iter().chain(page.used.iter().map(|used| used.end.next_multiple_of(LINE)));
        let ends = page.used.iter().map(|used| used.start).chain([limit]);
        starts.zip(ends).enumerate().find(|(_, (start, end))| start + floats <= *end)
    };
    let found = pages.iter().enumerate().find_map(|(number, page)| Some((number, room(page)?)));
    let (number, (position, (start, _))) = found.unwrap_or_else(|| {
        pages.push(Page::default());
        (pages.len() - 1, (0, (0, limit)))
    });
    let page = &mut pages[number];
    page.used.insert(position, start..start + floats);
    page.len = page.len.max(start + floats);
    (number, start..start + floats)
}
