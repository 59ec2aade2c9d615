//! One command's dealings with the API server.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use salver_api::Kind;
use salver_operator::api::{self, Api, ApiError};
use salver_operator::{NAME, lease};
use salver_plan::{Installation, Key};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::error::Doing;
use crate::takeover::kserve;
use crate::{Error, Result, text};

const AT_ONCE: usize = 16;
const CONFLICT_RETRIES: usize = 20;

pub struct Session {
    pub(crate) api: Api,
    /// For each wait.
    timeout: Duration,
    report: Box<dyn Fn(&str)>,
}

/// Why a wait is not over.
pub(crate) enum Pending {
    Waiting(String),
    Failed(Error),
}

impl From<ApiError> for Pending {
    fn from(error: ApiError) -> Pending {
        Pending::Waiting(error.to_string())
    }
}

impl From<Error> for Pending {
    fn from(error: Error) -> Pending {
        Pending::Waiting(error.to_string())
    }
}

impl Session {
    /// `report` is given each step as it begins, and each warning.
    pub fn new(
        client: kube::Client,
        timeout: Duration,
        report: impl Fn(&str) + 'static,
    ) -> Session {
        Session {
            api: Api::new(client),
            timeout,
            report: Box::new(report),
        }
    }

    pub(crate) fn say(&self, line: impl AsRef<str>) {
        (self.report)(line.as_ref());
    }

    pub(crate) fn warn(&self, line: impl AsRef<str>) {
        self.say(format!("warning: {}", line.as_ref()));
    }

    /// Where Salver is installed, or else KServe.
    pub async fn home(&self) -> Result<String> {
        if let Some(home) = self.installed_in().await? {
            return Ok(home);
        }
        let webhooks = kserve::webhooks(self).await?;
        let theirs = webhooks
            .iter()
            .find_map(|it| it["webhooks"][0]["clientConfig"]["service"]["namespace"].as_str());
        Ok(theirs.map_or(Installation::default().namespace, str::to_owned))
    }

    async fn installed_in(&self) -> Result<Option<String>> {
        let binding = self
            .read(&api::path(&Key::new(Kind::ClusterRoleBinding, "", NAME)))
            .await?;
        Ok(binding.map(|binding| text(&binding["subjects"][0]["namespace"]).to_owned()))
    }

    /// A second install would take the webhooks from the first, and plan its services from another
    /// configuration.
    pub(crate) async fn require_home(&self, home: &str) -> Result<()> {
        self.installed_in()
            .await?
            .filter(|other| other != home)
            .map_or(Ok(()), |other| Err(Error::Elsewhere(other)))
    }

    pub(crate) async fn is_terminating(&self, namespace: &str) -> Result<bool> {
        let live = self
            .read(&format!("/api/v1/namespaces/{namespace}"))
            .await?;
        Ok(live.is_some_and(|live| live["metadata"]["deletionTimestamp"].is_string()))
    }

    pub(crate) async fn read(&self, path: &str) -> Result<Option<Value>> {
        self.api.read(path).await.doing(format!("read {path}"))
    }

    /// Gives each page to `take`. Returns whether the cluster has the kind.
    pub(crate) async fn pages(
        &self,
        collection: &str,
        labels: &str,
        mut take: impl FnMut(Value),
    ) -> Result<bool> {
        let (labels, mut token) = (labels.replace('=', "%3D"), String::new());
        loop {
            let page = self
                .api
                .read(&format!(
                    "{collection}?limit=250&labelSelector={labels}&continue={token}"
                ))
                .await;
            let Some(mut page) = page.doing(format!("list {collection}"))? else {
                return Ok(false);
            };
            token = text(&page["metadata"]["continue"]).to_owned();
            page["items"]
                .as_array_mut()
                .into_iter()
                .flat_map(std::mem::take)
                .for_each(&mut take);
            if token.is_empty() {
                return Ok(true);
            }
        }
    }

    pub(crate) async fn list(&self, collection: &str, labels: &str) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        self.pages(collection, labels, |item| all.push(item))
            .await
            .map(|_| all)
    }

    /// An object that has gone needs no patch.
    pub(crate) async fn patch(&self, path: &str, patch: &Value) -> Result<()> {
        match self.api.merge(path, patch).await {
            Err(error) if error.code == 404 => Ok(()),
            reply => reply.map(drop).doing(format!("patch {path}")),
        }
    }

    /// Patches an object with what `patch` makes of its newest version, managed fields included.
    pub(crate) async fn edit(
        &self,
        path: &str,
        patch: impl Fn(&Value) -> Option<Value>,
    ) -> Result<()> {
        for left in (0..CONFLICT_RETRIES).rev() {
            let Some(live) = self
                .api
                .read_whole(path)
                .await
                .doing(format!("read {path}"))?
            else {
                break;
            };
            let Some(mut patch) = patch(&live) else { break };
            patch["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
            match self.patch(path, &patch).await {
                Err(Error::Request(_, error)) if error.is_conflict() && left > 0 => {}
                result => return result,
            }
        }
        Ok(())
    }

    pub(crate) async fn delete(&self, path: &str) -> Result<()> {
        self.api
            .delete(path, &json!({"propagationPolicy": "Background"}))
            .await
            .map(drop)
            .doing(format!("delete {path}"))
    }

    pub(crate) async fn until<F: Future<Output = Result<(), Pending>>>(
        &self,
        check: impl Fn() -> F,
    ) -> Result<()> {
        let deadline = Instant::now() + self.timeout;
        loop {
            match check().await {
                Ok(()) => return Ok(()),
                Err(Pending::Failed(error)) => return Err(error),
                Err(Pending::Waiting(cause)) if Instant::now() >= deadline => {
                    return Err(Error::Timeout(cause));
                }
                Err(Pending::Waiting(_)) => sleep(Duration::from_millis(250)).await,
            }
        }
    }

    /// Returns once no replica of the operator can be reconciling. They go on answering webhooks.
    pub(crate) async fn pause_operator(&self, home: &str) -> Result<()> {
        let may_lead = self.installed_in().await?.is_some();
        lease::seize(&self.api, home, NAME)
            .await
            .doing("take the operator's lease")?;
        if may_lead {
            sleep(lease::RENEW_DEADLINE).await;
        }
        Ok(())
    }

    pub(crate) async fn resume_operator(&self, home: &str) -> Result<()> {
        lease::free(&self.api, home, NAME)
            .await
            .doing("free the operator's lease")
    }
}

/// Runs several at a time, and gives the results in order.
pub(crate) async fn for_all<T, F: Future<Output = Result<T>>>(
    work: impl IntoIterator<Item = F>,
) -> Result<Vec<T>> {
    stream::iter(work).buffered(AT_ONCE).try_collect().await
}
