//! What objects can be looked up by, besides their names.

use std::collections::BTreeSet;

use salver_api::json::each;
use salver_api::keys::{
    internal, {self},
};
use salver_api::trained_model::ListedModel;
use salver_api::{Kind, gateway};
use serde_json::Value;

use crate::core::{Key, PodTemplate};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Tag {
    /// Its labels say that it was made for this object.
    For(Key),
    /// An LLMInferenceService that may use a config of this name.
    Config(String),
    /// An LLMInferenceService in this namespace and routing group.
    Group(String, String),
    /// An LLMInferenceService in this namespace that serves a model of this name.
    Model(String, String),
    /// An LLMInferenceService, in any namespace, whose route has a model of this name.
    PlainModel(String),
    /// A TrainedModel that names this InferenceService.
    Parent(Key),
    /// A ConfigMap whose `models.json` has this TrainedModel. Its readers wake only when the tag
    /// comes or goes.
    Listed(Key),
    /// A workload whose pods mount this claim of a cache.
    Mounts(Key),
    /// Such a workload, by its cache.
    Reads(Key),
    /// A service, of either kind, that was matched with this cache.
    Cache(Key),
    /// A cache that names this LocalModelNodeGroup.
    NodeGroup(String),
    /// An EndpointSlice of the gateway in this namespace.
    Gateways(String),
    /// An InferenceService or a graph whose status names this host.
    Host(String),
    /// A child that Salver has written, and that has lost its owner: to a restore, or to
    /// `--cascade=orphan`.
    Orphan,
    /// A service whose route has this listener port.
    ListenerPort(u16),
    /// A Deployment that is scaled on the load of this `NAMESPACE/SERVICE/COMPONENT`.
    Follows(String),
    /// Such a Deployment, and whether it is awake.
    Scaled(bool),
    /// A pod that has no sandbox yet, and cannot have one without the Secret of this name.
    Awaits(String),
}

impl Tag {
    pub(crate) fn all(kind: Kind, object: &Value) -> Vec<Tag> {
        let mut tags = Vec::from_iter(made_for(kind, object).map(Tag::For));
        let namespace = || {
            object["metadata"]["namespace"]
                .as_str()
                .unwrap_or_default()
                .to_owned()
        };
        let (spec, status) = (&object["spec"], &object["status"]);
        match kind {
            Kind::InferenceService | Kind::LlmService => {
                tags.extend(cache_of(&object["metadata"], &namespace()).map(Tag::Cache))
            }
            Kind::ModelCache | Kind::NamespaceModelCache => {
                tags.extend(
                    each(&spec["nodeGroups"])
                        .filter_map(text)
                        .map(Tag::NodeGroup),
                );
            }
            Kind::TrainedModel => {
                let parent =
                    |name| Tag::Parent(Key::new(Kind::InferenceService, &namespace(), name));
                tags.extend(spec["inferenceService"].as_str().map(parent));
            }
            Kind::ConfigMap => {
                let listed = ListedModel::all_in(object)
                    .into_iter()
                    .map(|model| model.model_name);
                tags.extend(
                    listed
                        .map(|name| Tag::Listed(Key::new(Kind::TrainedModel, &namespace(), &name))),
                );
            }
            Kind::Pod => tags.extend(awaited_secrets(object).map(Tag::Awaits)),
            Kind::Deployment => tags.extend(scale_tags(object)),
            Kind::EndpointSlice
                if object["metadata"]["labels"][gateway::SLICE_OF] == gateway::NAME =>
            {
                tags.push(Tag::Gateways(namespace()));
            }
            _ => {}
        }
        let template = PodTemplate::field(kind).map(|field| &spec[field]);
        if let Some((claim, pod)) = template.and_then(PodTemplate::cache_claim_in) {
            tags.push(Tag::Mounts(Key::new(
                Kind::PersistentVolumeClaim,
                &namespace(),
                claim,
            )));
            tags.extend(cache_of(pod, &namespace()).map(Tag::Reads));
        }
        let route = status["annotations"][gateway::ROUTE]
            .as_str()
            .and_then(|route| serde_json::from_str(route).ok());
        tags.extend(
            route
                .iter()
                .flat_map(gateway::ServiceRoute::listener_ports)
                .map(Tag::ListenerPort),
        );
        let models = route.iter().flat_map(|route| route.models.keys());
        tags.extend(models.cloned().map(Tag::PlainModel));
        if matches!(kind, Kind::InferenceService | Kind::Graph) {
            tags.extend(
                claimed_hosts(status, route.as_ref())
                    .into_iter()
                    .map(Tag::Host),
            );
        }
        let metadata = &object["metadata"];
        if metadata["annotations"][keys::APPLIED].is_string()
            && each(&metadata["ownerReferences"]).len() == 0
        {
            tags.push(Tag::Orphan);
        }
        if kind == Kind::LlmService {
            tags.extend(
                names(&spec["baseRefs"])
                    .chain(names(&status["appliedConfigs"]))
                    .map(Tag::Config),
            );
            let models =
                names(&spec["model"]["lora"]["adapters"]).chain(text(&spec["model"]["name"]));
            tags.extend(models.map(|model| Tag::Model(namespace(), model)));
            tags.extend(
                text(&spec["router"]["route"]["group"]).map(|group| Tag::Group(namespace(), group)),
            );
        }
        tags
    }
}

fn made_for(kind: Kind, object: &Value) -> Option<Key> {
    let namespace = match kind {
        Kind::ClusterRoleBinding => &object["subjects"][0]["namespace"],
        _ => &object["metadata"]["namespace"],
    };
    let labels = &object["metadata"]["labels"];
    let named = |kind, name: &Value| Some(Key::new(kind, namespace.as_str()?, name.as_str()?));
    // An LLM's children may bear another service's name, which is how its pods join that one's
    // pool.
    let mut owners = each(&object["metadata"]["ownerReferences"]);
    let owner = owners
        .find(|owner| owner["kind"] == Kind::LlmService.name())
        .map(|owner| &owner["name"]);
    let llm = owner.unwrap_or(&labels[keys::NAME_LABEL]);
    let is_llm = labels[keys::PART_OF_LLM.0] == keys::PART_OF_LLM.1;
    named(Kind::InferenceService, &labels[keys::SERVICE_LABEL])
        .or_else(|| named(Kind::Graph, &labels[keys::GRAPH_LABEL]))
        .or_else(|| named(Kind::LlmService, llm).filter(|_| is_llm))
        .or_else(|| named(Kind::Gateway, &labels[keys::GATEWAY_LABEL]))
        .or_else(|| annotated_owner(&object["metadata"]))
}

fn annotated_owner(metadata: &Value) -> Option<Key> {
    let mut parts = metadata["annotations"][keys::MADE_FOR]
        .as_str()?
        .splitn(3, '/');
    let kind = parts
        .next()
        .and_then(|name| Kind::OF_CACHES.iter().find(|kind| kind.name() == name))?;
    Some(Key::new(*kind, parts.next()?, parts.next()?))
}

fn cache_of(metadata: &Value, namespace: &str) -> Option<Key> {
    let labels = &metadata["labels"];
    let kind = if labels[internal::CACHE_NAMESPACE_LABEL].is_null() {
        Kind::ModelCache
    } else {
        Kind::NamespaceModelCache
    };
    Some(Key::new(
        kind,
        namespace,
        labels[internal::CACHE_LABEL].as_str()?,
    ))
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn names(list: &Value) -> impl Iterator<Item = String> {
    each(list).filter_map(|item| text(&item["name"]))
}

/// The Secrets that the volumes of a pod require, while it waits for those to be mounted.
fn awaited_secrets(pod: &Value) -> impl Iterator<Item = String> {
    let mut conditions = each(&pod["status"]["conditions"]);
    let is_waiting =
        conditions.any(|it| it["type"] == "PodReadyToStartContainers" && it["status"] == "False");
    let volumes = pod["spec"]["volumes"]
        .as_array()
        .filter(|_| is_waiting)
        .into_iter()
        .flatten();
    let required = volumes
        .map(|volume| &volume["secret"])
        .filter(|secret| secret["optional"] != true);
    required.filter_map(|secret| secret["secretName"].as_str().map(str::to_owned))
}

/// For a Deployment: whose load it follows, and whether it is awake or should be.
fn scale_tags(deployment: &Value) -> Vec<Tag> {
    let metadata = &deployment["metadata"];
    let scaling = metadata["annotations"][gateway::SCALING]
        .as_str()
        .and_then(|text| serde_json::from_str(text).ok());
    scaling.map_or(Vec::new(), |scaling: gateway::Scaling| {
        let load = format!(
            "{}/{}",
            metadata["namespace"].as_str().unwrap_or_default(),
            scaling.of
        );
        vec![
            Tag::Follows(load),
            Tag::Scaled(deployment["spec"]["replicas"] != 0 || scaling.min > 0),
        ]
    })
}

/// The annotation of a status that names the hosts of a service with no URL.
pub(crate) const KEPT_HOSTS: &str = "salver.dev/hosts";

/// The hosts that a status names, in its URLs or in its route for the gateway.
pub(crate) fn claimed_hosts(
    status: &Value,
    route: Option<&gateway::ServiceRoute>,
) -> BTreeSet<String> {
    let components = status["components"]
        .as_object()
        .into_iter()
        .flat_map(|all| all.values());
    let in_urls = components
        .chain([status])
        .filter_map(|it| Some(it["url"].as_str()?.split_once("://")?.1));
    let routed = route
        .into_iter()
        .flat_map(|route| &route.components)
        .flat_map(|it| it.hosts.keys());
    let kept = status["annotations"][KEPT_HOSTS]
        .as_str()
        .unwrap_or_default()
        .split_whitespace();
    // A URL with a path is on a host that all share.
    in_urls
        .filter(|host| !host.contains('/'))
        .chain(kept)
        .chain(routed.map(String::as_str))
        .map(str::to_owned)
        .collect()
}
