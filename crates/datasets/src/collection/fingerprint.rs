//! Telling whether data has changed.

use flate2::Crc;

use super::{Collection, Store};
use crate::Images;

impl Collection {
    /// A checksum that changes with the labels, and with the samples or their order. It guards against accidents.
    ///
    /// Arrays count with all their values. A file counts only with its name and length, so this is quick, and
    /// moving the dataset changes nothing.
    pub fn fingerprint(&self) -> String {
        let mut hash = Crc::new();
        let mut add = |bytes: &[u8]| {
            hash.update(&(bytes.len() as u64).to_le_bytes());
            hash.update(bytes);
        };
        for (sample, label) in self.samples.iter().zip(&*self.labels) {
            add([*label, sample.frame, sample.of].map(u32::to_le_bytes).as_flattened());
            self.sets.iter().for_each(|sets| add(bytemuck::cast_slice(&sets[sample.item])));
            for object in self.scenes.iter().flat_map(|scenes| &scenes[sample.item].objects) {
                add(bytemuck::cast_slice(&<[f32; 4]>::from(object.bounds)));
                add([object.class, object.is_crowd.into()].map(u32::to_le_bytes).as_flattened());
            }
            match &*self.store {
                Store::Arrays(Images::U8(images)) => add(super::row(images, sample.item)),
                Store::Arrays(Images::F32(images)) => {
                    add(bytemuck::cast_slice(super::row(images, sample.item)))
                }
                Store::Files(paths) => {
                    let path = &paths[sample.item];
                    add(path.file_name().unwrap_or_default().as_encoded_bytes());
                    add(&path.metadata().map_or(0, |metadata| metadata.len()).to_le_bytes());
                }
                #[cfg(feature = "parquet")]
                Store::Packed(packed) => add(&packed.len_of(sample.item).to_le_bytes()),
            }
        }
        format!("{}-{:08x}", self.len(), hash.sum())
    }
}
