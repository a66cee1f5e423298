use std::time::Instant;

use anyhow::Result;
use fatwood::ndarray::Array4;
use fatwood::video_io::{Channels, ReadOptions, Sample, WriteOptions, read_video, write_video};

/// Prints the size of a row's array in bytes, and returns the seconds of its best run.
pub(crate) fn row(name: &str, clip: &str, picks: &str, runs: usize, out: &str) -> Result<f64> {
    let picks = picks.split(',').map(str::parse).collect::<Result<Vec<usize>, _>>()?;
    let planar = ReadOptions::new().channels(Channels::First);
    let packed = ReadOptions::new().channels(Channels::Last);
    match name {
        "whole-224" => read::<f32>(clip, &picks, &planar.resolution([224, 224]), runs),
        "jpeg-64" => read::<f32>(clip, &picks, &planar, runs),
        "write-48" => {
            let video: Array4<f32> = read_video(clip, picks, &planar)?;
            println!("{}", video.len() * size_of::<f32>());
            best(runs, || Ok(write_video(out, &video, &WriteOptions::new())?))
        }
        _ => read::<u8>(clip, &picks, &packed, runs),
    }
}

fn read<T: Sample>(clip: &str, picks: &[usize], options: &ReadOptions, runs: usize) -> Result<f64> {
    let mut len = 0;
    let seconds =
        best(
            runs,
            || Ok(read_video::<T>(clip, picks.to_vec(), options).inspect(|array| len = array.len())?),
        )?;
    println!("{}", len * size_of::<T>());
    Ok(seconds)
}

/// As in `video.py`, freeing the result is not timed.
fn best<T>(runs: usize, mut call: impl FnMut() -> Result<T>) -> Result<f64> {
    (0..runs).try_fold(f64::INFINITY, |best, _| {
        let began = Instant::now();
        let _result = call()?;
        Ok(best.min(began.elapsed().as_secs_f64()))
    })
}
