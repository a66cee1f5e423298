//! What Ctrl-C, SIGTERM and a closed terminal do: end the command without its partial files, or ask its work to stop.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

static WORK_TO_SAVE: AtomicBool = AtomicBool::new(false);
static ASKED_TO_STOP: AtomicBool = AtomicBool::new(false);

/// From now on a signal only [asks to stop](asked_to_stop), as there is work to save first.
pub(crate) fn ask_first() {
    WORK_TO_SAVE.store(true, SeqCst);
    system::watch_stops();
}

pub(crate) fn asked_to_stop() -> bool {
    ASKED_TO_STOP.load(SeqCst)
}

/// Returns once a signal has [asked to stop](asked_to_stop). It polls, as a signal's handler can wake no thread.
#[cfg(feature = "serve")]
pub(crate) fn wait_for_stop() {
    while !asked_to_stop() {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
}

pub(crate) use system::watch;

#[cfg(unix)]
mod system {
    use std::ffi::c_int;
    use std::sync::OnceLock;
    use std::time::{Duration, Instant};
    use std::{io, process, ptr, thread};

    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
    use signal_hook::iterator::{Handle, Signals};
    use signal_hook::low_level::emulate_default_handler;

    use super::{ASKED_TO_STOP, SeqCst, WORK_TO_SAVE};

    /// Signals this close are one request: `timeout` signals its command, and then the command's group.
    const ECHO: Duration = Duration::from_millis(500);

    static WATCHER: OnceLock<Handle> = OnceLock::new();

    /// Starts the thread that answers signals. Those that the parent has us ignore, as `nohup` does, stay ignored.
    pub(crate) fn watch() {
        let start = || -> io::Result<Handle> {
            let wanted = [SIGINT, SIGTERM, SIGHUP, SIGXFSZ].into_iter().filter(|&signal| !is_ignored(signal));
            let signals = Signals::new(wanted)?;
            let handle = signals.handle();
            thread::Builder::new().stack_size(256 << 10).spawn(|| answer(signals))?;
            Ok(handle)
        };
        match start() {
            Ok(handle) => _ = WATCHER.set(handle),
            Err(error) => log::warn!("cannot watch for signals: {error}"),
        }
    }

    /// A run that a script started in the background ignores Ctrl-C, and can be stopped with `kill -INT` all the same.
    pub(super) fn watch_stops() {
        let add = |watcher: &Handle| watcher.add_signal(SIGINT).and_then(|()| watcher.add_signal(SIGTERM));
        if let Some(Err(error)) = WATCHER.get().map(add) {
            log::warn!("a stop will lose the steps since the last checkpoint: {error}");
        }
    }

    fn is_ignored(signal: c_int) -> bool {
        // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only fills that in.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
        }
    }

    fn answer(mut signals: Signals) {
        let mut first_request = None;
        // Once SIGXFSZ is caught, the write that passed `ulimit -f` fails like any other.
        for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
            let waited = first_request.get_or_insert_with(Instant::now).elapsed();
            // Programs repeat SIGTERM, and follow it with SIGKILL when they mean it. A second Ctrl-C is a person's.
            let insists = signal == SIGINT && waited > ECHO;
            if insists || !WORK_TO_SAVE.load(SeqCst) {
                end(signal);
            }
            ASKED_TO_STOP.store(true, SeqCst);
        }
    }

    /// Dies of the signal, so that a shell's loop stops too.
    fn end(signal: c_int) -> ! {
        fatwood::files::discard_unfinished();
        // A container's first process cannot.
        if process::id() != 1 {
            _ = emulate_default_handler(signal);
        }
        process::exit(128 + signal)
    }
}

/// Without a thread that waits for signals, only a run answers them.
#[cfg(not(unix))]
mod system {
    use signal_hook::consts::{SIGINT, SIGTERM};

    pub(crate) fn watch() {}

    pub(super) fn watch_stops() {
        for signal in [SIGINT, SIGTERM] {
            // SAFETY: storing to an atomic is all that the handler does.
            let caught = unsafe {
                signal_hook::low_level::register(signal, || super::ASKED_TO_STOP.store(true, super::SeqCst))
            };
            if let Err(error) = caught {
                log::warn!("a stop will lose the steps since the last checkpoint: {error}");
            }
        }
    }
}
