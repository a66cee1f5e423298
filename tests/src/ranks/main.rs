//! The trainer's ranks under a real `mpirun`. Each test starts itself again as several ranks.

mod failures;
mod training;

use std::process::{Command, Output};

use fatwood::ndarray::{Array1, Array2};
use fatwood::nn::{Cpu, Linear, Network, Relu, Sequential};
use fatwood::trainer::{Accuracy, BoxError, Constant, Ranks, Samples, Sgd, Trainer};

/// In a rank, runs `job` and exits as a user's program would. Otherwise runs the calling test as `count` ranks.
fn launch(count: usize, job: impl FnOnce(&Ranks) -> Result<(), BoxError>) -> Output {
    if std::env::var_os("OMPI_COMM_WORLD_SIZE").is_some() {
        let result = Ranks::run(job).inspect_err(|error| eprintln!("error: {error}"));
        std::process::exit(result.is_err().into());
    }
    let flags = "--allow-run-as-root --oversubscribe --bind-to none --timeout 120 --mca btl self,tcp \
                 --mca btl_tcp_if_include 127.0.0.0/8 --mca mpi_yield_when_idle 1 -n";
    // Launchers that start at the same moment must not share a folder.
    let session = tempfile::tempdir().unwrap();
    let mut mpirun = Command::new("mpirun");
    mpirun.env("TMPDIR", session.path()).args(flags.split(' ')).arg(count.to_string());
    mpirun.arg(std::env::current_exe().unwrap());
    mpirun.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).output().unwrap()
}

#[track_caller]
fn on_ranks(count: usize, job: impl FnOnce(&Ranks) -> Result<(), BoxError>) {
    let output = launch(count, |ranks| job(ranks).map(|()| println!("finished")));
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() && stdout.matches("finished").count() == count, "{stdout}{stderr}");
}

fn arrays(count: usize) -> (Array2<f32>, Array1<u32>) {
    let x = Array2::from_shape_fn((count, 200), |(n, i)| ((n * n + 3) as f32 * i as f32).sin());
    (x, Array1::from_shape_fn(count, |n| (n * n % 7 % 3) as u32))
}

fn samples(count: usize) -> Samples<'static> {
    let (x, y) = arrays(count);
    Samples::new(x, y).unwrap()
}

/// Batches of 7, for a network whose gradient travels in several ranges. Each rank draws other first weights.
fn trainer(ranks: &Ranks) -> Trainer<Network> {
    let layers = Sequential::new().push(Linear::new(300)).push(Relu).push(Linear::new(250)).push(Relu);
    let network = Network::new(layers.push(Linear::new(3)), &[200], ranks.rank() as u64).unwrap();
    let trainer = Trainer::new(network.with_cpu(Cpu::with_threads(1))).ranks(ranks).batch_size(7);
    trainer.optimizer(Sgd::new().momentum(0.9)).schedule(Constant(0.05)).metric(Accuracy)
}
