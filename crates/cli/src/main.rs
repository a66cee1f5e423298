//! The `fatwood` command. Each subcommand parses its flags, makes one library call and prints: results to standard
//! output, and everything else to standard error.

mod augment;
mod cache;
mod compute;
mod data;
mod doctor;
mod embed;
mod eval;
mod export;
#[cfg(feature = "gpu")]
mod gpu;
mod hub;
#[cfg(feature = "onnx")]
mod hub_load;
mod inputs;
mod model;
mod output;
mod predict;
mod preprocess;
mod progress;
#[cfg(feature = "onnx")]
mod quantize;
#[cfg(feature = "onnx")]
mod run;
mod scores;
mod search;
#[cfg(feature = "serve")]
mod serve;
mod signals;
mod splitting;
mod terminal;
mod train;
mod video;
mod weights;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use fatwood::runs;

/// Datasets, weights, video, training and labelling, with no Python.
#[derive(Parser)]
#[command(name = "fatwood", version)]
enum Command {
    /// Train or fine-tune a model, and write a run folder with its weights and a report
    Train(Box<train::Args>),
    /// Score a run or another model on labelled data
    Eval(eval::Args),
    /// Label images and videos with a pretrained model
    Predict(predict::Args),
    /// Write a model's features of images, videos and texts to a .npy file
    Embed(embed::Args),
    /// Find pictures and the moments of videos, by words or by a picture
    Search(search::Args),
    /// Run a model on raw arrays, with no preprocessing, and write its outputs to a .npz file
    #[cfg(feature = "onnx")]
    Run(run::Args),
    /// Serve a model over HTTP: pictures, the Open Inference Protocol and a page to try it on
    #[cfg(feature = "serve")]
    Serve(serve::Args),
    /// Write a run or a pretrained model as an ONNX file
    Export(export::Args),
    /// Write a model as an int8 ONNX file, calibrated on your pictures
    #[cfg(feature = "onnx")]
    Quantize(quantize::Args),
    /// Download and convert datasets
    #[command(subcommand)]
    Data(data::Command),
    /// Read PyTorch Hub repositories, load their models and download checkpoints
    #[command(subcommand)]
    Hub(hub::Command),
    /// Inspect, cut and draw on videos and folders of frames, and follow their motion
    #[command(subcommand)]
    Video(Box<video::Command>),
    /// Inspect and convert .pth and safetensors files
    #[command(subcommand)]
    Weights(weights::Command),
    /// List, verify and remove what has been downloaded, and what searches have stored
    #[command(subcommand)]
    Cache(cache::Command),
    /// Show this build's features, the CPU path, the GPUs, FFmpeg and the cache folders
    Doctor(doctor::Args),
    /// Print a script that completes fatwood's commands and flags in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator panics if its writer fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "fatwood", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

fn main() -> ExitCode {
    #[cfg(all(feature = "gpu", target_os = "linux"))]
    if std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // With no desktop, the Vulkan layer by which Mesa finds the display's GPU prints errors that mean nothing.
        // SAFETY: no other thread has been started.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
    terminal::show_log();
    fatwood::images::quiet_decoder_panics();
    let command = Command::try_parse().unwrap_or_else(|error| terminal::exit_with(&error));
    signals::watch();
    if let Err(error) = fatwood::nn::Isa::from_env() {
        terminal::error(error);
        return ExitCode::FAILURE;
    }
    let result = match command {
        Command::Train(args) => train::run(*args),
        Command::Eval(args) => eval::run(args),
        Command::Predict(args) => predict::run(args),
        Command::Embed(args) => embed::run(args),
        Command::Search(args) => search::run(args),
        #[cfg(feature = "onnx")]
        Command::Run(args) => run::run(args),
        #[cfg(feature = "serve")]
        Command::Serve(args) => serve::run(args),
        Command::Export(args) => export::run(args),
        #[cfg(feature = "onnx")]
        Command::Quantize(args) => quantize::run(args),
        Command::Data(command) => data::run(command),
        Command::Hub(command) => hub::run(command),
        Command::Video(command) => video::run(*command),
        Command::Weights(command) => weights::run(command),
        Command::Cache(command) => cache::run(command),
        Command::Doctor(args) => doctor::run(args),
        Command::Completions { shell } => completions(shell),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) if error.is::<terminal::Told>() => ExitCode::FAILURE,
        Err(error) => {
            let stopped = error.downcast_ref().map(runs::Error::kind) == Some(runs::ErrorKind::Stopped);
            terminal::error(error);
            // As a shell reports a command that Ctrl-C ended.
            if stopped { ExitCode::from(130) } else { ExitCode::FAILURE }
        }
    }
}
