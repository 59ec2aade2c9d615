//! What runs, and why the rest does not.

mod advice;
mod feed;
mod member;
pub(crate) mod pod;
mod presence;
mod print;
mod summary;
mod tree;

use std::collections::BTreeMap;

use feed::Feed;
use member::{Body, Member};
pub use presence::{ABSENT, ABSENT_MESSAGE};
pub use print::table;
use salver_plan::Key;
pub use summary::{Cause, PendingUpdate, Replicas, ServiceStatus};
pub use tree::TreeNode;

use crate::error::{Error, Result};
use crate::naming::ServiceName;
use crate::reader::Reader;

/// The services of a namespace, or those of one name, as they change.
pub struct StatusWatch<'a> {
    reader: &'a Reader,
    feed: Feed,
    only: Option<ServiceName>,
    namespace: String,
}

impl<'a> StatusWatch<'a> {
    /// An empty `namespace` stands for all. `name` may start with a kind, as in `isvc/iris`.
    pub async fn start(
        reader: &'a Reader,
        namespace: &str,
        name: Option<&str>,
    ) -> Result<StatusWatch<'a>> {
        let only: Option<ServiceName> = name.map(str::parse).transpose()?;
        let name = only.as_ref().map(|only| only.name.as_str());
        Ok(StatusWatch {
            reader,
            feed: Feed::start(&reader.client, namespace, name).await?,
            only,
            namespace: namespace.to_owned(),
        })
    }

    /// Returns once something has changed.
    pub async fn changed(&mut self) {
        self.feed.changed().await;
    }

    /// Why the services may have changed unseen, while the cluster cannot be reached.
    pub fn stale_cause(&self) -> Option<&str> {
        self.feed.stale_cause()
    }

    pub async fn services(&mut self) -> Result<Vec<ServiceStatus>> {
        let mut families = BTreeMap::<&Key, Vec<&Member>>::new();
        for member in self.feed.members() {
            for owner in &member.made_for {
                families.entry(owner).or_default().push(member);
            }
        }
        let is_absent = self.stale_cause().is_none() && presence::is_absent(self.reader).await;
        let mut services = Vec::new();
        for service in self.feed.members() {
            let Body::ModelService(status) = &service.body else {
                continue;
            };
            if self
                .only
                .as_ref()
                .is_some_and(|only| !only.matches(&service.key))
            {
                continue;
            }
            let family = families.remove(&service.key).unwrap_or_default();
            let mut summary = ServiceStatus::new(&service.key, status, &family, is_absent);
            if self.only.is_some() {
                summary.children = Some(tree::build(service, &family));
                if let Some(cause) = &mut summary.cause
                    && advice::shows_in_log(&cause.reason)
                {
                    cause.log = pod::crash_log(&self.reader.client, &family).await;
                }
            }
            services.push(summary);
        }
        services.sort_by(|one, other| {
            (&one.key.namespace, &one.key.name).cmp(&(&other.key.namespace, &other.key.name))
        });
        match &self.only {
            Some(ServiceName { name, .. }) if services.is_empty() => {
                Err(Error::NoSuchService(match self.namespace.as_str() {
                    "" => name.clone(),
                    namespace => format!("{name} in namespace {namespace}"),
                }))
            }
            _ => Ok(services),
        }
    }
}
