//! Boxes: their overlap, the way to a detector's input and back, and how they are drawn.

use fatwood_images::ndarray::{Array3, array, s};
use fatwood_images::{Bounds, Frame, Framing, Mark, Sizing, draw_boxes, suppress};

fn bounds(edges: [i16; 4]) -> Bounds {
    edges.map(f32::from).into()
}

#[test]
fn only_a_box_that_stays_suppresses_and_only_its_own_class() {
    let [first, second, third] = [0, 2, 4].map(|left| bounds([left, 0, left + 6, 10]));
    assert_eq!([first.iou(second), first.iou(third), first.iou(bounds([7, 11, 9, 12]))], [0.5, 0.2, 0.0]);
    assert_eq!(Bounds::default().iou(Bounds::default()), 0.0);
    let kept = |iou| suppress([(first, 0), (second, 0), (third, 0), (second, 1)], iou).collect::<Vec<_>>();
    assert_eq!([kept(0.5), kept(0.4), kept(0.1)], [vec![0, 1, 2, 3], vec![0, 2, 3], vec![0, 3]]);
}

#[test]
fn sizes_are_rounded_as_their_libraries_round_them() {
    let size = |sizing, picture| Framing::new(sizing).shape_for(picture)[1..].to_vec();
    // From transformers' `get_size_with_aspect_ratio`.
    for (picture, wanted) in [
        ([480, 640], [800, 1066]),
        ([1080, 1920], [750, 1333]),
        ([451, 300], [1202, 800]),
        ([750, 1334], [749, 1333]),
        ([5, 5], [800, 800]),
    ] {
        assert_eq!(size(Sizing::Sides { short: 800, long: 1333 }, picture), wanted);
    }
    assert_eq!(size(Sizing::Sides { short: 800, long: 1333 }, [1, 100_000]), [1, 1333]);
    assert_eq!(size(Sizing::Within([600, 600]), [300, 451]), [399, 600]);
    assert_eq!(
        size(Sizing::Letterbox { size: [640; 2], stride: Some(32), fill: 0 }, [1080, 1920]),
        [384, 640]
    );
    for sizing in [Sizing::Exact([0, 1]), Sizing::Sides { short: 9, long: 5000 }] {
        assert!(Framing::new(sizing).check().unwrap_err().to_string().contains("from 1 to 4096"));
    }
}

#[test]
fn a_letterbox_has_its_odd_row_below_and_does_not_antialias() {
    let mut framing = Framing::new(Sizing::Letterbox { size: [4, 2], stride: None, fill: 114 });
    framing.filter = None;
    framing.scale = 1.0;
    let picture = Array3::from_shape_fn((4, 8, 3), |(_, x, _)| [255, 10, 30, 255, 0, 100, 200, 0][x]);
    let fitted = framing.fit(&Frame::from_array(picture).unwrap()).unwrap();
    let red = framing.normalize(&fitted).unwrap().slice_move(s![0, .., ..]);
    assert_eq!(red, array![[114.0, 114.0], [20.0, 150.0], [114.0, 114.0], [114.0, 114.0]]);
    assert_eq!(fitted.placement().to_picture(bounds([1, 1, 2, 2])), bounds([4, 0, 8, 4]));
}

#[test]
fn boxes_are_hollow_and_labels_keep_in_the_picture_and_apart() {
    const RED: [f32; 3] = [255.0, 0.0, 0.0];
    const YELLOW: [f32; 3] = [255.0, 255.0, 0.0];
    let drawn = |marks: &[Mark]| {
        let mut frame = Array3::from_elem((100, 120, 3), 50);
        draw_boxes(&mut frame.view_mut(), marks);
        frame
    };
    let plain = drawn(&[Mark::new(bounds([10, 30, 60, 80]), "", RED)]);
    assert_eq!((0..120).filter(|&x| plain[[50, x, 0]] == 255).collect::<Vec<_>>(), [10, 11, 58, 59]);

    // White letters on red above the box, and black ones on yellow inside it.
    let both = drawn(&[RED, YELLOW].map(|colour| Mark::new(bounds([10, 30, 60, 80]), "Кот", colour)));
    assert!(both.slice(s![17..30, 10..40, 2]).iter().any(|&blue| blue > 200));
    assert!(both.slice(s![30..43, 10..40, 0]).iter().any(|&red| red < 40));
    let corner = drawn(&[Mark::new(bounds([115, -20, 300, 4]), "person", RED)]);
    assert!(corner.slice(s![..13, 80..110, 2]).iter().any(|&blue| blue > 200));

    let nowhere = [bounds([200, 0, 300, 9]), bounds([9, 9, 3, 3]), [f32::NAN, 1.0, 9.0, 9.0].into()];
    assert_eq!(drawn(&nowhere.map(|bounds| Mark::new(bounds, "x", RED))), drawn(&[]));
    let mut dot = Array3::zeros((1, 1, 3));
    draw_boxes(
        &mut dot.view_mut(),
        &[Mark::new([-1e30, 0.0, f32::INFINITY, 1.0].into(), "W".repeat(999), RED)],
    );
    assert_eq!(dot, array![[[255, 0, 0]]]);
    assert_eq!(["Größe γάτα", "猫", "قطة"].map(Mark::can_show), [true, false, false]);
}
