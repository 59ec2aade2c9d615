//! Follows a service until its newest spec serves, or plainly will not.

use std::time::{Duration, Instant};

use salver_call::Error;
use salver_cluster::Client;
use salver_cluster::objects::ModelService;
use salver_inspect::status::{ServiceStatus, StatusWatch};
use salver_inspect::{Reader, title};
use tokio::time::timeout;

use crate::apply::{Applied, Change};
use crate::stage::{self, Stage, Step};

const POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Ready,
    /// The new version runs beside the old one, and its release goes on by itself.
    Releasing,
    Failed,
    TimedOut,
}

/// How long a cause must last to count as a failure. The status may still be of the pod before.
fn grace(reason: &str) -> Option<Duration> {
    match reason {
        "Starting" | "Progressing" | "RollingOut" | "MinimumReplicasUnavailable" => None,
        "ModelLoadFailed"
        | "ContainerCrashed"
        | "OutOfMemory"
        | "NoSupportingRuntime"
        | "RuntimeNotRecognized"
        | "RuntimeDisabled"
        | "Stopped" => Some(Duration::from_secs(5)),
        _ => Some(Duration::from_secs(30)),
    }
}

/// The status is the one that `salver status NAME` would print at the end.
pub async fn wait(
    client: &Client,
    applied: &Applied,
    patience: Duration,
    mut progress: impl FnMut(&Stage),
) -> Result<(Outcome, ServiceStatus), Error> {
    let (reader, key, began) = (
        Reader {
            client: client.clone(),
        },
        &applied.key,
        Instant::now(),
    );
    let name = format!("{}/{}", key.kind.name(), key.name);
    let mut watch = StatusWatch::start(&reader, &key.namespace, Some(&name)).await?;
    let gone = || Error::at(title(key), "it has been deleted");
    let mut trouble = (String::new(), began);
    loop {
        let live: ModelService = reader.get(key).await?.ok_or_else(gone)?;
        let _ = timeout(POLL, watch.changed()).await;
        let status = watch.services().await?.pop().ok_or_else(gone)?;
        let is_current = live.status.observed_generation >= applied.metadata.generation;
        let reason = status.cause.as_ref().map_or("", |cause| &cause.reason);
        let pod = stage::starting_pod(client, key).await;
        if is_current && status.ready && live.status.conditions.is_true("LatestDeploymentReady") {
            return Ok((Outcome::Ready, status));
        } else if is_current && ["Releasing", "AwaitingTraffic"].contains(&reason) && pod.is_none()
        {
            return Ok((Outcome::Releasing, status));
        }
        let mut awaits_node = false;
        if let Some(pod) = &pod {
            let stage = stage::of(client, pod).await;
            awaits_node =
                stage.step == Step::Scheduling && stage::awaits_new_node(client, pod).await;
            progress(&stage);
        }
        let is_stale = !is_current && applied.change == Change::Updated;
        if is_stale || awaits_node || trouble.0 != reason {
            trouble = (reason.to_owned(), Instant::now());
        }
        let is_waiting = ["", "Releasing", "AwaitingTraffic"].contains(&reason);
        if !is_waiting && grace(reason).is_some_and(|grace| trouble.1.elapsed() > grace) {
            return Ok((Outcome::Failed, status));
        } else if began.elapsed() > patience {
            return Ok((Outcome::TimedOut, status));
        }
    }
}
