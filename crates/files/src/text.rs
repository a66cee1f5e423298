//! Users' text, made safe to show.

use std::fmt::{self, Display, Write};

/// Shows a file's name or content so that it cannot break the line, steer a terminal or reorder the text around it.
/// Such characters are spelt out, as in `\n` and `\u{1b}`. Doing it twice changes nothing more.
pub fn printable(text: impl Display) -> impl Display {
    fmt::from_fn(move |out| {
        let mut shown = String::new();
        for c in text.to_string().chars() {
            if steers(c) { write!(shown, "{}", c.escape_default())? } else { shown.push(c) }
        }
        out.pad(&shown)
    })
}

/// Controls, the line and paragraph separators, and what embeds, overrides or isolates a direction of writing.
pub(crate) fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
