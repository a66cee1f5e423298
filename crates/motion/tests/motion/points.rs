use fatwood_motion::ndarray::{Array2, Array3, Array4, array, s};
use fatwood_motion::{ErrorKind, PointTracker, Queries, track_points};

use crate::scenes::{clip, on_threads, texture};

const SIZE: [usize; 2] = [72, 96];

fn distance(tracks: &Array3<f32>, time: usize, point: usize, [x, y]: [f32; 2]) -> f32 {
    (tracks[[time, point, 0]] - x).hypot(tracks[[time, point, 1]] - y)
}

fn is_visible(tracks: &Array3<f32>, time: usize, point: usize) -> bool {
    tracks[[time, point, 2]] == 1.0
}

fn sliding(frames: usize, size: [usize; 2]) -> Array4<u8> {
    clip(frames, size, |time, [x, y], channel| texture(1, [x - 1.3 * time, y + 0.4 * time], channel))
}

#[test]
fn points_do_not_drift_as_the_camera_turns_zooms_and_leaves_them_behind() {
    // From a frame to the scene.
    let camera = |time: f32, [x, y]: [f32; 2]| {
        let swing = (time * std::f32::consts::PI / 39.0).sin();
        let (sin, cos) = (0.3 * swing).sin_cos();
        let zoom = 1.0 - 0.15 * swing;
        [zoom * (cos * x - sin * y) + 50.0 * swing, zoom * (sin * x + cos * y)]
    };
    let clip =
        clip(40, SIZE, |time, at, channel| texture(1, camera(time, at), channel) * (1.0 - time / 200.0));
    let tracks = track_points(&clip, &Queries::grid(6)).unwrap();
    for point in 0..36 {
        for time in (0..40).filter(|&time| is_visible(&tracks, time, point)) {
            let place = camera(time as f32, [tracks[[time, point, 0]], tracks[[time, point, 1]]]);
            assert!(distance(&tracks, 0, point, place) < 0.3, "point {point} in frame {time}");
        }
        assert!(is_visible(&tracks, 39, point) && (point % 6 > 0 || !is_visible(&tracks, 20, point)));
    }
}

#[test]
fn a_point_is_hidden_while_an_object_covers_it_even_where_it_has_no_texture() {
    let covers = |time: f32, [x, y]: [f32; 2]| (x - 4.0 * time).hypot(y - 36.0) - 17.0;
    let clip = clip(24, SIZE, |time, at @ [x, y], channel| match (x - 0.5 * time, covers(time, at) < 0.0) {
        (_, true) => texture(2, [x - 4.0 * time, y], channel),
        (50.0..76.0, false) if (22.0..50.0).contains(&y) => [20.0, 40.0, 250.0][channel],
        (x, false) => texture(1, [x, y], channel),
    });
    let queries = Queries::points(&array![[34.0, 36.0], [62.0, 36.0], [6.0, 38.0]]).unwrap();
    let [tracks, again] =
        [1, 3].map(|threads| on_threads(threads, || track_points(&clip, &queries).unwrap()));
    assert_eq!(tracks, again);
    for time in 0..24 {
        for (point, x) in [34.0, 62.0].into_iter().enumerate() {
            let truth = [x + 0.5 * time as f32, 36.0];
            let clearance = covers(time as f32, truth);
            assert!(distance(&tracks, time, point, truth) < 0.6, "point {point} in frame {time}");
            assert!(clearance.abs() < 3.0 || is_visible(&tracks, time, point) == (clearance > 0.0));
        }
    }
    assert!(is_visible(&tracks, 20, 2) && distance(&tracks, 20, 2, [86.0, 38.0]) < 0.6);
}

#[test]
fn an_object_that_leaves_is_found_again_where_it_comes_back() {
    let centre = |time: f32| if time < 12.0 { [30.0 - 5.0 * time, 25.0] } else { [180.0 - 5.0 * time, 46.0] };
    let clip = clip(28, SIZE, |time, [x, y], channel| match [x - centre(time)[0], y - centre(time)[1]] {
        [x, y] if x.hypot(y) < 20.0 => texture(2, [x, y], channel),
        _ => texture(1, [x, y], channel),
    });
    let tracks = track_points(&clip, &Queries::points(&array![[30.0, 25.0]]).unwrap()).unwrap();
    assert!((8..16).all(|time| !is_visible(&tracks, time, 0)));
    assert!((22..28).all(|time| is_visible(&tracks, time, 0) && distance(&tracks, time, 0, centre(time as f32)) < 0.3));
}

#[test]
fn another_scene_hides_every_point_until_the_first_returns() {
    let clip = clip(12, SIZE, |time, [x, y], channel| match time as usize {
        0..4 => texture(1, [x, y], channel),
        4..8 => texture(2, [x, y], channel),
        _ => texture(1, [x - 6.0, y + 4.0], channel),
    });
    let tracks = track_points(&clip, &Queries::grid(5)).unwrap();
    assert_eq!(tracks.slice(s![4..8, .., 2]).sum(), 0.0);
    for point in 0..25 {
        let moved = [tracks[[0, point, 0]] + 6.0, tracks[[0, point, 1]] - 4.0];
        assert!(is_visible(&tracks, 11, point) && distance(&tracks, 11, point, moved) < 0.2);
    }
}

#[test]
fn queries_in_many_frames_are_tracked_both_ways() {
    let points = Array2::from_shape_fn((18, 3), |(point, part)| [17.0 - point as f32, 30.0, 16.0][part]);
    let tracks = track_points(&sliding(18, [32, 64]), &Queries::points(&points).unwrap()).unwrap();
    for (time, point) in (0..18).flat_map(|time| (0..18).map(move |point| (time, point))) {
        let since = time as f32 - points[[point, 0]];
        assert!(is_visible(&tracks, time, point));
        assert!(distance(&tracks, time, point, [30.0 + 1.3 * since, 16.0 - 0.4 * since]) < 0.2);
    }
}

#[test]
fn every_pixel_is_tracked_row_by_row_also_in_a_frame_that_is_halved() {
    let tracks = track_points(&sliding(3, [65, 971]), &Queries::every_pixel().in_frame(1)).unwrap();
    assert_eq!(tracks.dim(), (3, 65 * 971, 3));
    for (x, y) in [(10, 10), (500, 33), (961, 58)] {
        for (time, since) in [-1.0, 0.0, 1.0].into_iter().enumerate() {
            assert!(is_visible(&tracks, time, y * 971 + x));
            assert!(
                distance(&tracks, time, y * 971 + x, [x as f32 + 1.3 * since, y as f32 - 0.4 * since]) < 0.2
            );
        }
    }
    assert!(!is_visible(&tracks, 2, 30 * 971 + 970));
}

#[test]
fn tiny_plain_and_restless_clips_give_finite_tracks() {
    for size in [[1, 1], [2, 30], [9, 5], [40, 40]] {
        let plain = track_points(&clip(3, size, |_, _, _| 0.0), &Queries::grid(2)).unwrap();
        assert_eq!(plain.slice(s![2, .., ..]), plain.slice(s![0, .., ..]));
        let restless =
            clip(6, size, |time, [x, y], channel| texture(time as u32, [3.0 * x, 3.0 * y], channel));
        assert!(
            track_points(&restless, &Queries::every_pixel()).unwrap().iter().all(|value| value.is_finite())
        );
    }
}

#[test]
fn bad_queries_are_refused_by_number() {
    let start = |points: Array2<f32>| {
        Queries::points(&points).and_then(|queries| PointTracker::new(5, SIZE, &queries))
    };
    for (points, words) in [
        (array![[1.0, 2.0, 3.0, 4.0]], "the shape is [1, 4]"),
        (Array2::zeros((0, 2)), "at least 1"),
        (array![[1.0, 2.0], [f32::NAN, 2.0]], "point 1 is [NaN, 2.0]"),
        (array![[1.5, 2.0, 3.0]], "frame 1.5"),
        (array![[5.0, 2.0, 3.0]], "the last frame is 4"),
        (array![[20.0, 90.0]], "96 wide and 72 high"),
    ] {
        let error = start(points).unwrap_err();
        assert!(error.kind() == ErrorKind::Queries && error.to_string().contains(words), "{error}");
    }
    assert_eq!(
        PointTracker::new(5, SIZE, &Queries::grid(usize::MAX)).unwrap_err().kind(),
        ErrorKind::Queries
    );
    assert_eq!(
        PointTracker::new(usize::MAX, SIZE, &Queries::grid(2)).unwrap_err().kind(),
        ErrorKind::TooLarge
    );
}

#[test]
fn a_tracker_takes_just_the_frames_that_it_names() {
    let start = || PointTracker::new(4, [8, 8], &Queries::grid(1).in_frame(2)).unwrap();
    assert_eq!(start().finish().unwrap_err().to_string(), "5 frames are still to be pushed");
    let mut tracker = start();
    assert!(tracker.push(&Array3::zeros((8, 9, 3))).is_err());
    assert_eq!(tracker.order(), [2, 3, 2, 1, 0]);
    (0..5).for_each(|_| tracker.push(&Array3::zeros((8, 8, 4))).unwrap());
    assert!(tracker.push(&Array3::zeros((8, 8, 3))).is_err());
    assert_eq!(tracker.finish().unwrap().slice(s![0, 0, ..]), array![3.5, 3.5, 1.0]);
}
