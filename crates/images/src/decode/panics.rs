//! Turns a decoder's panic into the error of the file that caused it.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use crate::{Format, Result};

thread_local! {
    static DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Stops the panic hook from reporting a picture decoder's panic. Other panics are reported as before.
///
/// Such a panic always becomes that file's error, but Rust's hook prints it first. The hook belongs to
/// the whole process, so call this once from `main`, after any hook of your own is set.
pub fn quiet_decoder_panics() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !DECODING.get() {
            report(panic);
        }
    }));
}

/// Runs `work`, and gives the message of its panic, if any. All that it changes must be dropped then.
pub fn catch_panic<R>(work: impl FnOnce() -> R) -> Result<R, String> {
    let outer = DECODING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    DECODING.set(outer);
    outcome.map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        text.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("no reason was given").into()
    })
}

pub(super) fn contain<R>(format: Format, work: impl FnOnce() -> Result<R>) -> Result<R> {
    catch_panic(work).map_err(|message| format.damaged(format_args!("the decoder failed: {message}")))?
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn a_panic_is_an_error_and_the_thread_goes_on() {
        let error = contain::<()>(Format::Tiff, || panic!("row {} is missing", 7)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidData);
        assert!(error.to_string().ends_with("the decoder failed: row 7 is missing"), "{error}");
        assert!(!DECODING.get());
        assert!(contain(Format::Tiff, || Ok(DECODING.get())).unwrap());
    }
}
