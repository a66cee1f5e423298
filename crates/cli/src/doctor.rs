use std::io::{Write, stdout};
use std::path::Path;

use fatwood::datasets::Loader;
use fatwood::hub::Hub;
use fatwood::images::{Format, libheif_version};
use fatwood::models::Search;
use fatwood::nn::Cpu;
use fatwood::video_io::ffmpeg_version;

use crate::terminal::printable;

const FEATURES: [(&str, bool); 8] = [
    ("gpu", cfg!(feature = "gpu")),
    ("mpi", cfg!(feature = "mpi")),
    ("onnx", cfg!(feature = "onnx")),
    ("parquet", cfg!(feature = "parquet")),
    ("s3", cfg!(feature = "s3")),
    ("serve", cfg!(feature = "serve")),
    ("text", cfg!(feature = "text")),
    ("video", cfg!(feature = "video")),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Instead, compare each of the GPU's kernels and some whole steps with the CPU's, and time them
    #[cfg(feature = "gpu")]
    #[arg(long)]
    gpu: bool,
    /// Leave out the kernels and steps that do not have this in their names
    #[cfg(feature = "gpu")]
    #[arg(long, value_name = "TEXT", requires = "gpu")]
    only: Option<String>,
}

#[cfg_attr(not(feature = "gpu"), allow(unused_variables))]
pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    #[cfg(feature = "gpu")]
    if args.gpu {
        return crate::gpu::check(&args.only.unwrap_or_default());
    }
    describe()
}

fn describe() -> anyhow::Result<()> {
    let mut out = stdout().lock();
    let features: Vec<_> =
        FEATURES.iter().map(|&(name, on)| format!("{}{name}", if on { '+' } else { '-' })).collect();
    writeln!(out, "fatwood: {} {}", env!("CARGO_PKG_VERSION"), features.join(" "))?;
    let cpu = Cpu::new();
    let bf16 = if cpu.isa().bf16_instructions() == "f32 kernels" { "without" } else { "with" };
    writeln!(out, "CPU: {}, {bf16} bf16, {} threads", cpu.isa(), cpu.threads())?;
    writeln!(out, "bf16: {}", cpu.isa().bf16_instructions())?;
    writeln!(out, "int8: {}", cpu.isa().int8_instructions())?;
    #[cfg(feature = "gpu")]
    crate::gpu::list(&mut out)?;
    #[cfg(not(feature = "gpu"))]
    writeln!(out, "GPU: not used; that needs the feature `gpu`")?;
    writeln!(
        out,
        "FFmpeg: {}",
        ffmpeg_version().as_deref().unwrap_or("not linked; video files need the feature `video`")
    )?;
    for format in [Format::Heic, Format::Avif] {
        match libheif_version(format) {
            Ok(version) => writeln!(out, "{format}: libheif {version}")?,
            Err(missing) => writeln!(out, "{format}: not read; {}", printable(&missing.to_string()))?,
        }
    }
    for folder in [Loader::new().cache_folder()?]
        .into_iter()
        .chain(Hub::new().cache_folders()?)
        .chain([Search::cache_folder()?])
    {
        writeln!(out, "cache: {} ({})", printable(&folder.to_string_lossy()), state(&folder))?;
    }
    Ok(())
}

/// Permissions do not tell of a read-only mount or a full disk, so this tries.
fn state(folder: &Path) -> String {
    let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
    match tempfile::tempfile_in(nearest).and_then(|mut file| file.write_all(b"x")) {
        Ok(()) if nearest == folder => "writable".into(),
        Ok(()) => "not made yet".into(),
        Err(error) => format!("not writable: {}", error.kind()),
    }
}
