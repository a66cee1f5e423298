use fatwood_motion::{BoxTracker, Detection, write_mot};

fn walker(x: f32, score: f32) -> Detection {
    Detection::new([x, 50.0, x + 30.0, 120.0], score)
}

#[test]
fn objects_that_cross_keep_their_ids_while_one_is_hidden() {
    let mut tracker = BoxTracker::new();
    for frame in 0..50 {
        let right = walker(4.0 * frame as f32, 0.9);
        let left = walker(200.0 - 4.0 * frame as f32, 0.9);
        match frame {
            0 => assert_eq!(tracker.update(&[right, left]), [Some(1), Some(2)]),
            20..30 => assert_eq!(tracker.update(&[right]), [Some(1)]),
            _ => assert_eq!(tracker.update(&[left, right]), [Some(2), Some(1)]),
        }
    }
}

#[test]
fn a_weak_box_continues_a_track_and_starts_none() {
    let mut tracker = BoxTracker::new();
    assert_eq!(tracker.update(&[walker(0.0, 0.9), walker(300.0, 0.3)]), [Some(1), None]);
    assert_eq!(tracker.update(&[walker(2.0, 0.3), walker(300.0, 0.3)]), [Some(1), None]);
    assert_eq!(tracker.update(&[walker(4.0, 0.05)]), [None]);
}

#[test]
fn an_id_ends_with_the_patience_and_is_not_used_again() {
    for (gap, id) in [(5, 1), (6, 2)] {
        let mut tracker = BoxTracker::new().patience(5);
        (0..4).for_each(|_| _ = tracker.update(&[walker(0.0, 0.9)]));
        (0..gap).for_each(|_| _ = tracker.update(&[]));
        assert_eq!(tracker.update(&[walker(0.0, 0.9)]), [Some(id)]);
    }
}

#[test]
fn classes_tell_objects_apart_but_may_waver() {
    let mut tracker = BoxTracker::new();
    let [person, bicycle] = [1, 2].map(|class| walker(0.0, 0.9).with_class(class));
    assert_eq!(tracker.update(&[person, bicycle]), [Some(1), Some(2)]);
    assert_eq!(tracker.update(&[bicycle, person]), [Some(2), Some(1)]);
    assert_eq!(tracker.update(&[person, bicycle.with_class(3)]), [Some(1), Some(2)]);
}

#[test]
fn boxes_without_a_size_or_a_place_do_no_harm() {
    let mut tracker = BoxTracker::new();
    let boxes =
        [[f32::NAN; 4], [5.0; 4], [-3e38, 0.0, 3e38, 1.0]].map(|corners| Detection::new(corners, 0.9));
    for _ in 0..3 {
        let ids = tracker.update(&[walker(0.0, 0.9), boxes[0], boxes[1], boxes[2], walker(90.0, f32::NAN)]);
        assert_eq!([ids[0], ids[1], ids[2], ids[4]], [Some(1), None, Some(2), None]);
    }
}

#[test]
fn mot_lines_count_frames_from_one_and_give_a_size() {
    let mut text = Vec::new();
    write_mot(&mut text, 0, 7, &walker(10.5, 0.25)).unwrap();
    assert_eq!(text, b"1,7,10.50,50.00,30.00,70.00,0.2500,-1,-1,-1\n");
}
