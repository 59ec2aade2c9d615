//! What every step of planning one LLMInferenceService needs to know.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use salver_api::llm::{LlmService, Spec, Status};
use salver_api::{Kind, StringMap, keys};

use super::names::child_name;
use crate::core::{Key, LiveChildren, Pass, View};
use crate::inject::Site;

pub(super) struct Context<'a> {
    /// Once the presets are combined, its spec is the merged one.
    pub service: LlmService,
    /// Whether the route's rules are the preset's, and not the user's.
    pub has_preset_rules: bool,
    /// Whether those rules may have been written by someone who is no administrator.
    pub has_tenant_rules: bool,
    /// Whether the gateway has taken the scheduler's place. The spec then has no scheduler.
    pub is_scheduled_by_gateway: bool,
    pub previous: Status,
    pub live: LiveChildren,
    pub view: &'a View<'a>,
    pub now: &'a Time,
}

impl<'a> Context<'a> {
    pub fn new(service: &LlmService, pass: Pass<'a>) -> Context<'a> {
        let Pass { view, now, .. } = pass;
        let (mut service, live) = (
            service.clone(),
            LiveChildren::of(Kind::LlmService, &service.metadata, view),
        );
        Context {
            previous: service.status.take().unwrap_or_default(),
            service,
            has_preset_rules: true,
            has_tenant_rules: false,
            is_scheduled_by_gateway: false,
            live,
            view,
            now,
        }
    }

    pub fn spec(&self) -> &Spec {
        &self.service.spec
    }

    pub fn namespace(&self) -> &str {
        self.service.namespace()
    }

    /// Whether this pass is the first to see the spec, and so the one to warn about it.
    pub fn is_spec_new(&self) -> bool {
        self.previous.observed_generation != self.service.metadata.generation
    }

    pub fn name(&self, suffix: &str) -> String {
        child_name(self.service.name(), suffix)
    }

    pub fn key(&self, kind: Kind, name: &str) -> Key {
        Key::new(kind, self.namespace(), name)
    }

    /// A Service's name in the cluster's DNS.
    pub fn host(&self, namespace: &str, name: &str) -> String {
        format!(
            "{name}.{namespace}.svc.{}",
            self.view.installation().cluster_domain
        )
    }

    /// The scheme that the service's own pods speak.
    pub fn scheme(&self) -> &'static str {
        if self.view.config::<salver_api::config::Ingress>().llm_tls {
            "https"
        } else {
            "http"
        }
    }

    /// The labels by which a child is watched, and which say what part of the service it is.
    pub fn labels(&self, part: Option<&str>) -> StringMap {
        let pairs = [keys::PART_OF_LLM, (keys::NAME_LABEL, self.service.name())];
        let pairs = pairs
            .into_iter()
            .chain(part.map(|part| (keys::PART_LABEL, part)));
        pairs
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect()
    }

    pub fn metadata(&self, name: &str, labels: StringMap, annotations: StringMap) -> ObjectMeta {
        ObjectMeta {
            name: Some(name.to_owned()),
            namespace: Some(self.namespace().to_owned()),
            labels: Some(labels),
            annotations: Some(annotations).filter(|annotations| !annotations.is_empty()),
            ..ObjectMeta::default()
        }
    }

    /// The metadata of a child that has nothing but its identity.
    pub fn plain(&self, name: &str, part: Option<&str>) -> ObjectMeta {
        self.metadata(name, self.labels(part), StringMap::new())
    }

    pub fn site(&self) -> Site<'_> {
        static NONE: StringMap = StringMap::new();
        let annotations = self.service.metadata.annotations.as_ref().unwrap_or(&NONE);
        Site {
            view: self.view,
            namespace: self.namespace(),
            annotations,
            reader: Some(keys::ENGINE_CONTAINER),
        }
    }
}
