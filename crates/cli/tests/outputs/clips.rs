//! The flags that cut clips and follow their motion.

use fatwood::ndarray::{Array4, s};
use fatwood::video_io::{read_tracks, write_tracks};

use crate::{fatwood, succeeds, workplace};

#[test]
fn times_and_strides_pick_the_frames_that_they_name() {
    let folder = workplace();
    let at = |name: &str| folder.path().join(name);
    write_tracks(at("clip.npy"), &Array4::from_shape_fn((48, 1, 2, 2), |(t, ..)| t as u8)).unwrap();
    for (flags, wanted) in [
        ("--from 0.5 --to 0:00.625", &[12, 13, 14][..]),
        ("--from 1s --every 5 --frames 3", &[24, 29, 34]),
        ("--start 6 --rate 2", &[6, 18, 30, 42]),
    ] {
        succeeds(&folder, &format!("video convert clip.npy part.npy --dtype u8 {flags}"));
        assert_eq!(read_tracks::<u8>(at("part.npy")).unwrap().slice(s![.., 0, 0, 0]).to_vec(), wanted);
    }
    for (flags, hint) in [("--start 2.5", "--from"), ("--from 1,5", "2.5"), ("--from 1:75", "1:05.5")] {
        let (code, _, stderr) = fatwood(&folder, &format!("video convert clip.npy part.npy {flags}"));
        assert!(code == 2 && stderr.contains(hint), "{stderr}");
    }
}

#[test]
fn flow_and_tracks_have_the_shapes_that_draw_and_others_read() {
    let folder = workplace();
    let shape = |name: &str| read_tracks::<f32>(folder.path().join(name)).unwrap().shape().to_vec();
    let said = succeeds(&folder, "video flow frames flow.npy --quality quick --draw colours/");
    assert_eq!(said, "flow.npy: the flow of 2 pairs of frames\n");
    assert_eq!(shape("flow.npy"), [2, 16, 16, 2]);
    succeeds(&folder, "video track frames tracks.npy --grid 3 --query-frame 1 --draw tracked/ --threads 1");
    assert_eq!(shape("tracks.npy"), [3, 9, 3]);
    assert_eq!(succeeds(&folder, "video draw frames tracks.npy drawn/ --trail 2"), "drawn/: 3 frames\n");
}
