//! Times candle and burn on the CPU, as `bench/steps.py` times PyTorch: the data is in memory, each step gathers a
//! fresh batch, the optimizer is Adam, and inference has BatchNorm folded into the convolutions.
//!
//! ```sh
//! export RUSTFLAGS=-Ctarget-cpu=native MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=4294967296
//! RAYON_NUM_THREADS=2 cargo run --release --manifest-path bench/rust-peers/Cargo.toml
//! ```

#[path = "../../src/timing.rs"]
mod timing;
mod with_burn;
mod with_candle;

use anyhow::{Result, ensure};

const BATCH: usize = 128;
const SAMPLES: usize = 60_000;
/// The width and stride of each of ResNet-18's blocks.
const BLOCKS: [(usize, usize); 8] =
    [(64, 1), (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), (512, 1)];

#[derive(Clone, Copy, PartialEq)]
enum Net {
    Mlp,
    Convnet,
}

/// One step, which returns a number that depends on all of its work.
type Step = Box<dyn FnMut() -> Result<f32>>;

fn below(count: usize, limit: usize) -> Vec<i64> {
    (0..count).map(|_| rand::random_range(0..limit as i64)).collect()
}

fn report(workload: &str, peer: &str, batch: usize, mut step: Step) -> Result<()> {
    let seconds = timing::seconds_per_call(7, &mut step)?;
    ensure!(step()?.is_finite(), "{peer} diverged on {workload}");
    println!("{workload:<28}{peer:<12}{:>10.1} samples/s", batch as f64 / seconds);
    Ok(())
}

fn main() -> Result<()> {
    println!("{} threads", candle_core::utils::get_num_threads());
    for (net, workload) in
        [(Net::Mlp, "mlp training, batch 128"), (Net::Convnet, "convnet training, batch 128")]
    {
        report(workload, "candle", BATCH, with_candle::training(net)?)?;
        report(workload, "burn (Flex)", BATCH, with_burn::training(net))?;
    }
    let workload = "resnet18 inference, batch 1";
    report(workload, "candle", 1, with_candle::resnet18()?)?;
    report(workload, "burn (Flex)", 1, with_burn::resnet18())
}
