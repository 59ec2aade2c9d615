//! What an InferenceService's components and an InferenceGraph's router share: a pod, and the
//! objects that run it, reach it and scale it. There is a file for each object.

pub(crate) mod collector;
pub(crate) mod deployment;
pub(crate) mod gateway;
mod hpa;
pub(crate) mod knative;
pub(crate) mod knative_config;
mod owner;
mod scaled_object;
pub(crate) mod service;
mod settings;
pub(crate) mod tracing;

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
pub(crate) use owner::{Owner, inherited};
use salver_api::extended::Extended;
use salver_api::keys::{self, internal};
use salver_api::{Kind, StringMap};
pub(crate) use settings::Settings;

use crate::core::{Child, PlanFailure, PodTemplate, Result, names};

const DEFAULT_CPU_UTILIZATION: i32 = 80;

/// A pod and how to run it, the same in every mode.
#[derive(Clone)]
pub(crate) struct Workload {
    pub name: String,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub pod: Extended<PodSpec>,
    pub settings: Settings,
    /// The pod template that it runs whatever its spec says. The labels, annotations and pod above
    /// are then that one's.
    pub pinned: Option<PodTemplate>,
}

impl Workload {
    pub fn pinned(name: &str, settings: &Settings, template: &PodTemplate) -> Workload {
        let ObjectMeta {
            labels,
            annotations,
            ..
        } = template.metadata();
        let annotations = annotations.unwrap_or_default();
        let has_agent = [internal::LOGGER, internal::BATCHER]
            .iter()
            .any(|key| annotations.contains_key(*key));
        Workload {
            name: name.to_owned(),
            labels: labels.unwrap_or_default(),
            annotations,
            pod: template.pod().unwrap_or_default().into(),
            settings: Settings {
                has_agent,
                ..settings.clone()
            },
            pinned: Some(template.clone()),
        }
    }

    /// The labels of its pods in Standard mode.
    pub fn pod_labels(&self) -> StringMap {
        let mut labels = self.labels.clone();
        labels.extend(selector(&self.name));
        labels
    }

    /// The metadata that its objects share in Standard mode.
    pub fn metadata(&self, owner: &Owner) -> ObjectMeta {
        owner.child_metadata(&self.name, self.pod_labels(), self.annotations.clone())
    }
}

pub(crate) fn selector(name: &str) -> StringMap {
    StringMap::from([(keys::APP_LABEL.to_owned(), names::app(name))])
}

/// What decides a Deployment's replica count.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scaler {
    Hpa,
    Keda,
    External,
    None,
}

impl Scaler {
    pub fn parse(class: Option<&str>) -> Result<Scaler, String> {
        match class {
            None | Some("hpa") => Ok(Scaler::Hpa),
            Some("keda") => Ok(Scaler::Keda),
            Some("external") => Ok(Scaler::External),
            Some("none") => Ok(Scaler::None),
            Some(other) => Err(format!(
                "{other:?} is no autoscaler class; use hpa, keda, external or none"
            )),
        }
    }

    pub fn of(workload: &Workload) -> Result<Scaler> {
        let class = workload.annotations.get(keys::AUTOSCALER_CLASS);
        Scaler::parse(class.map(String::as_str)).map_err(PlanFailure::invalid)
    }

    /// The autoscaler's object, if it has one.
    pub fn build(
        self,
        owner: &Owner,
        workload: &Workload,
        minimum: Option<i32>,
    ) -> Result<Option<Child>> {
        let minimum = minimum.unwrap_or(1);
        Ok(match self {
            Scaler::Hpa => Some(hpa::build(owner, workload, minimum)),
            Scaler::Keda => {
                owner
                    .view
                    .require(Kind::ScaledObject, "the autoscaler class keda")?;
                Some(scaled_object::build(owner, workload, minimum))
            }
            Scaler::External | Scaler::None => None,
        })
    }
}
