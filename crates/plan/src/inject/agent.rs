//! The sidecar that logs requests, batches them and pulls models.

use k8s_openapi::api::core::v1::{
    Container, ContainerPort, HTTPGetAction, HTTPHeader, PodSpec, Probe, TCPSocketAction,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use salver_api::Kind;
use salver_api::config::{Agent, LoggerDefaults};
use salver_api::convert::ToJson;
use salver_api::env;
use salver_api::inference_service::{InferenceService, Role};
use salver_api::keys::{self, internal};

use super::{Site, credentials};
use crate::core::pod::{self, ContainerExt, PodExt, given};
use crate::core::{Key, Result};

pub(super) fn inject(pod: &mut PodSpec, metadata: &ObjectMeta, site: &Site) -> Result<()> {
    let [pulls, batches, logs] = [internal::PULLER, internal::BATCHER, internal::LOGGER]
        .map(|key| site.annotation(key).is_some());
    let Some(first) = pod
        .containers
        .first()
        .filter(|_| (pulls || batches || logs) && pod.container("agent").is_none())
    else {
        return Ok(());
    };
    let label = |key: &str| {
        metadata
            .labels
            .as_ref()
            .and_then(|labels| labels.get(key))
            .map_or("", String::as_str)
    };
    let logger = logs.then(|| {
        logger_settings(
            label(keys::SERVICE_LABEL),
            label(keys::COMPONENT_LABEL),
            site,
        )
    });
    let mut flags = Flags(Vec::new());
    if pulls {
        flags.0.push("--enable-puller".to_owned());
        flags.add("--config-dir", site.annotation(internal::PULLER_CONFIG_DIR));
        flags.add("--model-dir", site.annotation(internal::PULLER_MODEL_DIR));
    }
    if batches {
        flags.0.push("--enable-batcher".to_owned());
        flags.add("--max-batchsize", site.annotation(internal::BATCHER_SIZE));
        flags.add("--max-latency", site.annotation(internal::BATCHER_LATENCY));
    }
    if let Some(logger) = &logger {
        flags.add(
            "--log-url",
            site.annotation(internal::LOGGER_URL)
                .filter(|url| !url.is_empty())
                .or(Some(&logger.default_url)),
        );
        flags.add("--source-uri", given(&metadata.name).or(Some("")));
        flags.add(
            "--log-mode",
            site.annotation(internal::LOGGER_MODE).or(Some("all")),
        );
        flags.add("--inference-service", Some(label(keys::SERVICE_LABEL)));
        flags.add("--namespace", Some(site.namespace));
        flags.add("--endpoint", Some(label("endpoint")));
        flags.add("--component", Some(label(keys::COMPONENT_LABEL)));
        flags.add_logger_options(logger, site);
    }
    let entry = pod
        .container(keys::TRANSFORMER_CONTAINER)
        .or(pod.container(keys::MAIN_CONTAINER))
        .unwrap_or(first);
    flags.add(
        "--component-port",
        Some(entry.first_port().unwrap_or(keys::HTTP_PORT)),
    );

    let config = site.view.config::<Agent>();
    let mut agent = container(flags.0, first, config);
    if logs || batches || !config.image.is_empty() {
        put_in_request_path(&mut agent, pod);
    }
    if config.image.is_empty() {
        use_own_image(&mut agent, site);
        if let Some(replica_set) = replica_set(metadata).filter(|_| logs) {
            agent.set_var(env::MODEL_VERSION, replica_set);
            agent.put_var(pod::field_var(env::POD_UID, "metadata.uid", Some("v1")));
        }
    }

    if let Some(logger) = logger
        .as_ref()
        .filter(|logger| !logger.ca_bundle.is_empty())
    {
        pod.add_volume(pod::config_map_volume(
            "agent-ca-bundle",
            &logger.ca_bundle,
            Some(true),
        ));
        agent.mount(pod::mount("agent-ca-bundle", "/etc/tls/logger", true));
    }
    let account = credentials::account(given(&pod.service_account_name), site)?.unwrap_or_default();
    credentials::from_account(&mut agent, &account, pod, site)?;
    if let Some(storage) = logger.and_then(|logger| logger.storage) {
        let account = given(&storage.service_account_name).unwrap_or("logger-sa");
        let account = credentials::account(Some(account), site)?.unwrap_or_default();
        credentials::from_account(&mut agent, &account, pod, site)?;
    }
    if let Some(config_map) = site
        .annotation(internal::PULLER_CONFIG_MAP)
        .filter(|_| pulls)
    {
        pod.add_volume(pod::empty_dir("model-dir"));
        pod.add_volume(pod::config_map_volume("model-config", config_map, None));
        for container in pod
            .container_mut(keys::MAIN_CONTAINER)
            .into_iter()
            .chain([&mut agent])
        {
            container.mount(pod::mount("model-dir", keys::MODEL_DIR, false));
        }
        agent.mount(pod::mount("model-config", "/mnt/configs", false));
    }
    pod.containers.push(agent);
    Ok(())
}

fn replica_set(pod: &ObjectMeta) -> Option<&str> {
    let mut owners = pod.owner_references.iter().flatten();
    Some(&owners.find(|owner| owner.kind == "ReplicaSet")?.name)
}

/// Makes the agent a proxy, whose readiness probe reports the server's. KServe's agent is a proxy
/// even when it only pulls models.
fn put_in_request_path(agent: &mut Container, pod: &mut PodSpec) {
    let probe = pod
        .container(keys::TRANSFORMER_CONTAINER)
        .or(pod.containers.first())
        .and_then(|c| c.readiness_probe.clone());
    let mut probe_path = None;
    if let Some(proxy) = pod.container_mut("queue-proxy") {
        agent.env = proxy.env.clone();
        if proxy.var("USER_PORT").is_some() {
            proxy.set_var("USER_PORT", keys::AGENT_PORT);
        }
    } else if let Some(probe) =
        probe.filter(|probe| probe.http_get.is_some() || probe.tcp_socket.is_some())
    {
        agent.set_var("SERVING_READINESS_PROBE", probe.to_json());
        probe_path = probe.http_get.and_then(|get| get.path);
    }
    agent.readiness_probe = Some(readiness_probe(given(&probe_path).unwrap_or("/")));
}

fn use_own_image(agent: &mut Container, site: &Site) {
    agent.image = Some(site.view.installation().image.clone());
    agent
        .args
        .get_or_insert_default()
        .insert(0, "agent".to_owned());
    agent
        .ports
        .get_or_insert_default()
        .push(port("agent-metrics", keys::AGENT_METRICS_PORT));
    // A puller alone sees no requests. It opens its port once it has tried every model that it
    // started with.
    let is_open = || {
        let port = TCPSocketAction {
            port: IntOrString::Int(keys::AGENT_PORT),
            host: None,
        };
        Probe {
            tcp_socket: Some(port),
            ..Probe::default()
        }
    };
    agent
        .readiness_probe
        .get_or_insert_with(is_open)
        .period_seconds = Some(2);
}

fn port(name: &str, number: i32) -> ContainerPort {
    let (name, protocol) = (Some(name.to_owned()), Some("TCP".to_owned()));
    ContainerPort {
        name,
        container_port: number,
        protocol,
        ..ContainerPort::default()
    }
}

fn container(args: Vec<String>, first: &Container, config: &Agent) -> Container {
    Container {
        name: "agent".to_owned(),
        image: Some(config.image.clone()),
        args: Some(args),
        ports: Some(vec![port(keys::AGENT_PORT_NAME, keys::AGENT_PORT)]),
        resources: Some(config.resources.requirements()),
        security_context: first.security_context.clone(),
        ..Container::default()
    }
}

fn readiness_probe(path: &str) -> Probe {
    let get = HTTPGetAction {
        path: Some(path.to_owned()),
        port: IntOrString::Int(keys::AGENT_PORT),
        scheme: Some("HTTP".to_owned()),
        http_headers: Some(vec![HTTPHeader {
            name: "K-Network-Probe".to_owned(),
            value: "queue".to_owned(),
        }]),
        host: None,
    };
    Probe {
        http_get: Some(get),
        ..Probe::default()
    }
}

/// The configuration, overridden by the logger settings that no annotation carries: the
/// predictor's, and then the component's own.
fn logger_settings(service: &str, component: &str, site: &Site) -> LoggerDefaults {
    let mut settings = site.view.config::<LoggerDefaults>().clone();
    let service = site
        .view
        .get(&Key::new(Kind::InferenceService, site.namespace, service));
    let service = service.and_then(|object| object.typed::<InferenceService>().ok());
    let components = service.iter().flat_map(InferenceService::components);
    for (role, spec) in
        components.filter(|(role, _)| *role == Role::Predictor || role.as_str() == component)
    {
        let Some(own) = spec.logger.clone() else {
            continue;
        };
        settings.storage = own
            .storage
            .or(settings.storage.filter(|_| role != Role::Predictor));
        settings.marshaller_url = own.marshaller_url.unwrap_or(settings.marshaller_url);
        settings.batch_size = own.batch_size.unwrap_or(settings.batch_size);
        settings.batch_interval = own.batch_interval.unwrap_or(settings.batch_interval);
    }
    settings
}

struct Flags(Vec<String>);

impl Flags {
    fn add(&mut self, flag: &str, value: Option<impl ToString>) {
        self.0.extend(
            value
                .into_iter()
                .flat_map(|value| [flag.to_owned(), value.to_string()]),
        );
    }

    fn add_logger_options(&mut self, logger: &LoggerDefaults, site: &Site) {
        let set = |text: &String| (!text.is_empty()).then(|| text.clone());
        let storage = logger.storage.as_ref();
        self.add(
            "--log-store-path",
            storage.and_then(|storage| given(&storage.path)),
        );
        self.add(
            "--log-store-format",
            storage.and_then(|storage| set(storage.parameters.as_ref()?.get("format")?)),
        );
        self.add("--log-marshaller-url", set(&logger.marshaller_url));
        self.add(
            "--log-batch-size",
            (logger.batch_size > 0).then_some(logger.batch_size),
        );
        self.add("--log-batch-interval", set(&logger.batch_interval));
        self.add(
            "--metadata-headers",
            site.annotation(internal::LOGGER_HEADERS),
        );
        let pairs = |names: &str| {
            let pairs = names
                .split(',')
                .filter_map(|name| Some(format!("{name}={}", site.annotation(name)?)));
            pairs.collect::<Vec<_>>().join(",")
        };
        self.add(
            "--metadata-annotations",
            site.annotation(internal::LOGGER_ANNOTATIONS).map(pairs),
        );
        self.add("--logger-ca-cert-file", set(&logger.ca_cert_file));
        self.add("--logger-tls-skip-verify", Some(logger.tls_skip_verify));
    }
}
