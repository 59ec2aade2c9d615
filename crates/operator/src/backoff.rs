//! Delays that double.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);

pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(0)
}

/// The wait after `failures` earlier failures. It is spread by a quarter, so that what failed
/// together retries apart.
pub(crate) fn delay(failures: u32, longest: Duration) -> Duration {
    spread(FIRST.saturating_mul(1 << failures.min(20)).min(longest))
}

pub(crate) fn spread(delay: Duration) -> Duration {
    delay.mul_f64(1.0 - (random() % 250) as f64 / 1000.0)
}

/// Repeats `attempt` until it succeeds.
pub(crate) async fn persist<T, E: std::fmt::Display, F: Future<Output = Result<T, E>>>(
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
