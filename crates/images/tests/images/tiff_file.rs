//! Writes TIFF files from their parts.

use std::collections::BTreeMap;

#[derive(Clone)]
pub(crate) struct TiffFile {
    pub(crate) big_endian: bool,
    /// Each tag's type, and its numbers. A ratio is two of them.
    tags: BTreeMap<u16, (u16, Vec<u64>)>,
}

impl TiffFile {
    pub(crate) fn new([height, width]: [usize; 2], photometric: usize, samples: usize, bits: usize) -> Self {
        let file = Self { big_endian: false, tags: BTreeMap::new() };
        file.tag(256, [width])
            .tag(257, [height])
            .tag(258, vec![bits; samples])
            .tag(262, [photometric])
            .tag(277, [samples])
    }

    /// Of shorts.
    pub(crate) fn tag(self, tag: u16, numbers: impl IntoIterator<Item = usize>) -> Self {
        self.typed(tag, 3, numbers)
    }

    pub(crate) fn typed(mut self, tag: u16, kind: u16, numbers: impl IntoIterator<Item = usize>) -> Self {
        self.tags.insert(tag, (kind, numbers.into_iter().map(|number| number as u64).collect()));
        self
    }

    pub(crate) fn number(&self, number: u64, len: usize) -> Vec<u8> {
        let bytes = number.to_le_bytes().into_iter().take(len);
        if self.big_endian { bytes.rev().collect() } else { bytes.collect() }
    }

    /// The tags come first, so that a cut takes pixels away.
    pub(crate) fn bytes(&self, chunks: &[Vec<u8>]) -> Vec<u8> {
        let head = self.head(chunks, self.head(chunks, 0).len());
        [head, chunks.concat()].concat()
    }

    fn head(&self, chunks: &[Vec<u8>], start: usize) -> Vec<u8> {
        let [offsets, lengths] = if self.tags.contains_key(&322) { [324, 325] } else { [273, 279] };
        let starts =
            chunks.iter().scan(start, |next, chunk| Some(std::mem::replace(next, *next + chunk.len())));
        let tags = self.clone().typed(offsets, 4, starts).typed(lengths, 4, chunks.iter().map(Vec::len)).tags;
        let mut head = if self.big_endian { b"MM\0*".to_vec() } else { b"II*\0".to_vec() };
        head.extend([self.number(8, 4), self.number(tags.len() as u64, 2)].concat());
        let mut long_values = Vec::new();
        for (&tag, (kind, numbers)) in &tags {
            let len = [0, 1, 1, 2, 4, 4, 1, 1][usize::from(*kind)];
            let mut value: Vec<u8> = numbers.iter().flat_map(|&number| self.number(number, len)).collect();
            if value.len() > 4 {
                let place = 14 + 12 * tags.len() + long_values.len();
                long_values.append(&mut value);
                value = self.number(place as u64, 4);
            }
            value.resize(4, 0);
            let count = numbers.len() as u64 / if *kind == 5 { 2 } else { 1 };
            head.extend(
                [self.number(tag.into(), 2), self.number((*kind).into(), 2), self.number(count, 4), value]
                    .concat(),
            );
        }
        [head, vec![0; 4], long_values].concat()
    }
}
