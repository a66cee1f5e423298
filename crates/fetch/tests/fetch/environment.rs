//! Proxies and certificate authorities, which come from the process's environment.

use std::fs;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

use crate::support::child::{assert_fails, fetch};
use crate::support::server::{Answer, Server};
use crate::support::{Cache, DATA};

#[test]
fn a_proxy_is_used_unless_the_host_is_exempt() {
    let server = Server::good();
    let proxy = Server::good();
    fetch(&Cache::new(), &server.url(), &[("http_proxy", &proxy.origin())]).unwrap();
    assert_eq!(proxy.asked()[0].target, server.url());
    assert!(server.asked().is_empty());

    fetch(&Cache::new(), &server.url(), &[("HTTP_PROXY", &proxy.origin()), ("NO_PROXY", "127.0.0.1")])
        .unwrap();
    assert_eq!((proxy.asked().len(), server.asked().len()), (1, 1));
}

#[test]
fn https_asks_the_proxy_for_a_tunnel() {
    let server = Server::good();
    let proxy = Server::new(|_| Answer::new(403, b""));
    let with_password = format!("http://me:secret@{}", proxy.address);
    let outcome =
        fetch(&Cache::new(), &format!("https://{}/a", server.address), &[("HTTPS_PROXY", &with_password)]);
    let message = outcome.unwrap_err();
    assert!(message.contains("cannot connect: tunnel") && !message.contains("secret"), "{message}");
    assert_eq!(proxy.asked()[0].target, server.address.to_string());
}

#[test]
fn https_needs_a_trusted_certificate_and_plain_http_needs_none() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    #[allow(deprecated, reason = "the provider that the crate itself uses")]
    let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key.into())
        .unwrap();
    let url = format!("https://{}/a", Server::good_with_tls(config).address);
    let cache = Cache::new();
    let authorities = tempfile::NamedTempFile::new().unwrap();
    let variables = [("SSL_CERT_FILE", authorities.path().to_str().unwrap())];

    fetch(&Cache::new(), &Server::good().url(), &variables).unwrap();
    assert_fails(fetch(&cache, &url, &variables), &["TLS failed", "SSL_CERT_FILE"]);

    fs::write(&authorities, identity.cert.pem()).unwrap();
    fetch(&cache, &url, &variables).unwrap();
    cache.assert_holds_only(&DATA);
}
