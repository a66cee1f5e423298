//! `fatwood search` as a process, and words on the command line. Their numbers have their tests in the workspace's.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tempfile::TempDir;

use crate::{command, fatwood, json_lines, succeeds, workplace};

const SEARCH: &str = "search --model clip --like frames/1.png frames --json";

/// A workplace with a small CLIP, and with so many more frames.
fn with_clip(copies: usize) -> TempDir {
    let folder = workplace();
    let at = |name: &str| folder.path().join(name);
    let clip = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/words/clip");
    std::os::unix::fs::symlink(clip, at("clip")).unwrap();
    for copy in 0..copies {
        fs::copy(at(&format!("frames/{}.png", 2 * (copy % 2))), at(&format!("frames/copy{copy}.png")))
            .unwrap();
    }
    folder
}

#[test]
fn a_store_is_listed_and_removed_with_the_cache() {
    let folder = with_clip(0);
    let (code, hits, note) = fatwood(&folder, SEARCH);
    assert_eq!((code, &*note), (0, "files: 3 read, 0 from the store\n"));
    assert!(hits.starts_with(r#"{"input":"frames/1.png","frame":1,"score":"#), "{hits}");
    fs::write(folder.path().join("frames/bad.png"), "").unwrap();
    let (code, again, note) = fatwood(&folder, SEARCH);
    assert!(
        code == 1 && again == hits && note.contains("bad.png") && note.contains("0 read, 3 from"),
        "{note}"
    );
    let best = succeeds(&folder, "search --model clip --like frames/1.png frames --top 1 --skip-bad");
    assert_eq!(best, " 1.0000  frames/1.png\n");

    let cached = json_lines(&succeeds(&folder, "cache list --json"));
    let name = cached[0]["name"].as_str().unwrap();
    assert!(cached.len() == 1 && name.starts_with("search:clip@"), "{cached:?}");
    succeeds(&folder, &format!("cache remove {name}"));
    assert!(fatwood(&folder, SEARCH).2.contains("3 read"));
}

#[test]
fn searches_side_by_side_and_kills_change_no_result() {
    let folder = with_clip(60);
    let wanted = command(&folder, SEARCH).env("FATWOOD_SEARCH_DIR", "apart").output().unwrap().stdout;
    let start = || command(&folder, SEARCH).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    // In each round a third of the files look new, so segments are written, joined and removed all the time.
    for round in 0..12 {
        for copy in (round % 3..60).step_by(3) {
            let path = folder.path().join(format!("frames/copy{copy}.png"));
            fs::write(&path, fs::read(&path).unwrap()).unwrap();
        }
        let first = start();
        let second = start();
        let mut killed = start();
        std::thread::sleep(Duration::from_millis(12 * round as u64));
        killed.kill().unwrap();
        killed.wait().unwrap();
        for child in [first, second] {
            let output = child.wait_with_output().unwrap();
            assert!(output.status.success() && output.stdout == wanted, "in round {round}");
        }
    }
    assert!(fatwood(&folder, SEARCH).2.contains("files: 0 read, 63 from the store"));
}

#[cfg(feature = "text")]
#[test]
fn predict_embed_and_search_agree_on_words() {
    use fatwood::ndarray::Ix2;

    let folder = with_clip(0);
    fs::write(folder.path().join("words.txt"), "\u{feff}cat\r\n\r\n two dogs \r\n").unwrap();
    let embed = "embed --model clip frames --text cat --texts words.txt --template {}! --unit --out all.npy";
    let rows = json_lines(&succeeds(&folder, embed));
    assert!(rows.len() == 6 && rows[2]["frame"] == 2 && rows[5]["text"] == "two dogs" && rows[5]["row"] == 5);
    let features = fatwood::video_io::read_tracks::<f32>(folder.path().join("all.npy")).unwrap();
    let features = features.into_dimensionality::<Ix2>().unwrap();
    let cosines = features.dot(&features.t()).mapv(f64::from);
    assert!(cosines.diag().iter().all(|length| (length - 1.0).abs() < 1e-6));

    for hit in json_lines(&succeeds(&folder, "search --model clip --text cat! frames --json")) {
        let frame = hit["frame"].as_u64().unwrap() as usize;
        assert!((hit["score"].as_f64().unwrap() - cosines[[frame, 3]]).abs() < 1e-5, "{hit}");
    }
    let labelled =
        succeeds(&folder, "predict --model clip frames/0.png --labels words.txt --template {}! --json");
    let best = &json_lines(&labelled)[0]["top"][0];
    // The fixture's `logit_scale` is 1.5.
    let lead = 1.5_f64.exp() * (cosines[[0, 4]] - cosines[[0, 5]]).abs();
    assert!((best["prob"].as_f64().unwrap() - 1.0 / (1.0 + (-lead).exp())).abs() < 1e-5, "{best}");
    assert_eq!(json_lines(&succeeds(&folder, "embed --model clip --text cat --out one.npy")).len(), 1);
}
