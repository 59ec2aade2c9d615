//! Keeps a server running while it is wanted, and tells its backend when it is ready.

use std::io;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use salver_proxy::{Backend, Probe};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Process, Reaper};
use crate::console::say;
use crate::error::{Doing, Error, Result};
use crate::launch::Launch;

const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(30);

/// A run this long resets the delay.
const STABLE: Duration = Duration::from_secs(60);

/// A server that has never been ready is given up after this many starts: it is broken, not
/// unlucky.
const FIRST_ATTEMPTS: u32 = 5;

const PROBE_INTERVAL: Duration = Duration::from_millis(100);
const SLOW_START: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Duty {
    Server,
    /// The stable version serves without it, so it is never given up.
    Canary,
    /// It gets no requests, and nothing waits for it.
    Sidecar,
}

pub(crate) struct Supervised {
    pub label: String,
    pub launch: Launch,
    pub duty: Duty,
    pub backend: Arc<Backend>,
    pub probe: Probe,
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
            let until_idle = async {
                self.until_ready(was_ready).await;
                was_ready = true;
                self.backend.until_idle().await
            };
            let end = tokio::select! {
                status = process.wait() => End::Exited(status),
                () = stop.cancelled() => End::Stopped,
                () = until_idle, if self.duty != Duty::Sidecar => End::Idle,
            };
            match end {
                End::Exited(_) => self
                    .backend
                    .set_unready("it ended, and will restart".into()),
                End::Stopped => self.backend.set_unready("it is stopping".into()),
                End::Idle => {}
            }
            let exception = process.stop().await;
            let status = match end {
                End::Exited(status) => status.doing("wait for", &self.launch.program)?,
                End::Stopped => break,
                End::Idle => {
                    say(format_args!(
                        "{} is asleep until the next request",
                        self.label
                    ));
                    match stop.run_until_cancelled(self.backend.until_wanted()).await {
                        Some(()) => continue,
                        None => break,
                    }
                }
            };

            if !was_ready && attempts == FIRST_ATTEMPTS && self.duty == Duty::Server {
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

    async fn until_ready(&self, was_ready: bool) {
        let Self { backend, probe, .. } = self;
        let probing = async {
            while !backend.probe(probe).await {
                sleep(PROBE_INTERVAL).await;
            }
        };
        tokio::pin!(probing);
        if timeout(SLOW_START, &mut probing).await.is_err() {
            match probe {
                Probe::Connect => say(format_args!(
                    "Still waiting for {} to listen on the port in $PORT",
                    self.label
                )),
                Probe::Get(path) => say(format_args!(
                    "Still waiting for {} to answer {path} on $PORT",
                    self.label
                )),
            }
            probing.await;
        }
        if was_ready {
            say(format_args!("{} is ready again", self.label));
        } else if self.duty == Duty::Canary {
            say(format_args!("{} is ready, and gets its share", self.label));
        }
    }
}
