//! Pooling. The usual forms have kernels of their own; any other is done an axis at a time.

use fatwood_graph::ValueId;
use fatwood_graph::ops::{self, Binary};

use super::Made;
use super::sliding::{Slide, spatial, window};
use crate::import::builder::{Builder, check_taps};
use crate::import::fault::{Result, misfit, unsupported};
use crate::import::reader::{Reader, lengths};

/// How the window goes along one axis of the input.
#[derive(Clone, Copy)]
struct Pass {
    axis: usize,
    len: usize,
    slide: Slide,
    places: usize,
}

impl Pass {
    fn all(b: &Builder, node: &Reader, x: ValueId) -> Result<Vec<Self>> {
        let sizes = lengths(&node.ints("kernel_shape")?.ok_or_else(|| misfit("lacks its kernel_shape"))?)?;
        let image = spatial(b, x)?;
        let ceil = node.flag("ceil_mode", false)?;
        let pass = |(axis, (slide, &len)): (usize, (Slide, &usize))| {
            let places = slide.places(len, ceil)?;
            check_taps(places, slide.size)?;
            Ok(Self { axis: 2 + axis, len, slide, places })
        };
        Slide::over(node, &sizes, &image)?.into_iter().zip(&image).enumerate().map(pass).collect()
    }

    /// The padding at the end that the last window reaches.
    fn overhang(&self) -> usize {
        ((self.places - 1) * self.slide.stride + self.slide.reach() + 1)
            .saturating_sub(self.len + self.slide.before)
    }

    /// The slide with even padding that has the same places, if the kernels take that.
    fn even(&self) -> Option<Slide> {
        let slide = Slide { after: self.slide.before, ..self.slide };
        let is_same = slide.places(self.len, false).is_ok_and(|places| places == self.places);
        (is_same && slide.dilation == 1 && slide.before <= slide.size / 2).then_some(slide)
    }

    fn inside(&self, place: usize) -> impl Iterator<Item = usize> + Clone + use<> {
        self.slide.inside(place, self.len)
    }
}

/// The slides of both axes of an image, if they are [even](Pass::even).
fn usual(passes: &[Pass]) -> Option<[Slide; 2]> {
    let [down, across] = passes else { return None };
    Some([down.even()?, across.even()?])
}

pub(super) fn average(b: &mut Builder, node: &Reader, mut x: ValueId) -> Made {
    let passes = Pass::all(b, node, x)?;
    let counts_padding = node.flag("count_include_pad", false)?;
    let counts_all = |pass: &Pass| match counts_padding {
        true => pass.overhang() <= pass.slide.after,
        false => pass.overhang() == 0 && pass.slide.before == 0,
    };
    if let Some(slides) = usual(&passes).filter(|_| passes.iter().all(counts_all)) {
        return b.add(ops::AveragePool { window: window(&slides)? }, &[x]);
    }
    if counts_padding && passes.iter().any(|pass| pass.slide.dilation > 1 && !counts_all(pass)) {
        // ONNX Runtime and ONNX's own reference divide by different counts here, and PyTorch has no such layer.
        return Err(unsupported("dilations, count_include_pad and a window that overhangs"));
    }
    for pass in passes {
        let Slide { before, after, .. } = pass.slide;
        let terms = |place: usize| {
            let count = match counts_padding {
                true => Slide { before: 0, ..pass.slide }.inside(place, before + pass.len + after).count(),
                false => pass.inside(place).count(),
            };
            pass.inside(place).map(move |input| (input, 1.0 / count as f32))
        };
        x = b.add(ops::Resample::new(pass.axis, (0..pass.places).map(terms)), &[x])?;
    }
    Ok(x)
}

pub(super) fn max(b: &mut Builder, node: &Reader) -> Made {
    node.ignore(&["storage_order"]);
    let mut x = node.input(0)?;
    let passes = Pass::all(b, node, x)?;
    if let Some(slides) = usual(&passes) {
        return b.add(ops::MaxPool { window: window(&slides)? }, &[x]);
    }
    if passes.iter().any(|pass| (0..pass.places).any(|place| pass.inside(place).next().is_none())) {
        return Err(unsupported("a window that lies in the padding"));
    }
    if passes.len() == 2 && passes.iter().all(|pass| pass.slide.dilation == 1) {
        let mut slides = Vec::new();
        for pass in passes {
            let before = pass.slide.before;
            let after = pass.overhang();
            if before + after > 0 {
                x = b.add(ops::Pad { axis: pass.axis, before, after, value: f32::NEG_INFINITY }, &[x])?;
            }
            slides.push(Slide { before: 0, after: 0, ..pass.slide });
        }
        return b.add(ops::MaxPool { window: window(&slides)? }, &[x]);
    }
    for pass in passes {
        // A window that the padding shortens takes some of its inputs twice.
        let size = pass.slide.size;
        let inputs: Vec<_> =
            (0..pass.places).flat_map(|place| pass.inside(place).cycle().take(size)).collect();
        let listed = b.pick(x, pass.axis, inputs.len(), |index| inputs[index])?;
        let mut shape = b.shape(x);
        shape[pass.axis] = pass.places;
        let windows =
            b.reshape(listed, &[&shape[..=pass.axis], &[size], &shape[pass.axis + 1..]].concat())?;
        let largest = b.reduce(Binary::Max, windows, &[pass.axis + 1])?;
        x = b.reshape(largest, &shape)?;
    }
    Ok(x)
}

pub(super) fn global_average(b: &mut Builder, x: ValueId) -> Made {
    b.mean(x, &(2..b.rank(x)).collect::<Vec<_>>())
}

pub(super) fn global_max(b: &mut Builder, node: &Reader) -> Made {
    let x = node.input(0)?;
    b.reduce(Binary::Max, x, &(2..b.rank(x)).collect::<Vec<_>>())
}
