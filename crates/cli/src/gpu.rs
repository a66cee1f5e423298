//! What `doctor` says of the GPUs.

use std::io::{self, Write, stdout};

use anyhow::ensure;
use fatwood::gpu::{AdapterKind, Gpu, Request, Trial};
use fatwood::models::Architecture;
use fatwood::nn::Device;

use crate::terminal::printable;

/// The architectures whose steps are timed, each with its batch on a real GPU and on a software one.
const STEPS: [(&str, [[usize; 4]; 2]); 3] = [
    ("mlp", [[128, 1, 28, 28]; 2]),
    ("convnet", [[128, 1, 28, 28], [8, 1, 28, 28]]),
    ("resnet18", [[64, 3, 224, 224], [4, 3, 64, 64]]),
];

pub(crate) fn list(out: &mut impl Write) -> io::Result<()> {
    for (index, adapter) in Gpu::adapters().iter().enumerate() {
        writeln!(out, "adapter #{index}: {}", printable(&adapter.to_string()))?;
    }
    match Gpu::new() {
        Ok(gpu) => writeln!(out, "GPU: {}, which passes its check", printable(&gpu.adapter().name)),
        Err(error) => writeln!(out, "GPU: not used; {}", printable(&error.to_string())),
    }
}

/// Runs the trials and the steps that have `part` in their names, in `f32` and then in any `f16`.
pub(crate) fn check(part: &str) -> anyhow::Result<()> {
    let out = &mut stdout().lock();
    let plain = Request::new().unchecked().open()?;
    writeln!(out, "fatwood {} on {}", env!("CARGO_PKG_VERSION"), printable(&plain.adapter().to_string()))?;
    let mut verdicts = check_device(out, plain, part)?;
    match Request::new().unchecked().f16(true).open() {
        Ok(half) => verdicts.extend(check_device(out, half, part)?),
        Err(error) => writeln!(out, "\nf16: {}", printable(&error.to_string()))?,
    }
    let wrong = verdicts.iter().filter(|&&is_right| !is_right).count();
    ensure!(!verdicts.is_empty(), "no kernel or step has `{part}` in its name");
    ensure!(wrong == 0, "{wrong} of {} results differ from the CPU's", verdicts.len());
    Ok(writeln!(out, "\nall {} results agree with the CPU's", verdicts.len())?)
}

/// Returns whether each result was right.
fn check_device(out: &mut impl Write, gpu: Gpu, part: &str) -> anyhow::Result<Vec<bool>> {
    let is_software = gpu.adapter().kind == AdapterKind::Software;
    let batch = if is_software { 1 } else { 64 };
    let word = |is_right| if is_right { "right" } else { "WRONG" };
    let mut verdicts = Vec::new();
    writeln!(out, "\n{}, on batches of {batch}", if gpu.is_f16() { "f16" } else { "f32" })?;
    for trial in Trial::all(&gpu).into_iter().filter(|trial| trial.to_string().contains(part)) {
        let verdict = trial.run(&gpu, batch)?;
        writeln!(out, "{trial}: {}, off by {:.0e}", word(verdict.is_right), verdict.error)?;
        for timing in &verdict.timings {
            let seconds = timing.time.as_secs_f64();
            write!(out, "  {:28} {:10.3} ms", timing.kind, 1e3 * seconds)?;
            if timing.operations > 0.0 {
                write!(out, " {:10.1} GFLOP/s", timing.operations / seconds / 1e9)?;
            }
            writeln!(out)?;
        }
        verdicts.push(verdict.is_right);
    }
    let device = Device::from(gpu);
    for (name, shapes) in STEPS.into_iter().filter(|(name, _)| format!("step of {name}").contains(part)) {
        let architecture: Architecture = name.parse()?;
        let shape = shapes[usize::from(is_software)];
        let own = architecture.time_steps(&device, shape, if is_software { 1 } else { 30 })?;
        let on_cpu = architecture.time_steps(&Device::default(), shape, 1)?;
        let error = (own.loss / on_cpu.loss - 1.0).abs();
        let is_right = error < 1e-2;
        let seconds = own.time.as_secs_f64();
        writeln!(out, "step of {name} on {shape:?}: {}, off by {error:.0e}", word(is_right))?;
        writeln!(
            out,
            "  {:28} {:10.3} ms {:10.0} samples/s",
            "whole",
            1e3 * seconds,
            shape[0] as f64 / seconds
        )?;
        verdicts.push(is_right);
    }
    Ok(verdicts)
}
