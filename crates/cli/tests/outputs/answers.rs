//! `predict`'s results as a table, and its inputs from lists and pipes.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::Value;
use tempfile::TempDir;

use super::{assert_refused, contents, trained};
use crate::{command, fatwood, json_lines, succeeds};

fn cells(csv: &str) -> Vec<Vec<&str>> {
    csv.lines().map(|line| line.split(',').collect()).collect()
}

pub(super) fn piped(folder: &TempDir, args: &str, bytes: &[u8]) -> String {
    let mut command = command(folder, args);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(bytes).unwrap();
    let output = child.wait_with_output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn csv_has_the_best_class_or_unsure_and_on_request_the_failures() {
    let folder = trained();
    fs::copy(folder.path().join("frames/0.png"), folder.path().join("=1+1.png")).unwrap();
    let json = json_lines(&succeeds(&folder, "predict --model run frames --json"));
    let best = |at: usize| {
        [json[at]["top"][0]["label"].as_str().unwrap().into(), json[at]["top"][0]["prob"].to_string()]
    };
    let csv = succeeds(&folder, "predict --model run frames =1+1.png --csv");
    let rows = cells(&csv);
    assert_eq!(rows[0], ["input", "frame", "label", "prob", "time"]);
    assert_eq!(rows[2], ["frames/1.png", "1", &best(1)[0], &best(1)[1], ""]);
    assert_eq!(rows[4][..3], ["'=1+1.png", "", &best(0)[0]]);

    // The threshold itself is sure enough.
    let mut probs: Vec<f32> = (0..3).map(|at| best(at)[1].parse().unwrap()).collect();
    probs.sort_by(f32::total_cmp);
    let args =
        format!("predict --model run frames gone.png --threshold {} --failed-rows --out out.csv", probs[1]);
    let (code, stdout, stderr) = fatwood(&folder, &args);
    assert!(code == 1 && stdout.is_empty() && stderr.contains("3 labelled, 1 of them unsure"), "{stderr}");
    let csv = fs::read_to_string(folder.path().join("out.csv")).unwrap();
    let rows = cells(&csv);
    assert_eq!(rows[0][5..], ["guess", "error"]);
    for (at, row) in rows[1..4].iter().enumerate() {
        let [label, prob] = best(at);
        let shown = if prob.parse() == Ok(probs[0]) { "unsure" } else { &label };
        assert_eq!([row[2], row[5], row[6]], [shown, &label, ""]);
    }
    assert!(
        rows[4][..6] == ["gone.png", "", "", "", "", ""] && rows[4][6].starts_with("gone.png: "),
        "{csv}"
    );

    assert_refused(&folder, "predict --model run frames --threshold 80", "from 0 to 1");
    assert_refused(&folder, "predict --model run frames --json --out out.csv", "end the name in .jsonl");
    assert_refused(&folder, "predict --model run gone.png --out out.csv", "gone.png");
    assert_refused(&folder, "predict --model run --list list.csv --out list.csv", "replace the input");
    assert_refused(&folder, "predict --model run frames --out run/metrics.jsonl", "a run's own files");
}

#[test]
fn standard_input_holds_a_picture_or_names() {
    let folder = trained();
    let picture = fs::read(folder.path().join("frames/2.png")).unwrap();
    fs::write(folder.path().join("BMW.png"), &picture).unwrap();
    fs::write(folder.path().join("names.txt"), "BMW.png\r\nframes\r\n").unwrap();
    let named = succeeds(&folder, "predict --model run BMW.png");
    assert_eq!(piped(&folder, "predict --model run -", &picture), named.replace("BMW.png", "-"));
    assert_eq!(piped(&folder, "predict --model run /dev/stdin", b"BMW.png\n"), named);
    assert_eq!(piped(&folder, "predict --model run -", b"BMW.png\0BMW.png\0"), named.repeat(2));
    assert_eq!(
        succeeds(&folder, "predict --model run --list names.txt"),
        succeeds(&folder, "predict --model run BMW.png frames")
    );
    assert_eq!(piped(&folder, "predict --model run -", b""), "error: -: it is empty\n");
    assert!(
        piped(&folder, "predict --model run -", b"\0\0\0\x14ftypisom\0\0\0\0isom").contains("must be named")
    );
    assert_refused(&folder, "predict --model run names.txt", "--list");
}

#[test]
fn each_name_is_answered_before_the_next_is_sent() {
    let folder = trained();
    for input in ["-", "--list -"] {
        let mut command = command(&folder, &format!("predict --model run --json --failed-rows {input}"));
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
        for name in ["frames/1.png", "gone.png", "frames/0.png"] {
            writeln!(child.stdin.as_ref().unwrap(), "{name}").unwrap();
            let answer: Value = serde_json::from_str(&answers.next().unwrap().unwrap()).unwrap();
            assert!(
                answer["input"] == name && answer["error"].is_string() == (name == "gone.png"),
                "{answer}"
            );
        }
        assert_eq!(child.wait().unwrap().code(), Some(1));
    }
}

#[test]
fn sorting_copies_each_file_once_and_replaces_none() {
    let folder = trained();
    let at = |name: &str| folder.path().join(name);
    fs::copy(at("frames/1.png"), at("0.png")).unwrap();
    for inputs in ["frames/0.png", "0.png frames/0.png", "0.png"] {
        succeeds(&folder, &format!("predict --model run {inputs} --threshold 1 --sort-into sorted"));
    }
    let sorted = contents(&at("sorted/unsure"));
    assert_eq!(sorted[&at("sorted/unsure/0.png")], fs::read(at("frames/0.png")).unwrap());
    assert_eq!(sorted[&at("sorted/unsure/0-2.png")], fs::read(at("0.png")).unwrap());
    assert_eq!(sorted.len(), 2);
}

#[test]
#[cfg(feature = "video")]
fn a_clip_gets_one_label_and_its_segments() {
    use fatwood::ndarray::Array4;
    use fatwood::video_io::{WriteOptions, write_video};

    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, channel_at: &dyn Fn(usize) -> usize| {
        let clip = Array4::from_shape_fn((20, 3, 16, 16), |(t, c, ..)| 200 * u8::from(c == channel_at(t)));
        write_video(folder.path().join(name), &clip, &WriteOptions::new().fps(10.0)).unwrap();
    };
    write("clips/red/a.mp4", &|_| 0);
    write("clips/blue/a.mp4", &|_| 2);
    write("new/both.mp4", &|t| if t < 12 && t != 5 { 0 } else { 2 });
    succeeds(
        &folder,
        "train --model mlp --data clips --image-size 4 --validation 0 --augment none --out run",
    );

    let clips = succeeds(&folder, "predict --model run clips --clips --frames 8 --csv");
    let labels: Vec<_> = cells(&clips).into_iter().map(|row| [row[0], row[2]]).collect();
    assert_eq!(labels[1..], [["clips/blue/a.mp4", "blue"], ["clips/red/a.mp4", "red"]]);

    let frames = json_lines(&succeeds(&folder, "predict --model run new --json"));
    let red = |line: &Value| {
        line["top"].as_array().unwrap().iter().find(|it| it["label"] == "red").unwrap()["prob"]
            .as_f64()
            .unwrap()
    };
    let clip = &json_lines(&succeeds(&folder, "predict --model run new --segments --json"))[0];
    assert!(clip["frames"] == 20 && (red(clip) - frames.iter().map(red).sum::<f64>() / 20.0).abs() < 1e-6);
    let csv = succeeds(&folder, "predict --model run new --segments --csv");
    let segments: Vec<_> = cells(&csv).into_iter().map(|row| [row[2], row[4], row[5]]).collect();
    assert_eq!(segments, [["label", "start", "end"], ["red", "0", "1.2"], ["blue", "1.2", "2"]]);
}

#[test]
fn train_says_what_it_will_do() {
    let folder = trained();
    let told = |flags: &str| fatwood(&folder, &format!("train --data list.csv --epochs 1 {flags}")).2;
    let fresh = told("--model convnet --image-size 8");
    for words in
        ["convnet, from scratch", "8x8 pixels, in colour", "classes  a, b\n", "rate     0.002; adamw"]
    {
        assert!(fresh.contains(words) && !fresh.contains("--lr"), "{fresh}");
    }
    let tuned = told("--model run --lr 0.01 --label-smoothing 0");
    assert!(tuned.contains("run, pretrained") && tuned.contains("--lr turns off the schedule"), "{tuned}");
    assert!(!tuned.contains("smoothing"), "{tuned}");
}
