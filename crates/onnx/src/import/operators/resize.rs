//! `Resize` and `Upsample`, an axis at a time.
//!
//! Scales and coordinates are `f32`, as in ONNX Runtime and PyTorch: which pixel is the nearest can hang on their rounding.

use fatwood_graph::ValueId;
use fatwood_graph::ops::{self, Binary};

use super::Made;
use crate::import::builder::{Builder, check_taps};
use crate::import::fault::{Result, require, unsupported};
use crate::import::reader::{Reader, axes};

/// One axis before and after.
#[derive(Clone, Copy)]
struct Stretch {
    axis: usize,
    from: usize,
    to: usize,
    scale: f32,
    /// The part that `tf_crop_and_resize` takes, as shares of the whole.
    region: [f32; 2],
}

/// Where an output's place lies in the input.
type Coordinates = fn(&Stretch, f32) -> f32;

#[derive(Clone, Copy)]
enum Filter {
    /// With the way that it rounds a coordinate.
    Nearest(fn(&Stretch, f32) -> f32),
    Linear,
    /// With Keys' coefficient.
    Cubic(f64),
}

struct Method {
    coordinates: Coordinates,
    filter: Filter,
    antialias: bool,
    excludes_outside: bool,
    /// What a place beyond the input gets, if it does not get the edge.
    beyond: Option<f64>,
}

fn half_pixel(stretch: &Stretch, place: f32) -> f32 {
    (place + 0.5) / stretch.scale - 0.5
}

fn coordinates(name: &str) -> Result<Coordinates> {
    Ok(match name {
        "half_pixel" => half_pixel,
        "half_pixel_symmetric" => |stretch, place| {
            let covered = stretch.to as f32 / (stretch.scale * stretch.from as f32);
            stretch.from as f32 / 2.0 * (1.0 - covered) + half_pixel(stretch, place)
        },
        "pytorch_half_pixel" => {
            |stretch, place| if stretch.to > 1 { half_pixel(stretch, place) } else { 0.0 }
        }
        "tf_half_pixel_for_nn" => |stretch, place| (place + 0.5) / stretch.scale,
        "asymmetric" => |stretch, place| place / stretch.scale,
        "align_corners" => {
            |stretch, place| place * (stretch.from - 1) as f32 / (stretch.to - 1).max(1) as f32
        }
        "tf_crop_and_resize" => |stretch, place| {
            let [start, end] = stretch.region;
            let last = (stretch.from - 1) as f32;
            match stretch.to {
                1 => 0.5 * (start + end) * last,
                to => start * last + place * (end - start) * last / (to - 1) as f32,
            }
        },
        other => return Err(unsupported(format_args!("the coordinates {other}"))),
    })
}

impl Method {
    fn new(node: &Reader) -> Result<Self> {
        let is_old = node.opset < 11 || node.operator() == "Upsample";
        let name =
            node.text("coordinate_transformation_mode", if is_old { "asymmetric" } else { "half_pixel" })?;
        let nearest = Filter::Nearest(match node.text("nearest_mode", "round_prefer_floor")? {
            _ if is_old => |stretch, place| if stretch.scale < 1.0 { place.ceil() } else { place.floor() },
            "round_prefer_floor" => |_, place| (place - 0.5).ceil(),
            "round_prefer_ceil" => |_, place| (place + 0.5).floor(),
            "floor" => |_, place| place.floor(),
            "ceil" => |_, place| place.ceil(),
            other => return Err(unsupported(format_args!("the nearest_mode {other}"))),
        });
        let cubic = Filter::Cubic(node.float("cubic_coeff_a", -0.75)?);
        let filter = match node.text("mode", "nearest")? {
            "nearest" => nearest,
            "linear" | "bilinear" => Filter::Linear,
            "cubic" => cubic,
            other => return Err(unsupported(format_args!("the mode {other}"))),
        };
        Ok(Self {
            coordinates: coordinates(name)?,
            filter,
            antialias: node.flag("antialias", false)?,
            excludes_outside: node.flag("exclude_outside", false)?,
            beyond: Some(node.float("extrapolation_value", 0.0)?).filter(|_| name == "tf_crop_and_resize"),
        })
    }

    /// How far from a coordinate its inputs lie, and by how much their distances count.
    fn support(&self, stretch: &Stretch) -> (f64, f64) {
        let squeeze = if self.antialias { f64::from(stretch.scale.min(1.0)) } else { 1.0 };
        (if matches!(self.filter, Filter::Cubic(_)) { 2.0 } else { 1.0 } / squeeze, squeeze)
    }

    /// The inputs of the output at `place`, with their weights. There are none for a place beyond the input.
    fn terms(&self, stretch: &Stretch, place: usize) -> Vec<(usize, f32)> {
        let last = (stretch.from - 1) as f64;
        let centre = (self.coordinates)(stretch, place as f32);
        if self.beyond.is_some() && !(0.0..=last).contains(&centre.into()) {
            return Vec::new();
        }
        let weight = |distance: f64| match self.filter {
            Filter::Cubic(a) if distance <= 1.0 => {
                ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0
            }
            Filter::Cubic(a) if distance < 2.0 => a * (((distance - 5.0) * distance + 8.0) * distance - 4.0),
            _ => (1.0 - distance).max(0.0),
        };
        if let Filter::Nearest(round) = self.filter {
            return vec![((round(stretch, centre) as usize).min(stretch.from - 1), 1.0)];
        }
        let centre = f64::from(centre);
        let (radius, squeeze) = self.support(stretch);
        let inputs = (0..=(2.0 * radius) as usize).map(|step| (centre - radius).floor() + 1.0 + step as f64);
        let inputs = inputs.filter(|input| !self.excludes_outside || (0.0..=last).contains(input));
        let terms: Vec<_> =
            inputs.map(|input| (input.clamp(0.0, last), weight((input - centre).abs() * squeeze))).collect();
        let total: f64 = terms.iter().map(|(_, weight)| weight).sum();
        terms.into_iter().map(|(input, weight)| (input as usize, (weight / total) as f32)).collect()
    }

    fn apply(&self, b: &mut Builder, x: ValueId, stretch: &Stretch) -> Made {
        check_taps(stretch.to, ((2.0 * self.support(stretch).0) as usize).saturating_add(1))?;
        let outputs = || (0..stretch.to).map(|place| self.terms(stretch, place));
        let y = b.add(ops::Resample::new(stretch.axis, outputs()), &[x])?;
        let Some(beyond) = self.beyond.filter(|&beyond| beyond != 0.0) else { return Ok(y) };
        let fill =
            b.listed(&[stretch.to], outputs().map(|terms| if terms.is_empty() { beyond } else { 0.0 }))?;
        let fill = b.along(fill, stretch.axis, b.rank(y))?;
        b.binary(Binary::Add, y, fill)
    }
}

fn stretches(b: &mut Builder, node: &Reader, shape: &[usize]) -> Result<Vec<Stretch>> {
    let has_region = node.opset >= 11 && node.operator() == "Resize";
    let axes = axes(&node.ints("axes")?.unwrap_or_else(|| (0..shape.len() as i64).collect()), shape.len())?;
    let sizes = node.numbers(b, 3)?.unwrap_or_default();
    let scales = match node.floats("scales")? {
        Some(scales) => scales,
        None if sizes.is_empty() => node.numbers(b, if has_region { 2 } else { 1 })?.unwrap_or_default(),
        None => axes
            .iter()
            .zip(&sizes)
            .map(|(&axis, &size)| f64::from(size as f32 / shape[axis] as f32))
            .collect(),
    };
    let is_positive = |&scale: &f64| scale > 0.0 && scale.is_finite();
    let fits = scales.len() == axes.len() && scales.iter().all(is_positive) && sizes.len() <= axes.len();
    require(fits, format_args!("cannot scale {shape:?} by {scales:?}"))?;
    let common = match node.text("keep_aspect_ratio_policy", "stretch")? {
        _ if sizes.is_empty() => None,
        "stretch" => None,
        "not_larger" => scales.iter().copied().reduce(f64::min),
        "not_smaller" => scales.iter().copied().reduce(f64::max),
        other => return Err(unsupported(format_args!("the policy {other}"))),
    };
    let is_cropped = node.text("coordinate_transformation_mode", "")? == "tf_crop_and_resize";
    let region = if is_cropped { node.numbers(b, 1)?.unwrap_or_default() } else { Vec::new() };
    require(!is_cropped || region.len() == 2 * axes.len(), "needs a region with two ends for each axis")?;

    let stretch = |(index, &axis): (usize, &usize)| {
        let from = shape[axis];
        let scale = common.unwrap_or(scales[index]) as f32;
        let to = match sizes.get(index) {
            Some(_) if common.is_some() => (scale * from as f32).round() as usize,
            Some(&size) => size as usize,
            None => (scale * from as f32) as usize,
        };
        let region =
            if is_cropped { [region[index] as f32, region[axes.len() + index] as f32] } else { [0.0, 1.0] };
        Stretch { axis, from, to, scale, region }
    };
    Ok(axes.iter().enumerate().map(stretch).collect())
}

pub(super) fn resize(b: &mut Builder, node: &Reader) -> Made {
    let mut y = node.input(0)?;
    let method = Method::new(node)?;
    if !node.is_float() && !matches!(method.filter, Filter::Nearest(_)) {
        return Err(unsupported("whole numbers between pixels"));
    }
    // The inner axes come first, while the value is small if it grows: their runs are the shortest.
    for stretch in stretches(b, node, &b.shape(y))?.iter().rev() {
        if stretch.from != stretch.to || stretch.scale != 1.0 || stretch.region != [0.0, 1.0] {
            y = method.apply(b, y, stretch)?;
        }
    }
    Ok(y)
}
