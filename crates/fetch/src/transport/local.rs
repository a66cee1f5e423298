//! Files on this machine.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::{Reply, Version};
use crate::ErrorKind;
use crate::error::Fault;

const CHUNK: usize = 256 << 10;

pub(super) fn open(path: &Path) -> Result<Reply<'static>, Fault> {
    // Looked at before it is opened, because opening a named pipe would block.
    let metadata = path.metadata().map_err(fault)?;
    if !metadata.is_file() {
        return Err(Fault::permanent(ErrorKind::NotFound, "it is not a regular file"));
    }
    let file = File::open(path).map_err(fault)?;
    let body = std::iter::from_fn(move || {
        let mut chunk = Vec::with_capacity(CHUNK);
        let count = (&file).take(CHUNK as u64).read_to_end(&mut chunk);
        count.map(|count| (count > 0).then(|| chunk.into())).map_err(fault).transpose()
    });
    Ok(Reply {
        start: 0,
        version: Version { size: Some(metadata.len()), validator: None },
        is_html: false,
        body: Box::new(body),
    })
}

fn fault(error: io::Error) -> Fault {
    let kind = match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ErrorKind::NotFound,
        io::ErrorKind::PermissionDenied => ErrorKind::Denied,
        _ => ErrorKind::Unavailable,
    };
    Fault::permanent(kind, error.to_string())
}
