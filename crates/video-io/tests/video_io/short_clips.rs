//! Clips that end before their encoder has filled its queue of frames.

use std::env;
use std::process::Command;

use fatwood_video_io::ndarray::Array4;
use fatwood_video_io::{Channels, Reader, WriteOptions, write_video};
use tempfile::tempdir;

/// With this, glibc fills new memory with a pattern, so that a use of it goes wrong every time.
const PERTURB: &str = "MALLOC_PERTURB_";

#[test]
fn hevc_takes_one_frame_or_two() {
    if env::var_os(PERTURB).is_none() {
        let mut again = Command::new(env::current_exe().unwrap());
        let done = again.arg("hevc_takes_one_frame_or_two").env(PERTURB, "170").output().unwrap();
        let printed = String::from_utf8_lossy(&done.stdout);
        return assert!(printed.contains("1 passed"), "{printed}");
    }
    let scratch = tempdir().unwrap();
    // At this rate a frame is one tick of MP4's clock. At a lower one, so wild a time would overflow and count as unknown.
    let options = WriteOptions::new().codec("hevc").fps(10_000.0).channels(Channels::Last);
    for frames in 1..=3 {
        let path = scratch.path().join(format!("{frames}.mp4"));
        let clip = Array4::from_elem((frames, 64, 64, 3), 90_u8);
        write_video(&path, &clip, &options).unwrap();
        assert_eq!(Reader::open(&path).unwrap().info().frames, frames);
    }
}
