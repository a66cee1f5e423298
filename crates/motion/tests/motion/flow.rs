use fatwood_motion::ndarray::{Array3, Axis, array, s};
use fatwood_motion::{ErrorKind, Quality, flow_colours, flow_scale, optical_flow, write_flo};

use crate::scenes::{frame, on_threads, texture};

const QUALITIES: [Quality; 3] = [Quality::Quick, Quality::Careful, Quality::Fine];
const SIZE: [usize; 2] = [201, 243];

fn mean_error(flow: &Array3<f32>, truth: impl Fn(f32, f32) -> [f32; 2]) -> f32 {
    let error = |(y, x): (usize, usize)| {
        let [dx, dy] = truth(x as f32, y as f32);
        (flow[[y, x, 0]] - dx).hypot(flow[[y, x, 1]] - dy)
    };
    flow.index_axis(Axis(2), 0).indexed_iter().map(|(at, _)| error(at)).sum::<f32>() / (flow.len() / 2) as f32
}

#[test]
fn a_large_shift_with_a_turn_and_other_light_is_found_to_a_fraction_of_a_pixel() {
    let truth = |x: f32, y: f32| [19.3 - 0.03 * y, -11.6 + 0.03 * x];
    let second = frame(SIZE, |at, channel| texture(1, at, channel) + 10.0);
    let first = frame(SIZE, |[x, y], channel| texture(1, [x + truth(x, y)[0], y + truth(x, y)[1]], channel));
    for (quality, most) in QUALITIES.into_iter().zip([0.6, 0.25, 0.2]) {
        let error = mean_error(&optical_flow(&first, &second, quality).unwrap(), truth);
        assert!(error < most, "{quality:?}: {error}");
    }
}

#[test]
fn an_object_keeps_its_own_motion_on_any_number_of_threads() {
    let is_disc = |x: f32, y: f32| (x - 120.0).hypot(y - 100.0) < 45.0;
    let [first, second] = [0.0, 1.0].map(|time| {
        frame(SIZE, |[x, y], channel| match is_disc(x - 7.0 * time, y) {
            true => texture(2, [x - 7.0 * time, y], channel),
            false => texture(1, [x, y + 2.0 * time], channel),
        })
    });
    let [one, three] = [1, 3]
        .map(|threads| on_threads(threads, || optical_flow(&first, &second, Quality::Careful).unwrap()));
    assert!(one == three);
    let error = mean_error(&one, |x, y| if is_disc(x, y) { [7.0, 0.0] } else { [0.0, -2.0] });
    assert!(error < 0.4, "{error}");
}

#[test]
fn frames_of_any_size_and_layout_give_finite_flow_and_equal_ones_none() {
    for size in [[1, 1], [1, 40], [7, 3], [8, 8], [9, 17], [33, 64], [49, 23], [97, 100]] {
        let [first, other] = [1, 2].map(|seed| frame(size, |at, channel| texture(seed, at, channel)));
        for quality in QUALITIES {
            let still = optical_flow(&first, &first, quality).unwrap();
            assert!(still.dim() == (size[0], size[1], 2) && still.iter().all(|value| value.abs() < 0.01));
            let grey = other.slice(s![..;-1, .., 1..2]);
            assert!(optical_flow(&first, &grey, quality).unwrap().iter().all(|value| value.is_finite()));
        }
    }
}

#[test]
fn frames_of_the_wrong_shape_are_refused() {
    for (first, second, word) in
        [((8, 8, 3), (8, 9, 3), "8x9"), ((3, 8, 8), (3, 8, 8), "channels"), ((0, 8, 3), (0, 8, 3), "0x8")]
    {
        let error = optical_flow(&Array3::zeros(first), &Array3::zeros(second), Quality::Quick).unwrap_err();
        assert!(error.kind() == ErrorKind::Frames && error.to_string().contains(word), "{error}");
    }
}

#[test]
fn colours_are_those_of_the_middlebury_wheel() {
    let flow =
        array![[[0.0, 0.0], [2.0, 0.0], [0.0, 2.0], [-2.0, 0.0], [0.0, -1.0], [4.0, 0.0], [f32::NAN, 0.0]]];
    let wanted = array![[
        [255_u8, 255, 255],
        [255, 0, 0],
        [255, 230, 0],
        [0, 209, 255],
        [172, 128, 255],
        [191, 0, 0],
        [0, 0, 0]
    ]];
    let colours = flow_colours(&flow, 2.0).unwrap();
    assert!(colours.iter().zip(&wanted).all(|(found, &wanted)| found.abs_diff(wanted) <= 1), "{colours}");
    assert_eq!(flow_scale(&flow), 4.0);
}

#[test]
fn a_flo_file_has_its_width_first() {
    let mut bytes = Vec::new();
    write_flo(&mut bytes, &array![[[1.0, -2.0]], [[0.0, 0.5]]]).unwrap();
    assert_eq!(bytes[..4], 202_021.25_f32.to_le_bytes());
    assert_eq!(bytes[4..], *b"\x01\0\0\0\x02\0\0\0\0\0\x80\x3f\0\0\0\xc0\0\0\0\0\0\0\0\x3f");
}
