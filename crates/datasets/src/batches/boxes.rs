//! From a picture with boxes to a detector's input. The boxes move as the pixels do.

use fatwood_images::{Filter, Placement};
use rand::{Rng, RngExt};

use super::Augment;
use crate::{Bounds, Error, Frame, Framing, Object, Result};

/// The grey around a picture that does not fill the input.
const FILL: u8 = 114;
/// A box of which a crop leaves less than this share goes.
const LEAST_VISIBLE: f32 = 0.25;

impl Augment {
    /// Fails if a change is asked for that boxes cannot follow.
    pub(super) fn check_for_boxes(&self) -> Result<()> {
        let changes = [
            (self.trivial, "TrivialAugment"),
            (self.degrees > 0.0, "rotation"),
            (self.mixup > 0.0, "mixup"),
            (self.cutmix > 0.0, "CutMix"),
        ];
        match changes.into_iter().find(|&(is_on, _)| is_on) {
            Some((_, name)) => {
                Err(Error::invalid_argument(format_args!("{name} is not for pictures with boxes")))
            }
            None => Ok(()),
        }
    }

    /// The most by which a picture is enlarged, or shrunk.
    fn largest_zoom(&self) -> f64 {
        self.least_area.sqrt().recip()
    }

    /// `picture` as it is kept between epochs: no larger than its largest zoom needs.
    pub(super) fn reduce_for(&self, picture: Frame, framing: &Framing) -> fatwood_images::Result<Frame> {
        if !self.crops() {
            return Ok(framing.fit(&picture)?.frame().clone());
        }
        let content = framing.place([picture.height(), picture.width()]).content;
        let zoomed =
            |side: f32, own: usize| ((f64::from(side) * self.largest_zoom()).ceil() as usize).min(own);
        let size = [zoomed(content.height(), picture.height()), zoomed(content.width(), picture.width())];
        picture.resize_and_crop(size, filter_of(framing), [0, 0], size)
    }

    /// Enlarges or shrinks the `reduced` picture from its usual `placement`, and moves it within the input or the input
    /// within it.
    pub(super) fn zoom(
        &self,
        reduced: &Frame,
        framing: &Framing,
        placement: &mut Placement,
        random: &mut impl Rng,
    ) -> fatwood_images::Result<Frame> {
        let zoom = self.largest_zoom().powf(random.random_range(-1.0..=1.0));
        let sides = [placement.content.height(), placement.content.width()];
        let size = sides.map(|side| ((f64::from(side) * zoom).round() as usize).max(1));
        let frame = placement.frame;
        let offsets = [0, 1].map(|axis| random.random_range(0..=size[axis].abs_diff(frame[axis])));
        let origin = [0, 1].map(|axis| if size[axis] > frame[axis] { offsets[axis] } else { 0 });
        let corner = [0, 1].map(|axis| offsets[axis] - origin[axis]);

        let [top, left] = [0, 1].map(|axis| corner[axis] as f32 - origin[axis] as f32);
        placement.content = Bounds::whole(size).moved(left, top);
        let shown = [0, 1].map(|axis| size[axis].min(frame[axis]));
        reduced.resize_and_crop(size, filter_of(framing), origin, shown)?.padded(frame, corner, FILL)
    }
}

fn filter_of(framing: &Framing) -> Filter {
    framing.filter.unwrap_or(Filter::Bilinear)
}

/// Which ways an input is mirrored.
#[derive(Clone, Copy, Default)]
pub(super) struct Flips {
    pub(super) across: bool,
    pub(super) down: bool,
}

/// What is left of a picture's `objects` in the input.
pub(super) fn follow(objects: &[Object], placement: &Placement, flips: Flips) -> Vec<Object> {
    let whole = Bounds::whole(placement.frame);
    let moved = |object: &Object| {
        let placed = placement.to_frame(object.bounds);
        let Bounds { x0, y0, x1, y1 } = placed.within(whole);
        let [x0, x1] = if flips.across { [whole.x1 - x1, whole.x1 - x0] } else { [x0, x1] };
        let [y0, y1] = if flips.down { [whole.y1 - y1, whole.y1 - y0] } else { [y0, y1] };
        let bounds = Bounds { x0, y0, x1, y1 };
        (bounds.area() > LEAST_VISIBLE * placed.area()).then_some(Object {
            bounds,
            area: bounds.area(),
            ..*object
        })
    };
    objects.iter().filter_map(moved).collect()
}
