//! Keeps a server running, and tells its backend when it is ready.

use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use salver_proxy::{Backend, Probe};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Process;
use crate::console::say;
use crate::error::{Doing, Error, Result};
use crate::launch::Launch;

const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(30);

/// A run this long resets the delay.
const STABLE: Duration = Duration::from_secs(60);

/// A server that has never been ready is given up after this many starts: it is broken, not unlucky.
const FIRST_ATTEMPTS: u32 = 5;

const PROBE_INTERVAL: Duration = Duration::from_millis(100);
const SLOW_START: Duration = Duration::from_secs(30);

pub(crate) struct Supervised {
    pub label: String,
    pub launch: Launch,
    /// A sidecar has none: nothing waits for it.
    pub backend: Option<(Arc<Backend>, Probe)>,
}

impl Supervised {
    /// Runs until `stop`, and returns when no process is left.
    pub async fn run(self, stop: CancellationToken) -> Result<()> {
        let mut was_ready = self.backend.is_none();
        let mut delay = FIRST_DELAY;
        for attempts in 1.. {
            let started = Instant::now();
            // The system's error does not say whether the program or the folder is at fault.
            let mut process = Process::spawn(&self.label, self.launch.command(), None)
                .doing(&format!("start {} in", self.launch.program.display()), &self.launch.folder)?;
            let watch = async {
                self.until_ready(was_ready).await;
                was_ready = true;
                pending().await
            };
            let status = tokio::select! {
                status = process.wait() => Some(status),
                () = stop.cancelled() => None,
                never = watch => never,
            };
            if let Some((backend, _)) = &self.backend {
                backend
                    .set_unready(if status.is_some() { "it ended, and will restart" } else { "it is stopping" }.into());
            }
            let exception = process.stop().await;
            let Some(status) = status.transpose().doing("wait for", &self.launch.program)? else { break };

            if !was_ready && attempts == FIRST_ATTEMPTS {
                let cause = exception.unwrap_or_else(|| status.to_string());
                return Err(Error::NeverReady { label: self.label, attempts, cause, hint: self.launch.hint });
            }
            if started.elapsed() >= STABLE {
                delay = FIRST_DELAY;
            }
            say(format_args!("{} ended ({status}); restarting in {delay:?}", self.label));
            if stop.run_until_cancelled(sleep(delay)).await.is_none() {
                break;
            }
            delay = (delay * 2).min(LONGEST_DELAY);
        }
        Ok(())
    }

    async fn until_ready(&self, was_ready: bool) {
        let Some((backend, probe)) = &self.backend else { return };
        let probing = async {
            while !backend.probe(probe).await {
                sleep(PROBE_INTERVAL).await;
            }
        };
        tokio::pin!(probing);
        if timeout(SLOW_START, &mut probing).await.is_err() {
            match probe {
                Probe::Connect => say(format_args!("Still waiting for {} to listen on the port in $PORT", self.label)),
                Probe::Get(path) => say(format_args!("Still waiting for {} to answer {path} on $PORT", self.label)),
            }
            probing.await;
        }
        if was_ready {
            say(format_args!("{} is ready again", self.label));
        }
    }
}
