//! Asks every gateway that may have requests for one of its reports.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use http::{Request, header};
use salver_api::gateway::ADMIN_PORT;
use salver_http::{Body, Upstream};
use salver_plan::gateway::gateways;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use tracing::debug;

use crate::context::Operator;

const TIMEOUT: Duration = Duration::from_secs(3);
const LARGEST_REPORT: usize = 64 << 20;

type Failure = Box<dyn Error + Send + Sync>;

/// A gateway that has not responded gives `None`.
pub(crate) async fn ask_gateways<T: DeserializeOwned>(
    operator: &Operator,
    path: &str,
    token: &str,
) -> Vec<Option<T>> {
    let mut all = operator.cache.look(gateways);
    all.retain(|gateway| gateway.is_ready || gateway.is_draining);
    let ask = async |gateway: IpAddr| {
        let asking = async {
            let body = timeout(TIMEOUT, fetch(gateway, path, token)).await??;
            Ok::<T, Failure>(serde_json::from_slice(&body)?)
        };
        let outcome = asking.await;
        (outcome.inspect_err(|error| debug!(%gateway, path, %error, "cannot get a report"))).ok()
    };
    join_all(all.iter().map(|it| ask(it.address))).await
}

async fn fetch(gateway: IpAddr, path: &str, token: &str) -> Result<Bytes, Failure> {
    let request = Request::get(path).header(header::AUTHORIZATION, format!("Bearer {token}"));
    let upstream = Upstream::at((gateway, ADMIN_PORT).into());
    let response = upstream.send(request.body(Body::empty())?).await?;
    Ok(response.into_body().read(LARGEST_REPORT).await?)
}
