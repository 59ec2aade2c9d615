//! Exponential backoff, with jitter.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);

/// The wait after `failures` earlier failures. It is spread by a quarter, so that what failed
/// together retries apart.
pub fn delay(failures: u32, longest: Duration) -> Duration {
    spread(FIRST.saturating_mul(1 << failures.min(20)).min(longest))
}

/// Shortens a delay by up to a quarter, at random.
pub fn spread(delay: Duration) -> Duration {
    delay.mul_f64(1.0 - fastrand::f64() / 4.0)
}

/// Repeats `attempt` until it succeeds.
pub async fn persist<T, E: std::fmt::Display, F: Future<Output = Result<T, E>>>(
    what: &str,
    attempt: impl Fn() -> F,
) -> T {
    let mut failures = 0;
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => tracing::warn!(%error, "cannot {what} yet"),
        }
        tokio::time::sleep(delay(failures, Duration::from_secs(5))).await;
        failures += 1;
    }
}
