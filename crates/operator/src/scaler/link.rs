//! The operator's link to one gateway. The operator dials, so nobody else can feed it reports.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, header};
use http_body_util::BodyExt;
use salver_api::gateway::ADMIN_PORT;
use salver_gateway::report::{LOAD_PATH, PAUSE_PATH, Report};
use salver_http::{Body, Upstream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::{debug, warn};

use super::SILENCE;

const REDIAL: Duration = Duration::from_millis(200);
/// Failures in a row after which it is no longer a pod that is starting.
const WORRYING: u32 = 25;
const LONGEST_REPORT: usize = 16 << 20;

pub(super) struct Link {
    upstream: Arc<Upstream>,
    pub heard: Option<Instant>,
    /// Whether it may have requests.
    pub counts: bool,
    _listener: AbortOnDropHandle<()>,
}

impl Link {
    pub fn open(address: IpAddr, reports: mpsc::Sender<(IpAddr, Report)>) -> Link {
        let upstream = Arc::new(
            Upstream::at((address, ADMIN_PORT).into()).with_connect_timeout(Duration::from_secs(2)),
        );
        let dialled = Arc::clone(&upstream);
        let listener = tokio::spawn(async move {
            let mut failures = 0;
            loop {
                let Err(error) = listen(&dialled, address, &reports, &mut failures).await;
                failures += 1;
                if failures == WORRYING {
                    warn!(%address, %error, "cannot hear a gateway, so nothing is scaled down and its requests wake nothing");
                }
                debug!(%address, %error, "lost a gateway");
                sleep(REDIAL).await;
            }
        });
        Link {
            upstream,
            heard: None,
            counts: false,
            _listener: AbortOnDropHandle::new(listener),
        }
    }

    /// Returns whether the gateway agrees to send the component's pods nothing more.
    pub fn pause(&self, component: &str, token: &str) -> impl Future<Output = bool> + use<> {
        let upstream = Arc::clone(&self.upstream);
        let request = Request::post(format!("{PAUSE_PATH}{component}"))
            .header(header::AUTHORIZATION, format!("Bearer {token}"))
            .body(Body::empty());
        async move {
            let Ok(request) = request else { return false };
            let sent = timeout(Duration::from_secs(1), upstream.send(request)).await;
            matches!(sent, Ok(Ok(response)) if response.status().is_success())
        }
    }
}

async fn listen(
    upstream: &Upstream,
    address: IpAddr,
    reports: &mpsc::Sender<(IpAddr, Report)>,
    failures: &mut u32,
) -> Result<std::convert::Infallible, Box<dyn std::error::Error + Send + Sync>> {
    let mut lines = timeout(
        SILENCE,
        upstream.send(Request::get(LOAD_PATH).body(Body::empty())?),
    )
    .await??
    .into_body();
    let mut unfinished = Vec::new();
    while unfinished.len() < LONGEST_REPORT {
        let frame = timeout(SILENCE, lines.frame())
            .await?
            .ok_or("it has stopped")??;
        unfinished.extend_from_slice(&frame.into_data().unwrap_or_default());
        while let Some(end) = unfinished.iter().position(|byte| *byte == b'\n') {
            reports
                .send((address, serde_json::from_slice(&unfinished[..end])?))
                .await?;
            unfinished.drain(..=end);
            *failures = 0;
        }
    }
    Err("its report has no end".into())
}
