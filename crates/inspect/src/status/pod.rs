//! The state of a pod in a few words, and the log of a container that has failed.

use salver_cluster::Client;
use salver_cluster::objects::{ContainerStatus, Metadata, PodStatus, StateDetail};

use super::member::{Body, Member};

const LOG_LINES: i64 = 15;

/// How a container that is not ready last failed. A server that has ended has failed, whatever its
/// exit code.
pub(crate) fn last_failure<'a>(
    pod: &PodStatus,
    container: &'a ContainerStatus,
) -> Option<&'a StateDetail> {
    let ended = container.state.terminated.as_ref();
    let ended = ended.or(container.last_state.terminated.as_ref())?;
    let mut servers = pod.container_statuses.iter();
    let is_server = servers.any(|server| server.name == container.name);
    (!container.ready && (ended.exit_code != 0 || is_server)).then_some(ended)
}

/// `None` for a container that is ready, done, or waiting for its turn.
fn container_state(pod: &PodStatus, container: &ContainerStatus) -> Option<String> {
    let state = match (last_failure(pod, container), &container.state.waiting) {
        (Some(ended), _) => format!("{}, exit code {}", ended.reason, ended.exit_code),
        (None, Some(waiting)) if !["PodInitializing", ""].contains(&waiting.reason.as_str()) => {
            waiting.reason.clone()
        }
        _ if container.state.running.is_some() && !container.ready => "running, not ready".into(),
        _ => return None,
    };
    Some(format!("{}: {state}", container.name))
}

pub(super) fn describe(metadata: &Metadata, pod: &PodStatus) -> String {
    let state = match pod.conditions.get("PodScheduled") {
        _ if metadata.is_terminating() => "terminating".to_owned(),
        _ if pod.conditions.is_true("Ready") => "ready".to_owned(),
        Some(scheduled) if !scheduled.reason.is_empty() => scheduled.reason.clone(),
        _ => pod
            .containers()
            .find_map(|container| container_state(pod, container))
            .unwrap_or_else(|| pod.phase.clone()),
    };
    match pod.containers().map(|it| it.restart_count).sum() {
        0 => state,
        restarts => format!("{state}; restarts: {restarts}"),
    }
}

/// The end of the log of the newest pod that has a failed container. It is empty for a user who may
/// not read logs, who still gets the cause.
pub(super) async fn crash_log(client: &Client, family: &[&Member]) -> Vec<String> {
    let failed = family.iter().filter_map(|member| {
        let Body::Pod(pod) = &member.body else {
            return None;
        };
        let container = pod
            .containers()
            .find(|it| last_failure(pod, it).is_some())?;
        Some((member, container))
    });
    let Some((pod, container)) = failed.max_by_key(|(pod, _)| pod.metadata.created()) else {
        return Vec::new();
    };
    let has_restarted = container.state.running.is_some();
    let log = client.log_tail(&pod.key, &container.name, has_restarted, LOG_LINES);
    let log = log.await.unwrap_or_default();
    log.lines().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_server_that_exits_with_zero_has_failed_and_an_initializer_has_not() {
        let ended = |name| json!([{"name": name, "state": {"terminated": {"exitCode": 0}}}]);
        let status =
            json!({"initContainerStatuses": ended("init"), "containerStatuses": ended("server")});
        let pod: PodStatus = serde_json::from_value(status).unwrap();
        let failed = pod.containers().map(|it| last_failure(&pod, it).is_some());
        assert_eq!(Vec::from_iter(failed), [false, true]);
    }
}
