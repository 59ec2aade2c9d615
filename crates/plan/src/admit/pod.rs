//! The API server's rules for a pod template, as far as manifests break them. A test compares them
//! with a real API server.

use std::collections::HashSet;
use std::fmt;

use k8s_openapi::api::core::v1::{Container, PodSpec, Probe};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::convert::ToJson;
use salver_api::field::nearest;
use salver_api::quantity::Amount;
use serde_json::{Value, json};

use crate::core::merge::must_equal_limit;
use crate::core::names::{MAX_LABEL, is_label_value, is_subdomain};
use crate::core::pod::given;

const ACTIONS: [&str; 5] = ["exec", "httpGet", "tcpSocket", "grpc", "sleep"];

pub(super) struct Fault {
    pub container: Option<String>,
    /// A field of that container, or else of the pod.
    pub field: &'static str,
    message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.container {
            Some(name) => write!(
                f,
                "in the container {name}, {}: {}",
                self.field, self.message
            ),
            None => write!(f, "in the pod, {}: {}", self.field, self.message),
        }
    }
}

/// Messages, each with the field that it is about.
#[derive(Default)]
struct Faults(Vec<(&'static str, String)>);

impl Faults {
    fn require(&mut self, holds: bool, field: &'static str, message: impl FnOnce() -> String) {
        self.0.extend((!holds).then(|| (field, message())));
    }

    fn one_of(&mut self, field: &'static str, value: &Option<String>, allowed: &[&str]) {
        let Some(value) =
            given(value).filter(|value| !allowed.contains(value) && !value.contains("{{"))
        else {
            return;
        };
        self.0.push(match nearest(value, allowed.iter().copied()) {
            Some(meant) => (
                field,
                format!("{value:?} is not supported; did you mean {meant}?"),
            ),
            None => (
                field,
                format!(
                    "{value:?} is not supported; use one of {}",
                    allowed.join(", ")
                ),
            ),
        });
    }

    fn distinct<'a>(&mut self, field: &'static str, names: impl Iterator<Item = &'a str>) {
        let mut seen = HashSet::new();
        self.0.extend(
            names
                .filter(|name| !seen.insert(*name))
                .map(|name| (field, format!("{name} is there twice"))),
        );
    }

    fn one_action(&mut self, field: &'static str, handler: &Value) {
        let rule = || "needs exactly one of exec, httpGet, tcpSocket and the like".to_owned();
        self.require(
            ACTIONS
                .iter()
                .filter(|action| handler[action].is_object())
                .count()
                == 1,
            field,
            rule,
        );
    }
}

fn is_label(name: &str) -> bool {
    is_subdomain(name) && name.len() <= MAX_LABEL && !name.contains('.')
}

fn is_port_name(name: &str) -> bool {
    is_label(name)
        && name.len() <= 15
        && !name.contains("--")
        && name.contains(|c: char| c.is_ascii_lowercase())
}

/// What is wrong with a container whatever it is merged with.
pub(super) fn value_faults(container: &Container) -> Vec<(&'static str, String)> {
    let mut faults = Faults::default();
    faults.one_of(
        "imagePullPolicy",
        &container.image_pull_policy,
        &["Always", "IfNotPresent", "Never"],
    );
    let policies = ["File", "FallbackToLogsOnError"];
    faults.one_of(
        "terminationMessagePolicy",
        &container.termination_message_policy,
        &policies,
    );
    for port in container.ports.iter().flatten() {
        faults.one_of("ports", &port.protocol, &["TCP", "UDP", "SCTP"]);
        faults.require((1..=65535).contains(&port.container_port), "ports", || {
            format!("{} is no port", port.container_port)
        });
        faults.require(
            given(&port.name).is_none_or(|name| is_port_name(name) || name.contains("{{")),
            "ports",
            || {
                format!(
                    "the name {:?} must be at most 15 lower-case letters, digits and dashes",
                    given(&port.name).unwrap_or_default()
                )
            },
        );
    }
    let resources = container.resources.clone().unwrap_or_default();
    let [requests, limits] = [resources.requests, resources.limits].map(Option::unwrap_or_default);
    for (name, quantity) in requests.iter().chain(&limits) {
        let is_known = ["cpu", "memory", "ephemeral-storage"].contains(&name.as_str())
            || name.starts_with("hugepages-");
        faults.require(is_known || name.contains('/'), "resources", || {
            format!("{name} is no resource; a device's has a domain, as in nvidia.com/gpu")
        });
        let Ok(amount) = quantity.0.parse::<Amount>() else {
            continue;
        };
        faults.require(Amount::ZERO.fits(amount), "resources", || {
            format!("{name} may not be negative")
        });
        let is_whole = amount
            .ceil()
            .to_string()
            .parse()
            .is_ok_and(|whole: Amount| whole.fits(amount));
        faults.require(is_whole || !must_equal_limit(name), "resources", || {
            format!("{name} must be a whole number")
        });
    }
    for (name, request) in &requests {
        let Some(limit) = limits.get(name) else {
            continue;
        };
        let ([request, limit], message) = ([request, limit].map(Amount::of), |relation| {
            format!(
                "the request for {name} is {}, and must be {relation} its limit of {}",
                request.0, limit.0
            )
        });
        match must_equal_limit(name) {
            true => faults.require(
                request.fits(limit) && limit.fits(request),
                "resources",
                || message("equal to"),
            ),
            false => faults.require(request.fits(limit), "resources", || message("at most")),
        }
    }
    faults.0.dedup();
    faults.0
}

/// What is wrong with a whole pod. Unless it `is_final`, Knative has yet to fill in its names and
/// probes.
pub(super) fn faults(pod: &PodSpec, is_final: bool) -> Vec<Fault> {
    let (mut own, volumes) = (Faults::default(), || pod.volumes.iter().flatten());
    let all = || {
        pod.containers
            .iter()
            .chain(pod.init_containers.iter().flatten())
    };
    own.require(!pod.containers.is_empty(), "containers", || {
        "there is none".to_owned()
    });
    own.distinct("containers", all().map(|container| container.name.as_str()));
    own.distinct("volumes", volumes().map(|volume| volume.name.as_str()));
    for volume in volumes() {
        own.require(is_label(&volume.name), "volumes", || {
            format!("the name {:?} is no DNS label", volume.name)
        });
        let sources = volume
            .to_json()
            .as_object()
            .map_or(0, |fields| fields.len() - 1);
        own.require(sources <= 1, "volumes", || {
            format!("{} has more than one source", volume.name)
        });
    }
    own.one_of("restartPolicy", &pod.restart_policy, &["Always"]);
    own.one_of(
        "dnsPolicy",
        &pod.dns_policy,
        &["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"],
    );
    own.require(
        pod.active_deadline_seconds.is_none(),
        "activeDeadlineSeconds",
        || "is not for a server".to_owned(),
    );
    own.require(
        given(&pod.service_account_name).is_none_or(is_subdomain),
        "serviceAccountName",
        || "is no name".to_owned(),
    );
    for (key, value) in pod.node_selector.iter().flatten() {
        own.require(is_label_value(value), "nodeSelector", || {
            format!("the value of {key} is no label's")
        });
    }
    for toleration in pod.tolerations.iter().flatten() {
        own.one_of(
            "tolerations",
            &toleration.operator,
            &["Equal", "Exists", "Gt", "Lt"],
        );
        own.one_of(
            "tolerations",
            &toleration.effect,
            &["NoSchedule", "PreferNoSchedule", "NoExecute"],
        );
        let has_both =
            given(&toleration.operator) == Some("Exists") && given(&toleration.value).is_some();
        own.require(!has_both, "tolerations", || {
            "the operator Exists takes no value".to_owned()
        });
    }
    let volumes = HashSet::from_iter(volumes().map(|volume| volume.name.as_str()));
    let of_containers = all().flat_map(|container| {
        let faults = container_faults(container, &volumes, is_final)
            .0
            .into_iter();
        faults.map(|(field, message)| Fault {
            container: Some(container.name.clone()),
            field,
            message,
        })
    });
    own.0
        .into_iter()
        .map(|(field, message)| Fault {
            container: None,
            field,
            message,
        })
        .chain(of_containers)
        .collect()
}

fn container_faults(container: &Container, volumes: &HashSet<&str>, is_final: bool) -> Faults {
    let mut faults = Faults(value_faults(container));
    faults.require(!is_final || is_label(&container.name), "name", || {
        "is no DNS label".to_owned()
    });
    faults.require(given(&container.image).is_some(), "image", || {
        "is required".to_owned()
    });
    faults.distinct(
        "ports",
        container
            .ports
            .iter()
            .flatten()
            .filter_map(|port| given(&port.name)),
    );
    let resources = container.resources.clone().unwrap_or_default();
    for name in resources
        .requests
        .iter()
        .flat_map(|all| all.keys())
        .filter(|name| must_equal_limit(name))
    {
        let has_limit = resources
            .limits
            .as_ref()
            .is_some_and(|limits| limits.contains_key(name));
        faults.require(has_limit, "resources", || {
            format!("a request for {name} needs an equal limit")
        });
    }
    for variable in container.env.iter().flatten() {
        let name = &variable.name;
        faults.require(!name.is_empty() && !name.contains('='), "env", || {
            format!("{name:?} is no variable's name")
        });
        let sources = variable
            .value_from
            .as_ref()
            .map(|source| json!(source).as_object().map_or(0, serde_json::Map::len));
        let holds = sources.is_none_or(|count| count == 1 && given(&variable.value).is_none());
        faults.require(holds, "env", || {
            format!("{name} takes a value, or one source in valueFrom")
        });
    }
    let mounts = || container.volume_mounts.iter().flatten();
    faults.distinct(
        "volumeMounts",
        mounts().map(|mount| mount.mount_path.as_str()),
    );
    for mount in mounts() {
        let name = &mount.name;
        faults.require(volumes.contains(name.as_str()), "volumeMounts", || {
            format!("the pod has no volume named {name}")
        });
        let paths = Vec::from_iter(
            [&mount.sub_path, &mount.sub_path_expr]
                .into_iter()
                .filter_map(given),
        );
        let is_inside =
            |path: &&str| !path.starts_with('/') && !path.split('/').any(|part| part == "..");
        faults.require(
            paths.len() <= 1 && paths.iter().all(is_inside),
            "volumeMounts",
            || {
                format!(
                    "{name} takes one of subPath and subPathExpr, as a relative path with no `..`"
                )
            },
        );
    }
    let context = container.security_context.clone().unwrap_or_default();
    let is_contradictory =
        context.privileged == Some(true) && context.allow_privilege_escalation == Some(false);
    faults.require(!is_contradictory, "securityContext", || {
        "privileged needs allowPrivilegeEscalation".to_owned()
    });
    let probes = [
        ("readinessProbe", &container.readiness_probe),
        ("livenessProbe", &container.liveness_probe),
        ("startupProbe", &container.startup_probe),
    ];
    for (field, probe) in probes
        .into_iter()
        .filter_map(|(field, it)| Some((field, it.as_ref().filter(|_| is_final)?)))
    {
        probe_faults(field, probe, &mut faults);
    }
    for hook in container
        .lifecycle
        .iter()
        .flat_map(|hooks| hooks.post_start.iter().chain(&hooks.pre_stop))
    {
        faults.one_action("lifecycle", &json!(hook));
    }
    faults
}

fn probe_faults(field: &'static str, probe: &Probe, faults: &mut Faults) {
    faults.one_action(field, &probe.to_json());
    let needs_one_success = field != "readinessProbe" && probe.success_threshold > Some(1);
    faults.require(!needs_one_success, field, || {
        "successThreshold must be 1".to_owned()
    });
    probe
        .http_get
        .iter()
        .for_each(|get| faults.one_of(field, &get.scheme, &["HTTP", "HTTPS"]));
    for port in probe
        .http_get
        .iter()
        .map(|get| &get.port)
        .chain(probe.tcp_socket.iter().map(|socket| &socket.port))
    {
        let is_port = match port {
            IntOrString::Int(number) => (1..=65535).contains(number),
            IntOrString::String(name) => is_port_name(name),
        };
        faults.require(is_port, field, || {
            format!("{} is neither a port's number nor its name", json!(port))
        });
    }
}
