//! `s3://` against a real S3 server, and against scripted ones for what that cannot be made to do.

use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::{fs, thread};

use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use s3s::auth::SimpleAuth;
use s3s::service::S3ServiceBuilder;
use tempfile::TempDir;

use crate::support::child::{assert_fails, fetch};
use crate::support::server::{Answer, Server};
use crate::support::{Cache, DATA, OTHER, SIZE, sha256};

const OBJECT: &str = "s3://bucket/a folder/50%+1.bin";
const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "right")];

/// An S3 server that holds [`DATA`] at [`OBJECT`].
struct Store {
    address: SocketAddr,
    root: TempDir,
}

impl Store {
    fn public() -> Self {
        Self::start(None)
    }

    fn private() -> Self {
        Self::start(Some(SimpleAuth::from_single("test", "right")))
    }

    fn start(auth: Option<SimpleAuth>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let store = Self { address: listener.local_addr().unwrap(), root: tempfile::tempdir().unwrap() };
        store.put(&DATA);
        let mut service = S3ServiceBuilder::new(s3s_fs::FileSystem::new(store.root.path()).unwrap());
        if let Some(auth) = auth {
            service.set_auth(auth);
        }
        let service = service.build();
        let serve = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()));
            }
        };
        thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serve)
        });
        store
    }

    fn put(&self, content: &[u8]) {
        let path = self.root.path().join(OBJECT.trim_start_matches("s3://"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
}

/// With a host name, under which a client would look for the bucket as a subdomain unless told not to.
fn endpoint(address: SocketAddr) -> String {
    format!("http://localhost:{}", address.port())
}

fn fetch_at(
    address: SocketAddr,
    cache: &Cache,
    source: &str,
    variables: &[(&str, &str)],
) -> Result<(), String> {
    fetch(cache, source, &[&[("AWS_ENDPOINT_URL", endpoint(address).as_str())], variables].concat())
}

/// A relay to `server` that hangs up after `limit` bytes of each connection's replies.
fn relay(server: SocketAddr, limit: usize) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(server).unwrap();
            thread::spawn(move || {
                thread::scope(|scope| {
                    scope.spawn(|| (io::copy(&mut &client, &mut &server), server.shutdown(Shutdown::Write)));
                    _ = io::copy(&mut (&server).take(limit as u64), &mut &client);
                    _ = client.shutdown(Shutdown::Write);
                });
            });
        }
    });
    address
}

#[test]
fn a_public_bucket_needs_no_credentials_and_minds_no_wrong_ones() {
    let store = Store::public();
    for variables in [&[][..], &[KEYS[0], ("AWS_SECRET_ACCESS_KEY", "expired")]] {
        let cache = Cache::new();
        fetch_at(store.address, &cache, OBJECT, variables).unwrap();
        cache.assert_holds_only(&DATA);
    }
}

#[test]
fn a_private_bucket_takes_keys_from_the_environment() {
    let store = Store::private();
    let cache = Cache::new();
    fetch(&cache, OBJECT, &[KEYS[0], KEYS[1], ("AWS_ENDPOINT_URL_S3", &endpoint(store.address))]).unwrap();
    cache.assert_holds_only(&DATA);
}

#[test]
fn a_private_bucket_takes_keys_from_a_profile() {
    let store = Store::private();
    let config = tempfile::NamedTempFile::new().unwrap();
    let profiles = r#"
[profile stored]
region = eu-north-1
aws_access_key_id = test
aws_secret_access_key = right

[profile computed]
credential_process = echo '{"Version": 1, "AccessKeyId": "test", "SecretAccessKey": "right"}'
"#;
    fs::write(&config, profiles).unwrap();
    for profile in ["stored"].into_iter().chain(cfg!(unix).then_some("computed")) {
        let cache = Cache::new();
        let variables = [("AWS_CONFIG_FILE", config.path().to_str().unwrap()), ("AWS_PROFILE", profile)];
        fetch_at(store.address, &cache, OBJECT, &variables).unwrap();
        cache.assert_holds_only(&DATA);
    }
}

#[test]
fn refusals_give_their_cause() {
    let public = Store::public();
    let private = Store::private();
    let cache = Cache::new();
    let wrong = [KEYS[0], ("AWS_SECRET_ACCESS_KEY", "wrong")];
    for (store, source, variables, says) in [
        (&public, "s3://bucket/absent", &[][..], ["NotFound", "NoSuchKey"]),
        (&private, "s3://bucket/absent", &KEYS, ["NotFound", "NoSuchKey"]),
        (&private, OBJECT, &wrong, ["Denied", "SignatureDoesNotMatch"]),
        (&private, OBJECT, &[], ["Denied", "no AWS credentials"]),
        (&public, "s3://bucket/", &[], ["InvalidInput", "not a file"]),
    ] {
        assert_fails(fetch_at(store.address, &cache, source, variables), &[says[0], says[1], source]);
        assert!(cache.names().is_empty());
    }
}

#[test]
fn a_broken_download_resumes() {
    for store in [Store::public(), Store::private()] {
        // No one connection can carry the whole object, so only resuming gets it.
        let address = relay(store.address, SIZE * 2 / 3);
        let cache = Cache::new();
        assert_fails(fetch_at(address, &cache, OBJECT, &KEYS), &["Unavailable", "cut off at"]);
        fetch_at(address, &cache, OBJECT, &KEYS).unwrap();
        cache.assert_holds_only(&DATA);
    }
}

#[test]
fn a_replaced_object_starts_over() {
    for old in [&OTHER[..], &OTHER.repeat(3)] {
        let store = Store::public();
        let cache = Cache::new();
        store.put(old);
        assert_fails(fetch_at(relay(store.address, old.len() / 2), &cache, OBJECT, &[]), &["cut off at"]);
        store.put(&DATA);
        fetch_at(store.address, &cache, OBJECT, &[]).unwrap();
        cache.assert_holds_only(&DATA);
    }
}

#[test]
fn a_bucket_in_another_region_is_signed_for_that_region() {
    let server = Server::new(|asked| match asked.header("authorization") {
        Some(signature) if signature.contains("/eu-west-3/s3/") => Answer::new(200, &DATA),
        _ if asked.number == 0 => Answer::new(301, b"").header("x-amz-bucket-region", "eu-west-3"),
        _ => Answer::new(403, b"").header("x-amz-bucket-region", "eu-west-3"),
    });
    fetch_at(server.address, &Cache::new(), OBJECT, &[KEYS[0], KEYS[1], ("AWS_REGION", "us-west-2")])
        .unwrap();
    assert_eq!(server.asked().len(), 3);
}

#[test]
fn a_proxy_is_used_unless_the_host_is_exempt() {
    let store = Store::public();
    let proxy = Server::good();
    fetch_at(store.address, &Cache::new(), OBJECT, &[("http_proxy", &proxy.origin())]).unwrap();
    assert!(proxy.asked()[0].target.starts_with(&endpoint(store.address)));

    let variables = [("http_proxy", &*proxy.origin()), ("no_proxy", "localhost")];
    fetch_at(store.address, &Cache::new(), OBJECT, &variables).unwrap();
    assert_eq!(proxy.asked().len(), 1);
}

#[test]
fn silence_times_out() {
    for server in [Server::new(|_| Answer::silence()), Server::new(|_| Answer::new(200, &DATA).stalled())] {
        let outcome = fetch_at(server.address, &Cache::new(), OBJECT, &[("FETCH_STALL_MS", "200")]);
        assert_fails(outcome, &["Unavailable", "timed out: no data for 200ms"]);
    }
}

#[test]
fn the_profile_chooses_where_the_bucket_is_named() {
    for (style, address) in [
        ("virtual", "http://bucket.localhost:9/a.bin"),
        ("path", "http://localhost:9/bucket/a.bin"),
        ("auto", "http://localhost:9/bucket/a.bin"),
    ] {
        let proxy = Server::good();
        let config = tempfile::NamedTempFile::new().unwrap();
        let nested = format!("s3 =\n  max_concurrent_requests = 4\n  addressing_style = {style}\n");
        fs::write(&config, format!("[default]\nendpoint_url = http://localhost:9\n{nested}")).unwrap();
        let variables =
            [("AWS_CONFIG_FILE", config.path().to_str().unwrap()), ("http_proxy", &proxy.origin())];
        fetch(&Cache::new(), "s3://bucket/a.bin", &variables).unwrap();
        assert!(proxy.asked()[0].target.starts_with(address), "{style}: {:?}", proxy.asked());
    }
}

#[test]
fn a_private_bucket_takes_the_session_of_aws_login() {
    const SESSION: &str = "arn:aws:iam::000000000000:user/me";
    let store = Store::private();
    let cache = Cache::new();
    let aws = tempfile::tempdir().unwrap();
    let config = aws.path().join("config");
    fs::write(&config, format!("[default]\nlogin_session = {SESSION}\n")).unwrap();
    let variables = [
        ("AWS_CONFIG_FILE", config.to_str().unwrap()),
        ("AWS_LOGIN_CACHE_DIRECTORY", aws.path().to_str().unwrap()),
    ];
    assert_fails(fetch_at(store.address, &cache, OBJECT, &variables), &["credentials cannot be loaded"]);

    let token = r#"{
        "accessToken": {
            "accessKeyId": "test", "secretAccessKey": "right", "sessionToken": "session",
            "accountId": "000000000000", "expiresAt": "2999-01-01T00:00:00Z"
        },
        "tokenType": "aws_sigv4", "refreshToken": "unused", "idToken": "unused", "clientId": "unused", "dpopKey": "unused"
    }"#;
    fs::write(aws.path().join(format!("{}.json", sha256(SESSION))), token).unwrap();
    fetch_at(store.address, &cache, OBJECT, &variables).unwrap();
    cache.assert_holds_only(&DATA);
}
