//! The Job that downloads one model onto one node, or onto a shared claim.
//!
//! The Job of a namespace's cache runs in that namespace, so it cannot use another namespace's
//! account, Secrets or network identity. A Job's pod cannot be edited, so its name holds a digest of
//! it: corrected credentials make a new Job.

use k8s_openapi::api::core::v1::{
    Container, PersistentVolumeClaimVolumeSource, PodSecurityContext, PodSpec, Toleration, Volume,
    VolumeMount,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::config::LocalModel;
use salver_api::json::compact;
use salver_api::model_node::NodeModel;
use salver_api::storage_container::{DOWNLOAD_JOB, INIT_CONTAINER};
use salver_api::{Kind, Reason, StringMap, keys};

use super::volumes::Pair;
use super::{label_value, layout, metadata, with_digest};
use crate::core::live::Node;
use crate::core::metadata::{MetadataExt, string_map};
use crate::core::pod::{self, ContainerExt, given};
use crate::core::resource::JobSpec;
use crate::core::{Child, Key, PlanFailure, PodTemplate, Result, View, merge};
use crate::inject::credentials::StoreRef;
use crate::inject::{Site, ca_bundle, credentials, storage, storage_container};

const VOLUME: &str = "kserve-pvc-source";
const HOSTNAME: &str = "kubernetes.io/hostname";
/// A finished Job must last until the operator has seen it.
const SHORTEST_TTL: i32 = 60;

/// A Job on a node of `group`.
pub(super) fn for_node(node: &Key, model: &NodeModel, group: &str, view: &View) -> Result<Child> {
    let config = view.config::<LocalModel>();
    let claim = Pair::for_downloads(model, group, &config.job_namespace).claim;
    // On some clouds a node's name is not its hostname.
    let live = view
        .get(&Key::new(Kind::Node, "", &node.name))
        .and_then(|node| node.shared::<Node>().ok());
    let hostname = live.and_then(|node| node.metadata.labels.as_ref()?.get(HOSTNAME).cloned());
    // The nodes that models are cached on are mostly tainted, for their GPUs.
    let any_taint = Toleration {
        operator: Some("Exists".to_owned()),
        effect: Some("NoSchedule".to_owned()),
        ..Toleration::default()
    };
    let pod = PodSpec {
        node_selector: Some(string_map([(
            HOSTNAME,
            hostname.as_ref().unwrap_or(&node.name).as_str(),
        )])),
        tolerations: Some(vec![any_taint]),
        ..pod(model, &claim.name, view)
    };
    // The volume of a namespace's cache is the model's folder itself.
    let folder = (model.namespace.is_none())
        .then(|| format!("{}/{}", layout::DOWNLOADS, layout::folder(model)));
    let template = template(model, pod, &claim.namespace, folder, view)?;
    let name = with_digest(
        &format!("{}-{}", model.model_name, node.name),
        &compact(template.json()),
    );
    let mut metadata = metadata(node, Some(&claim.namespace), &name);
    metadata.set_label("node", label_value(&node.name));
    Ok(job(metadata, model, template, view))
}

/// A Job that fills the user's `claim`. One of the same name with another `uid` gets a new Job.
pub(super) fn for_claim(
    cache: &Key,
    model: &NodeModel,
    claim: &str,
    uid: &str,
    view: &View,
) -> Result<Child> {
    let mut pod = pod(model, claim, view);
    // The claim may hold much else, whose group should not be set at each start.
    let context = pod.security_context.get_or_insert_default();
    context.fs_group_change_policy = Some("OnRootMismatch".to_owned());
    let folder = layout::in_claim(&model.source_model_uri);
    let template = template(model, pod, &cache.namespace, Some(folder), view)?;
    let name = with_digest(
        &format!("{}-import", cache.name),
        &format!("{uid}{}", compact(template.json())),
    );
    let metadata = metadata(cache, Some(&cache.namespace), &name);
    Ok(job(metadata, model, template, view))
}

fn job(mut metadata: ObjectMeta, model: &NodeModel, template: PodTemplate, view: &View) -> Child {
    metadata.set_label("model", label_value(&model.model_name));
    if let Some(namespace) = given(&model.namespace) {
        metadata.set_label("modelNamespace", namespace);
    }
    let ttl = view.config::<LocalModel>().job_ttl_seconds.unwrap_or(3600);
    let spec = JobSpec {
        ttl_seconds_after_finished: ttl.max(SHORTEST_TTL),
        template,
    };
    Child::new(metadata, spec)
}

/// `pod` with the container that downloads into `folder` of its volume.
fn template(
    model: &NodeModel,
    mut pod: PodSpec,
    namespace: &str,
    folder: Option<String>,
    view: &View,
) -> Result<PodTemplate> {
    let site = Site {
        view,
        namespace,
        annotations: &StringMap::new(),
        reader: None,
    };
    let container = container(model, folder, &mut pod, &site)?;
    pod.containers.push(container);
    // The proxy of a tenant's mesh would keep the pod from ever ending.
    let unmeshed = model.namespace.as_ref().map(|_| ObjectMeta {
        labels: Some(string_map([keys::UNMESHED])),
        ..ObjectMeta::default()
    });
    Ok(PodTemplate::new(unmeshed.as_ref(), &pod.into()))
}

fn pod(model: &NodeModel, claim: &str, view: &View) -> PodSpec {
    let claim = PersistentVolumeClaimVolumeSource {
        claim_name: claim.to_owned(),
        read_only: None,
    };
    let group = view.config::<LocalModel>().fs_group.unwrap_or(1000);
    PodSpec {
        restart_policy: Some("Never".to_owned()),
        // Workload identity goes by the pod's own account.
        service_account_name: given(&model.service_account_name).map(str::to_owned),
        security_context: Some(PodSecurityContext {
            fs_group: (!view.assigns_users()).then_some(group),
            ..PodSecurityContext::default()
        }),
        volumes: Some(vec![Volume {
            persistent_volume_claim: Some(claim),
            ..pod::volume(VOLUME)
        }]),
        ..PodSpec::default()
    }
}

fn container(
    model: &NodeModel,
    sub_path: Option<String>,
    pod: &mut PodSpec,
    site: &Site,
) -> Result<Container> {
    let uri = &model.source_model_uri;
    // The kubelet would put the value of a variable, such as a key, in place of `$(NAME)`.
    let arguments = pod::strings([&uri.replace('$', "$$"), keys::MODEL_DIR]);
    let name = "kserve-localmodel-download".to_owned();
    let mut container = Container {
        name,
        ..storage::initializer(arguments.clone(), site.view)
    };
    // A tenant's quota may ask for resources.
    if model.namespace.is_none() {
        container.resources = None;
    }
    container.mount(VolumeMount {
        sub_path,
        ..pod::mount(VOLUME, keys::MODEL_DIR, false)
    });
    add_credentials(&mut container, model, pod, site)?;
    let bundle = ca_bundle::source(&container, site);
    // A container for Jobs may hold the job namespace's credentials. A tenant gets the one that its
    // own pods would.
    let workload = if model.namespace.is_some() {
        INIT_CONTAINER
    } else {
        DOWNLOAD_JOB
    };
    if let Some(custom) = storage_container::first(uri, workload, site.view) {
        container = Container {
            args: Some(arguments),
            ..merge::over(&container, &custom.spec.container)?
        };
    }
    ca_bundle::mount(&mut container, pod, bundle);
    if container.image.as_ref() == Some(&site.view.installation().image) {
        container
            .security_context
            .get_or_insert_with(pod::restricted);
    }
    Ok(container)
}

/// A cache that names no credentials gets none, not those of the `default` account.
fn add_credentials(
    container: &mut Container,
    model: &NodeModel,
    pod: &mut PodSpec,
    site: &Site,
) -> Result<()> {
    let (storage, name) = (model.storage.clone(), given(&model.service_account_name));
    if storage.is_none() && name.is_none() {
        return Ok(());
    }
    if let Some((key, parameters)) =
        storage.and_then(|storage| Some((storage.key?, storage.parameters)))
    {
        return credentials::from_store(
            container,
            &StoreRef {
                key,
                parameters: parameters.unwrap_or_default(),
            },
            site,
        );
    }
    let account = credentials::account(name, site)?.ok_or_else(|| {
        let name = name.unwrap_or("default");
        let message = format!(
            "the ServiceAccount {name:?} does not exist in namespace {}",
            site.namespace
        );
        PlanFailure::new(Reason::ServiceAccountNotFound, message)
    })?;
    credentials::from_account(container, &account, pod, site)
}
