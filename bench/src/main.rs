//! fatwood's side of the benchmarks that are timed inside a process. The Python scripts beside this crate run it,
//! and read the seconds that it prints.

mod data;
mod distributed;
#[cfg(feature = "gemm")]
mod gemm;
mod hub;
mod motion;
mod onnx;
mod peak;
mod steps;
mod timing;
mod video;

use anyhow::{Result, bail};
use fatwood::nn::Cpu;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let seconds = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["steps", job, model, sizes, threads, precision] => {
            let cpu = Cpu::with_threads(threads.parse()?).with_precision(precision.parse()?)?;
            return steps::serve(job, model, sizes, cpu);
        }
        ["peak", threads, dtype] => {
            peak::serve(&Cpu::with_threads(threads.parse()?), dtype);
            return Ok(());
        }
        ["read", file, threads] => hub::read(file, threads.parse()?)?,
        ["download", url, sha256, folder] => hub::download(url, sha256, folder)?,
        ["video", row, clip, picks, runs, out] => video::row(row, clip, picks, runs.parse()?, out)?,
        ["flow", pair, quality, out] => motion::flow(pair, quality, out)?,
        ["ids", boxes, threshold, out] => return motion::ids(boxes, threshold.parse()?, out),
        ["data", row, path, threads] => data::row(row, path, threads.parse()?)?,
        ["onnx", file, batch, threads] => return onnx::serve(file, batch.parse()?, threads.parse()?),
        ["ranks", model, file, batch] => return distributed::step(model.parse()?, file, batch.parse()?),
        #[cfg(feature = "gemm")]
        ["gemm"] => return gemm::compare(),
        _ => bail!("run this through `cargo xtask bench`"),
    };
    println!("{seconds}");
    Ok(())
}
