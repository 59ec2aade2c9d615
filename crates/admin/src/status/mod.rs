//! What runs, and why the rest does not.

mod advice;
mod feed;
mod presence;
mod print;
mod tree;

use std::collections::BTreeMap;

use feed::Feed;
pub(crate) use presence::{ABSENT, ABSENT_MESSAGE};
pub use print::table;
use salver_api::convert::metadata_of;
use salver_api::{Kind, gateway};
use salver_operator::api;
use salver_plan::rollout::Record;
use salver_plan::{
    CONFIGURATION_CONDITION, GATEWAY_CONDITION, HOSTS_CONDITION, Key, MANAGED_CONDITION, Tag,
};
use serde::Serialize;
use serde_json::Value;
pub use tree::Node;

use crate::{Error, Result, Session, each, name_of, text};

const LOG_LINES: usize = 15;

/// One service or graph.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Service {
    #[serde(flatten, serialize_with = "crate::diff::identity")]
    pub key: Key,
    pub ready: bool,
    pub replicas: Replicas,
    pub url: Option<String>,
    /// Whether its children are still as KServe made them.
    pub held: bool,
    /// The workloads that keep their pod templates, where Salver would now plan others.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<Pending>,
    /// Why it is not ready, why its newest spec is not what answers, or what else is wrong.
    pub cause: Option<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub children: Option<Vec<Node>>,
}

#[derive(Serialize)]
pub struct Pending {
    #[serde(flatten, serialize_with = "crate::diff::identity")]
    pub key: Key,
    /// What the template that it keeps allows, and should not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leak: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Replicas {
    pub ready: i64,
    pub wanted: i64,
    /// Whether the next request would start a pod.
    pub asleep: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    pub reason: String,
    pub message: String,
    pub next_step: String,
    /// The last lines of a container that died.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<String>,
}

/// The services of a namespace, or those of one name, as they change.
pub struct Watch<'a> {
    session: &'a Session,
    feed: Feed,
    /// A name, and the kinds that it may be of.
    only: Option<(String, Vec<Kind>)>,
    namespace: String,
}

impl<'a> Watch<'a> {
    /// An empty `namespace` stands for all. `name` may start with a kind, as in `isvc/iris`.
    pub async fn start(
        session: &'a Session,
        namespace: &str,
        name: Option<&str>,
    ) -> Result<Watch<'a>> {
        let only = name.map(parse_name).transpose()?;
        let feed = Feed::start(
            session,
            namespace,
            only.as_ref().map(|(name, _)| name.as_str()),
        )
        .await?;
        Ok(Watch {
            session,
            feed,
            only,
            namespace: namespace.to_owned(),
        })
    }

    /// Returns once something has changed.
    pub async fn changed(&mut self) {
        self.feed.changed().await;
    }

    pub async fn services(&self) -> Result<Vec<Service>> {
        let mut families = BTreeMap::<&Key, Vec<(Kind, &Value)>>::new();
        for (object, value) in self.feed.objects.values() {
            for tag in &object.tags {
                if let Tag::For(owner) = tag {
                    families
                        .entry(owner)
                        .or_default()
                        .push((object.key.kind, value));
                }
            }
        }
        let kinds = self.only.as_ref().map_or(Kind::ROUTED, |(_, kinds)| kinds);
        let (mut services, is_absent) = (Vec::new(), presence::is_absent(self.session).await);
        for (key, (_, value)) in self
            .feed
            .objects
            .iter()
            .filter(|(key, _)| kinds.contains(&key.kind))
        {
            let family = families.remove(key).unwrap_or_default();
            let mut service = summary(key, value, &family, is_absent);
            if self.only.is_some() {
                service.children = Some(tree::grow(value, &family));
                if let Some(cause) = service
                    .cause
                    .as_mut()
                    .filter(|cause| advice::shows_in_log(&cause.reason))
                {
                    cause.log = self.last_words(&family).await;
                }
            }
            services.push(service);
        }
        services.sort_by(|one, other| {
            (&one.key.namespace, &one.key.name).cmp(&(&other.key.namespace, &other.key.name))
        });
        match &self.only {
            Some((name, _)) if services.is_empty() && self.namespace.is_empty() => {
                Err(Error::NoSuchService(name.clone()))
            }
            Some((name, _)) if services.is_empty() => Err(Error::NoSuchService(format!(
                "{name} in namespace {}",
                self.namespace
            ))),
            _ => Ok(services),
        }
    }

    /// A user who may not read logs still gets the cause.
    async fn last_words(&self, family: &[(Kind, &Value)]) -> Vec<String> {
        let pods = family
            .iter()
            .filter(|(kind, _)| *kind == Kind::Pod)
            .map(|(_, pod)| *pod);
        let dead = pods.filter_map(|pod| {
            Some((
                pod,
                tree::containers(pod).find(|it| tree::death(pod, it).is_some())?,
            ))
        });
        let Some((pod, container)) =
            dead.max_by_key(|(pod, _)| text(&pod["metadata"]["creationTimestamp"]))
        else {
            return Vec::new();
        };
        let path = api::path(&Key::new(
            Kind::Pod,
            text(&pod["metadata"]["namespace"]),
            name_of(pod),
        ));
        let (name, previous) = (
            text(&container["name"]),
            container["state"]["running"].is_object(),
        );
        let query =
            format!("container={name}&previous={previous}&tailLines={LOG_LINES}&limitBytes=16384");
        let log = self
            .session
            .api
            .read_text(&format!("{path}/log?{query}"))
            .await;
        log.unwrap_or_default().lines().map(str::to_owned).collect()
    }
}

pub(crate) fn parse_name(name: &str) -> Result<(String, Vec<Kind>)> {
    let (prefix, name) = name.rsplit_once('/').unwrap_or(("", name));
    let is_meant = |(short, kind): &(&str, &Kind)| {
        ["", short, kind.name(), kind.plural()]
            .iter()
            .any(|known| known.eq_ignore_ascii_case(prefix))
    };
    let kinds = Vec::from_iter(
        ["isvc", "llmisvc", "ig"]
            .into_iter()
            .zip(Kind::ROUTED)
            .filter(is_meant)
            .map(|(_, kind)| *kind),
    );
    if kinds.is_empty() {
        return Err(Error::Input(format!(
            "{prefix:?} is no kind of service; use isvc, llmisvc or ig"
        )));
    }
    // It goes into a selector.
    if name.is_empty()
        || !name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
    {
        return Err(Error::NoSuchService(format!("{name:?}")));
    }
    Ok((name.to_owned(), kinds))
}

fn summary(key: &Key, service: &Value, family: &[(Kind, &Value)], is_absent: bool) -> Service {
    let status = &service["status"];
    let condition = |name: &str| each(&status["conditions"]).find(|it| it["type"] == name);
    let failed = |name: &str| condition(name).filter(|it| it["status"] == "False");
    // With no operator, a status is only what was last seen.
    let is_stale = (is_absent && condition("Ready").is_some())
        || failed(MANAGED_CONDITION).is_some_and(|it| it["reason"] == ABSENT);
    let ready = condition("Ready").is_some_and(|it| it["status"] == "True") && !is_stale;
    let own = if ready {
        failed("LatestDeploymentReady")
    } else {
        condition("Ready")
    };
    let remark = || {
        [
            CONFIGURATION_CONDITION,
            MANAGED_CONDITION,
            HOSTS_CONDITION,
            GATEWAY_CONDITION,
        ]
        .into_iter()
        .find_map(failed)
    };
    let cause = match own.or_else(remark) {
        _ if is_stale => Some((ABSENT, ABSENT_MESSAGE)),
        Some(it) => Some((text(&it["reason"]), text(&it["message"]))),
        None => (!ready).then_some((advice::UNSEEN, "the operator has not reported on it")),
    };
    let cause = cause.map(|(reason, message)| Cause {
        next_step: advice::next_step(key, reason, message),
        reason: reason.to_owned(),
        message: message.to_owned(),
        log: Vec::new(),
    });
    let (mut replicas, mut wakes) = (Replicas::default(), false);
    for (_, workload) in family
        .iter()
        .filter(|(kind, _)| matches!(kind, Kind::Deployment | Kind::LeaderWorkerSet))
    {
        replicas.ready += workload["status"]["readyReplicas"].as_i64().unwrap_or(0);
        replicas.wanted += workload["spec"]["replicas"].as_i64().unwrap_or(1);
        wakes |= workload["metadata"]["annotations"][gateway::SCALING].is_string();
    }
    replicas.asleep = wakes && replicas.wanted == 0;
    let (url, held) = (
        status["url"].as_str().map(str::to_owned),
        status["annotations"][salver_api::keys::HELD].is_string(),
    );
    let pending = family.iter().filter_map(|(kind, workload)| {
        let record = Record::of(&metadata_of(workload)).filter(|record| record.pending)?;
        Some(Pending {
            key: Key::new(*kind, &key.namespace, name_of(workload)),
            leak: record.leak,
        })
    });
    Service {
        key: key.clone(),
        ready,
        replicas,
        url,
        held,
        pending: pending.collect(),
        cause,
        children: None,
    }
}
