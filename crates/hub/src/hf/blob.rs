//! A file's content, as far as its ETag and size describe it.
//!
//! Hugging Face's ETag is the SHA-256 of a large (LFS) file, and git's name for a small one: 40 digits, or 64 in a
//! repository whose commits have 64. A mirror may make up its own.

use std::fs::File;
use std::io;
use std::path::Path;

use fatwood_fetch::{Check, Head};
use sha2::{Digest, Sha256};

use super::spec::is_hex;
use crate::files::{self, hex, is_plain_name};

/// git's 40-digit name for an empty file.
const EMPTY: &str = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";

pub(super) struct Blob {
    /// Its name in the cache.
    pub(super) name: String,
    pub(super) check: Check,
    /// Whether the check covers every byte.
    pub(super) is_hashed: bool,
}

impl Blob {
    /// `None` unless the answer about `file` has a usable ETag.
    pub(super) fn of(head: &Head, commit: &str, file: &str) -> Option<Self> {
        let etag = head.header("x-linked-etag").or(head.header("etag"))?;
        let etag =
            Some(etag.trim_start_matches("W/").trim_matches('"')).filter(|etag| is_plain_name(etag))?;
        if let Some(check) = hash_check(etag) {
            return Some(Self { name: etag.into(), check, is_hashed: true });
        }
        let own_size = head.header("content-length").filter(|_| head.redirect().is_none());
        let size = head.header("x-linked-size").or(own_size).and_then(|size| size.parse().ok());
        let check = match size {
            _ if etag == EMPTY => size_check(0),
            Some(size @ 1..) => size_check(size),
            _ if file.ends_with(".html") => Check::none(),
            _ => Check::not_web_page(),
        };
        // A web server makes its tag of a date and a size, which two files can share.
        let name = match is_hex(etag, 40) {
            true => etag.into(),
            false => hex(&Sha256::digest(format!("{commit}/{file}"))[..20]),
        };
        Some(Self { name, check, is_hashed: false })
    }
}

/// The check for a blob whose name has 64 digits.
pub(crate) fn hash_check(name: &str) -> Option<Check> {
    let sha256 = Check::sha256(name).ok().filter(|_| is_hex(name, 64))?;
    let name = name.to_owned();
    Some(sha256.or(Check::custom(move |path| match name_in_git(path) {
        Ok(found) if found == name => Ok(()),
        Ok(_) => Err("nor is that its name in git".into()),
        Err(error) => Err(error.to_string()),
    })))
}

fn name_in_git(path: &Path) -> io::Result<String> {
    let file = File::open(path)?;
    let header = format!("blob {}\0", file.metadata()?.len());
    Ok(hex(&files::sha256(io::Read::chain(header.as_bytes(), file))?))
}

fn size_check(size: u64) -> Check {
    Check::custom(move |path| match path.metadata().map(|found| found.len()) {
        Ok(found) if found == size => Ok(()),
        Ok(found) => Err(format!("it has {found} bytes, not {size}")),
        Err(error) => Err(error.to_string()),
    })
}
