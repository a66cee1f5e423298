use std::env::{self, VarError};
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::anyhow;
use fatwood::serve::{Builder, Service, Token};

use crate::compute::ComputeArgs;
use crate::model::ModelArgs;
use crate::{signals, terminal};

const TOKEN_VARIABLE: &str = "FATWOOD_TOKEN";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Any model that `predict` or `run` takes
    #[arg(long)]
    model: PathBuf,
    /// What it is called in /v2/models/NAME [default: the name of its folder, file or repository]
    #[arg(long)]
    name: Option<String>,
    /// The address to listen on; 0.0.0.0 lets other machines in
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port; with 0 the system picks a free one
    #[arg(long, value_name = "N", default_value = "8000")]
    port: u16,
    /// Demand the bearer token that this file holds [default: that of FATWOOD_TOKEN, if it is set]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    compute: ComputeArgs,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    adjustments: ModelArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
struct Limits {
    /// Answer 413 to a larger body [default: 67108864]
    #[arg(long, value_name = "N")]
    max_bytes: Option<usize>,
    /// Answer 413 to a picture with more pixels [default: 67108864]
    #[arg(long, value_name = "N")]
    max_pixels: Option<usize>,
    /// Answer 503 while so many requests wait or run [default: 256]
    #[arg(long, value_name = "N")]
    max_queue: Option<usize>,
    /// Join at most so many requests in a batch [default: 8]
    #[arg(long, value_name = "N")]
    max_batch: Option<usize>,
    /// Answer 408 to a client that takes longer over its headers or its body [default: 20]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
}

fn parse_seconds(text: &str) -> anyhow::Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

impl Limits {
    fn apply(&self, mut builder: Builder) -> Builder {
        if let Some(bytes) = self.max_bytes {
            builder = builder.max_bytes(bytes);
        }
        if let Some(pixels) = self.max_pixels {
            builder = builder.max_pixels(pixels);
        }
        if let Some(queue) = self.max_queue {
            builder = builder.max_queue(queue);
        }
        if let Some(batch) = self.max_batch {
            builder = builder.max_batch(batch);
        }
        if let Some(timeout) = self.timeout {
            builder = builder.timeout(timeout);
        }
        builder
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let token = token(args.token_file.as_deref())?;
    let name = args.name.clone().unwrap_or_else(|| usual_name(&args.model));
    let mut builder = args.limits.apply(open(&args)?.name(&name));
    if let Some(token) = token {
        builder = builder.token(token);
    }
    let service = builder.build()?;
    signals::ask_first();
    let server = service.listen((args.host.trim_matches(['[', ']']), args.port))?;
    // Nobody may be listening to a service's output.
    _ = writeln!(stdout(), "serving {} at http://{}", terminal::printable(&name), server.address());
    signals::wait_for_stop();
    terminal::note("finishing the requests that were accepted");
    server.stop();
    Ok(())
}

/// An ONNX file that is no model of pictures still has its arrays.
fn open(args: &Args) -> anyhow::Result<Builder> {
    let device = args.compute.open()?;
    let model = args.adjustments.open(&args.model).words_on(device.clone());
    match model.predictor() {
        Ok(model) => Ok(Service::builder(model.with_device(device))),
        #[cfg(feature = "onnx")]
        Err(error) if error.kind() == fatwood::models::ErrorKind::Config && !args.adjustments.any() => {
            let Ok(runner) = model.runner(true) else { return Err(error.into()) };
            log::warn!("only /v2 is served, and no pictures: {error}");
            Ok(Service::builder_for_arrays(runner.with_device(device)))
        }
        Err(error) => Err(error.into()),
    }
}

/// A variable that is set but empty is an error: it must not leave the server open.
fn token(file: Option<&Path>) -> anyhow::Result<Option<Token>> {
    let wrong = |fault: &dyn std::fmt::Display| anyhow!("{TOKEN_VARIABLE}: {fault}");
    match (file, env::var(TOKEN_VARIABLE)) {
        (Some(file), _) => Ok(Some(Token::from_file(file)?)),
        (None, Ok(text)) => text.parse().map(Some).map_err(|error| wrong(&error)),
        (None, Err(VarError::NotPresent)) => Ok(None),
        (None, Err(VarError::NotUnicode(_))) => Err(wrong(&"the token is not text")),
    }
}

fn usual_name(model: &Path) -> String {
    let text = model.to_string_lossy();
    let path = match text.strip_prefix("hf:") {
        Some(repository) => repository.split('@').next().unwrap_or_default().into(),
        None => std::path::absolute(model).unwrap_or_default(),
    };
    let name = if model.is_file() { path.file_stem() } else { path.file_name() };
    name.map_or("model".into(), |name| name.to_string_lossy().into())
}
