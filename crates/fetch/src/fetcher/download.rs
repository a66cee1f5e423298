//! Getting a file that the cache lacks: each source in turn, each with its retries.

use crate::check::WEB_PAGE;
use crate::error::{Failure, Fault};
use crate::partial::Partial;
use crate::progress::Reporter;
use crate::retry::Patience;
use crate::transport::{Reply, Transport};
use crate::{ErrorKind, Fetcher, Lock, Request, Source};

/// Puts a verified file at the request's destination.
///
/// `lock` is the destination's. The caller must be on a thread that runs no async runtime.
pub(crate) fn download(fetcher: &Fetcher, request: &Request, lock: &Lock) -> Result<(), Failure> {
    let transport = Transport::new(fetcher.network);
    let mut download = Download {
        fetcher,
        request,
        transport: &transport,
        partial: Partial::open(request, lock)?,
        reporter: Reporter::new(request.name(), fetcher.on_progress.as_deref()),
    };
    let outcome = download.try_each_source().and_then(|()| Ok(download.partial.publish()?));
    download.reporter.finish();
    outcome
}

struct Download<'a> {
    fetcher: &'a Fetcher,
    request: &'a Request,
    transport: &'a Transport,
    partial: Partial<'a>,
    reporter: Reporter<'a>,
}

impl Download<'_> {
    fn try_each_source(&mut self) -> Result<(), Failure> {
        let mut faults = Vec::new();
        for source in &self.request.sources {
            match self.try_source(source) {
                Ok(()) => return Ok(()),
                Err(fault) if fault.kind == ErrorKind::Io => return Err(Failure::Local(fault)),
                Err(fault) => {
                    if faults.len() + 1 < self.request.sources.len() {
                        log::info!("{source}: {fault}; trying the next source");
                    }
                    faults.push((source.to_string(), fault));
                }
            }
        }
        Err(Failure::Sources(faults))
    }

    /// Fills the partial file with content that passes the check.
    fn try_source(&mut self, source: &Source) -> Result<(), Fault> {
        let mut second_try = false;
        loop {
            let pieced = self.transfer_with_retries(source)?;
            let Some(objection) = self.partial.objection()? else { return Ok(()) };
            self.partial.clear()?;
            // The older piece may be the bad one, so the source gets one more chance from the start.
            if !pieced || second_try {
                return Err(Fault::permanent(ErrorKind::CheckFailed, format!("wrong content: {objection}")));
            }
            log::warn!("{source}: the resumed download is damaged; starting over");
            second_try = true;
        }
    }

    /// Returns whether the file was pieced together from several replies.
    fn transfer_with_retries(&mut self, source: &Source) -> Result<bool, Fault> {
        let held = |partial: &Partial| partial.resume(source).map_or(0, |resume| resume.offset);
        let mut patience = Patience::new(self.fetcher.retries, self.fetcher.backoff, held(&self.partial));
        if self.request.sources.last() != Some(source) {
            patience = patience.with_alternative();
        }
        loop {
            let fault = match self.transfer(source) {
                Ok(pieced) => return Ok(pieced),
                Err(fault) => fault,
            };
            let pause = patience.after(&fault, held(&self.partial))?;
            log::info!("{source}: {fault}; trying again in {pause:?}");
            std::thread::sleep(pause);
        }
    }

    /// One attempt. Returns whether it went on from bytes that were already there.
    fn transfer(&mut self, source: &Source) -> Result<bool, Fault> {
        let Reply { start, version, is_html, body } =
            self.transport.open(source, self.partial.resume(source).as_ref())?;
        if is_html && self.request.check.refuses_web_pages() {
            return Err(Fault::permanent(ErrorKind::CheckFailed, format!("wrong content: {WEB_PAGE}")));
        }
        let size = version.size;
        let limit = self.request.max_bytes;
        if let Some(size) = size.filter(|&size| size > limit) {
            let message = format!("it has {size} bytes, more than the limit of {limit}");
            return Err(Fault::permanent(ErrorKind::TooLarge, message));
        }
        if start == 0 {
            self.partial.begin(source, version)?;
        }
        self.reporter.report(start, size);
        for chunk in body {
            let chunk = chunk.map_err(|fault| self.broken_off(size, fault))?;
            if self.partial.len() + chunk.len() as u64 > limit {
                self.partial.clear()?;
                let message = format!("it sent more than the limit of {limit} bytes");
                return Err(Fault::permanent(ErrorKind::TooLarge, message));
            }
            self.partial.append(chunk)?;
            self.reporter.report(self.partial.len(), size);
        }
        match size {
            Some(size) if self.partial.len() > size => {
                self.partial.clear()?;
                Err(Fault::transient(format!("it sent more than the {size} bytes it announced")))
            }
            Some(full) if self.partial.len() < full => {
                Err(self.broken_off(size, Fault::transient("the reply ended early")))
            }
            _ => Ok(start > 0),
        }
    }

    fn broken_off(&self, size: Option<u64>, fault: Fault) -> Fault {
        let of_size = size.map(|size| format!(" of {size}")).unwrap_or_default();
        Fault { message: format!("cut off at {}{of_size} bytes: {fault}", self.partial.len()), ..fault }
    }
}
