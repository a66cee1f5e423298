//! A detector's results, and the copies with its boxes.

use std::fs;
use std::path::Path;

use fatwood::images::Frame;
use fatwood::ndarray::Array3;
use serde_json::json;
use tempfile::TempDir;

use super::answers::piped;
use super::{assert_refused, contents};
use crate::{command, fatwood, json_lines, succeeds, with_model, workplace};

/// With a small DETR as `detr`, which finds five boxes, and two equal photos in `a` and one in `b`.
fn with_detector() -> TempDir {
    let folder = workplace();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/detectors/detr");
    std::os::unix::fs::symlink(fixture, folder.path().join("detr")).unwrap();
    for name in ["a/0.png", "a/1.png", "b/0.png"] {
        Frame::from_array(Array3::from_elem((64, 96, 3), 90))
            .unwrap()
            .save(folder.path().join(name))
            .unwrap();
    }
    folder
}

#[test]
fn json_csv_and_mot_have_the_same_boxes_and_ids_hold_within_a_folder() {
    let folder = with_detector();
    let predict = |args: &str| succeeds(&folder, &format!("predict --model detr --threshold 0.1 {args}"));
    let plain = json_lines(&predict("a/0.png --json")).remove(0);
    assert_eq!([&plain["width"], &plain["height"], &plain["top"]], [&json!(96), &json!(64), &json!(null)]);
    let tracked = json_lines(&predict("a b --json --track"));
    assert_eq!(tracked.len(), 3);
    for line in &tracked {
        let mut wanted = plain["boxes"].clone();
        (0..5).for_each(|at| wanted[at]["id"] = json!(at + 1));
        assert_eq!(line["boxes"], wanted);
    }

    let best = &plain["boxes"][0];
    let [x0, y0, x1, y1]: [f32; 4] = serde_json::from_value(best["box"].clone()).unwrap();
    let row = format!("a/0.png,,{},{},,{x0},{y0},{x1},{y1}", best["label"].as_str().unwrap(), best["prob"]);
    assert_eq!(predict("a/0.png --csv --top 1"), format!("input,frame,label,prob,time,x0,y0,x1,y1\n{row}\n"));
    assert!(
        succeeds(&folder, "predict --model detr a/0.png --csv --threshold 1")
            .ends_with("\na/0.png,,,,,,,,\n")
    );
    assert_eq!(succeeds(&folder, "predict --model detr a/0.png --threshold 1"), "a/0.png\n  nothing found\n");
    let mot = predict("a/0.png a/1.png --mot");
    assert!(
        mot.lines().nth(5).unwrap().starts_with(&format!("2,1,{x0:.2},{y0:.2},{:.2},", x1 - x0)),
        "{mot}"
    );

    with_model(folder.path());
    assert_refused(&folder, "predict --model detr a b --mot --out ids.txt", "one video or one folder");
    let said = piped(&folder, "predict --model detr --list - --mot", b"a/0.png\nb/0.png\n");
    assert!(said.contains("one video or one folder"), "{said}");
    assert_refused(&folder, "predict --model detr a --segments", "a detector gives boxes");
    assert_refused(&folder, "predict --model detr a --iou 50", "from 0 to 1");
    assert_refused(&folder, "predict --model detr a --mean 0,0,0", "only --resize");
    assert_refused(&folder, "predict --model model a --draw out/", "no boxes");
    assert_refused(&folder, "embed --model detr a --out a.npy", "is a detector");
}

#[test]
fn drawings_keep_their_subfolders_and_replace_no_input() {
    let folder = with_detector();
    let open = |name: &str| Frame::open(folder.path().join(name)).unwrap();
    succeeds(&folder, "predict --model detr --threshold 0.1 a/0.png --draw one.png");
    succeeds(&folder, "predict --model detr --threshold 1 a/0.png --draw none.png");
    assert!(open("one.png") != open("a/0.png") && open("none.png") == open("a/0.png"));
    for _ in 0..2 {
        let (code, _, stderr) =
            fatwood(&folder, "predict --model detr --threshold 0.1 a gone.png b --draw out");
        assert!(code == 1 && stderr.contains("3 done, 1 failed"), "{stderr}");
    }
    assert!(["out/a/0.png", "out/a/1.png", "out/b/0.png"].iter().all(|name| open(name) == open("one.png")));
    assert_eq!(contents(&folder.path().join("out")).len(), 5);

    fs::write(folder.path().join("list.txt"), "a/0.png\n").unwrap();
    assert_refused(&folder, "predict --model detr a/0.png --draw a/0.png", "would replace");
    assert_refused(&folder, "predict --model detr --list list.txt --draw a/0.png", "both an input");
    assert_refused(&folder, "predict --model detr a/1.png --draw a", "would replace");
    assert_refused(&folder, "predict --model detr a b --draw .", "would replace");
    fs::copy(folder.path().join("a/0.png"), folder.path().join("a/1")).unwrap();
    fs::write(folder.path().join("a/1.jpg"), "an original").unwrap();
    succeeds(&folder, "predict --model detr a/1 --draw a");
    assert_eq!(fs::read(folder.path().join("a/1.jpg")).unwrap(), b"an original");
    assert!(folder.path().join("a/1-2.jpg").exists());
    assert_refused(&folder, "predict --model detr a --draw two.png", "name a folder");
    assert_refused(&folder, "predict --model detr a --draw boxes.pdf", "to a .jpg");
}

#[test]
fn all_is_drawn_though_no_one_reads_the_results() {
    let folder = with_detector();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert!(
        command(&folder, "predict --model detr a b --draw out").stdout(writer).status().unwrap().success()
    );
    assert!(
        ["out/a/0.png", "out/a/1.png", "out/b/0.png"].iter().all(|name| folder.path().join(name).exists())
    );
}

#[cfg(feature = "video")]
#[test]
fn a_drawn_clip_has_boxes_in_every_frame() {
    use fatwood::video_io::{ReadOptions, Selection, read_video};

    let folder = with_detector();
    succeeds(&folder, "predict --model detr --threshold 1 a b --draw plain.mp4");
    let args = "predict --model detr --threshold 0.1 plain.mp4 --every 2 --track --json --draw boxes.mp4";
    let frames: Vec<_> =
        json_lines(&succeeds(&folder, args)).iter().map(|line| line["frame"].clone()).collect();
    assert_eq!(frames, [0, 2]);
    let marked = |name: &str| {
        let clip = read_video::<u8>(folder.path().join(name), Selection::all(), &ReadOptions::new()).unwrap();
        clip.outer_iter().map(|frame| frame.iter().any(|&byte| byte > 200)).collect::<Vec<_>>()
    };
    assert_eq!([marked("plain.mp4"), marked("boxes.mp4")], [[false; 3], [true; 3]]);
    assert_refused(&folder, "predict --model detr plain.mp4 --draw boxes.png", "drawn to a video");
    assert_refused(&folder, "predict --model detr plain.mp4 a --draw more.mp4", "name a folder");
}
