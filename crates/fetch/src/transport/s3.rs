//! `s3://`.
//!
//! A request goes out unsigned first. A public bucket thus works with absent or expired credentials, and
//! without the seconds that the credential chain spends on a machine that has none.

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, ConfigLoader, Region, SdkConfig};
use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_s3::config::{
    Credentials, ProvideCredentials, ResponseChecksumValidation, StalledStreamProtectionConfig,
};
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::operation::get_object::{GetObjectError, GetObjectOutput};
use aws_types::service_config::ServiceConfigKey;
use reqwest::StatusCode;

use super::network::{Network, status_fault};
use super::resume::parse_content_range;
use super::{Reply, Resume, Version};
use crate::ErrorKind;
use crate::error::Fault;

type Refusal = SdkError<GetObjectError>;

pub(super) fn open<'a>(
    network: &'a Network,
    bucket: &str,
    key: &str,
    resume: Option<&Resume>,
) -> Result<Option<Reply<'a>>, Fault> {
    if key.is_empty() {
        return Err(Fault::permanent(ErrorKind::InvalidInput, "it names a bucket, not a file in one"));
    }
    let call = Call { network, bucket, key, resume, bucket_region: None, credentials: None };
    let Some(mut object) = network.block_on(call.negotiate())? else { return Ok(None) };

    let (start, size) = match object.content_range().map(parse_content_range) {
        None => (0, object.content_length().and_then(|size| size.try_into().ok())),
        Some(Some((start, size))) => (start, Some(size)),
        Some(None) => return Ok(None),
    };
    // S3 has no `If-Range`; a changed object shows in this tag.
    let version = Version { size, validator: object.e_tag.take() };
    let body = std::iter::from_fn(move || {
        network.block_on(object.body.try_next()).map_err(|error| network.fault(&error)).transpose()
    });
    Ok(Some(Reply { start, version, is_html: false, body: Box::new(body) }))
}

/// A `GetObject`, with what the server's refusals have taught so far.
struct Call<'a> {
    network: &'a Network,
    bucket: &'a str,
    key: &'a str,
    resume: Option<&'a Resume>,
    bucket_region: Option<Region>,
    credentials: Option<Credentials>,
}

impl Call<'_> {
    /// Sends the request, and again at most once for the bucket's region and once with a signature.
    async fn negotiate(mut self) -> Result<Option<GetObjectOutput>, Fault> {
        let config = self.loader().no_credentials().load().await;
        loop {
            let refusal = match self.send(&config).await {
                Ok(object) => return Ok(Some(object)),
                Err(refusal) => refusal,
            };
            let response = refusal.raw_response();
            let status = response.map(|response| response.status().as_u16());
            let region = response.and_then(|response| response.headers().get("x-amz-bucket-region"));
            let elsewhere = region.filter(|&named| config.region().is_none_or(|ours| ours.as_ref() != named));
            // Some servers hide a private bucket from strangers, or call an unsigned request malformed.
            let wants_signature = matches!(status, Some(400..=404)) && refusal.code() != Some("NoSuchKey");

            if status == Some(416) && self.resume.is_some() {
                return Ok(None);
            } else if let (Some(region), None) = (elsewhere, &self.bucket_region) {
                self.bucket_region = Some(Region::new(region.to_owned()));
            } else if wants_signature && self.credentials.is_none() {
                let fault = self.fault(&refusal);
                let explain = |why| Fault { message: format!("{fault}, and {why}"), ..fault };
                self.credentials = Some(self.find_credentials().await.map_err(explain)?);
            } else {
                return Err(self.fault(&refusal));
            }
        }
    }

    async fn send(&self, shared: &SdkConfig) -> Result<GetObjectOutput, Box<Refusal>> {
        // Retries, timeouts and checking the content are done once, for every kind of source.
        let mut config = aws_sdk_s3::config::Builder::from(shared)
            .retry_config(RetryConfig::disabled())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired)
            .force_path_style(wants_path_style(shared));
        config.set_region(self.bucket_region.as_ref().or(shared.region()).cloned());
        config = match &self.credentials {
            Some(credentials) => config.credentials_provider(credentials.clone()),
            None => config.allow_no_auth(),
        };
        let request = aws_sdk_s3::Client::from_conf(config.build()).get_object();
        let request = request.bucket(self.bucket).key(self.key).set_range(self.resume.map(Resume::range));
        request.send().await.map_err(Box::new)
    }

    fn loader(&self) -> ConfigLoader {
        // Unlike the default chain this does not ask the instance metadata service, which is slow to time
        // out. Any region will do for a start, since S3 names the right one.
        let files = aws_config::provider_config::ProviderConfig::without_region()
            .with_http_client(self.network.clients.clone());
        let region = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
            .or_else(ProfileFileRegionProvider::builder().configure(&files).build())
            .or_else("us-east-1");
        aws_config::defaults(BehaviorVersion::latest())
            .http_client(self.network.clients.clone())
            .timeout_config(TimeoutConfig::disabled())
            .region(region)
    }

    async fn find_credentials(&self) -> Result<Credentials, String> {
        const NONE: &str =
            "no AWS credentials were found (set AWS_PROFILE, or AWS_ACCESS_KEY_ID and its secret)";
        let provider = self.loader().load().await.credentials_provider().ok_or(NONE)?;
        provider.provide_credentials().await.map_err(|error| match error {
            CredentialsError::CredentialsNotLoaded(_) => {
                log::info!("{}", self.network.fault(&error));
                NONE.into()
            }
            _ => format!("the AWS credentials cannot be loaded: {}", self.network.fault(&error)),
        })
    }

    fn fault(&self, refusal: &Refusal) -> Fault {
        let status =
            refusal.raw_response().and_then(|reply| StatusCode::from_u16(reply.status().as_u16()).ok());
        let Some(status) = status.filter(|status| !status.is_success()) else {
            return self.network.fault(refusal);
        };
        let fault = status_fault(status);
        match refusal.code() {
            Some(code) => Fault { message: format!("{fault} ({code})"), ..fault },
            None => fault,
        }
    }
}

/// Unless the profile says otherwise, servers other than Amazon's get the bucket in the path, since they seldom have a
/// host name for each.
fn wants_path_style(config: &SdkConfig) -> bool {
    match addressing_style(config).as_deref() {
        Some("path") => true,
        Some("virtual") => false,
        _ => setting(config, "AWS_ENDPOINT_URL", "endpoint_url").is_some() || config.endpoint_url().is_some(),
    }
}

/// The AWS CLI and boto3 keep it in lines that are nested under the profile's `s3`. The SDK does not read it.
fn addressing_style(config: &SdkConfig) -> Option<String> {
    let nested = setting(config, "", "s3")?;
    let mut settings = nested.lines().filter_map(|line| line.split_once('='));
    settings.find(|(key, _)| key.trim() == "addressing_style").map(|(_, style)| style.trim().into())
}

fn setting(config: &SdkConfig, variable: &str, profile_key: &str) -> Option<String> {
    let key = ServiceConfigKey::builder().service_id("S3").env(variable).profile(profile_key).build().ok()?;
    config.service_config()?.load_config(key)
}
