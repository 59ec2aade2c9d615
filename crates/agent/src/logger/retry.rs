//! How long a delivery is tried, for either kind of sink.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use tokio::time::sleep;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// Short, so that a sink that is back gets its records within the time that a stopping pod has
/// left.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// About 20 seconds' worth.
const TRIES_IN_DOUBT: u32 = 15;

/// One try that failed.
pub(super) struct SinkError {
    pub cause: String,
    pub kind: ErrorKind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ErrorKind {
    /// The sink is down or busy, whatever it is sent.
    Unavailable,
    /// It is down, or it cannot take this one record, which must not hold a worker for good.
    Unclear,
    Rejected,
}

impl ErrorKind {
    pub fn of_status(status: http::StatusCode) -> Self {
        match status.as_u16() {
            408 | 429 | 502..=504 => Self::Unavailable,
            // Ingresses and brokers give 404 while they are being set up.
            404 | 409 | 500.. => Self::Unclear,
            _ => Self::Rejected,
        }
    }
}

/// Repeats `attempt` until it succeeds, or until `overflows` shows that newer records need the
/// queue's room. Each error that leads to another try goes to `report`.
pub(super) async fn persist<F: Future<Output = Result<(), SinkError>>>(
    attempt: impl Fn() -> F,
    overflows: &Counter,
    report: impl Fn(&str),
) -> Result<(), String> {
    let (mut pause, mut tries_in_doubt, mut earlier_overflows) = (FIRST_PAUSE, 0, None);
    loop {
        let Err(SinkError { cause, kind }) = attempt().await else {
            return Ok(());
        };
        tries_in_doubt += u32::from(kind == ErrorKind::Unclear);
        let is_out_of_room = earlier_overflows
            .replace(overflows.get())
            .is_some_and(|earlier| earlier < overflows.get());
        if kind == ErrorKind::Rejected || tries_in_doubt >= TRIES_IN_DOUBT || is_out_of_room {
            return Err(cause);
        }
        report(&cause);
        // The jitter keeps a fleet of pods from coming back together.
        sleep(pause.mul_f64(0.75 + fastrand::f64() / 2.0)).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
