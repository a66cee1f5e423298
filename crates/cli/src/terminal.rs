//! What goes to standard error: notes, the log and progress bars. Bars are drawn only on a terminal.

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::io::{Write, stderr};
use std::sync::{Mutex, PoisonError};
use std::{env, process};

use fatwood::fetch::Progress;
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};

/// The error of a command that has said already why it failed.
#[derive(Debug)]
pub(crate) struct Told;

impl Display for Told {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("failed")
    }
}

/// Writes a line. A closed standard error is no reason to stop the work.
pub(crate) fn note(line: impl Display) {
    _ = writeln!(stderr(), "{line}");
}

/// Writes an error, which may quote a file's name or contents.
pub(crate) fn error(error: impl Display) {
    note(format_args!("error: {}", one_line(error)));
}

/// Prints the help or a wrong flag's error, and ends. The error quotes arguments, which may be names from a wildcard.
pub(crate) fn exit_with(error: &clap::Error) -> ! {
    let steers = |argument: OsString| printable(&argument.to_string_lossy()) != argument.to_string_lossy();
    if error.use_stderr() && env::args_os().any(steers) {
        note(printable(error.render().to_string().split("\n\n").next().unwrap_or_default()));
        process::exit(error.exit_code());
    }
    error.exit()
}

/// Nothing tells a message's own line breaks from those in a name that it quotes, so none may pass. The items of an
/// indented list are strung together.
fn one_line(message: impl Display) -> String {
    printable(&message.to_string().replace(":\n  ", ": ").replace("\n  ", "; "))
}

/// Shows our own crates' notices and warnings, or what `FATWOOD_LOG` asks for.
pub(crate) fn show_log() {
    env_logger::Builder::from_env(env_logger::Env::new().filter_or("FATWOOD_LOG", "fatwood=info"))
        .format(|out, record| match record.level() {
            log::Level::Warn | log::Level::Error => writeln!(out, "warning: {}", one_line(record.args())),
            _ => writeln!(out, "{}", one_line(record.args())),
        })
        .init();
}

/// A bar that vanishes when it is dropped. `{left}` in the template is the time that is left.
pub(crate) fn bar(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ");
    ProgressBar::no_length().with_style(style.with_key("left", left)).with_finish(ProgressFinish::AndClear)
}

/// The first moments tell nothing of the speed.
fn left(state: &ProgressState, out: &mut dyn fmt::Write) {
    let is_known = state.elapsed().as_secs() > 0 && state.per_sec() > 0.0;
    let time = if is_known { format!("{:#}", HumanDuration(state.eta())) } else { "…".into() };
    _ = write!(out, "{time:>3} left");
}

/// A bar over so many files.
pub(crate) fn files_bar(files: usize) -> ProgressBar {
    let bar = bar("{msg} [{wide_bar}] {pos}/{len} files, {left}");
    bar.set_length(files as u64);
    bar
}

/// A progress callback that draws a bar for each download.
pub(crate) fn downloads() -> impl Fn(&Progress) + Send + Sync + 'static {
    let current = Mutex::new(None);
    move |progress| {
        let mut current = current.lock().unwrap_or_else(PoisonError::into_inner);
        let template = "{prefix} [{wide_bar}] {bytes}/{total_bytes} {bytes_per_sec}, {left}";
        let bar = current.get_or_insert_with(|| bar(template).with_prefix(printable(&progress.name)));
        bar.set_length(progress.total.unwrap_or(progress.done));
        bar.set_position(progress.done);
        if progress.finished {
            *current = None;
        }
    }
}

/// Text from a file's name or contents, with control characters spelt out so that they cannot steer a terminal.
pub(crate) fn printable(text: &str) -> String {
    fatwood::files::printable(text).to_string()
}

/// Shows where a network's time went, if fatwood's own engine ran it.
pub(crate) fn profile(profile: Option<fatwood::nn::Profile>) {
    match profile.filter(|profile| profile.samples > 0) {
        Some(profile) => profile.to_string().lines().map(printable).for_each(note),
        None => note("there is no profile, as fatwood's own engine ran nothing on the CPU"),
    }
}
