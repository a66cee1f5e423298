//! The files that `label_all` finds.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use fatwood::models::{Classifier, Inputs};
use fatwood::video_io::{Channels, write_frame};

use crate::classifier::picture;
use crate::fixture;

fn write(path: impl AsRef<Path>) {
    write_frame(path, &picture(20, 24).view(), Channels::Last).unwrap();
}

/// Each picture's path, or its error.
fn found(model: &str, inputs: &Inputs) -> Vec<Result<String, String>> {
    let model = Classifier::open(fixture(model)).unwrap();
    let paths =
        model.label_all(inputs).map(|result| result.map(|(origin, _)| origin.path.display().to_string()));
    paths.map(|result| result.map_err(|error| error.to_string())).collect()
}

#[test]
fn links_are_followed_and_thumbnails_passed_over_and_pipes_named() {
    let root = tempfile::tempdir().unwrap();
    let at = |name: &str| root.path().join(name);
    for name in ["photos/a.png", "photos/@eaDir/a.png/small.png", "photos/__MACOSX/a.png", "elsewhere/b.png"]
    {
        write(at(name));
    }
    symlink(at("elsewhere"), at("photos/linked")).unwrap();
    symlink(at("photos"), at("photos/round")).unwrap();
    assert!(
        Command::new("mkfifo").args([at("photos/camera.png"), at("pipe.onnx")]).status().unwrap().success()
    );

    let got = found("basic", &Inputs::new([at("photos")]));
    let [Ok(first), Err(pipe), Ok(linked), Err(round)] = &got[..] else { panic!("{got:?}") };
    assert!(first.ends_with("photos/a.png") && linked.ends_with("photos/linked/b.png"), "{got:?}");
    assert!(pipe.contains("camera.png") && round.contains("round"), "{got:?}");
    assert!(Classifier::open(at("pipe.onnx")).unwrap_err().to_string().contains("pipe.onnx"));
}

#[test]
fn files_of_other_formats_are_counted() {
    let root = tempfile::tempdir().unwrap();
    for name in ["a.CR2", "b.cr2", "c.txt", "Thumbs.db"] {
        fs::write(root.path().join(name), "").unwrap();
    }
    let got = found("basic", &Inputs::new([root.path()]));
    assert!(matches!(&got[..], [Err(error)] if error.contains("3 in all: 2 .cr2, 1 .txt")), "{got:?}");
}

#[test]
#[cfg(feature = "video")]
fn photos_beside_a_video_are_not_thinned() {
    let root = tempfile::tempdir().unwrap();
    (0..3).for_each(|index| write(root.path().join(format!("photos/{index}.png"))));
    let clip = fatwood::ndarray::Array4::<u8>::zeros((6, 3, 16, 16));
    fatwood::video_io::write_video(root.path().join("clip.mp4"), &clip, &Default::default()).unwrap();
    let inputs = Inputs::new(["photos", "clip.mp4"].map(|name| root.path().join(name)));
    let got = found("basic", &inputs.every(5.try_into().unwrap()));
    let is_photo: Vec<_> = got.into_iter().map(|path| path.unwrap().ends_with(".png")).collect();
    assert_eq!(is_photo, [true, true, true, false, false]);
}

#[test]
fn a_backbone_is_refused_once_and_by_its_own_name() {
    let got = found("dinov2-backbone", &Inputs::new(["a.png", "b.png"]));
    assert!(
        matches!(&got[..], [Err(error)] if error.contains("dinov2-backbone: the model is a backbone")),
        "{got:?}"
    );
}
