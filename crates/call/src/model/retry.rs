//! Sends a request again, through failures that pass.

use std::time::Duration;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{Response, StatusCode};
use tokio::time::sleep;

/// Before each repetition of a request that failed on its way.
const PAUSES: [u64; 3] = [250, 1000, 3000];

type Outcome = Result<Response<Bytes>, String>;

/// It waits out a rate for as long as that lasts, so give it a timeout.
pub(crate) async fn persist<F: Future<Output = Outcome>>(send: impl Fn() -> F) -> Outcome {
    let mut pauses = PAUSES.into_iter().map(Duration::from_millis);
    loop {
        let response = send().await;
        let pause = match &response {
            Ok(it) if it.status() == StatusCode::TOO_MANY_REQUESTS => wait_for_limit(it),
            Ok(it) if !matches!(it.status().as_u16(), 502 | 503) => None,
            _ => pauses.next(),
        };
        match pause {
            Some(pause) => sleep(pause).await,
            None => return response,
        }
    }
}

/// A rate's window ends within a minute. A budget's does not.
fn wait_for_limit(response: &Response<Bytes>) -> Option<Duration> {
    let said = response.headers().get(RETRY_AFTER);
    let seconds = said.and_then(|it| it.to_str().ok()?.parse().ok());
    Some(Duration::from_secs(seconds.unwrap_or(1).max(1))).filter(|it| it.as_secs() <= 60)
}
