//! Adjustments against torchvision's, from `fixtures/make_adjust.py`. TrivialAugment's shears and translations are
//! compared where its table is, in `fatwood-datasets`.

use fatwood_images::ndarray::Array3;
use fatwood_images::{Adjustment, Frame};

fn picture([height, width]: [usize; 2]) -> Frame {
    let level = |(y, x, channel)| (y * y * (channel + 3) + x * (5 + channel * y) + 83 * channel) % 251;
    Frame::from_array(Array3::from_shape_fn((height, width, 3), |at| level(at) as u8)).unwrap()
}

fn named(name: &str, value: f64) -> Adjustment {
    match name {
        "brightness" => Adjustment::Brightness(value),
        "contrast" => Adjustment::Contrast(value),
        "saturation" => Adjustment::Saturation(value),
        "sharpness" => Adjustment::Sharpness(value),
        "hue" => Adjustment::Hue(value),
        "rotate" => Adjustment::Rotate(value),
        "posterize" => Adjustment::Posterize(value as u8),
        "solarize" => Adjustment::Solarize(value),
        "autocontrast" => Adjustment::AutoContrast,
        "equalize" => Adjustment::Equalize,
        "shear" => Adjustment::ShearX(value),
        "translate" => Adjustment::Translate([value as i32; 2]),
        _ => panic!("{name}"),
    }
}

#[test]
fn each_adjustment_gives_torchvisions_bytes() {
    type Case = (String, f64, Vec<([usize; 2], u32)>);
    let mut wrong = Vec::new();
    for (name, value, results) in
        serde_json::from_str::<Vec<Case>>(include_str!("../fixtures/adjust.json")).unwrap()
    {
        for (size, wanted) in results {
            let mut picture = picture(size);
            picture.adjust(named(&name, value));
            let mut sum = flate2::Crc::new();
            sum.update(picture.view().as_slice().unwrap());
            wrong.extend((sum.sum() != wanted).then(|| format!("{name} {value} on {size:?}")));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn numbers_out_of_range_keep_the_size() {
    for name in
        "brightness contrast saturation sharpness hue rotate posterize solarize shear translate".split(' ')
    {
        for value in [f64::NAN, f64::INFINITY, -1e300, 1e9] {
            let mut picture = picture([5, 4]);
            picture.adjust(named(name, value));
            assert_eq!(picture.view().dim(), (5, 4, 3));
        }
    }
}
