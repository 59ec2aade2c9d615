//! What a pod shows about why it is not serving.

use std::cmp::Reverse;

use k8s_openapi::api::core::v1::{ContainerStateWaiting, ContainerStatus, PodStatus};
use salver_api::{Reason, gateway, keys};

use crate::core::conditions::Verdict;
use crate::core::live::Pod;
use crate::core::metadata::MetadataExt;
use crate::core::pod::given;
use crate::core::{LiveChildren, Object};

pub(crate) struct PodHealth {
    pub is_ready: bool,
    pub is_downloading: bool,
    /// A container runs, and its startup probe still gives it time.
    pub is_starting: bool,
    pub problem: Option<PodProblem>,
}

/// A problem that waiting does not solve. Its text is the same after every restart, so that the
/// status is not rewritten each time.
pub(crate) struct PodProblem {
    reason: Reason,
    message: String,
    /// The exit code and termination message of a container that failed.
    pub exit: Option<(i32, String)>,
}

impl PodProblem {
    pub fn verdict(&self) -> Verdict {
        Verdict::no(self.reason, &self.message)
    }
}

/// The newest first, and among those created in the same second, any with a problem.
pub(crate) fn with_label(live: &LiveChildren, key: &str, value: &str) -> Vec<PodHealth> {
    let all = live.pods().filter(|pod| !pod.terminating);
    let seen = |object: &Object| {
        let Pod {
            metadata, status, ..
        } = object.decode().ok()?;
        metadata.label(key).filter(|found| *found == value)?;
        let mut seen = see(&status)?;
        if let Some(name) = live.absent_secret(object) {
            let message = format!("a volume needs the Secret {name:?}, which does not exist");
            seen.problem = Some(PodProblem {
                reason: Reason::SecretNotFound,
                message,
                exit: None,
            });
        }
        Some((metadata.creation_timestamp, seen))
    };
    let mut pods = Vec::from_iter(all.filter_map(|pod| seen(pod)));
    pods.sort_by_key(|(created, seen)| Reverse((created.clone(), seen.problem.is_some())));
    pods.into_iter().map(|(_, seen)| seen).collect()
}

/// Whether `pod` is ready, and in this pod group of a route.
pub(crate) fn is_ready_in(pod: &Object, group: &str) -> bool {
    let Ok(Pod {
        metadata, status, ..
    }) = pod.decode()
    else {
        return false;
    };
    gateway::pod_group(&metadata.labels.unwrap_or_default()).is_some_and(|found| found == group)
        && see(&status).is_some_and(|seen| seen.is_ready && !pod.terminating)
}

/// `None` for a pod that has ended, such as an evicted one: its replacement is what counts.
fn see(status: &PodStatus) -> Option<PodHealth> {
    if matches!(status.phase.as_deref(), Some("Failed" | "Succeeded")) {
        return None;
    }
    let condition = |name: &str| {
        status
            .conditions
            .iter()
            .flatten()
            .find(|condition| condition.type_ == name)
    };
    let is_ready = condition("Ready").is_some_and(|ready| ready.status == "True");
    let unschedulable = condition("PodScheduled")
        .filter(|scheduled| scheduled.reason.as_deref() == Some("Unschedulable"))
        .map(|scheduled| PodProblem {
            reason: Reason::Unschedulable,
            message: format!(
                "no node can take the pod: {}",
                given(&scheduled.message).unwrap_or_default()
            ),
            exit: None,
        });
    let init = || status.init_container_statuses.iter().flatten();
    let problem = init()
        .chain(status.container_statuses.iter().flatten())
        .find_map(container_problem)
        .or(unschedulable);
    let is_running = |container: &ContainerStatus| {
        container
            .state
            .as_ref()
            .is_some_and(|state| state.running.is_some())
    };
    let is_downloading = init()
        .any(|container| container.name == keys::INITIALIZER_CONTAINER && is_running(container));
    let mut containers = status.container_statuses.iter().flatten();
    Some(PodHealth {
        is_ready,
        is_starting: containers.any(|it| it.started == Some(false) && is_running(it)),
        is_downloading,
        problem: problem.filter(|_| !is_ready),
    })
}

/// The reasons for which a container waits when its image cannot be had.
pub const PULL_FAILURES: [&str; 4] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
];

fn container_problem(container: &ContainerStatus) -> Option<PodProblem> {
    let (name, state) = (
        &container.name,
        container.state.as_ref().filter(|_| !container.ready)?,
    );
    if let Some(problem) = state
        .waiting
        .as_ref()
        .and_then(|it| start_problem(container, it))
    {
        return Some(problem);
    }
    let died = match &state.terminated {
        Some(ended) if ended.exit_code == 0 && container.restart_count == 0 => return None,
        Some(ended) => ended,
        // One restart may have been a node's reboot.
        None if state.running.is_some() && container.restart_count < 2 => return None,
        None => container.last_state.as_ref()?.terminated.as_ref()?,
    };
    let words = given(&died.message).unwrap_or_default().trim().to_owned();
    let (reason, what) = match (died.reason.as_deref(), name == keys::INITIALIZER_CONTAINER) {
        (Some("OOMKilled"), _) => (
            Reason::OutOfMemory,
            format!("container {name} ran out of memory; raise its memory limit"),
        ),
        (_, true) if died.exit_code == 0 => return None,
        (_, true) => (
            Reason::ModelLoadFailed,
            "the model could not be downloaded".to_owned(),
        ),
        _ => (
            Reason::ContainerCrashed,
            format!(
                "container {name} keeps crashing, last with exit code {}",
                died.exit_code
            ),
        ),
    };
    // The cause is usually at the end of the log.
    let tail = &words[words.ceil_char_boundary(words.len().saturating_sub(1000))..];
    let message = if tail.is_empty() {
        what
    } else {
        format!("{what}: {tail}")
    };
    Some(PodProblem {
        reason,
        message,
        exit: Some((died.exit_code, words)),
    })
}

fn start_problem(
    container: &ContainerStatus,
    waiting: &ContainerStateWaiting,
) -> Option<PodProblem> {
    let ContainerStatus { name, image, .. } = container;
    let (reason, message) = match given(&waiting.reason)? {
        reason if PULL_FAILURES.contains(&reason) => (
            Reason::ImagePullFailed,
            format!("the image {image} of container {name} cannot be pulled"),
        ),
        reason @ ("CreateContainerConfigError" | "CreateContainerError") => {
            let detail = given(&waiting.message).unwrap_or_default();
            (
                Reason::parse(reason)?,
                format!("container {name} cannot start: {detail}"),
            )
        }
        _ => return None,
    };
    Some(PodProblem {
        reason,
        message,
        exit: None,
    })
}
