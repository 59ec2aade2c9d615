//! Finds the GitOps tool that applied an object, and whether it would undo a change to it.

use std::fmt;

use salver_cluster::Collection;
use salver_cluster::objects::Metadata;
use salver_inspect::Reader;
use serde::Deserialize;

use crate::error::Result;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tool {
    ArgoCd,
    FluxHelm,
    FluxKustomize,
}

/// An Application, a HelmRelease or a Kustomization.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Applier {
    tool: Tool,
    /// Empty where the mark on an object does not say.
    namespace: String,
    name: String,
}

impl Applier {
    pub(super) fn of(object: &Metadata) -> Option<Applier> {
        let flux = |tool, group: &str| {
            let label = |key: &str| object.label(&format!("{group}.toolkit.fluxcd.io/{key}"));
            Some((tool, label("namespace").unwrap_or_default(), label("name")?))
        };
        let (tool, namespace, name) = argo_application(object)
            .map(|(namespace, name)| (Tool::ArgoCd, namespace, name))
            .or_else(|| flux(Tool::FluxHelm, "helm"))
            .or_else(|| flux(Tool::FluxKustomize, "kustomize"))?;
        Some(Applier {
            tool,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        })
    }

    /// False too if it is not on this cluster, as with an Argo CD that manages several.
    pub(super) async fn is_syncing(&self, reader: &Reader) -> Result<bool> {
        let (api_version, plural) = match self.tool {
            Tool::ArgoCd => ("argoproj.io/v1alpha1", "applications"),
            Tool::FluxHelm => ("helm.toolkit.fluxcd.io/v2", "helmreleases"),
            Tool::FluxKustomize => ("kustomize.toolkit.fluxcd.io/v1", "kustomizations"),
        };
        let all = Collection::new(api_version, plural, &self.namespace);
        let all: Vec<Declared> = reader.list(&all).await?;
        let mut named = all.iter().filter(|it| it.metadata.name == self.name);
        Ok(named.any(|Declared { spec, .. }| match self.tool {
            Tool::ArgoCd => {
                let automated = spec.sync_policy.automated.as_ref();
                automated.is_some_and(|it| it.enabled != Some(false))
            }
            Tool::FluxHelm | Tool::FluxKustomize => !spec.suspend,
        }))
    }

    pub(super) fn how_to_suspend(&self) -> &'static str {
        match self.tool {
            Tool::ArgoCd => "turn off its automatic sync",
            Tool::FluxHelm | Tool::FluxKustomize => "suspend it with `flux suspend`",
        }
    }
}

impl fmt::Display for Applier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.tool {
            Tool::ArgoCd => "Argo CD application",
            Tool::FluxHelm => "Flux HelmRelease",
            Tool::FluxKustomize => "Flux Kustomization",
        };
        write!(f, "the {kind} {}", self.name)
    }
}

/// The namespace, if that is not Argo CD's own, and the name.
fn argo_application(object: &Metadata) -> Option<(&str, &str)> {
    let mut managers = object.managed_fields.iter();
    let is_written_by_argo = managers.any(|entry| entry.manager.starts_with("argocd-"));
    let instance = object.label("app.kubernetes.io/instance");
    let mark = object
        .annotation("argocd.argoproj.io/tracking-id")
        .or(object.label("argocd.argoproj.io/instance"))
        .or(instance.filter(|_| is_written_by_argo))?;
    // A tracking ID goes on to name the object, after a colon.
    let application = mark.split(':').next()?;
    Some(application.split_once('_').unwrap_or(("", application)))
}

#[derive(Deserialize)]
struct Declared {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    suspend: bool,
    sync_policy: SyncPolicy,
}

#[derive(Default, Deserialize)]
struct SyncPolicy {
    automated: Option<Automated>,
}

#[derive(Deserialize)]
struct Automated {
    enabled: Option<bool>,
}
