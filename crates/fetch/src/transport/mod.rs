//! Reading from any kind of source through one blocking interface.

mod http;
mod local;
mod network;
mod resume;
#[cfg(feature = "s3")]
mod s3;
#[cfg(feature = "s3")]
mod sdk_client;
mod wait;

use std::cell::OnceCell;

use bytes::Bytes;

use self::network::Network;
pub(crate) use self::network::NetworkOptions;
pub(crate) use self::resume::{Resume, Version};
use crate::error::Fault;
use crate::source::Place;
use crate::{Head, Source};

/// A source's answer, with its content still to be read.
pub(crate) struct Reply<'a> {
    /// Where in the file `body` starts.
    pub(crate) start: u64,
    pub(crate) version: Version,
    /// Whether the server calls the content a web page.
    pub(crate) is_html: bool,
    pub(crate) body: Box<dyn Iterator<Item = Result<Bytes, Fault>> + 'a>,
}

/// Opens sources. The network is set up when the first one needs it.
pub(crate) struct Transport {
    options: NetworkOptions,
    network: OnceCell<Network>,
}

impl Transport {
    pub(crate) fn new(options: NetworkOptions) -> Self {
        Self { options, network: OnceCell::new() }
    }

    /// A reply that either goes on exactly from `resume`, or starts at 0.
    pub(crate) fn open(&self, source: &Source, resume: Option<&Resume>) -> Result<Reply<'_>, Fault> {
        if let Some(resume) = resume {
            let usable =
                |reply: &Reply| reply.start == 0 || resume.is_continued_by(reply.start, &reply.version);
            if let Some(reply) = self.ask(source, Some(resume))?.filter(usable) {
                return Ok(reply);
            }
            log::info!("{source} cannot go on from byte {}; starting over", resume.offset);
        }
        self.ask(source, None)?.filter(|reply| reply.start == 0).ok_or_else(|| {
            Fault::transient("the server answered with a range, although it was asked for the whole file")
        })
    }

    /// `None` if the source turns the range down, or answers with one that makes no sense.
    fn ask(&self, source: &Source, resume: Option<&Resume>) -> Result<Option<Reply<'_>>, Fault> {
        match &source.place {
            Place::Local(path) => local::open(path).map(Some),
            Place::Http(_) => http::open(self.network()?, source, resume),
            #[cfg(feature = "s3")]
            Place::S3 { bucket, key } => s3::open(self.network()?, bucket, key, resume),
            #[cfg(not(feature = "s3"))]
            Place::S3 { .. } => Err(Fault::permanent(
                crate::ErrorKind::Unsupported,
                "this build cannot read s3:// sources; turn on the Cargo feature `s3`",
            )),
        }
    }

    pub(crate) fn head(&self, source: &Source) -> Result<Head, Fault> {
        http::head(self.network()?, source)
    }

    fn network(&self) -> Result<&Network, Fault> {
        match self.network.get() {
            Some(network) => Ok(network),
            None => Network::start(self.options).map(|network| self.network.get_or_init(|| network)),
        }
    }
}
