//! Flow and tracks from file to file, and their drawings.

use std::fs;
use std::sync::{Arc, Mutex};

use fatwood_video_io::ndarray::{Array2, Array3, Array4, Axis, array, s};
use fatwood_video_io::{
    Cut, DrawOptions, ErrorKind, FlowOptions, Queries, ReadOptions, TrackOptions, WriteOptions, draw_tracks,
    read_frame, read_queries, read_tracks, read_video, track_clip, write_flow, write_tracks,
};
use tempfile::TempDir;

use crate::support::{assert_fails, names, noise};

/// `clip.npy`, whose 6 frames of 48×64 move right by 2 pixels each.
fn sliding() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let clip = Array4::from_shape_fn((6, 3, 48, 64), |(t, c, y, x)| {
        noise((y / 4 * 40 + (x + 20 - 2 * t) / 4) * 3 + c)
    });
    write_tracks(folder.path().join("clip.npy"), &clip).unwrap();
    folder
}

#[test]
fn flow_is_written_as_an_array_as_flo_files_and_in_colours() {
    let folder = sliding();
    let at = |name: &str| folder.path().join(name);
    assert_eq!(write_flow(at("clip.npy"), at("flow.npy"), &FlowOptions::new()).unwrap(), 5);
    let flow = read_tracks::<f32>(at("flow.npy")).unwrap();
    assert_eq!(flow.shape(), [5, 48, 64, 2]);
    assert!((flow[[3, 24, 30, 0]] - 2.0).abs() < 0.05 && flow[[3, 24, 30, 1]].abs() < 0.05);

    write_flow(at("clip.npy"), at("fields"), &FlowOptions::new().threads(1)).unwrap();
    let pair =
        FlowOptions::new().cut(Cut::new().frames(3..5)).draw(at("flow.png"), WriteOptions::new()).scale(4.0);
    write_flow(at("clip.npy"), at("pair.flo"), &pair).unwrap();
    let values: Vec<u8> = flow.index_axis(Axis(0), 3).iter().flat_map(|value| value.to_le_bytes()).collect();
    let flo = [b"PIEH\x40\0\0\0\x30\0\0\0", &values[..]].concat();
    assert!(fs::read(at("pair.flo")).unwrap() == flo && fs::read(at("fields/3.flo")).unwrap() == flo);
    let colours = read_frame::<u8>(at("flow.png"), &ReadOptions::new()).unwrap();
    assert!(colours[[0, 24, 30]] == 255 && colours[[1, 24, 30]].abs_diff(128) < 8);
}

#[test]
fn points_of_any_frame_are_tracked_through_a_cut_and_drawn() {
    let folder = sliding();
    let at = |name: &str| folder.path().join(name);
    write_tracks(at("points.npy"), &array![[0, 20, 20], [2, 40, 30]]).unwrap();
    let last = Arc::new(Mutex::new([0; 2]));
    let noted = Arc::clone(&last);
    let options = TrackOptions::new().cut(Cut::new().every(2)).draw(at("drawn"), WriteOptions::new());
    let options = options.progress(move |done, total| *noted.lock().unwrap() = [done, total]);
    let tracks =
        track_clip(at("clip.npy"), at("tracks.npy"), &read_queries(at("points.npy")).unwrap(), &options)
            .unwrap();
    let wanted = Array3::from_shape_fn((3, 2, 3), |(t, n, part)| {
        [[20 + 4 * t, 20, 1], [32 + 4 * t, 30, 1]][n][part] as f32
    });
    assert!((&tracks - &wanted).iter().all(|error| error.abs() < 0.1), "{tracks}");
    assert_eq!(read_tracks::<f32>(at("tracks.npy")).unwrap(), tracks.into_dyn());
    assert_eq!(*last.lock().unwrap(), [9, 9]);
    let drawn = read_video::<u8>(at("drawn"), .., &ReadOptions::new()).unwrap();
    assert_eq!(drawn.slice(s![2, .., 20, 28]), array![255, 0, 0]);
}

#[test]
fn a_trail_fades_and_ends_where_the_point_was_hidden() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    write_tracks(at("clip.npy"), &Array4::<u8>::zeros((5, 3, 40, 40))).unwrap();
    let path = [[5.0, 35.0, 0.0], [5.0, 25.0, 1.0], [5.0, 15.0, 1.0], [15.0, 15.0, 1.0], [3e38, -3e38, 1.0]];
    write_tracks(at("tracks.npy"), &Array3::from_shape_fn((5, 1, 3), |(t, _, part)| path[t][part] as f32))
        .unwrap();
    draw_tracks(at("clip.npy"), at("tracks.npy"), at("drawn"), &DrawOptions::new().trail(4)).unwrap();
    let red: Array2<u8> =
        read_video::<u8>(at("drawn"), .., &ReadOptions::new()).unwrap().slice_move(s![3, 0, .., ..]);
    assert_eq!(
        [red[[15, 15]], red[[15, 10]], red[[20, 5]], red[[30, 5]], red[[20, 10]]],
        [255, 230, 172, 0, 0]
    );
}

#[test]
fn what_cannot_be_done_is_refused_before_anything_is_written() {
    let folder = sliding();
    let at = |name: &str| folder.path().join(name);
    let flow = |to: &str, options: FlowOptions| write_flow(at("clip.npy"), at(to), &options);
    assert_fails(flow("a.flo", FlowOptions::new()), ErrorKind::InvalidInput, &["a.flo", "not 6"]);
    assert_fails(
        flow("a.npy", FlowOptions::new().cut(Cut::new().count(1))),
        ErrorKind::InvalidInput,
        &["two frames"],
    );
    assert_fails(flow("a.mp4", FlowOptions::new()), ErrorKind::Io, &["end the name in .npy"]);
    assert_fails(flow("clip.npy", FlowOptions::new()), ErrorKind::Io, &["replace the input"]);
    assert_fails(
        flow("a", FlowOptions::new().draw(at("a"), WriteOptions::new())),
        ErrorKind::InvalidInput,
        &["a name each"],
    );

    let track =
        |queries: Queries, options: TrackOptions| track_clip(at("clip.npy"), at("a.npy"), &queries, &options);
    assert_fails(
        track(Queries::grid(3).in_frame(6), TrackOptions::new()),
        ErrorKind::InvalidInput,
        &["last frame is 5"],
    );
    let to_picture = TrackOptions::new().draw(at("a.png"), WriteOptions::new());
    assert_fails(track(Queries::grid(3), to_picture), ErrorKind::InvalidInput, &["one frame"]);
    assert_fails(read_queries(at("clip.npy")), ErrorKind::InvalidData, &["clip.npy", "N,2"]);
    assert_eq!(names(folder.path()), ["clip.npy"]);
}
