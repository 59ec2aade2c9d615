//! Finds the policies of Istio's that tell callers apart.
//!
//! The gateway calls a pod with no identity of the mesh. So strict mutual TLS refuses its requests,
//! and a rule on a request's source would judge the gateway in place of its caller.

use std::collections::BTreeMap;

use salver_api::{Kind, Reason, StringMap};
use serde::de::IgnoredAny;

use super::network_policy::restriction;
use crate::core::live::{Pod, projections};
use crate::core::{Key, LiveChildren, PlanFailure, View};

/// A policy in Istio's root namespace applies to the whole mesh.
const ROOT: &str = "istio-system";

projections! {
    struct Policy {
        spec: PolicySpec,
    }

    /// Of either kind.
    struct PolicySpec {
        selector: Selector,
        mtls: Mtls,
        port_level_mtls: BTreeMap<String, Mtls>,
        action: String,
        rules: Vec<Rule>,
        /// A policy with either of these is for a gateway or a waypoint, and not for pods.
        target_ref: Option<IgnoredAny>,
        target_refs: Vec<IgnoredAny>,
    }

    struct Selector {
        match_labels: StringMap,
    }

    struct Mtls {
        mode: String,
    }

    struct Rule {
        from: Vec<IgnoredAny>,
        when: Vec<IgnoredAny>,
    }
}

/// Why the gateway must not serve these pods. Only a live pod shows that it is in the mesh.
pub(super) fn restricting(
    live: &LiveChildren,
    namespace: &str,
    view: &View,
) -> Option<PlanFailure> {
    if !view.serves(Kind::PeerAuthentication) {
        return None;
    }
    let pods = live.pods().filter_map(|pod| pod.decode::<Pod>().ok());
    let policy = pods.filter(|pod| pod.is_in_mesh).find_map(|pod| {
        let labels = pod.metadata.labels.unwrap_or_default();
        let of_kind = |kind| selecting(kind, namespace, &labels, view);
        strict(of_kind(Kind::PeerAuthentication))
            .or_else(|| by_source(of_kind(Kind::AuthorizationPolicy)))
    })?;
    let name = format!(
        "Istio's {} {}/{}",
        policy.kind, policy.namespace, policy.name
    );
    Some(restriction(Reason::MeshPolicy, &name))
}

/// The policies that apply to a pod, the narrowest first.
fn selecting(
    kind: Kind,
    namespace: &str,
    labels: &StringMap,
    view: &View,
) -> Vec<(Key, PolicySpec)> {
    let all = [namespace, ROOT]
        .into_iter()
        .flat_map(|it| view.list(kind, it));
    let all = all.filter_map(|it| Some((it.key.clone(), it.decode::<Policy>().ok()?.spec)));
    let mut policies = Vec::from_iter(all.filter(|(_, spec)| {
        let mut wanted = spec.selector.match_labels.iter();
        wanted.all(|(key, value)| labels.get(key) == Some(value))
            && spec.target_ref.is_none()
            && spec.target_refs.is_empty()
    }));
    policies.sort_by_key(|(key, spec)| {
        (
            key.namespace != namespace,
            spec.selector.match_labels.is_empty(),
        )
    });
    policies
}

/// The narrowest policy that sets a mode decides.
fn strict(policies: Vec<(Key, PolicySpec)>) -> Option<Key> {
    for (key, spec) in policies {
        let mut modes = spec.port_level_mtls.values().chain([&spec.mtls]);
        if modes.any(|mtls| mtls.mode == "STRICT") {
            return Some(key);
        }
        if !["", "UNSET"].contains(&spec.mtls.mode.as_str()) {
            break;
        }
    }
    None
}

fn by_source(policies: Vec<(Key, PolicySpec)>) -> Option<Key> {
    let has_source = |rule: &Rule| !rule.from.is_empty() || !rule.when.is_empty();
    let mut enforced = policies
        .into_iter()
        .filter(|(_, spec)| spec.action != "AUDIT");
    let (key, _) = enforced.find(|(_, spec)| spec.rules.iter().any(has_source))?;
    Some(key)
}
