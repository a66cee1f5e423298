//! Sampling an image at given points, as gathers of its pixels. So it has a gradient for the image and for the points.

use fatwood_graph::ValueId;
use fatwood_graph::ops::{self, Binary, Unary};

use super::sliding::spatial;
use super::{Made, matmul};
use crate::import::builder::Builder;
use crate::import::fault::{Result, require, unsupported};
use crate::import::reader::{Reader, lengths};

/// Keys' coefficient, as PyTorch has it.
const CUBIC: f64 = -0.75;

/// For each point, a pixel and its weight.
#[derive(Clone, Copy)]
struct Tap {
    index: ValueId,
    weight: ValueId,
}

/// One spatial axis of the image.
struct Line<'a> {
    len: usize,
    aligns_corners: bool,
    padding: &'a str,
}

impl Line<'_> {
    /// From -1 to 1 over the image, to pixels.
    fn in_pixels(&self, b: &mut Builder, coordinates: ValueId) -> Made {
        let last = (self.len - 1) as f64;
        let scaled =
            b.with(Binary::Mul, coordinates, if self.aligns_corners { last } else { last + 1.0 } / 2.0)?;
        b.with(Binary::Add, scaled, last / 2.0)
    }

    /// Brings places outside the image into it, as the padding says. For zeros any pixel will do.
    fn inside(&self, b: &mut Builder, mut places: ValueId) -> Made {
        let last = (self.len - 1) as f64;
        let margin = if self.aligns_corners { 0.0 } else { 0.5 };
        let span = last + 2.0 * margin;
        if self.padding == "reflection" && span > 0.0 {
            let moved = b.with(Binary::Add, places, margin)?;
            let distance = b.unary(Unary::Abs, moved)?;
            let phase = b.with(Binary::Rem, distance, 2.0 * span)?;
            let from_the_end = b.with(Binary::Sub, phase, span)?;
            let from_the_end = b.unary(Unary::Abs, from_the_end)?;
            places = b.onto(Binary::Sub, span - margin, from_the_end)?;
        }
        b.unary(Unary::Clip(0.0, last as f32), places)
    }

    fn tap(&self, b: &mut Builder, place: ValueId, mut weight: ValueId) -> Result<Tap> {
        let index = self.inside(b, place)?;
        if self.padding == "zeros" {
            let is_inside = b.binary(Binary::Equal, index, place)?;
            weight = b.binary(Binary::Mask, weight, is_inside)?;
        }
        Ok(Tap { index, weight })
    }

    fn taps(&self, b: &mut Builder, mode: &str, coordinates: ValueId) -> Result<Vec<Tap>> {
        let places = self.in_pixels(b, coordinates)?;
        let offsets = match mode {
            "nearest" => {
                let places = if self.padding == "zeros" { places } else { self.inside(b, places)? };
                let nearest = b.unary(Unary::Round, places)?;
                let one = b.scalar(1.0)?;
                return Ok(vec![self.tap(b, nearest, one)?]);
            }
            "linear" | "bilinear" => 0..2,
            "cubic" | "bicubic" => -1..3,
            other => return Err(unsupported(format_args!("the mode {other}"))),
        };
        let floor = b.unary(Unary::Floor, places)?;
        let fraction = b.binary(Binary::Sub, places, floor)?;
        let mut taps = Vec::new();
        for offset in offsets.clone() {
            let distance = match offset > 0 {
                true => b.onto(Binary::Sub, offset.into(), fraction)?,
                false => b.with(Binary::Sub, fraction, offset.into())?,
            };
            let weight = match (offsets.len(), offset) {
                (2, _) => polynomial(b, distance, &[-1.0, 1.0])?,
                (_, 0 | 1) => polynomial(b, distance, &[CUBIC + 2.0, -CUBIC - 3.0, 0.0, 1.0])?,
                _ => polynomial(b, distance, &[1.0, -5.0, 8.0, -4.0].map(|factor| CUBIC * factor))?,
            };
            let place = b.with(Binary::Add, floor, offset.into())?;
            taps.push(self.tap(b, place, weight)?);
        }
        Ok(taps)
    }
}

/// The highest power's coefficient comes first.
fn polynomial(b: &mut Builder, x: ValueId, coefficients: &[f64]) -> Made {
    let first = b.scalar(coefficients[0])?;
    coefficients[1..].iter().try_fold(first, |sum, &coefficient| {
        let product = b.binary(Binary::Mul, sum, x)?;
        b.with(Binary::Add, product, coefficient)
    })
}

pub(super) fn sample(b: &mut Builder, node: &Reader) -> Made {
    let x = node.input(0)?;
    let grid = node.input(1)?;
    let image = spatial(b, x)?;
    let shape = b.shape(x);
    let points = b.shape(grid);
    let last = shape.len() - 1;
    let fits = points.len() == shape.len() && points[0] == shape[0] && points[last] == image.len();
    require(fits, format_args!("cannot sample {shape:?} at {points:?}"))?;
    let padding = node.text("padding_mode", "zeros")?;
    if !["zeros", "border", "reflection"].contains(&padding) || image.len() > 3 || !node.is_float() {
        return Err(unsupported(format_args!("the padding {padding}, over three axes or whole numbers")));
    }

    let samples = b.listed(&[shape[0]], (0..shape[0]).map(|sample| sample as f64))?;
    let mut taps = vec![Tap { index: b.along(samples, 0, shape.len())?, weight: b.scalar(1.0)? }];
    for (axis, &len) in image.iter().enumerate() {
        // A point lists the last axis first.
        let coordinates = b.slice(grid, last, image.len() - 1 - axis..image.len() - axis)?;
        let line = Line { len, aligns_corners: node.flag("align_corners", false)?, padding };
        let along = line.taps(b, node.text("mode", "linear")?, coordinates)?;
        for earlier in std::mem::take(&mut taps) {
            let scaled = b.with(Binary::Mul, earlier.index, len as f64)?;
            for tap in &along {
                let index = b.binary(Binary::Add, scaled, tap.index)?;
                taps.push(Tap { index, weight: b.binary(Binary::Mul, earlier.weight, tap.weight)? });
            }
        }
    }

    let pixels = b.move_axis(x, 1, last)?;
    let table = b.reshape(pixels, &[b.size(x) / shape[1], shape[1]])?;
    let mut terms = Vec::new();
    for Tap { index, weight } in taps {
        let rows = b.reshape(index, &points[..last])?;
        let values = b.add(ops::Gather, &[table, rows])?;
        let term = b.binary(Binary::Mul, values, weight)?;
        let sum = terms.pop().map_or(Ok(term), |sum| b.binary(Binary::Add, sum, term))?;
        terms.push(sum);
    }
    b.move_axis(terms[0], last, 1)
}

pub(super) fn affine(b: &mut Builder, node: &Reader) -> Made {
    let size = lengths(&node.required_numbers(b, "size", 1)?)?;
    require(matches!(size.len(), 4 | 5), format_args!("cannot make a grid for {size:?}"))?;
    let image = &size[2..];
    let aligns_corners = node.flag("align_corners", false)?;
    let coordinate = |place: usize, len: usize| match aligns_corners {
        true => 2.0 * place as f64 / (len - 1).max(1) as f64 - 1.0,
        false => (2 * place + 1) as f64 / len as f64 - 1.0,
    };
    let count = image.iter().fold(1_usize, |count, &len| count.saturating_mul(len));
    // Each point has its coordinates from the last axis to the first, and then a one.
    let point = |mut index: usize| {
        let along = move |&len: &usize| {
            let place = index % len;
            index /= len;
            coordinate(place, len)
        };
        image.iter().rev().map(along).chain([1.0])
    };
    let points = b.listed(&[count, image.len() + 1], (0..count).flat_map(point))?;
    let matrices = b.transpose(node.input(0)?)?;
    let moved = matmul::multiply(b, points, matrices)?;
    b.reshape(moved, &[&size[..1], image, &[image.len()]].concat())
}
