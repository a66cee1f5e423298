//! SHA-256 of a stream, computed on a second thread while the first consumes it.

use std::io::{self, Read};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use ring::digest::{Context, Digest, SHA256};

use crate::{Error, Result};

/// Reads that may wait to be hashed.
const BACKLOG: usize = 8;

/// Runs `consume` on `reader`, and also gives the hash, in hex, of all that it read.
pub(super) fn while_reading<T>(
    reader: impl Read,
    consume: impl FnOnce(&mut dyn Read) -> Result<T>,
) -> Result<(T, String)> {
    let (copies, backlog) = sync_channel::<Vec<u8>>(BACKLOG);
    let hasher = thread::Builder::new()
        .name("fatwood-sha256".into())
        .spawn(move || {
            let mut context = Context::new(&SHA256);
            backlog.into_iter().for_each(|bytes| context.update(&bytes));
            context.finish()
        })
        .map_err(Error::io)?;
    // Dropping the tee closes the channel, which ends the thread.
    let value = consume(&mut Tee { reader, copies });
    let digest = hasher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    Ok((value?, hex(&digest)))
}

pub(crate) fn hex(digest: &Digest) -> String {
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

struct Tee<R> {
    reader: R,
    copies: SyncSender<Vec<u8>>,
}

impl<R: Read> Read for Tee<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.reader.read(buffer)?;
        self.copies.send(buffer[..len].to_vec()).map_err(io::Error::other)?;
        Ok(len)
    }
}
