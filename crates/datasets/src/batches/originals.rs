//! Our random changes against torchvision's and timm's, from `tests/fixtures/make_augment.py`.

use fatwood_images::Adjustment;
use flate2::Crc;
use ndarray::Array3;
use serde_json::{Value, from_value};

use super::adjust::{TRIVIAL_KINDS, TRIVIAL_STRENGTHS, trivial};
use super::mix::Mix;
use super::{Augment, erase};
use crate::Frame;
use crate::random::{Purpose, generator};

const SIZE: [usize; 2] = [40, 52];
const DRAWS: usize = 4000;

fn fixture(name: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("../../tests/fixtures/augment.json")).unwrap()[name].take()
}

fn checksum(bytes: &[u8]) -> u32 {
    let mut sum = Crc::new();
    sum.update(bytes);
    sum.sum()
}

fn level((y, x, channel): (usize, usize, usize)) -> u8 {
    (20 + (y * y * (channel + 1) + x * (7 + y) + 61 * channel) % 211) as u8
}

/// Three inputs of two planes each.
fn inputs() -> Vec<f32> {
    Array3::from_shape_fn([6, SIZE[0], SIZE[1]], |(plane, y, x)| f32::from(level((y, x, plane))) / 255.0)
        .into_iter()
        .collect()
}

#[test]
fn every_entry_of_trivial_augment_gives_torchvisions_bytes() {
    let wanted: Vec<Vec<[u32; 2]>> = from_value(fixture("trivial")).unwrap();
    assert_eq!([wanted.len(), wanted[0].len()], [TRIVIAL_KINDS, TRIVIAL_STRENGTHS.into()]);
    let picture = Frame::from_array(Array3::from_shape_fn([SIZE[0], SIZE[1], 3], level)).unwrap();
    for (kind, strengths) in wanted.into_iter().enumerate() {
        for (strength, signs) in (0..).zip(strengths) {
            for (is_negative, wanted) in [false, true].into_iter().zip(signs) {
                let adjustment = trivial(kind, strength, is_negative);
                let mut picture = picture.clone();
                adjustment.into_iter().for_each(|adjustment| picture.adjust(adjustment));
                assert_eq!(checksum(picture.view().as_slice().unwrap()), wanted, "{adjustment:?}");
            }
        }
    }
}

#[test]
fn erasing_gives_torchvisions_values_for_its_draws() {
    for (area, ratio, corner, wanted) in from_value::<Vec<(_, _, _, Option<u32>)>>(fixture("erase")).unwrap()
    {
        let erased = erase::sides(SIZE, area, ratio).map(|sides| {
            let mut values = inputs();
            erase::clear(&mut values, SIZE, corner, sides);
            checksum(bytemuck::cast_slice(&values))
        });
        assert_eq!(erased, wanted, "{area} {ratio}");
    }
}

#[test]
fn mixup_and_cutmix_give_timms_values_and_shares_for_its_draws() {
    for (drawn, centre, share, wanted) in from_value::<Vec<(_, Option<_>, f32, u32)>>(fixture("mix")).unwrap()
    {
        let mix = centre.map_or(Mix::Blend(drawn), |centre| Mix::paste(SIZE, drawn, centre));
        let mut values = inputs();
        let partners = values.rchunks(values.len() / 3).collect::<Vec<_>>().concat();
        mix.apply(&mut values, &partners);
        assert_eq!(
            (mix.share(), checksum(bytemuck::cast_slice(&values))),
            (share, wanted),
            "{drawn} {centre:?}"
        );
    }
}

#[test]
fn the_draws_have_the_originals_distributions() {
    let augment = Augment::none().rotate(30.0).color_jitter(0.4, 1.5, 0.2, 0.1).mixup(0.4).cutmix(1.0);
    let mut drawn = std::collections::BTreeMap::<_, Vec<f64>>::new();
    for index in 0..DRAWS {
        let generator = |purpose| generator(purpose, 0, 0, index);
        let mut add = |name, value| drawn.entry(name).or_default().push(value);
        let adjustments = augment.adjustments(generator);
        for (place, adjustment) in adjustments.into_iter().enumerate() {
            match adjustment {
                Adjustment::Rotate(degrees) => add("degrees", degrees),
                Adjustment::Brightness(factor) => add("brightness", factor),
                Adjustment::Contrast(factor) => add("contrast", factor),
                Adjustment::Saturation(factor) => add("saturation", factor),
                Adjustment::Hue(share) => {
                    add("hue", share);
                    add("place of hue", place as f64);
                }
                other => panic!("{other:?}"),
            }
        }
        add("mixed", Mix::draw(&augment, SIZE, &mut generator(Purpose::Mix)).unwrap().share().into());
        let mut values = [1.0; SIZE[0] * SIZE[1]];
        erase::erase(&mut values, SIZE, 0.7, &mut generator(Purpose::Erase));
        add("kept", values.iter().sum::<f32>().into());
    }
    let wanted: std::collections::BTreeMap<String, [f64; 2]> = from_value(fixture("moments")).unwrap();
    assert_eq!(wanted.len(), drawn.len());
    for (name, [mean, deviation]) in wanted {
        let values = ndarray::Array1::from(drawn[&*name].clone());
        // Four standard errors of the difference.
        let slack = 4.0 * deviation * (2.0 / DRAWS as f64).sqrt();
        assert!((values.mean().unwrap() - mean).abs() < slack, "{name}");
        assert!((values.std(0.0) - deviation).abs() < slack, "{name}");
    }
}
