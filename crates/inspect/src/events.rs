//! What the cluster has recorded of an object, or of a service and its pods.

use salver_api::Kind;
use salver_cluster::Collection;
use salver_plan::Key;
use serde::Deserialize;

use crate::error::Result;
use crate::naming::children_selector;
use crate::reader::{Reader, for_all};

/// The newest of each.
const MOST_PODS: usize = 3;
const MOST_EVENTS: usize = 20;

pub struct Event {
    /// When it last happened, in RFC 3339.
    pub time: String,
    pub is_warning: bool,
    pub reason: String,
    pub object: String,
    pub message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Recorded {
    last_timestamp: Option<String>,
    event_time: Option<String>,
    r#type: String,
    reason: String,
    message: String,
}

/// The newest first.
pub async fn of(reader: &Reader, service: &Key) -> Result<Vec<Event>> {
    let pods = Collection::of(Kind::Pod, &service.namespace).labels(&children_selector(service));
    let mut pods = reader.list_metadata(&pods).await?;
    pods.sort_by_key(|pod| pod.created());
    let pods = pods
        .iter()
        .rev()
        .take(MOST_PODS)
        .map(|it| it.key(Kind::Pod));
    let objects = pods.chain([service.clone()]);
    let lists = for_all(Vec::from_iter(objects.map(|key| of_object(reader, key)))).await?;
    let mut events = Vec::from_iter(lists.into_iter().flatten());
    events.sort_by(|one, other| one.time.cmp(&other.time));
    Ok(events.into_iter().rev().take(MOST_EVENTS).collect())
}

/// The message of the newest warning. Events last an hour, unless the cluster is set otherwise.
pub async fn last_warning(reader: &Reader, key: Key) -> Result<Option<String>> {
    let events = of_object(reader, key).await?.into_iter();
    let last = (events.filter(|it| it.is_warning)).max_by(|one, other| one.time.cmp(&other.time));
    Ok(last.map(|it| it.message))
}

async fn of_object(reader: &Reader, key: Key) -> Result<Vec<Event>> {
    let fields = format!(
        "involvedObject.kind={},involvedObject.name={}",
        key.kind.name(),
        key.name
    );
    let all = Collection::new("v1", "events", key.events_namespace()).fields(&fields);
    let event = |it: Recorded| Event {
        time: it.last_timestamp.or(it.event_time).unwrap_or_default(),
        is_warning: it.r#type == "Warning",
        reason: it.reason,
        object: key.name.clone(),
        message: it.message,
    };
    Ok(reader.list(&all).await?.into_iter().map(event).collect())
}
