//! Kubernetes events, written in the background so that they never slow a pass.

use futures::StreamExt;
use futures::channel::mpsc;
use parking_lot::Mutex;
use salver_plan::{Event, Object};
use serde_json::{Value, json};
use tracing::{debug, info, warn};

use crate::api::{self, Api, MANAGER};
use crate::backoff;

/// Past this many waiting, new events are dropped. They are in the log all the same.
const BACKLOG: usize = 8192;
const WRITERS: usize = 4;

pub(crate) struct Recorder(Mutex<mpsc::Sender<Value>>);

pub(crate) fn recorder(api: Api) -> (Recorder, impl Future<Output = ()>) {
    let (sender, receiver) = mpsc::channel::<Value>(BACKLOG);
    let writer = receiver.for_each_concurrent(WRITERS, move |event| {
        let api = api.clone();
        async move {
            let events = api::resources("v1", "events", event["metadata"]["namespace"].as_str().unwrap_or_default());
            if let Err(error) = api.create(&events, &event).await {
                debug!(%error, "cannot write an event");
            }
        }
    });
    (Recorder(Mutex::new(sender)), writer)
}

impl Recorder {
    pub fn record(&self, object: &Object, Event { warning, reason, message }: Event) {
        if warning {
            warn!(reason, "{message}")
        } else {
            info!(reason, "{message}")
        }
        let (key, now) = (&object.key, jiff::Timestamp::now().strftime("%FT%TZ").to_string());
        // Where Kubernetes keeps the events of objects that have no namespace.
        let namespace = if key.namespace.is_empty() { "default" } else { &key.namespace };
        let _ = self.0.lock().try_send(json!({
            "metadata": {"name": format!("{}.{:x}", key.name, backoff::random()), "namespace": namespace},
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
