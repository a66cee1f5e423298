//! Pictures and clips that need a word of explanation, and a machine that lacks libheif or memory.

#![cfg(target_os = "linux")]

use std::fs;
use std::process::{Command, Output};

use tempfile::TempDir;

/// Runs a shell's `script`, in which `fatwood` is the program.
fn run(folder: &TempDir, script: &str) -> Output {
    let script = script.replace("fatwood ", "\"$0\" ");
    Command::new("sh")
        .args(["-c", &script, env!("CARGO_BIN_EXE_fatwood")])
        .current_dir(folder)
        .output()
        .unwrap()
}

#[track_caller]
fn assert_error(output: &Output, words: &[&str]) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(words.iter().all(|word| message.contains(word)) && message.lines().count() == 1, "{message}");
}

#[test]
fn a_missing_libheif_is_named_and_costs_only_its_formats() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("phone.heic"), b"\0\0\0\x18ftypheic\0\0\0\0mif1heic").unwrap();
    fs::write(folder.path().join("dot.pgm"), b"P5 1 1 255\n\x07").unwrap();
    let without = |args| run(&folder, &format!("FATWOOD_LIBHEIF=./missing.so fatwood {args}"));
    assert_error(&without("video info phone.heic"), &["phone.heic", "need libheif", "missing.so"]);
    assert!(without("video info dot.pgm").status.success());

    let told = |output: Output| String::from_utf8(output.stdout).unwrap();
    assert!(told(without("doctor")).contains("AVIF: not read; HEIC and AVIF need libheif"));
    assert!(told(run(&folder, "fatwood doctor")).contains("HEIC: libheif 1."));
}

#[test]
fn a_picture_that_memory_cannot_hold_is_that_files_error() {
    let folder = tempfile::tempdir().unwrap();
    // At the limit of pixels, in 16 bits: 1.5 GiB.
    fs::write(folder.path().join("scan.ppm"), b"P6 16384 16384 65535\n").unwrap();
    let output = run(&folder, "ulimit -v 1200000; fatwood video convert scan.ppm small.npy --size 8x8");
    assert_error(&output, &["scan.ppm", "16384x16384 needs 1.50 GiB of memory"]);
}

#[cfg(feature = "video")]
#[test]
fn hdr_and_wide_pixels_are_shown_and_frames_are_replaced_on_request() {
    use fatwood::ndarray::Array4;
    use fatwood::video_io::{WriteOptions, write_video};

    let folder = tempfile::tempdir().unwrap();
    let options =
        WriteOptions::new().pixel_aspect(1.5).encoder_option("x264-params", "transfer=arib-std-b67");
    write_video(folder.path().join("a.mp4"), &Array4::from_elem((3, 3, 16, 16), 99u8), &options).unwrap();
    let told = String::from_utf8(run(&folder, "fatwood video info a.mp4").stdout).unwrap();
    assert!(told.contains("shown as 16x24") && told.contains("HDR (HLG)"), "{told}");

    let said = String::from_utf8(run(&folder, "fatwood video convert a.mp4 frames").stderr).unwrap();
    assert!(said.contains("tone-mapped") && said.contains("a size of 16x24"), "{said}");
    assert!(!run(&folder, "fatwood video convert a.mp4 frames --frames 1").status.success());
    assert!(run(&folder, "fatwood video convert a.mp4 frames --frames 1 --overwrite").status.success());
    assert_eq!(fs::read_dir(folder.path().join("frames")).unwrap().count(), 1);
}
