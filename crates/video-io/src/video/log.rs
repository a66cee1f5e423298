//! Sends FFmpeg's messages to `log`, under the target `ffmpeg`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem;

use ffmpeg_next::ffi;
use log::Level;

pub(super) fn forward() {
    // SAFETY: the callback lives as long as the process, and may be called from any thread.
    unsafe { ffi::av_log_set_callback(Some(callback)) };
}

/// `Arguments` is C's `va_list`, which the bindings spell differently on each platform.
unsafe extern "C" fn callback<Arguments>(
    context: *mut c_void,
    level: c_int,
    format: *const c_char,
    arguments: Arguments,
) {
    // FFmpeg also complains about good files, as after a seek. What really fails becomes an `Error`.
    let level = match level {
        ..=ffi::AV_LOG_WARNING => Level::Info,
        ffi::AV_LOG_INFO => Level::Debug,
        _ => Level::Trace,
    };
    if !log::log_enabled!(target: "ffmpeg", level) {
        return;
    }
    let mut line = [0u8; 1024];
    // SAFETY: the arguments are FFmpeg's own, passed on once; `Arguments` is the type that both
    // declarations use for `va_list`; the length given is the buffer's.
    unsafe {
        let arguments = mem::transmute_copy(&arguments);
        let len = line.len() as c_int;
        ffi::av_log_format_line2(context, 0, format, arguments, line.as_mut_ptr().cast(), len, &mut 1);
    }
    if let Ok(line) = CStr::from_bytes_until_nul(&line) {
        log::log!(target: "ffmpeg", level, "{}", line.to_string_lossy().trim_end());
    }
}
