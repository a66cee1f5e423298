//! A list of files, as `find`, `dir`, a spreadsheet or a person writes it.

use std::io::{self, BufReader, Bytes, Read};
use std::path::PathBuf;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

/// Longer than any system's longest path.
const MAX_NAME_BYTES: usize = 1 << 17;

type Text<R> = BufReader<DecodeReaderBytes<R, Vec<u8>>>;

/// The names of a list, each as soon as its end has been read. Nothing comes after an error.
pub(super) struct Names<R> {
    bytes: Option<Bytes<Text<R>>>,
    any: bool,
}

impl<R: Read> Names<R> {
    /// A byte order mark is followed. Without one, the bytes are the names' own.
    pub(super) fn new(list: R) -> Self {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(list);
        Self { bytes: Some(BufReader::new(text).bytes()), any: false }
    }

    fn read(&mut self) -> io::Result<Option<PathBuf>> {
        let mut name = Vec::new();
        for byte in self.bytes.iter_mut().flatten() {
            match byte? {
                b'\n' | b'\r' | 0 if name.trim_ascii().is_empty() => name.clear(),
                b'\n' | b'\r' | 0 => break,
                byte if matches!(byte, 1..=6 | 14..=26) || name.len() == MAX_NAME_BYTES => {
                    return Err(io::Error::other(
                        "this is no list of names; a video must be named, not piped",
                    ));
                }
                byte => name.push(byte),
            }
        }
        match (name.trim_ascii().is_empty(), std::mem::replace(&mut self.any, true)) {
            (false, _) => Ok(Some(path_of(&name))),
            (true, true) => Ok(None),
            (true, false) => Err(io::Error::other("it is empty")),
        }
    }
}

impl<R: Read> Iterator for Names<R> {
    type Item = io::Result<PathBuf>;

    fn next(&mut self) -> Option<Self::Item> {
        self.bytes.as_ref()?;
        let name = self.read().transpose();
        if !matches!(name, Some(Ok(_))) {
            self.bytes = None;
        }
        name
    }
}

/// Spaces and quotes around a name belong to it only if there is such a file.
fn path_of(name: &[u8]) -> PathBuf {
    let bare = match name.trim_ascii() {
        [b'"', inner @ .., b'"'] => inner,
        bare => bare,
    };
    let exact = from_bytes(name);
    if bare == name || exact.exists() { exact } else { from_bytes(bare) }
}

#[cfg(unix)]
fn from_bytes(name: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name).into()
}

#[cfg(not(unix))]
fn from_bytes(name: &[u8]) -> PathBuf {
    String::from_utf8_lossy(name).into_owned().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(list: &[u8]) -> Vec<String> {
        let text =
            |name: io::Result<PathBuf>| name.map_or_else(|it| it.to_string(), |it| it.display().to_string());
        Names::new(list).map(text).collect()
    }

    #[test]
    fn a_list_reads_alike_however_it_was_saved() {
        for end in ["\n", "\r\n", "\r", "\0", " \n\n\t\n"] {
            for (mark, last) in [("", ""), ("\u{feff}", end)] {
                let list = format!("{mark}a b.png{end}\"é,1.jpg\"{last}");
                assert_eq!(names(list.as_bytes()), ["a b.png", "é,1.jpg"], "{list:?}");
            }
        }
        let wide: Vec<_> = "\u{feff}é.png\r\nb.png".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(names(&wide), ["é.png", "b.png"]);
    }

    #[test]
    fn what_is_no_list_gives_one_error() {
        assert_eq!(names(b" \n"), ["it is empty"]);
        for bytes in [&b"\0\0\0\x18ftypisom\0\x02"[..], &[b'a'; MAX_NAME_BYTES + 1]] {
            assert!(matches!(&names(bytes)[..], [only] if only.contains("no list of names")));
        }
    }
}
