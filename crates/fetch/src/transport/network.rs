//! What HTTP and S3 share: the runtime, TLS, the client's settings, and the meaning of failures.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;
use std::{io, iter};

use reqwest::{Client, ClientBuilder, StatusCode};
use rustls::{ClientConfig, RootCertStore};
use tokio::runtime::{self, Runtime};

use crate::ErrorKind;
use crate::error::Fault;

#[derive(Clone, Copy, Debug)]
pub(crate) struct NetworkOptions {
    pub(crate) connect_timeout: Duration,
    pub(crate) stall_timeout: Duration,
    pub(crate) proxies: bool,
}

pub(super) struct Network {
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
    pub(super) clients: Clients,
}

/// Makes HTTP clients that all use the same timeouts, proxies and certificate authorities.
#[derive(Clone, Debug)]
pub(super) struct Clients {
    options: NetworkOptions,
    tls: ClientConfig,
}

impl Network {
    pub(super) fn start(options: NetworkOptions) -> Result<Self, Fault> {
        let fault = |error: &dyn Error| {
            Fault::permanent(ErrorKind::Io, format!("cannot set up the network: {error}"))
        };
        let tls = tls().map_err(|error| fault(&error))?;
        let runtime =
            runtime::Builder::new_current_thread().enable_all().build().map_err(|error| fault(&error))?;
        Ok(Self { runtime: Some(runtime), clients: Clients { options, tls } })
    }

    pub(super) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.as_ref().expect("taken only on drop").block_on(future)
    }

    /// Explains a failed exchange by its root cause. The layers above it add only noise, and the full URL.
    pub(super) fn fault(&self, error: &(dyn Error + 'static)) -> Fault {
        let causes = || iter::successors(Some(error), |&error| cause_of(error));
        let root = causes().last().unwrap_or(error);
        if root.is::<rustls::Error>() {
            let unknown_issuer = matches!(
                root.downcast_ref(),
                Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer))
            );
            let hint = if unknown_issuer { " (install ca-certificates, or set SSL_CERT_FILE)" } else { "" };
            return Fault::permanent(ErrorKind::Unavailable, format!("TLS failed: {root}{hint}"));
        }
        let NetworkOptions { connect_timeout, stall_timeout, .. } = self.clients.options;
        match causes().find_map(|cause| cause.downcast_ref::<reqwest::Error>()) {
            Some(error) if error.is_timeout() && error.is_connect() => {
                Fault::transient(format!("timed out: no connection within {connect_timeout:?}"))
            }
            Some(error) if error.is_timeout() => {
                Fault::transient(format!("timed out: no data for {stall_timeout:?}"))
            }
            Some(error) if error.is_connect() => Fault::transient(format!("cannot connect: {root}")),
            Some(error) if error.is_builder() || error.is_redirect() => {
                Fault::permanent(ErrorKind::Unavailable, without_url(root))
            }
            _ => Fault::transient(without_url(root)),
        }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // A plain drop would wait for a name look-up that has long timed out.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Clients {
    pub(super) fn builder(&self) -> ClientBuilder {
        let builder = Client::builder()
            .user_agent(concat!("fatwood/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(self.tls.clone())
            .connect_timeout(self.options.connect_timeout)
            .read_timeout(self.options.stall_timeout)
            // It would pass a token in the query on to the target of a redirect.
            .referer(false)
            // Another crate may turn these features on, but hashes and ranges refer to the bytes as sent.
            .no_gzip()
            .no_deflate()
            .no_brotli()
            .no_zstd();
        if self.options.proxies { builder } else { builder.no_proxy() }
    }
}

/// The fault for a status that brings no content.
pub(super) fn status_fault(status: StatusCode) -> Fault {
    let message =
        format!("HTTP {} {}", status.as_u16(), status.canonical_reason().unwrap_or("(unknown status)"));
    let fault = match status.as_u16() {
        300 => Fault::permanent(ErrorKind::InvalidInput, message),
        404 | 410 => Fault::permanent(ErrorKind::NotFound, message),
        401 | 403 | 407 => Fault::permanent(ErrorKind::Denied, message),
        408 | 429 | 500.. => Fault::transient(message),
        _ => Fault::permanent(ErrorKind::Unavailable, message),
    };
    Fault { status: Some(status.as_u16()), ..fault }
}

/// Names its own provider, so that it neither needs nor sets the process-wide one. Finding no certificate
/// authority is no error yet, since plain HTTP needs none.
fn tls() -> Result<ClientConfig, rustls::Error> {
    let found = rustls_native_certs::load_native_certs();
    for error in &found.errors {
        log::warn!("cannot load a certificate authority: {error}");
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange; we accept that for its far smaller build"
    )]
    let provider = rustls::crypto::ring::default_provider();
    Ok(ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

/// Like `source()`, which on an `io::Error` skips the error that it wraps.
fn cause_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    }
}

fn without_url(error: &(dyn Error + 'static)) -> String {
    match error.downcast_ref::<reqwest::Error>().and_then(reqwest::Error::url) {
        Some(url) => error.to_string().replace(url.as_str(), "..."),
        None => error.to_string(),
    }
}
