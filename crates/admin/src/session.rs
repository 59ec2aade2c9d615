//! One command's connection to the API server, and its progress report.

use std::fmt::Display;
use std::time::Duration;

use salver_api::Kind;
use salver_api::keys::CHILD_SELECTORS;
use salver_cluster::names::OPERATOR;
use salver_cluster::objects::Metadata;
use salver_cluster::{ApiError, Client, Collection, DeleteParams, Locate, ObjectPath, lease};
use salver_inspect::{Doing, Reader, for_all, installed};
use salver_plan::Key;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::error::{Error, Result};

const CONFLICT_RETRIES: usize = 20;
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Session {
    pub reader: Reader,
    /// For each wait.
    timeout: Duration,
    report: Box<dyn Fn(&str)>,
}

/// Why a wait is not over.
pub(crate) enum NotYet {
    Waiting(String),
    /// Waiting longer would not help.
    Failed(Error),
}

/// A failed request is tried again until the wait times out.
impl<E: std::error::Error> From<E> for NotYet {
    fn from(error: E) -> NotYet {
        NotYet::Waiting(error.to_string())
    }
}

impl Session {
    /// `report` is given each step as it begins, and each warning.
    pub fn new(client: Client, timeout: Duration, report: impl Fn(&str) + 'static) -> Session {
        Session {
            reader: Reader { client },
            timeout,
            report: Box::new(report),
        }
    }

    pub(crate) fn client(&self) -> &Client {
        &self.reader.client
    }

    pub(crate) fn say(&self, message: impl AsRef<str>) {
        (self.report)(message.as_ref());
    }

    pub(crate) fn warn(&self, message: impl Display) {
        self.say(format!("warning: {message}"));
    }

    /// A second install would take the webhooks from the first, and plan its services from another
    /// configuration.
    pub(crate) async fn require_home(&self, home: &str) -> Result<()> {
        match installed::namespace(&self.reader).await? {
            Some(other) if other != home => Err(Error::Elsewhere(other)),
            _ => Ok(()),
        }
    }

    pub(crate) async fn namespace(&self, name: &str) -> Result<Option<Metadata>> {
        Ok(self
            .reader
            .get_metadata(&ObjectPath::namespace(name))
            .await?)
    }

    /// The keys of a kind's objects that match a label selector, in all namespaces if `namespace`
    /// is empty.
    pub(crate) async fn keys(&self, kind: Kind, namespace: &str, labels: &str) -> Result<Vec<Key>> {
        let collection = Collection::of(kind, namespace).labels(labels);
        let all = self.reader.list_metadata(&collection).await?;
        Ok(all.iter().map(|metadata| metadata.key(kind)).collect())
    }

    /// The children of `kind` that all services and graphs have.
    pub(crate) async fn children<T: DeserializeOwned>(&self, kind: Kind) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for labels in CHILD_SELECTORS {
            let collection = Collection::of(kind, "").labels(labels);
            all.extend(self.reader.list(&collection).await?);
        }
        Ok(all)
    }

    /// An object that has gone needs no patch.
    pub(crate) async fn patch(&self, object: &dyn Locate, patch: &Value) -> Result<()> {
        let patched = self.patch_if_present(object, patch).await;
        Ok(patched.doing(format_args!("patch {}", object.path()))?)
    }

    async fn patch_if_present(&self, object: &dyn Locate, patch: &Value) -> Result<(), ApiError> {
        match self.client().merge(object, patch).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Patches an object with what `patch` makes of its newest version, managed fields included.
    pub(crate) async fn edit<T: DeserializeOwned>(
        &self,
        object: &dyn Locate,
        patch: impl Fn(T) -> Option<Value>,
    ) -> Result<()> {
        let path = object.path();
        for retries_left in (0..CONFLICT_RETRIES).rev() {
            let Some(live) = self.reader.get::<Value>(object).await? else {
                break;
            };
            let version = Metadata::of(&live).resource_version;
            let live = serde_json::from_value(live).map_err(ApiError::from);
            let Some(mut patch) = patch(live.doing(format_args!("read {path}"))?) else {
                break;
            };
            json_patch::merge(
                &mut patch,
                &json!({"metadata": {"resourceVersion": version}}),
            );
            match self.patch_if_present(object, &patch).await {
                Err(error) if error.is_conflict() && retries_left > 0 => {}
                result => return Ok(result.doing(format_args!("patch {path}"))?),
            }
        }
        Ok(())
    }

    pub(crate) async fn delete(&self, object: &dyn Locate) -> Result<()> {
        let deleted = self
            .client()
            .delete(object, DeleteParams::background())
            .await;
        deleted.doing(format_args!("delete {}", object.path()))?;
        Ok(())
    }

    pub(crate) async fn delete_all(&self, objects: &[impl Locate]) -> Result<()> {
        for_all(objects.iter().map(|object| self.delete(object))).await?;
        Ok(())
    }

    pub(crate) async fn until<F: Future<Output = Result<(), NotYet>>>(
        &self,
        check: impl Fn() -> F,
    ) -> Result<()> {
        let deadline = Instant::now() + self.timeout;
        loop {
            match check().await {
                Ok(()) => return Ok(()),
                Err(NotYet::Failed(error)) => return Err(error),
                Err(NotYet::Waiting(cause)) if Instant::now() >= deadline => {
                    return Err(Error::Timeout(cause));
                }
                Err(NotYet::Waiting(_)) => sleep(POLL_INTERVAL).await,
            }
        }
    }

    /// Returns once no replica of the operator can be reconciling. They go on serving webhooks.
    pub(crate) async fn pause_operator(&self, home: &str) -> Result<()> {
        let may_lead = installed::namespace(&self.reader).await?.is_some();
        let seized = lease::seize(self.client(), home, OPERATOR).await;
        seized.doing("take the operator's lease")?;
        if may_lead {
            sleep(lease::RENEW_DEADLINE).await;
        }
        Ok(())
    }

    pub(crate) async fn resume_operator(&self, home: &str) -> Result<()> {
        let freed = lease::free(self.client(), home, OPERATOR).await;
        Ok(freed.doing("free the operator's lease")?)
    }
}
