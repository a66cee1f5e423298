use std::ffi::OsStr;

/// The folders among them hold copies or thumbnails of the pictures.
const LITTER: [&str; 4] = ["__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini"];

/// Whether a file or folder of this name is hidden, or one that archivers, file servers and file managers add. Every
/// listing of a user's folders passes over it.
pub fn is_litter(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || LITTER.iter().any(|litter| name.eq_ignore_ascii_case(litter))
}
