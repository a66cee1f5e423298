//! From boxes as they were written to those that are used. Whatever is left out or changed gets a line.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use fatwood_images::internal::{Orientation, stored_size};
use rayon::prelude::*;

use super::{Annotated, Drawn, Reading, Scale};
use crate::collection::Scene;
use crate::formats::class_names::key;
use crate::names::{name_some, text_of};
use crate::{Bounds, Collection, Error, Object, Reason, Result, Unit};

/// A box may pass its picture's edge by this share of the picture, and one pixel, as rounding makes it do.
const OVERSHOOT: f32 = 0.01;
/// Two sizes have one shape if their proportions differ by less than this share.
const SAME_SHAPE: f32 = 0.01;

/// The classes of all splits: those that the data lists, and then the others in the order of their names.
pub(super) struct Classes {
    names: Vec<String>,
    /// By the [`key`] of a name.
    places: HashMap<String, u32>,
}

impl Classes {
    pub(super) fn new<'a>(
        listed: Vec<String>,
        pictures: impl Iterator<Item = &'a Annotated>,
        reading: &Reading,
    ) -> Self {
        let boxes = pictures.flat_map(|annotated| &annotated.boxes);
        let used: BTreeSet<_> = boxes.filter_map(|drawn| drawn.class.as_ref().ok()).collect();
        let mut used: Vec<_> = used.into_iter().cloned().collect();
        used.sort_by_key(|name| name.parse::<u64>().ok());
        let mut classes = Self { names: Vec::new(), places: HashMap::new() };
        for name in listed.into_iter().chain(used).filter(|name| is_name(name)) {
            let place = *classes.places.entry(key(&name)).or_insert(classes.names.len() as u32);
            match classes.names.get(place as usize) {
                None => classes.names.push(name),
                Some(first) if *first != name => {
                    reading.note(format_args!("the labels {:?} are read as one class", [first, &name]));
                }
                Some(_) => {}
            }
        }
        classes
    }

    fn of(&self, drawn: &Drawn) -> Result<u32, String> {
        let name = drawn.class.clone()?;
        self.places.get(&key(&name)).copied().ok_or_else(|| format!("the name {name:?}"))
    }
}

/// Names in an unknown encoding would all look alike.
fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.contains('\u{fffd}')
}

/// What was done to some pictures' boxes. Each kind gets one line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Turned,
    TakenAsUpright,
    Scaled,
    OtherSize,
    Cut,
}

impl Change {
    /// It reads on from a number of pictures.
    fn line(self) -> &'static str {
        match self {
            Self::Turned => "have boxes that were drawn before their EXIF rotation, and are turned with them",
            Self::TakenAsUpright => {
                "have an EXIF rotation, and their boxes are taken as drawn on the upright picture"
            }
            Self::Scaled => {
                "are said to have another size of the same shape, and their boxes are scaled with them"
            }
            Self::OtherSize => "are said to have another size, and their boxes are taken as they stand",
            Self::Cut => "have boxes that reach outside the picture, and are cut at its edge",
        }
    }
}

/// One split, in the order of its pictures' paths.
pub(super) fn collect(pictures: &[Annotated], classes: &Classes, reading: &Reading) -> Result<Collection> {
    if classes.names.is_empty() {
        return Err(Error::invalid_data("no box has a class"));
    }
    let headers: Vec<_> = pictures.par_iter().map(|annotated| stored_size(&annotated.picture).ok()).collect();
    let mut scenes = BTreeMap::<_, Scene>::new();
    let mut changes = BTreeMap::<_, BTreeSet<_>>::new();
    let mut seen = HashSet::new();
    for (annotated, header) in pictures.iter().zip(headers) {
        let scene = scenes.entry(&annotated.picture).or_default();
        // An unreadable picture is reported with the others, when they are decoded.
        let Some((stored, orientation)) = header else { continue };
        scene.size = orientation.size(stored);
        let mut changed = |change| _ = changes.entry(change).or_default().insert(&annotated.picture);
        let fit = Fit::new(annotated, stored, orientation, &mut changed);

        let whole = Bounds::whole(scene.size);
        for drawn in &annotated.boxes {
            let skip = |reason, more: &str| {
                let origin = annotated.origin.display();
                reading.skip(reason, Unit::Box, 1, format_args!("{origin}, {}{more}", drawn.place));
            };
            let drawn_bounds = fit.apply(drawn.bounds);
            let bounds = drawn_bounds.within(whole);
            match classes.of(drawn) {
                Err(stand_in) => skip(Reason::NoClass, &format!(", with {stand_in}")),
                Ok(_) if !drawn_bounds.area().is_normal() => skip(Reason::NoArea, ""),
                Ok(_) if bounds.area() == 0.0 => skip(Reason::Outside, ""),
                Ok(class)
                    if !seen.insert((
                        &annotated.picture,
                        class,
                        <[f32; 4]>::from(bounds).map(f32::to_bits),
                    )) =>
                {
                    skip(Reason::Repeated, "");
                }
                Ok(class) => {
                    if !lies_in(drawn_bounds, scene.size) {
                        changed(Change::Cut);
                    }
                    let area = drawn.area.map_or(bounds.area(), |area| area * fit.across * fit.down);
                    scene.objects.push(Object { bounds, class, is_crowd: drawn.is_crowd, area });
                }
            }
        }
    }
    for (change, pictures) in changes {
        let count = pictures.len();
        reading.note(format_args!(
            "{count} pictures {}: {}",
            change.line(),
            name_some(pictures.iter().map(text_of))
        ));
    }
    Collection::of_scenes(
        scenes.into_iter().map(|(path, scene)| (path.clone(), scene)).collect(),
        classes.names.clone(),
    )
}

/// From a file's numbers to pixels of the upright picture.
struct Fit {
    across: f32,
    down: f32,
    /// With the stored size, if the boxes were drawn on that.
    turn: Option<(Orientation, [usize; 2])>,
}

impl Fit {
    fn new(
        annotated: &Annotated,
        stored: [usize; 2],
        orientation: Orientation,
        changed: &mut impl FnMut(Change),
    ) -> Self {
        let upright @ [height, width] = orientation.size(stored);
        let plain = Self { across: 1.0, down: 1.0, turn: None };
        let scaled = |[from_height, from_width]: [usize; 2]| Self {
            across: width as f32 / from_width as f32,
            down: height as f32 / from_height as f32,
            turn: None,
        };
        let stated = match annotated.scale {
            Scale::Pixels(stated) => stated.filter(|size| !size.contains(&0)),
            Scale::Shares => None,
        };
        let is_turned = orientation != Orientation::default() && !annotated.boxes.is_empty();
        // The stated size tells only a quarter turn of a picture that is no square.
        if is_turned && (stated.is_none() || stored == upright) {
            changed(Change::TakenAsUpright);
        }
        match stated {
            None if matches!(annotated.scale, Scale::Shares) => scaled([1, 1]),
            Some(stated) if stated != upright && !annotated.boxes.is_empty() => {
                let resized = scaled(stated);
                let was_resized = (resized.across / resized.down - 1.0).abs() < SAME_SHAPE
                    && annotated.boxes.iter().all(|drawn| lies_in(drawn.bounds, stated));
                let (change, fit) = match stated == stored {
                    true => (Change::Turned, Self { turn: Some((orientation, stored)), ..plain }),
                    false if was_resized => (Change::Scaled, resized),
                    false => (Change::OtherSize, plain),
                };
                changed(change);
                fit
            }
            _ => plain,
        }
    }

    fn apply(&self, bounds: Bounds) -> Bounds {
        let bounds = bounds.scaled(self.across, self.down);
        self.turn.map_or(bounds, |(orientation, stored)| orientation.turn(bounds, stored))
    }
}

/// Whether a box is within a picture of this `size`, but for rounding.
fn lies_in(bounds: Bounds, size: [usize; 2]) -> bool {
    let whole = Bounds::whole(size);
    let [across, down] = [whole.x1, whole.y1].map(|side| 1.0 + OVERSHOOT * side);
    bounds == bounds.within([-across, -down, whole.x1 + across, whole.y1 + down].into())
}
