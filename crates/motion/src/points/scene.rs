//! What is worked out once for each frame, whatever the points.

use super::geometry::{Matrix, Xy, xy};
use super::picture::Picture;
use super::template::View;
use crate::flow::{Field, Pyramid, Quality, between};
use crate::frame::Frame;

/// Frames are halved until no side is longer than this, since a patch must be large enough to be recognised.
const MAX_SIDE: usize = 960;
/// The flow only suggests where to look, so it may be coarser.
const MAX_FLOW_SIDE: usize = 320;

/// The relation between a clip's pixels and those of a copy that was halved so many times.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scale(pub(super) u32);

impl Scale {
    pub(super) fn for_tracking(size: [usize; 2]) -> Self {
        Self::within(size, MAX_SIDE)
    }

    fn within([height, width]: [usize; 2], side: usize) -> Self {
        let wanted = height.max(width).div_ceil(side).next_power_of_two().ilog2();
        Self(wanted.min((height.min(width) / 32).max(1).ilog2()))
    }

    fn factor(self) -> f32 {
        (1 << self.0) as f32
    }

    pub(super) fn shrink(self, place: Xy) -> Xy {
        (place + xy(0.5, 0.5)) * self.factor().recip() - xy(0.5, 0.5)
    }

    pub(super) fn enlarge(self, place: Xy) -> Xy {
        (place + xy(0.5, 0.5)) * self.factor() - xy(0.5, 0.5)
    }
}

pub(super) struct Prepared {
    pub(super) picture: Picture,
    pyramid: Pyramid,
    /// From the frame before.
    flow: Option<Field>,
    /// From the picture to the flow.
    flow_scale: Scale,
}

impl Prepared {
    pub(super) fn new(frame: &Frame<'_>, scale: Scale, before: Option<&Self>) -> Self {
        let flow_scale = Scale::within(frame.size(scale.0), MAX_FLOW_SIDE);
        let motion = || {
            let pyramid = Pyramid::new(frame, scale.0 + flow_scale.0);
            let flow = before.map(|before| between(&before.pyramid, &pyramid, Quality::Quick));
            (pyramid, flow)
        };
        let (picture, (pyramid, flow)) = rayon::join(|| Picture::new(frame, scale.0), motion);
        Self { picture, pyramid, flow, flow_scale }
    }

    /// Where the flow takes a place in the frame before.
    pub(super) fn flowed(&self, place: Xy) -> Xy {
        let Xy { x, y } = self.flow_scale.shrink(place);
        let [dx, dy] = self.flow.as_ref().map_or([0.0; 2], |flow| flow.at(x, y));
        place + xy(dx, dy) * self.flow_scale.factor()
    }
}

/// A frame, for the points of one query frame.
pub(super) struct Scene<'a> {
    pub(super) picture: &'a Picture,
    prepared: &'a Prepared,
    gain: f32,
}

impl<'a> Scene<'a> {
    pub(super) fn new(prepared: &'a Prepared, gain: f32) -> Self {
        Self { picture: &prepared.picture, prepared, gain }
    }

    pub(super) fn view(&self, linear: Matrix) -> View<'a> {
        View { picture: self.picture, linear, gain: self.gain }
    }

    pub(super) fn flowed(&self, place: Xy) -> Xy {
        self.prepared.flowed(place)
    }
}
