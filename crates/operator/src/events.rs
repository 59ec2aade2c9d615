//! Kubernetes events, written in the background so that they never slow a pass. One that repeats
//! gets a count.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::channel::mpsc;
use parking_lot::Mutex;
use salver_cluster::names::MANAGER;
use salver_cluster::{ApiError, Client, Collection};
use salver_plan::{Event, Key, Object, digest};
use serde_json::json;
use tracing::{debug, info, warn};

/// Past this many waiting, new events are dropped. They are in the log all the same.
const BACKLOG: usize = 8192;
const WRITERS: usize = 4;
const LONGEST_MESSAGE: usize = 1024;

/// Of the events that have been repeated, by name.
type Counts = Mutex<HashMap<String, u64>>;

/// An event that waits for its turn. As JSON it would take ten times the memory.
struct Queued {
    about: Key,
    uid: String,
    event: Event,
    time: jiff::Timestamp,
}

pub(crate) struct Recorder(Mutex<mpsc::Sender<Queued>>);

pub(crate) fn recorder(client: Client) -> (Recorder, impl Future<Output = ()>) {
    let (sender, receiver) = mpsc::channel::<Queued>(BACKLOG);
    let counts = Arc::<Counts>::default();
    let writer = receiver.for_each_concurrent(WRITERS, move |event| {
        let client = client.clone();
        let counts = counts.clone();
        async move {
            if let Err(error) = write(&client, event, &counts).await {
                debug!(%error, "cannot write an event");
            }
        }
    });
    (Recorder(Mutex::new(sender)), writer)
}

/// An event's name follows from what it says, so a repeated one conflicts.
async fn write(client: &Client, queued: Queued, counts: &Counts) -> Result<(), ApiError> {
    let Queued {
        about,
        uid,
        event,
        time,
    } = queued;
    let content = digest(format!("{uid}/{}/{}", event.reason, event.message));
    let name = &format!("{:.200}.{content}", about.name);
    let namespace = about.events_namespace();
    let time = time.strftime("%FT%TZ").to_string();
    let manifest = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "namespace": namespace},
        "involvedObject": {
            "apiVersion": about.kind.api_version(),
            "kind": about.kind.name(),
            "namespace": about.namespace,
            "name": about.name,
            "uid": uid,
        },
        "type": if event.warning { "Warning" } else { "Normal" },
        "reason": event.reason.as_str(),
        "message": event.message.chars().take(LONGEST_MESSAGE).collect::<String>(),
        "source": {"component": MANAGER},
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    });
    let path = Collection::new("v1", "events", namespace).object(name);
    match client.create_and_discard(&path, &manifest).await {
        Err(error) if error.is_conflict() => {}
        created => {
            counts.lock().remove(name);
            return created;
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
    let patch = json!({"count": count, "lastTimestamp": time});
    client.merge(&path, &patch).await.map(drop)
}

impl Recorder {
    pub fn record(&self, object: &Object, event: Event) {
        if event.warning {
            warn!(reason = %event.reason, "{}", event.message)
        } else {
            info!(reason = %event.reason, "{}", event.message)
        }
        let _ = self.0.lock().try_send(Queued {
            about: object.key.clone(),
            uid: object.uid.clone(),
            event,
            time: jiff::Timestamp::now(),
        });
    }
}
