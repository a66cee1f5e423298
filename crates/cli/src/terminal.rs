//! What goes to standard error: notes, the log and progress bars. Bars are drawn only on a terminal.

use std::fmt::Display;
use std::io::{Write, stderr};
use std::sync::{Mutex, PoisonError};

use fatwood::fetch::Progress;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Writes a line. A closed standard error is no reason to stop the work.
pub(crate) fn note(line: impl Display) {
    _ = writeln!(stderr(), "{line}");
}

/// Writes an error, which may quote a file's name or contents.
pub(crate) fn error(error: impl Display) {
    let lines: Vec<_> = error.to_string().lines().map(printable).collect();
    note(format_args!("error: {}", lines.join("\n")));
}

/// Shows our own crates' notices and warnings, or what `FATWOOD_LOG` asks for.
pub(crate) fn show_log() {
    env_logger::Builder::from_env(env_logger::Env::new().filter_or("FATWOOD_LOG", "fatwood=info"))
        .format(|out, record| match record.level() {
            log::Level::Warn | log::Level::Error => writeln!(out, "warning: {}", record.args()),
            _ => writeln!(out, "{}", record.args()),
        })
        .init();
}

/// A bar that vanishes when it is dropped.
pub(crate) fn bar(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ");
    ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
}

/// A progress callback that draws a bar for each download.
pub(crate) fn downloads() -> impl Fn(&Progress) + Send + Sync + 'static {
    let current = Mutex::new(None);
    move |progress| {
        let mut current = current.lock().unwrap_or_else(PoisonError::into_inner);
        let template = "{prefix} [{wide_bar}] {bytes}/{total_bytes} {bytes_per_sec} {eta}";
        let bar = current.get_or_insert_with(|| bar(template).with_prefix(progress.name.clone()));
        bar.set_length(progress.total.unwrap_or(progress.done));
        bar.set_position(progress.done);
        if progress.finished {
            *current = None;
        }
    }
}

/// Text from a file's name or contents, with control characters spelt out so that they cannot steer a terminal.
pub(crate) fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}
