use std::io::{Write, stdout};

use anyhow::{anyhow, ensure};
use fatwood::datasets::Loader;
use fatwood::fetch::Cached;
use fatwood::hub::Hub;
use fatwood::models::Search;
use indicatif::HumanBytes;
use serde_json::json;

use crate::terminal::{self, printable};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the cached datasets, models, checkpoints, repositories and exports, Python's too, and the stores of `search`
    List {
        /// Print a line of JSON for each
        #[arg(long)]
        json: bool,
    },
    /// Hash the files whose hashes are known, and change nothing
    Verify {
        /// Names as `list` prints them [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
    },
    /// Delete entries; PyTorch and Hugging Face's libraries share these caches
    Remove {
        /// Names as `list` prints them
        #[arg(value_name = "NAME", required = true)]
        names: Vec<String>,
    },
}

/// The entries with these names, or all if none is given.
fn named(names: &[String]) -> anyhow::Result<Vec<Cached>> {
    let mut all = [Loader::new().cached()?, Hub::new().cached()?, Search::cached()?].concat();
    if let Some(unknown) = names.iter().find(|&name| all.iter().all(|entry| entry.name() != name)) {
        return Err(anyhow!("`{unknown}` is not cached; `fatwood cache list` prints the names"));
    }
    all.retain(|entry| names.is_empty() || names.iter().any(|name| name == entry.name()));
    Ok(all)
}

pub(crate) fn run(command: Command) -> anyhow::Result<()> {
    let mut out = stdout().lock();
    match command {
        Command::List { json } => {
            for entry in named(&[])? {
                let name = entry.name();
                let bytes = entry.bytes();
                if json {
                    writeln!(
                        out,
                        "{}",
                        json!({"name": name, "bytes": bytes, "path": entry.path().to_string_lossy()})
                    )?;
                } else {
                    writeln!(out, "{:>11}  {}", HumanBytes(bytes).to_string(), printable(name))?;
                }
            }
        }
        Command::Verify { names } => {
            let mut damaged = 0;
            for entry in named(&names)? {
                let state = match entry.verify() {
                    Ok(0) => "no hash",
                    Ok(_) => "good",
                    Err(error) => {
                        terminal::error(error);
                        damaged += 1;
                        "damaged"
                    }
                };
                writeln!(out, "{state:>7}  {}", printable(entry.name()))?;
            }
            ensure!(
                damaged == 0,
                "{damaged} damaged; after `fatwood cache remove NAME` it is downloaded anew"
            );
        }
        Command::Remove { names } => named(&names)?.into_iter().try_for_each(Cached::remove)?,
    }
    Ok(())
}
