//! A contact sheet: for each class, a line of text above a row of its pictures.

use fatwood_video_io::Filter;
use font8x8::legacy::{BASIC_LEGACY, LATIN_LEGACY};
use ndarray::{Array3, ArrayViewMut3, Axis, s};
use rayon::prelude::*;

use crate::{Collection, Error, Frame, Result};

const MAX_CLASSES: usize = 200;
const COLUMNS: usize = 10;

// In pixels.
const TILE: usize = 96;
const GAP: usize = 4;
const LETTER: usize = 8;
const CAPTION: usize = 2 * GAP + LETTER + GAP;

const PAPER: u8 = 255;
const INK: u8 = 32;

pub(super) fn draw(collection: &Collection) -> Result<Frame> {
    if collection.arrays().is_some() && !collection.is_empty() {
        collection.frame(0)?;
    }
    // The middle frame stands for a clip.
    let mut classes = vec![Vec::new(); collection.classes().len()];
    for item in collection.items() {
        for &label in collection.labels_of(item.start) {
            classes[label as usize].push(item.start.midpoint(item.end - 1));
        }
    }
    let rows = collection.classes().iter().zip(classes).filter(|(_, items)| !items.is_empty());
    let rows: Vec<_> = rows.take(MAX_CLASSES).collect();

    let mut sheet =
        Array3::from_elem([rows.len() * (CAPTION + TILE) + GAP, COLUMNS * (GAP + TILE) + GAP, 3], PAPER);
    let bands: Vec<_> = sheet.axis_chunks_iter_mut(Axis(0), CAPTION + TILE).zip(rows).collect();
    bands.into_par_iter().for_each(|(mut band, (class, items))| {
        write(band.slice_mut(s![2 * GAP.., GAP.., ..]), &format!("{class} ({})", items.len()));
        let shown = items.len().min(COLUMNS);
        for column in 0..shown {
            let left = GAP + column * (GAP + TILE);
            let tile = band.slice_mut(s![CAPTION.., left..left + TILE, ..]);
            paste(
                tile,
                collection.frame(items[column * items.len() / shown]).and_then(|frame| thumbnail(&frame)),
            );
        }
    });
    Frame::from_array(sheet).map_err(Error::picture)
}

/// The whole picture within a tile. A small one shows its pixels.
fn thumbnail(frame: &Frame) -> Result<Frame> {
    let longest = frame.height().max(frame.width());
    let size = [frame.height(), frame.width()].map(|side| (side * TILE).div_ceil(longest));
    let filter = if longest * 2 <= TILE { Filter::Nearest } else { Filter::Bilinear };
    frame.resize_and_crop(size, filter, [0, 0], size).map_err(Error::picture)
}

fn paste(mut tile: ArrayViewMut3<'_, u8>, picture: Result<Frame>) {
    let Ok(picture) = picture else {
        tile.fill(224);
        return write(tile.slice_mut(s![(TILE - LETTER) / 2.., LETTER.., ..]), "unreadable");
    };
    let (top, left) = ((TILE - picture.height()) / 2, (TILE - picture.width()) / 2);
    tile.slice_mut(s![top..top + picture.height(), left..left + picture.width(), ..]).assign(&picture.view());
}

/// As much of `text` as fits. Letters beyond Latin-1 become `?`.
fn write(mut area: ArrayViewMut3<'_, u8>, text: &str) {
    for (place, letter) in text.chars().take(area.dim().1 / LETTER).enumerate() {
        let glyph = match letter as usize {
            code @ ..0x80 => BASIC_LEGACY[code],
            code @ 0xa0..=0xff => LATIN_LEGACY[code - 0xa0],
            _ => BASIC_LEGACY[usize::from(b'?')],
        };
        for (y, bits) in glyph.into_iter().enumerate() {
            for x in (0..LETTER).filter(|x| bits >> x & 1 == 1) {
                area.slice_mut(s![y, place * LETTER + x, ..]).fill(INK);
            }
        }
    }
}
