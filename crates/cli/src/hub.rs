use std::io::{Write, stdout};
use std::path::PathBuf;

use fatwood::hub::{Download, Hub};

use crate::terminal::{self, printable};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Download again even if the cache has it
    #[arg(long)]
    force_reload: bool,
}

#[derive(clap::Args)]
pub(crate) struct RepoOptions {
    /// Fetch a commit although it may be a fork's, and not the repository's own
    #[arg(long)]
    skip_validation: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
#[command(disable_help_subcommand = true)]
pub(crate) enum Command {
    /// List a repository's entry points; its code runs only with --trust-repo
    List {
        /// owner/name[:ref] on GitHub, or a local folder
        repo: PathBuf,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
        /// Run hubconf.py in your Python, to find the names that it makes at run time too
        #[arg(long)]
        trust_repo: bool,
        #[command(flatten)]
        options: RepoOptions,
    },
    /// Print an entry point's docstring, without running its code
    Help {
        /// owner/name[:ref] on GitHub, or a local folder
        repo: PathBuf,
        /// The entry point
        entry: String,
        #[command(flatten)]
        options: RepoOptions,
    },
    /// Turn an entry point into an ONNX file in the cache, with your Python, and print its path
    #[cfg(feature = "onnx")]
    Load {
        #[command(flatten)]
        call: crate::hub_load::Call,
        #[command(flatten)]
        options: RepoOptions,
    },
    /// Download a checkpoint into PyTorch's cache, and print its path
    Download {
        /// The checkpoint's address
        url: String,
        /// The start of its SHA-256 [default: the one in its name, if any]
        #[arg(long, value_name = "PREFIX")]
        sha256: Option<String>,
        /// Take nothing in its name for a hash
        #[arg(long, conflicts_with = "sha256")]
        no_check_hash: bool,
        /// Keep it in this folder instead
        #[arg(long, value_name = "DIR")]
        model_dir: Option<PathBuf>,
        #[command(flatten)]
        options: Options,
    },
}

impl Options {
    fn hub(self) -> Hub {
        Hub::new().force_reload(self.force_reload).on_progress(terminal::downloads())
    }
}

impl RepoOptions {
    fn hub(self) -> Hub {
        self.options.hub().skip_validation(self.skip_validation)
    }
}

/// The hub of a command that takes `hf:` models.
pub(crate) fn for_models() -> Hub {
    Hub::new().update(true).on_progress(terminal::downloads())
}

pub(crate) fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::List { repo, json, trust_repo, options } => {
            let entries =
                if trust_repo { options.hub().list_trusted(repo) } else { options.hub().list(repo) }?;
            if json {
                writeln!(stdout(), "{}", serde_json::to_string(&entries)?)?;
            } else {
                entries.iter().try_for_each(|entry| writeln!(stdout(), "{}", printable(entry)))?;
            }
        }
        #[cfg(feature = "onnx")]
        Command::Load { call, options } => {
            writeln!(stdout(), "{}", call.load().hub(options.hub()).graph()?.path().display())?;
        }
        Command::Help { repo, entry, options } => match options.hub().help(repo, &entry)? {
            Some(doc) => doc.split('\n').try_for_each(|line| writeln!(stdout(), "{}", printable(line)))?,
            None => terminal::note(format_args!("`{}` has no docstring", printable(&entry))),
        },
        Command::Download { url, sha256, no_check_hash, model_dir, options } => {
            let mut download = Download::new(url).check_hash(!no_check_hash);
            if let Some(sha256) = sha256 {
                download = download.sha256(sha256);
            }
            if let Some(folder) = model_dir {
                download = download.model_dir(folder);
            }

            writeln!(stdout(), "{}", options.hub().download(download)?.display())?;
        }
    }
    Ok(())
}
