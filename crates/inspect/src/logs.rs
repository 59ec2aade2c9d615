//! The containers of a service whose logs matter.

use salver_api::Kind;
use salver_cluster::objects::{ContainerStatus, Pod};
use salver_cluster::{Collection, LogPart};
use salver_plan::Key;

use crate::error::Result;
use crate::naming::{children_selector, printable};
use crate::reader::Reader;
use crate::status::pod::last_failure;

/// These matter only when they fail.
const SIDECARS: [&str; 5] = [
    "agent",
    "istio-proxy",
    "linkerd-proxy",
    "queue-proxy",
    "salver-proxy",
];

/// One run of a container.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Run {
    pub pod: Key,
    pub container: String,
    /// How many runs came before it.
    pub number: i64,
    /// Whether the container has been started again since.
    is_previous: bool,
    /// Set once it has failed.
    exit_code: Option<i32>,
}

impl Run {
    pub fn title(&self) -> String {
        let name = format!("{}/{}", self.pod.name, self.container);
        match self.exit_code {
            Some(code) => format!("{name}, which exited with {code}"),
            None => name,
        }
    }

    pub fn part(&self, tail: Option<i64>, follows: bool) -> LogPart {
        LogPart {
            is_previous: self.is_previous,
            follows: follows && !self.is_previous,
            tail,
        }
    }
}

/// Each model server, with the crash before its present run, and any other container that has failed
/// or keeps its pod from starting. With `has_all`, every container that has run. Older pods come first.
pub async fn runs(reader: &Reader, service: &Key, has_all: bool) -> Result<Vec<Run>> {
    let pods = Collection::of(Kind::Pod, &service.namespace).labels(&children_selector(service));
    let mut pods: Vec<Pod> = reader.list(&pods).await?;
    pods.sort_by_key(|pod| pod.metadata.created());
    Ok(pods.iter().flat_map(|pod| of_pod(pod, has_all)).collect())
}

/// A line without its colours, or anything else that a terminal would obey.
pub fn plain(line: &str) -> String {
    printable(&anstream::adapter::strip_str(line).to_string())
}

fn of_pod(pod: &Pod, has_all: bool) -> Vec<Run> {
    let status = &pod.status;
    let matters = |it: &&ContainerStatus| {
        let is_server = (status.container_statuses.iter()).any(|other| other.name == it.name);
        let is_own = !SIDECARS.contains(&it.name.as_str());
        has_all
            || last_failure(status, it).is_some()
            || (is_own && (is_server || it.state.running.is_some()))
    };
    let runs = |it: &ContainerStatus| {
        let run = |is_previous: bool, exit_code: Option<i32>| Run {
            pod: pod.metadata.key(Kind::Pod),
            container: it.name.clone(),
            number: it.restart_count - i64::from(is_previous),
            is_previous,
            exit_code,
        };
        let last_code = it.last_state.terminated.as_ref().map(|it| it.exit_code);
        let failure = last_failure(status, it).map(|it| it.exit_code);
        match (&it.state.running, &it.state.terminated) {
            (Some(_), _) if last_code.is_some() => vec![run(true, last_code), run(false, None)],
            (Some(_), _) => vec![run(false, None)],
            (_, Some(_)) => vec![run(false, failure)],
            // While it waits to be started again, its log is that of the run that failed.
            _ => Vec::from_iter(last_code.map(|code| run(false, Some(code)))),
        }
    };
    status.containers().filter(matters).flat_map(runs).collect()
}
