//! `spec.canary`.

use std::collections::BTreeSet;

use salver_api::config::Ingress;
use salver_api::field::Path;
use salver_api::inference_service::{InferenceService, Mode};

use super::component;
use crate::core::{Findings, View};
use crate::inference_service::resolve;
use crate::workload::Settings;

/// Each is planned as a predictor of its own.
const MAX_CANARIES: usize = 20;

pub(super) fn validate(
    service: &InferenceService,
    mode: Mode,
    has_gateway: bool,
    view: &View,
    findings: &mut Findings,
) {
    let (all, stable) = (Path::of("spec.canary"), &service.spec.predictor);
    if service.canaries().is_empty() {
        return;
    }
    if mode != Mode::Standard {
        return findings.reject(
            &all,
            "is for Standard mode only; in Knative mode use canaryTrafficPercent",
        );
    }
    if service.canaries().len() > MAX_CANARIES {
        return findings.reject(&all, format!("may have at most {MAX_CANARIES} entries"));
    }
    if stable.model.is_none() && resolve::storage_uri(stable).is_none() {
        findings.reject(
            &all,
            "needs a stable predictor with a `model` or a storage URI",
        );
    }
    let mut names = BTreeSet::from([stable.variant()]);
    for (index, canary) in service.canaries().iter().enumerate() {
        let (path, predictor) = (all.index(index).key("predictor"), &canary.predictor);
        match predictor.variant() {
            None => findings.reject(&path.key("name"), "is required"),
            name if !names.insert(name) => findings.reject(
                &path.key("name"),
                "is taken by the stable predictor or another canary",
            ),
            _ => {}
        }
        component::predictor(predictor, &path, findings);
        let own = &predictor.component;
        Settings::from(own).validate(&path, findings);
        let forbidden = [
            ("workerSpec", predictor.worker_spec.is_some()),
            ("maxReplicas", own.maximum().is_some()),
            ("scaleTarget", own.scale_target.is_some()),
            ("scaleMetric", own.scale_metric.is_some()),
            ("autoScaling", own.auto_scaling.is_some()),
        ];
        for (field, _) in forbidden.into_iter().filter(|(_, is_set)| *is_set) {
            findings.reject(
                &path.key(field),
                "may not be set: a canary is a fixed number of single pods",
            );
        }
        if own
            .min_replicas
            .is_some_and(|own| own > stable.component.minimum())
        {
            findings.reject(
                &path.key("minReplicas"),
                format!(
                    "cannot exceed the stable predictor's {}",
                    stable.component.minimum()
                ),
            );
        }
    }
    let total: i64 = service
        .canaries()
        .iter()
        .map(|canary| i64::from(canary.traffic_percent))
        .sum();
    if total > 100 {
        findings.reject(
            &all,
            format!("the canaries take {total}% of the traffic, and there is only 100%"),
        );
    }
    if has_gateway {
        return;
    }
    if !view.config::<Ingress>().enable_gateway_api {
        findings.warn(
            &all,
            "trafficPercent splits no traffic without Salver's gateway or the Gateway API",
        );
    } else if service.spec.transformer.is_some() {
        findings.warn(
            &all,
            "trafficPercent applies to the predictor's own host; the transformer calls the stable \
             predictor",
        );
    }
}
