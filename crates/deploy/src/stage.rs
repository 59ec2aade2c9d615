//! How far a service's newest pod has come.

use salver_api::{Kind, keys};
use salver_cluster::objects::Pod;
use salver_cluster::{Client, Collection};
use salver_inspect::printable;
use salver_plan::Key;

const INITIALIZER: &str = "storage-initializer";

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Step {
    Scheduling,
    /// The kubelet fetches the initializer's image, and mounts volumes.
    Preparing,
    Downloading,
    Image,
    Loading,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    pub step: Step,
    /// Such as the bytes of a download and their rate. It may be empty.
    pub detail: String,
}

impl Step {
    pub fn title(self) -> &'static str {
        match self {
            Self::Scheduling => "Finding a node",
            Self::Preparing => "Starting the pod",
            Self::Downloading => "Downloading the model",
            Self::Image => "Fetching the server's image",
            Self::Loading => "Loading the model",
        }
    }
}

/// The newest that is neither ready nor ending.
pub(crate) async fn starting_pod(client: &Client, service: &Key) -> Option<Pod> {
    let selector = match service.kind {
        Kind::LlmService => format!("{},{}={}", keys::OF_LLMS, keys::NAME_LABEL, service.name),
        _ => format!("{}={}", keys::SERVICE_LABEL, service.name),
    };
    let pods = Collection::of(Kind::Pod, &service.namespace).labels(&selector);
    let pods: Vec<Pod> = client.list(&pods).await.ok()?;
    let live = pods
        .into_iter()
        .filter(|pod| !pod.metadata.is_terminating());
    let newest = live.max_by_key(|pod| pod.metadata.created());
    newest.filter(|pod| !pod.status.conditions.is_true("Ready"))
}

pub(crate) async fn of(client: &Client, pod: &Pod) -> Stage {
    let status = &pod.status;
    let mut initializers = status.init_container_statuses.iter();
    let unfinished = initializers.find(|it| it.name == INITIALIZER && !it.ready);
    let waiting = status.container_statuses.iter().find(|it| {
        it.state.waiting.is_some() && it.restart_count == 0 && it.last_state.terminated.is_none()
    });
    let (step, detail) = match (unfinished, waiting) {
        _ if !status.conditions.is_true("PodScheduled") => {
            let scheduled = status.conditions.get("PodScheduled");
            (Step::Scheduling, scheduled.map(|it| it.message.clone()))
        }
        (Some(it), _) if it.state.running.is_some() => {
            (Step::Downloading, downloaded(client, pod).await)
        }
        (Some(_), _) => (Step::Preparing, None),
        _ if status.container_statuses.is_empty() => (Step::Preparing, None),
        (None, Some(it)) => (Step::Image, Some(it.image.clone())),
        (None, None) => (Step::Loading, None),
    };
    let detail = printable(detail.unwrap_or_default().trim());
    Stage { step, detail }
}

/// Salver's initializer logs its bytes and their rate.
async fn downloaded(client: &Client, pod: &Pod) -> Option<String> {
    let key = pod.metadata.key(Kind::Pod);
    let line = client.log_tail(&key, INITIALIZER, false, 1).await.ok()?;
    line.trim_end().ends_with("B/s").then_some(line)
}

/// Whether an autoscaler has said that a node for the pod is on its way.
pub(crate) async fn awaits_new_node(client: &Client, pod: &Pod) -> bool {
    for reason in ["TriggeredScaleUp", "Nominated"] {
        let fields = format!("involvedObject.uid={},reason={reason}", pod.metadata.uid);
        let events = Collection::new("v1", "events", &pod.metadata.namespace).fields(&fields);
        if let Ok(Some(true)) = client.has_any(&events).await {
            return true;
        }
    }
    false
}
