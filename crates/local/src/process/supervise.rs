//! Keeps a process running while it is wanted, and tells the gateway when it is ready.

use std::future::pending;
use std::io;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Process, Reaper};
use crate::console::say;
use crate::error::{Doing, Error, Result};
use crate::feed::{ComponentState, Slot};
use crate::launch::Launch;
use crate::readiness::Readiness;

const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(30);

/// A run this long resets the delay.
const STABLE: Duration = Duration::from_secs(60);

/// A server that has never been ready is given up after this many starts: it is broken, not
/// unlucky.
const FIRST_ATTEMPTS: u32 = 5;

const PROBE_INTERVAL: Duration = Duration::from_millis(100);
const SLOW_START: Duration = Duration::from_secs(30);

pub(crate) struct Supervised {
    pub label: String,
    pub launch: Launch,
    /// `None` for a sidecar, which gets no requests.
    pub slot: Option<Slot>,
    /// Whether its service fails if it cannot start. The stable version serves without a canary.
    pub is_essential: bool,
    pub readiness: Readiness,
    /// The name that it gives its model.
    pub model: String,
}

enum End {
    Exited(io::Result<ExitStatus>),
    Idle,
    Stopped,
}

impl Supervised {
    /// Runs until `stop`, and returns when no process is left.
    pub async fn run(self, reaper: Reaper, stop: CancellationToken) -> Result<()> {
        let (mut was_ready, mut delay) = (false, FIRST_DELAY);
        for attempts in 1.. {
            let started = Instant::now();
            // The system's error does not say whether the program or the folder is at fault.
            let mut process = Process::spawn(&self.label, self.launch.command(), &reaper).doing(
                &format!("start {} in", self.launch.program.display()),
                &self.launch.folder,
            )?;
            let end = tokio::select! {
                status = process.wait() => End::Exited(status),
                () = stop.cancelled() => End::Stopped,
                () = self.serve_until_idle(&mut was_ready) => End::Idle,
            };
            if let Some(slot) = &self.slot {
                slot.set_unready(match end {
                    End::Exited(_) => Some("it ended, and will restart"),
                    End::Stopped => Some("it is stopping"),
                    End::Idle => None,
                });
                slot.note(|status| {
                    status.restarts += u32::from(matches!(end, End::Exited(_)));
                    status.state = match end {
                        End::Exited(_) => ComponentState::Restarting,
                        End::Stopped => ComponentState::Stopped,
                        End::Idle => ComponentState::Asleep,
                    }
                });
            }
            let exception = process.stop().await;
            let status = match (end, &self.slot) {
                (End::Exited(status), _) => status.doing("wait for", &self.launch.program)?,
                (End::Idle, Some(slot)) => {
                    say(format_args!(
                        "{} is asleep until the next request",
                        self.label
                    ));
                    match stop.run_until_cancelled(slot.until_wanted()).await {
                        Some(()) => {
                            slot.note(|status| status.state = ComponentState::Starting);
                            continue;
                        }
                        None => break,
                    }
                }
                _ => break,
            };

            if let Some(cause) = &exception
                && !was_ready
                && self.launch.is_deterministic
                && self.is_essential
            {
                return Err(Error::CannotLoad {
                    label: self.label,
                    cause: cause.clone(),
                    hint: self.launch.hint,
                });
            }
            if !was_ready && attempts == FIRST_ATTEMPTS && self.is_essential {
                let cause = exception.unwrap_or_else(|| status.to_string());
                return Err(Error::NeverReady {
                    label: self.label,
                    attempts,
                    cause,
                    hint: self.launch.hint,
                });
            }
            if started.elapsed() >= STABLE {
                delay = FIRST_DELAY;
            }
            say(format_args!(
                "{} ended ({status}); restarting in {delay:?}",
                self.label
            ));
            if stop.run_until_cancelled(sleep(delay)).await.is_none() {
                break;
            }
            delay = (delay * 2).min(LONGEST_DELAY);
        }
        Ok(())
    }

    async fn serve_until_idle(&self, was_ready: &mut bool) {
        let Some(slot) = &self.slot else {
            return pending().await;
        };
        self.until_probe_passes().await;
        let dialect = self.readiness.dialect(&self.model).await;
        let until_needs = async |are_met| {
            while slot.has_needs_met() != are_met {
                sleep(PROBE_INTERVAL).await;
            }
        };
        // A canary that cannot respond must get no share. The stable version says why it cannot.
        let serving = async {
            loop {
                if slot.is_canary() {
                    until_needs(true).await;
                }
                slot.set_ready(dialect.clone());
                if std::mem::replace(was_ready, true) {
                    say(format_args!("{} is ready again", self.label));
                } else if slot.is_canary() {
                    say(format_args!("{} is ready, and gets its share", self.label));
                }
                if !slot.is_canary() {
                    return pending().await;
                }
                until_needs(false).await;
                slot.set_unready(None);
            }
        };
        tokio::select! {
            biased;
            () = serving => {}
            () = slot.until_idle() => {}
        }
    }

    async fn until_probe_passes(&self) {
        let probing = async {
            while !self.readiness.passes().await {
                sleep(PROBE_INTERVAL).await;
            }
        };
        tokio::pin!(probing);
        if timeout(SLOW_START, &mut probing).await.is_err() {
            let label = &self.label;
            match &self.readiness.path {
                None => say(format_args!(
                    "Still waiting for {label} to listen on the port in $PORT"
                )),
                Some(path) => say(format_args!(
                    "Still waiting for {label} to respond to {path} on $PORT"
                )),
            }
            probing.await;
        }
    }
}
