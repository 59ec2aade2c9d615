//! What a pod gives through the API server: its logs, and a page on one of its ports.

use std::time::Duration;

use bytes::Bytes;
use futures::stream::{BoxStream, StreamExt};
use futures::{AsyncBufReadExt, AsyncReadExt, TryStreamExt, stream};
use http::Request;
use http_body_util::BodyExt;
use kube::core::subresource::LogParams;
use salver_plan::Key;
use tokio::time::timeout;

use crate::client::Client;
use crate::collection::Locate;
use crate::error::ApiError;

/// A longer line comes in pieces.
const LONGEST_LINE: u64 = 64 << 10;
const PAGE_DEADLINE: Duration = Duration::from_secs(5);

/// Which part of a container's log to read.
#[derive(Clone, Copy, Default)]
pub struct LogPart {
    /// That of its run before the present one.
    pub is_previous: bool,
    /// The stream goes on until the container ends.
    pub follows: bool,
    pub tail: Option<i64>,
}

impl Client {
    pub async fn log_lines(
        &self,
        pod: &Key,
        container: &str,
        part: LogPart,
    ) -> Result<BoxStream<'static, Result<String, ApiError>>, ApiError> {
        let params = LogParams {
            container: Some(container.to_owned()),
            previous: part.is_previous,
            follow: part.follows,
            tail_lines: part.tail,
            ..LogParams::default()
        };
        let request = {
            let path = pod.path();
            path.request.logs(&path.name, &params)?
        };
        let body = self.open(request).await?.into_body().into_data_stream();
        let reader = body.map_err(std::io::Error::other).into_async_read();
        let lines = stream::try_unfold(reader, async |mut reader| {
            let (mut line, mut start) = (Vec::new(), (&mut reader).take(LONGEST_LINE));
            let read = start.read_until(b'\n', &mut line).await;
            let length = read.map_err(|error| ApiError::Transport(error.to_string()))?;
            let text = String::from_utf8_lossy(&line).trim_end().to_owned();
            Ok((length > 0).then_some((text, reader)))
        });
        Ok(lines.boxed())
    }

    pub async fn pod_page(&self, pod: &Key, port: u16, path: &str) -> Result<Bytes, ApiError> {
        let (namespace, name) = (&pod.namespace, &pod.name);
        let uri = format!("/api/v1/namespaces/{namespace}/pods/{name}:{port}/proxy{path}");
        let request = Request::get(uri).body(Vec::new());
        let request = request.map_err(|error| ApiError::Encoding(error.to_string()))?;
        let exchange = async {
            Ok(self
                .open(request)
                .await?
                .into_body()
                .collect_bytes()
                .await?)
        };
        timeout(PAGE_DEADLINE, exchange).await?
    }
}
