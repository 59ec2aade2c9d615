//! The life of one model. Each step is repeated until it succeeds, or until the list says something
//! else.

use std::sync::Arc;
use std::time::Duration;

use salver_api::trained_model::Load;
use salver_storage::{Env, Silent, redact};
use tokio::sync::Semaphore;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::repository::Repository;
use super::server::{LoadError, Server};
use super::{Hold, Report};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
const CHECK_EVERY: Duration = Duration::from_secs(5);

pub(super) struct Shared {
    pub repository: Repository,
    pub server: Server,
    pub report: Arc<Report>,
    pub downloads: Semaphore,
}

/// Its methods return `None` when superseded. That cuts short a download or a pause, but never a
/// request to the server, or a load could overtake the unload that follows it.
pub(super) struct Model {
    pub name: String,
    pub shared: Arc<Shared>,
    pub superseded: CancellationToken,
}

impl Model {
    pub async fn keep_loaded(&self, uri: &str, mut hold: Option<Hold>) -> Option<()> {
        let (name, Shared { server, report, .. }) = (&self.name, &*self.shared);
        report.begin(name, uri);
        self.persist("download", &mut hold, || self.download(uri))
            .await?;
        loop {
            self.persist("load", &mut hold, || server.load(name))
                .await?;
            report.note(name, Load::Loaded);
            hold = None;
            info!("loaded");
            // A server that restarts comes back empty. One that never called the model ready cannot
            // be asked.
            let mut was_ready = false;
            loop {
                match server.has(name).await {
                    Some(false) if was_ready => break,
                    is_ready => was_ready |= is_ready == Some(true),
                }
                self.pause(CHECK_EVERY).await?;
            }
            report.note(name, Load::Waiting);
            warn!("the server has lost the model");
        }
    }

    pub async fn remove(&self) -> Option<()> {
        let Shared {
            repository,
            server,
            report,
            ..
        } = &*self.shared;
        report.forget(&self.name);
        self.persist("unload", &mut None, || server.unload(&self.name))
            .await?;
        self.persist("delete", &mut None, || async {
            Ok(block_in_place(|| repository.remove(&self.name))?)
        })
        .await?;
        info!("unloaded");
        Some(())
    }

    /// An older version keeps its place, and keeps serving, until the new one is whole.
    async fn download(&self, uri: &str) -> Result<(), LoadError> {
        let Shared {
            repository,
            downloads,
            ..
        } = &*self.shared;
        if repository.holds(&self.name, uri) {
            return Ok(());
        }
        let staging = block_in_place(|| repository.stage(&self.name, uri))?;
        let pull = async {
            let _turn = downloads.acquire().await;
            salver_storage::pull(uri, &staging, &Env::from_process(), &Silent).await
        };
        let Some(pulled) = self.superseded.run_until_cancelled(pull).await else {
            return Ok(());
        };
        let summary =
            pulled.map_err(|error| LoadError::Other(format!("{}: {error}", redact(uri))))?;
        block_in_place(|| repository.publish(&self.name))?;
        info!(uri = %redact(uri), files = summary.files, bytes = summary.bytes, "downloaded");
        Ok(())
    }

    /// A failure releases `hold`, so that one broken model does not keep the pod from serving the
    /// others.
    async fn persist<F>(
        &self,
        step: &str,
        hold: &mut Option<Hold>,
        attempt: impl Fn() -> F,
    ) -> Option<()>
    where
        F: Future<Output = Result<(), LoadError>>,
    {
        let (mut pause, mut was_down) = (FIRST_PAUSE, false);
        while !self.superseded.is_cancelled() {
            match attempt().await {
                Ok(()) => return (!self.superseded.is_cancelled()).then_some(()),
                Err(LoadError::ServerDown) => {
                    if !std::mem::replace(&mut was_down, true) {
                        info!("waiting for the server, to {step} the model");
                    }
                    self.pause(FIRST_PAUSE).await?;
                }
                Err(LoadError::Other(error)) => {
                    warn!(%error, "cannot {step} the model; trying again in {} s", pause.as_secs());
                    self.shared.report.note(
                        &self.name,
                        Load::Failed(format!("cannot {step} the model: {error}")),
                    );
                    *hold = None;
                    self.pause(pause).await?;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
        }
        None
    }

    async fn pause(&self, length: Duration) -> Option<()> {
        self.superseded
            .run_until_cancelled(tokio::time::sleep(length))
            .await
    }
}
