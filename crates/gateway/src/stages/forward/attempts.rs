//! How long a request goes on looking for a pod that takes a connection.

use std::time::{Duration, Instant};

use tokio::time::sleep;

/// For how long pods that refuse connections are tried, in case they are being replaced.
const RETRY_FOR: Duration = Duration::from_secs(1);
const MOST_ATTEMPTS: u32 = 10;

#[derive(Default)]
pub(crate) struct Attempts {
    failures: u32,
    first_failure: Option<Instant>,
    has_alternative: bool,
    /// The service has a fallback, which could take the request.
    has_standby: bool,
    has_repeated: bool,
}

impl Attempts {
    pub fn new(has_standby: bool) -> Self {
        Self {
            has_standby,
            ..Self::default()
        }
    }

    /// Only once, so that a prompt which kills its engine cannot kill them all.
    pub(super) fn allows_repeat(&self, has_other_way: bool) -> bool {
        (has_other_way || self.has_standby) && !self.has_repeated
    }

    pub(super) fn note_repeat(&mut self) {
        (self.has_repeated, self.has_alternative) = (true, true);
    }

    /// Counts a failure. `has_alternative` says whether some pod has not failed lately.
    pub(super) fn allows_another(&mut self, has_alternative: bool) -> bool {
        self.failures += 1;
        self.has_alternative = has_alternative;
        let is_late = self
            .first_failure
            .get_or_insert_with(Instant::now)
            .elapsed()
            >= RETRY_FOR;
        self.failures < MOST_ATTEMPTS && (has_alternative || !is_late)
    }

    pub(super) async fn back_off(&self) {
        if !self.has_alternative {
            sleep(Duration::from_millis(2 << self.failures)).await;
        }
    }
}
