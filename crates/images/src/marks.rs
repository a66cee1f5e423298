//! Boxes with their labels, drawn on a picture.

use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, Glyph, ScaleFont, point};
use ndarray::{ArrayViewMut3, s};

use crate::Bounds;

/// DejaVu Sans, whose licence is in the file.
static FONT: LazyLock<FontRef<'static>> =
    LazyLock::new(|| FontRef::try_from_slice(dejavu::sans::regular()).expect("the font is valid"));

/// The most letters of a label.
const MAX_LETTERS: usize = 64;
/// The least height of a line of text, in pixels, and how many lines fit along the side of a square picture.
const LEAST_LINE: f32 = 13.0;
const LINES: f32 = 36.0;

/// A box to draw.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Mark {
    /// In pixels.
    pub bounds: Bounds,
    /// It may be empty.
    pub label: String,
    /// RGB in 0..=255, as from [`distinct_colour`](crate::distinct_colour).
    pub colour: [f32; 3],
}

impl Mark {
    /// A box with this text on it.
    pub fn new(bounds: Bounds, label: impl Into<String>, colour: [f32; 3]) -> Self {
        Self { bounds, label: label.into(), colour }
    }

    /// Whether `text` would be readable as a label. Latin, Greek and Cyrillic are; Chinese and Arabic are not.
    pub fn can_show(text: &str) -> bool {
        // The font has these, but they run from right to left.
        let is_reversed = |letter| ('\u{590}'..='\u{8ff}').contains(&letter);
        text.chars().all(|letter| FONT.glyph_id(letter).0 != 0 && !is_reversed(letter))
    }
}

/// Draws boxes on an H,W,3 `frame`. Lines and letters grow with the picture.
///
/// A label stays in the picture, and takes the first corner of its box that no earlier label covers. So the most
/// important marks should come first. What lies outside the frame, or at NaN, is left out.
pub fn draw_boxes(frame: &mut ArrayViewMut3<'_, u8>, marks: &[Mark]) {
    let (height, width, _) = frame.dim();
    let whole = Bounds::whole([height, width]);
    let line = (whole.area().sqrt() / LINES).max(LEAST_LINE).round();
    let pen = (line / 8.0).round();

    let mut labels: Vec<(Bounds, Vec<Glyph>, [f32; 3])> = Vec::new();
    for Mark { bounds, label, colour } in marks {
        let edges = <[f32; 4]>::from(*bounds);
        let shown @ Bounds { x0, y0, x1, y1 } = Bounds::from(edges.map(f32::round)).within(whole);
        if edges.iter().any(|edge| edge.is_nan()) || bounds.within(whole).area() == 0.0 {
            continue;
        }
        for side in
            [[x0, y0, x1, y0 + pen], [x0, y1 - pen, x1, y1], [x0, y0, x0 + pen, y1], [x1 - pen, y0, x1, y1]]
        {
            fill(frame, side.into(), *colour);
        }
        if !label.is_empty() {
            let (glyphs, length) = lay_out(label, line);
            let mut places = places(shown, length, line, whole);
            let is_free =
                |place: &Bounds| labels.iter().all(|(taken, ..)| place.within(*taken).area() == 0.0);
            let place = places.clone().find(is_free).or(places.next());
            labels.extend(place.map(|place| (place, glyphs, *colour)));
        }
    }
    for (place, glyphs, colour) in labels.into_iter().rev() {
        fill(frame, place, colour);
        write(frame, place, glyphs, ink_on(colour));
    }
}

/// Above the box, inside its top, below it and inside its bottom; at the left and then at the right.
fn places(of: Bounds, length: f32, line: f32, whole: Bounds) -> impl Iterator<Item = Bounds> + Clone {
    [of.x0, of.x1 - length].into_iter().flat_map(move |left| {
        [of.y0 - line, of.y0, of.y1, of.y1 - line].map(|top| {
            let left = left.min(whole.x1 - length).max(0.0);
            let top = top.min(whole.y1 - line).max(0.0);
            Bounds::from_corner([left, top, length, line])
        })
    })
}

/// The letters from the top left of their label, and its length.
fn lay_out(text: &str, line: f32) -> (Vec<Glyph>, f32) {
    let font = FONT.as_scaled(line);
    let margin = (line / 6.0).round();
    let mut length = margin;
    let place = |letter| {
        let glyph = font.glyph_id(letter).with_scale_and_position(line, point(length, font.ascent().round()));
        length += font.h_advance(glyph.id);
        glyph
    };
    let glyphs = text.chars().take(MAX_LETTERS).map(place).collect();
    (glyphs, (length + margin).round())
}

fn ink_on([red, green, blue]: [f32; 3]) -> f32 {
    if 0.299 * red + 0.587 * green + 0.114 * blue > 120.0 { 0.0 } else { 255.0 }
}

fn fill(frame: &mut ArrayViewMut3<'_, u8>, area: Bounds, colour: [f32; 3]) {
    let (height, width, _) = frame.dim();
    // The casts saturate.
    let range =
        |start: f32, end: f32, len: usize| (start as usize).min(len)..(end.max(start) as usize).min(len);
    let mut part = frame.slice_mut(s![range(area.y0, area.y1, height), range(area.x0, area.x1, width), ..]);
    for (mut plane, level) in part.axis_iter_mut(ndarray::Axis(2)).zip(colour) {
        plane.fill(level.round() as u8);
    }
}

fn write(frame: &mut ArrayViewMut3<'_, u8>, place: Bounds, glyphs: Vec<Glyph>, ink: f32) {
    for outline in glyphs.into_iter().filter_map(|glyph| FONT.outline_glyph(glyph)) {
        let corner = outline.px_bounds().min;
        outline.draw(|x, y, cover| {
            let row = (place.y0 + corner.y) as usize + y as usize;
            let column = (place.x0 + corner.x) as usize + x as usize;
            for channel in 0..3 {
                if let Some(sample) = frame.get_mut([row, column, channel]) {
                    *sample =
                        (f32::from(*sample) + (ink - f32::from(*sample)) * cover.min(1.0)).round() as u8;
                }
            }
        });
    }
}
