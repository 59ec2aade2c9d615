//! What the sidecar is asked to do.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use salver_api::sidecar::LogFormat;

pub struct Options {
    /// Every interface, if there is none.
    pub address: Option<IpAddr>,
    /// Opened once the puller, if there is one, has tried each model.
    pub port: u16,
    pub metrics_port: u16,
    /// Where the server listens, on loopback.
    pub component_port: u16,
    /// One Kubernetes probe of the server, or a list of them, in JSON.
    pub readiness_probe: Option<String>,
    /// How long the port stays open after the signal to stop.
    pub drain_period: Duration,
    pub puller: Option<PullerOptions>,
    pub logger: Option<LoggerOptions>,
    pub batcher: Option<BatcherOptions>,
}

pub struct PullerOptions {
    /// Holds `models.json`.
    pub config_dir: PathBuf,
    /// The server's model repository.
    pub model_dir: PathBuf,
}

pub struct BatcherOptions {
    /// A batch goes once it has this many instances, or once its first caller has waited this long.
    pub size: usize,
    pub latency: Duration,
    pub queue_bytes: usize,
}

/// It can hold a password, so it cannot be printed.
pub struct LoggerOptions {
    pub url: String,
    pub logs_requests: bool,
    pub logs_responses: bool,
    /// Deliveries under way at once.
    pub workers: Option<usize>,
    pub queue_bytes: usize,

    pub source: String,
    pub service: String,
    pub namespace: String,
    pub component: String,
    pub endpoint: String,
    pub pod_uid: Option<String>,
    pub headers: Vec<String>,
    pub annotations: BTreeMap<String, String>,

    /// The sink's certificate authority: a path from `/etc/tls/logger`.
    pub ca_file: String,
    pub skip_verify: bool,

    pub store_path: String,
    pub format: LogFormat,
    /// The URL of a service that makes the files, in place of `format`.
    pub marshaller: Option<String>,
    pub batch_size: usize,
    /// How long the first record of a file may wait for the others.
    pub batch_interval: Option<Duration>,
}
