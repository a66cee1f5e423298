//! What `/metrics` reports.

use std::time::Duration;

use axum::http::StatusCode;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The label `route` and its value.
type Route = [(&'static str, &'static str); 1];

#[derive(Debug)]
pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<[(&'static str, String); 2], Counter>,
    request_seconds: Family<Route, Histogram, fn() -> Histogram>,
    queued: Gauge,
    pub decode_seconds: Histogram,
    pub batch_seconds: Histogram,
    pub batch_size: Histogram,
}

/// From a millisecond to half a minute.
fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.001, 2.0, 16))
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("fatwood"),
            requests: Family::default(),
            request_seconds: Family::new_with_constructor(seconds),
            queued: Gauge::default(),
            decode_seconds: seconds(),
            batch_seconds: seconds(),
            batch_size: Histogram::new(exponential_buckets(1.0, 2.0, 9)),
        };
        let registry = &mut metrics.registry;
        registry.register("requests", "Requests that were answered", metrics.requests.clone());
        registry.register(
            "request_seconds",
            "From headers to a good answer",
            metrics.request_seconds.clone(),
        );
        registry.register("queued_requests", "Requests that wait or run", metrics.queued.clone());
        registry.register("decode_seconds", "Decoding one request", metrics.decode_seconds.clone());
        registry.register("batch_seconds", "Answering one batch", metrics.batch_seconds.clone());
        registry.register("batch_size", "Requests in one batch", metrics.batch_size.clone());
        metrics
    }

    /// No text of the client's becomes a label, so their number is bounded.
    pub(crate) fn count(&self, route: &'static str, status: StatusCode, time: Duration) {
        self.requests.get_or_create(&[("route", route.into()), ("status", status.as_str().into())]).inc();
        // Refusals are quick, and would make an overloaded server look fast.
        if status.is_success() {
            self.request_seconds.get_or_create(&[("route", route)]).observe(time.as_secs_f64());
        }
    }

    pub(crate) fn text(&self, queued: usize) -> String {
        self.queued.set(queued as i64);
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }
}
