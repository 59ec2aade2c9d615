//! Works out an object's tags, once, as it enters the store.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::api_key::ApiKeySpec;
use salver_api::convert::metadata_of;
use salver_api::gateway::{self, Scaling, ServiceRoute};
use salver_api::keys::{self, internal};
use salver_api::trained_model::ListedModel;
use salver_api::{Kind, StringMap};
use serde_json::Value;

use super::Tag;
use super::fields::{
    Binding, CacheSpec, DeploymentSpec, LlmSpec, Named, Pod, RoutedStatus, TrainedModelSpec,
};
use crate::core::live::project;
use crate::core::metadata::MetadataExt;
use crate::core::{Key, PodTemplate};

/// The annotation of a status that names the hosts of a service with no URL.
pub(crate) const KEPT_HOSTS: &str = "salver.dev/hosts";

impl Tag {
    pub(crate) fn all(kind: Kind, object: &Value) -> Vec<Tag> {
        let metadata = metadata_of(object);
        let (spec, status) = (&object["spec"], &object["status"]);
        let namespace = namespace_of(&metadata);
        let mut tags = match kind {
            Kind::InferenceService | Kind::Graph => of_routed(kind, &metadata, &project(status)),
            Kind::LlmService => {
                let status = project(status);
                [
                    of_routed(kind, &metadata, &status),
                    of_llm(namespace, project(spec), status),
                ]
                .concat()
            }
            Kind::ModelCache | Kind::NamespaceModelCache => {
                let CacheSpec { node_groups } = project(spec);
                node_groups.into_iter().map(Tag::NodeGroup).collect()
            }
            Kind::TrainedModel => {
                let TrainedModelSpec { inference_service } = project(spec);
                let parent = inference_service
                    .map(|name| Key::new(Kind::InferenceService, namespace, &name));
                Vec::from_iter(parent.map(Tag::Parent))
            }
            Kind::ConfigMap => {
                let key =
                    |model: ListedModel| Key::new(Kind::TrainedModel, namespace, &model.model_name);
                ListedModel::all_in(object)
                    .into_iter()
                    .map(key)
                    .map(Tag::Listed)
                    .collect()
            }
            Kind::NetworkPolicy if metadata.label(gateway::AUTH).is_none() => {
                vec![Tag::Policy(namespace.to_owned())]
            }
            Kind::ApiKey => {
                Vec::from_iter(project::<ApiKeySpec>(spec).digest().map(Tag::KeyDigest))
            }
            Kind::Pod => awaited_secrets(project(object)),
            Kind::Deployment | Kind::LeaderWorkerSet => of_scaled(&metadata, project(spec)),
            Kind::EndpointSlice if metadata.label(gateway::SLICE_OF) == Some(gateway::NAME) => {
                vec![Tag::Gateways(namespace.to_owned())]
            }
            _ => Vec::new(),
        };
        tags.extend(made_for(kind, &metadata, object).map(Tag::For));
        let template = PodTemplate::field(kind).map(|field| &spec[field]);
        if let Some((claim, pod)) = template.and_then(PodTemplate::cache_claim_in) {
            tags.push(Tag::Mounts(Key::new(
                Kind::PersistentVolumeClaim,
                namespace,
                claim,
            )));
            tags.extend(cache_of(&metadata_of(pod), namespace).map(Tag::Reads));
        }
        let has_owner = metadata.owner_references.iter().any(|all| !all.is_empty());
        if metadata.annotation(keys::APPLIED).is_some() && !has_owner {
            tags.push(Tag::Orphan);
        }
        tags
    }
}

fn namespace_of(metadata: &ObjectMeta) -> &str {
    metadata.namespace.as_deref().unwrap_or_default()
}

fn of_routed(kind: Kind, metadata: &ObjectMeta, status: &RoutedStatus) -> Vec<Tag> {
    let route = ServiceRoute::of(status.annotations.as_ref()).unwrap_or_default();
    let mut tags = Vec::from_iter(route.listener_ports().map(Tag::ListenerPort));
    tags.extend(route.models.keys().cloned().map(Tag::PlainModel));
    if kind != Kind::Graph {
        tags.extend(cache_of(metadata, namespace_of(metadata)).map(Tag::Cache));
    }
    if kind != Kind::LlmService {
        let components = status.components.iter().flat_map(|all| all.values());
        let urls = components.flat_map(|it| &it.url).chain(&status.url);
        let mut hosts = claimed_hosts(urls, status.annotations.as_ref());
        hosts.extend(
            route
                .components
                .into_iter()
                .flat_map(|it| it.hosts.into_keys()),
        );
        tags.extend(hosts.into_iter().map(Tag::Host));
    }
    tags
}

/// The hosts that a status names, in its `urls` or in [`KEPT_HOSTS`].
pub(crate) fn claimed_hosts<'a>(
    urls: impl Iterator<Item = &'a String>,
    annotations: Option<&'a StringMap>,
) -> BTreeSet<String> {
    let in_urls = urls.filter_map(|url| Some(url.split_once("://")?.1));
    let kept = annotations.and_then(|all| all.get(KEPT_HOSTS));
    // A URL with a path is on a host that all services share.
    in_urls
        .filter(|host| !host.contains('/'))
        .chain(kept.into_iter().flat_map(|hosts| hosts.split_whitespace()))
        .map(str::to_owned)
        .collect()
}

fn of_llm(namespace: &str, spec: LlmSpec, status: RoutedStatus) -> Vec<Tag> {
    let names = |list: Option<Vec<Named>>| list.into_iter().flatten().filter_map(|it| it.name);
    let configs = names(spec.base_refs).chain(names(status.applied_configs));
    let models = names(spec.model.lora.and_then(|lora| lora.adapters)).chain(spec.model.name);
    let group = spec.router.and_then(|router| router.route?.group);
    configs
        .map(Tag::Config)
        .chain(models.map(|model| Tag::Model(namespace.to_owned(), model)))
        .chain(group.map(|group| Tag::Group(namespace.to_owned(), group)))
        .collect()
}

/// The Secrets that the volumes of a pod require, while it waits for those to be mounted.
fn awaited_secrets(pod: Pod) -> Vec<Tag> {
    let mut conditions = pod.status.conditions.iter();
    if !conditions.any(|it| it.r#type == "PodReadyToStartContainers" && it.status == "False") {
        return Vec::new();
    }
    let secrets = pod.spec.volumes.into_iter().filter_map(|it| it.secret);
    let required = secrets.filter(|secret| secret.optional != Some(true));
    required
        .filter_map(|it| it.secret_name)
        .map(Tag::Awaits)
        .collect()
}

/// For a workload: whose load it follows, and whether it is awake or should be.
fn of_scaled(metadata: &ObjectMeta, spec: DeploymentSpec) -> Vec<Tag> {
    let scaling = metadata
        .annotation(gateway::SCALING)
        .map(serde_json::from_str);
    let Some(Ok(Scaling { of, min, .. })) = scaling else {
        return Vec::new();
    };
    vec![
        Tag::Follows(format!("{}/{of}", namespace_of(metadata))),
        Tag::Scaled(spec.replicas != Some(0) || min > 0),
    ]
}

fn made_for(kind: Kind, metadata: &ObjectMeta, object: &Value) -> Option<Key> {
    let namespace = match kind {
        Kind::ClusterRoleBinding => {
            let Binding { subjects } = project(object);
            subjects.into_iter().next().and_then(|it| it.namespace)
        }
        _ => metadata.namespace.clone(),
    };
    let named = |kind, name: Option<&str>| Some(Key::new(kind, namespace.as_deref()?, name?));
    // An LLM's children may be labelled with another service's name, which is how its pods join
    // that service's pool. So the owner reference comes first.
    let mut owners = metadata.owner_references.iter().flatten();
    let owner = owners.find(|owner| owner.kind == Kind::LlmService.name());
    let llm = owner
        .map(|it| it.name.as_str())
        .or(metadata.label(keys::NAME_LABEL));
    let is_llm = metadata.label(keys::PART_OF_LLM.0) == Some(keys::PART_OF_LLM.1);
    named(Kind::InferenceService, metadata.label(keys::SERVICE_LABEL))
        .or_else(|| named(Kind::Graph, metadata.label(keys::GRAPH_LABEL)))
        .or_else(|| named(Kind::LlmService, llm).filter(|_| is_llm))
        .or_else(|| named(Kind::Gateway, metadata.label(keys::GATEWAY_LABEL)))
        .or_else(|| annotated_owner(metadata))
}

fn annotated_owner(metadata: &ObjectMeta) -> Option<Key> {
    let mut parts = metadata.annotation(keys::MADE_FOR)?.splitn(3, '/');
    let name = parts.next()?;
    let kind = Kind::OF_CACHES.iter().find(|kind| kind.name() == name)?;
    Some(Key::new(*kind, parts.next()?, parts.next()?))
}

fn cache_of(metadata: &ObjectMeta, namespace: &str) -> Option<Key> {
    let kind = match metadata.label(internal::CACHE_NAMESPACE_LABEL) {
        None => Kind::ModelCache,
        Some(_) => Kind::NamespaceModelCache,
    };
    Some(Key::new(
        kind,
        namespace,
        metadata.label(internal::CACHE_LABEL)?,
    ))
}
