//! Lets the AWS SDK send through our HTTP client.
//!
//! S3 and the credential services then get the same proxies, certificate authorities, timeouts and error
//! messages as `https://` sources, and the build holds no second HTTP client.

use std::error::Error;

use aws_sdk_s3::primitives::SdkBody;
use aws_smithy_runtime_api::client::http::{
    HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpConnector,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use reqwest::redirect::Policy;

use super::network::Clients;

impl HttpClient for Clients {
    fn http_connector(&self, settings: &HttpConnectorSettings, _: &RuntimeComponents) -> SharedHttpConnector {
        SharedHttpConnector::new(Connector { clients: self.clone(), settings: settings.clone() })
    }
}

#[derive(Debug)]
struct Connector {
    clients: Clients,
    settings: HttpConnectorSettings,
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        // A signature holds for one host, so a redirect is for the caller to follow.
        let mut builder = self.clients.builder().redirect(Policy::none());
        // Credential providers set short limits of their own, for services that are usually absent.
        if let Some(timeout) = self.settings.connect_timeout() {
            builder = builder.connect_timeout(timeout);
        }
        if let Some(timeout) = self.settings.read_timeout() {
            builder = builder.read_timeout(timeout);
        }
        HttpConnectorFuture::new(async { send(builder, request).await.map_err(ConnectorError::io) })
    }
}

async fn send(
    builder: reqwest::ClientBuilder,
    request: HttpRequest,
) -> Result<HttpResponse, Box<dyn Error + Send + Sync>> {
    let request = request.try_into_http1x()?.map(reqwest::Body::wrap);
    let response = builder.build()?.execute(request.try_into()?).await?;
    Ok(http::Response::from(response).map(SdkBody::from_body_1_x).try_into()?)
}
