//! Which failures deserve another try, and when.

use std::{error::Error as StdError, time::Duration};

use url::Url;

use super::host;
use crate::{Error, Progress, Result, redact, settings::Settings};

const FIRST_DELAY: Duration = Duration::from_millis(250);
const MAX_DELAY: Duration = Duration::from_secs(20);

/// The outcome of one try that failed.
pub(crate) enum AttemptError {
    Transient {
        reason: String,
        retry_after: Option<Duration>,
    },
    Fatal(Error),
}

impl AttemptError {
    pub fn transient(reason: String) -> Self {
        Self::Transient {
            reason,
            retry_after: None,
        }
    }

    pub fn transport(url: &Url, error: reqwest::Error) -> Self {
        let (host, error) = (host(url), error.without_url());
        let cause = root_cause(&error);
        // rustls's error arrives inside I/O errors that hide it from `source`.
        if cause.contains("invalid peer certificate") {
            Error::Certificate(format!("cannot trust {host}: {cause}")).into()
        } else if error.is_builder() {
            Error::Protocol(format!("cannot request {}: {cause}", redact(url.as_str()))).into()
        } else if error.is_connect() {
            Self::transient(format!("cannot connect to {host}: {cause}"))
        } else if error.is_timeout() {
            Self::transient(format!("the connection to {host} stalled"))
        } else {
            Self::transient(format!("the connection to {host} broke: {cause}"))
        }
    }
}

impl From<Error> for AttemptError {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

/// The innermost cause, on one line. The outer ones add little but URLs, with their secrets.
pub(crate) fn root_cause(error: &(dyn StdError + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |&error| error.source())
        .last()
        .unwrap_or(error)
        .to_string();
    let words = innermost.split_whitespace().map(|word| {
        if word.contains("://") {
            redact(word)
        } else {
            word.into()
        }
    });
    words
        .collect::<Vec<_>>()
        .join(" ")
        .chars()
        .take(400)
        .collect()
}

/// Paces the tries at one piece of work.
pub(crate) struct Backoff<'a> {
    attempts: u32,
    max_retry_after: Duration,
    failures: u32,
    progress: &'a dyn Progress,
}

impl<'a> Backoff<'a> {
    pub fn new(settings: &Settings, progress: &'a dyn Progress) -> Self {
        Self {
            attempts: settings.attempts,
            max_retry_after: settings.max_retry_after,
            failures: 0,
            progress,
        }
    }

    /// Forgets earlier failures, because the work has moved on since.
    pub fn reset(&mut self) {
        self.failures = 0;
    }

    /// Waits until the next try is due, or returns the error when there is to be none.
    pub async fn wait(&mut self, failure: AttemptError) -> Result<()> {
        let (reason, retry_after) = match failure {
            AttemptError::Transient {
                reason,
                retry_after,
            } => (reason, retry_after),
            AttemptError::Fatal(error) => return Err(error),
        };
        let delay = FIRST_DELAY
            .saturating_mul(2u32.saturating_pow(self.failures))
            .min(MAX_DELAY);
        self.failures += 1;
        if self.failures >= self.attempts {
            return Err(Error::Network(format!(
                "{reason} (attempt {0} of {0})",
                self.attempts
            )));
        }
        // The jitter keeps a fleet of pods that started together from coming back together.
        let delay = retry_after.unwrap_or_default().min(self.max_retry_after)
            + delay.mul_f64(0.5 + fastrand::f64());
        self.progress.note(&format!(
            "Retrying in {:.1} s: {reason}",
            delay.as_secs_f64()
        ));
        tokio::time::sleep(delay).await;
        Ok(())
    }
}
