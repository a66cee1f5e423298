//! The attributes that convolution and pooling share.

use fatwood_graph::{ValueId, Window};

use super::Made;
use crate::import::builder::Builder;
use crate::import::fault::{Result, misfit, require, unsupported};
use crate::import::reader::{Reader, lengths};

/// How a window moves along one axis. No field is over 2³², so sums and single products cannot overflow.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slide {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
}

/// A setting with `per_axis` numbers for each of so many `axes`.
pub(super) fn setting(
    node: &Reader,
    name: &str,
    axes: usize,
    per_axis: usize,
    default: usize,
) -> Result<Vec<usize>> {
    let Some(listed) = node.ints(name)?.filter(|listed| !listed.is_empty()) else {
        return Ok(vec![default; axes * per_axis]);
    };
    let numbers = lengths(&listed)?;
    let fits =
        numbers.len() == axes * per_axis && numbers.iter().all(|number| (default..1 << 31).contains(number));
    require(fits, format_args!("cannot have {listed:?} as its {name} for {axes} axes"))?;
    Ok(numbers)
}

impl Slide {
    /// One for each of `sizes`, with the padding that the node lists.
    pub(super) fn listed(node: &Reader, sizes: &[usize]) -> Result<Vec<Self>> {
        let axes = sizes.len();
        require(
            sizes.iter().all(|size| (1..1 << 31).contains(size)),
            format_args!("cannot have a window of {sizes:?}"),
        )?;
        let strides = setting(node, "strides", axes, 1, 1)?;
        let dilations = setting(node, "dilations", axes, 1, 1)?;
        let pads = setting(node, "pads", axes, 2, 0)?;
        let slide = |axis: usize| Self {
            size: sizes[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            before: pads[axis],
            after: pads[axes + axis],
        };
        Ok((0..axes).map(slide).collect())
    }

    /// The same over an `image` of these lengths, for which `auto_pad` may work the padding out.
    pub(super) fn over(node: &Reader, sizes: &[usize], image: &[usize]) -> Result<Vec<Self>> {
        require(sizes.len() == image.len(), format_args!("cannot slide {sizes:?} over {image:?}"))?;
        let mut slides = Self::listed(node, sizes)?;
        for (slide, &len) in slides.iter_mut().zip(image) {
            let total = slide.reach().saturating_sub((len - 1) % slide.stride);
            match node.text("auto_pad", "NOTSET")? {
                "NOTSET" | "" => {}
                "VALID" => slide.share(0, true),
                "SAME_UPPER" => slide.share(total, true),
                "SAME_LOWER" => slide.share(total, false),
                other => return Err(unsupported(format_args!("the auto_pad {other}"))),
            }
        }
        Ok(slides)
    }

    /// Parts a padding of `total` between the ends.
    pub(super) fn share(&mut self, total: usize, odd_after: bool) {
        self.before = if odd_after { total / 2 } else { total.div_ceil(2) };
        self.after = total - self.before;
    }

    /// From its first tap to its last.
    pub(super) fn reach(&self) -> usize {
        (self.size - 1) * self.dilation
    }

    /// The places of the window along an axis of `len`. With `ceil`, the last may overhang, if it starts before the
    /// padding at the end.
    pub(super) fn places(&self, len: usize, ceil: bool) -> Result<usize> {
        let padded = (len + self.before + self.after) as i128;
        let room = padded - self.reach() as i128 - 1 + if ceil { self.stride as i128 - 1 } else { 0 };
        let last = usize::try_from(room)
            .map_err(|_| misfit(format_args!("has a window that is longer than {len}")))?;
        let last = last / self.stride;
        Ok(if ceil && last * self.stride >= len + self.before { last } else { last + 1 })
    }

    /// The inputs under the window at `place`, without those in the padding.
    pub(super) fn inside(self, place: usize, len: usize) -> impl Iterator<Item = usize> + Clone {
        let padded = (0..self.size).map(move |tap| place * self.stride + tap * self.dilation);
        padded.filter_map(move |at| at.checked_sub(self.before)).filter(move |&at| at < len)
    }
}

/// The window of one or two slides. One goes across an image with a single row.
pub(super) fn window(slides: &[Slide]) -> Result<Window> {
    let [down, across] = match *slides {
        [across] => [Slide { size: 1, stride: 1, dilation: 1, before: 0, after: 0 }, across],
        [down, across] => [down, across],
        _ => return Err(unsupported(format_args!("{} spatial axes", slides.len()))),
    };
    let mut window =
        Window::new([down.size, across.size], [down.stride, across.stride], [down.before, across.before]);
    window.end_padding = [down.after, across.after];
    window.dilation = [down.dilation, across.dilation];
    Ok(window)
}

/// N,C,L as N,C,1,L. Any other value stays as it is.
pub(super) fn as_images(b: &mut Builder, x: ValueId) -> Made {
    match b.shape(x)[..] {
        [batch, channels, len] => b.reshape(x, &[batch, channels, 1, len]),
        _ => Ok(x),
    }
}

/// Undoes that for a result that should have this `rank`.
pub(super) fn from_images(b: &mut Builder, y: ValueId, rank: usize) -> Made {
    match b.shape(y)[..] {
        [batch, channels, 1, len] if rank == 3 => b.reshape(y, &[batch, channels, len]),
        _ => Ok(y),
    }
}

/// The lengths of the axes after the batch and the channels.
pub(super) fn spatial(b: &Builder, x: ValueId) -> Result<Vec<usize>> {
    let shape = b.shape(x);
    require(shape.len() > 2, format_args!("needs a batch, channels and more axes, but gets {shape:?}"))?;
    Ok(shape[2..].into())
}
