//! Kubernetes events, written in the background so that they never slow a pass. One that repeats
//! gets a count.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::channel::mpsc;
use parking_lot::Mutex;
use salver_api::json::name_of;
use salver_cluster::names::MANAGER;
use salver_cluster::{ApiError, Client, ObjectPath};
use salver_plan::{Event, Object, digest};
use serde_json::{Value, json};
use tracing::{debug, info, warn};

/// Past this many waiting, new events are dropped. They are in the log all the same.
const BACKLOG: usize = 8192;
const WRITERS: usize = 4;

/// Of the events that have been repeated, by name.
type Counts = Mutex<HashMap<String, u64>>;

pub(crate) struct Recorder(Mutex<mpsc::Sender<Value>>);

pub(crate) fn recorder(client: Client) -> (Recorder, impl Future<Output = ()>) {
    let (sender, receiver) = mpsc::channel::<Value>(BACKLOG);
    let counts = Arc::<Counts>::default();
    let writer = receiver.for_each_concurrent(WRITERS, move |event| {
        let client = client.clone();
        let counts = counts.clone();
        async move {
            if let Err(error) = write(&client, &event, &counts).await {
                debug!(%error, "cannot write an event");
            }
        }
    });
    (Recorder(Mutex::new(sender)), writer)
}

/// An event's name follows from what it says, so a repeated one conflicts.
async fn write(client: &Client, event: &Value, counts: &Counts) -> Result<(), ApiError> {
    let name = name_of(event);
    let path = ObjectPath::of_manifest(event);
    match client.create(&path, event).await {
        Err(error) if error.is_conflict() => {}
        created => {
            counts.lock().remove(name);
            return created.map(drop);
        }
    }
    let count = {
        let mut counts = counts.lock();
        if counts.len() >= BACKLOG {
            counts.clear();
        }
        *counts
            .entry(name.to_owned())
            .and_modify(|count| *count += 1)
            .or_insert(2)
    };
    let patch = json!({"count": count, "lastTimestamp": event["lastTimestamp"]});
    client.merge(&path, &patch).await.map(drop)
}

impl Recorder {
    pub fn record(
        &self,
        object: &Object,
        Event {
            warning,
            reason,
            message,
        }: Event,
    ) {
        let reason = reason.as_str();
        if warning {
            warn!(reason, "{message}")
        } else {
            info!(reason, "{message}")
        }
        let key = &object.key;
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        // Where Kubernetes keeps the events of objects that have no namespace.
        let namespace = if key.namespace.is_empty() {
            "default"
        } else {
            &key.namespace
        };
        let content = digest(format!("{}/{reason}/{message}", object.uid));
        let _ = self.0.lock().try_send(json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{:.200}.{content}", key.name), "namespace": namespace},
            "involvedObject": {
                "apiVersion": key.kind.api_version(),
                "kind": key.kind.name(),
                "namespace": key.namespace,
                "name": key.name,
                "uid": object.uid,
            },
            "type": if warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": message.chars().take(1024).collect::<String>(),
            "source": {"component": MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }));
    }
}
