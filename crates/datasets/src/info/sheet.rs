//! A contact sheet: for each class, a line of text above a row of its pictures.

use fatwood_images::{Mark, distinct_colour, draw_boxes};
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
    let rows = classes.into_iter().enumerate().filter(|(_, items)| !items.is_empty());
    let rows: Vec<_> = rows.take(MAX_CLASSES).collect();
    let counts = collection.counts();

    // Boxes need more room.
    let columns = if collection.has_boxes() { COLUMNS / 2 } else { COLUMNS };
    let side = COLUMNS / columns * (GAP + TILE) - GAP;
    let mut sheet =
        Array3::from_elem([rows.len() * (CAPTION + side) + GAP, columns * (GAP + side) + GAP, 3], PAPER);
    let bands: Vec<_> = sheet.axis_chunks_iter_mut(Axis(0), CAPTION + side).zip(rows).collect();
    bands.into_par_iter().for_each(|(mut band, (class, items))| {
        let caption = format!("{} ({})", collection.classes()[class], counts[class]);
        write(band.slice_mut(s![2 * GAP.., GAP.., ..]), &caption);
        let shown = items.len().min(columns);
        for column in 0..shown {
            let left = GAP + column * (GAP + side);
            let tile = band.slice_mut(s![CAPTION.., left..left + side, ..]);
            paste(tile, thumbnail(collection, items[column * items.len() / shown], class, side));
        }
    });
    Frame::from_array(sheet).map_err(Error::picture)
}

/// The whole picture within a square of `side`, with its boxes of `class`. A small one shows its pixels.
fn thumbnail(collection: &Collection, sample: usize, class: usize, side: usize) -> Result<Frame> {
    let frame = collection.frame(sample)?;
    let longest = frame.height().max(frame.width());
    let size = [frame.height(), frame.width()].map(|own| (own * side).div_ceil(longest));
    let filter = if longest * 2 <= side { Filter::Nearest } else { Filter::Bilinear };
    let mut small = frame.resize_and_crop(size, filter, [0, 0], size).map_err(Error::picture)?;

    let scale = side as f32 / longest as f32;
    let objects = collection.objects(sample).iter().filter(|object| object.class as usize == class);
    let marks =
        objects.map(|object| Mark::new(object.bounds.scaled(scale, scale), "", distinct_colour(class)));
    draw_boxes(&mut small.view_mut(), &marks.collect::<Vec<_>>());
    Ok(small)
}

fn paste(mut tile: ArrayViewMut3<'_, u8>, picture: Result<Frame>) {
    let side = tile.dim().0;
    let Ok(picture) = picture else {
        tile.fill(224);
        return write(tile.slice_mut(s![(side - LETTER) / 2.., LETTER.., ..]), "unreadable");
    };
    let top = (side - picture.height()) / 2;
    let left = (side - picture.width()) / 2;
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
