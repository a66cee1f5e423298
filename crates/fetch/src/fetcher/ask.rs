//! Asking a source about a file, without fetching it.

use crate::error::Fault;
use crate::head::Head;
use crate::retry::Patience;
use crate::transport::Transport;
use crate::{Fetcher, Source};

/// The caller must be on a thread that runs no async runtime.
pub(crate) fn ask(fetcher: &Fetcher, source: &Source) -> Result<Head, Fault> {
    let transport = Transport::new(fetcher.network);
    let mut patience = Patience::new(fetcher.retries, fetcher.backoff, 0);
    loop {
        let fault = match transport.head(source) {
            Ok(head) => return Ok(head),
            Err(fault) => fault,
        };
        let pause = patience.after(&fault, 0)?;
        log::info!("{source}: {fault}; trying again in {pause:?}");
        std::thread::sleep(pause);
    }
}
