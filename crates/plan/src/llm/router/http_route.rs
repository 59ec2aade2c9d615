//! The HTTPRoute that a service makes for itself.

use salver_api::config::Ingress;
use salver_api::llm::{BackendRef, RouteSpec, Rule};
use salver_api::{Kind, Reason, StringMap, keys};

use super::Gateways;
use super::adapters::{self, MAX_MATCHES};
use super::group::Members;
use super::live::HttpRoute;
use crate::core::{Child, PlanFailure, Result};
use crate::llm::{Context, names, scheduler};

/// On a route whose gateway has shown that it takes the pool's v1.
const MIGRATED: (&str, &str) = ("serving.kserve.io/inference-pool-migrated", "v1");
const MAX_PATH: usize = 1024;

/// The child, and the route as it will be: the wanted spec with the live status.
pub(super) fn build(
    named: &Gateways,
    group: Option<&Members>,
    cx: &Context,
) -> Option<(Child, HttpRoute)> {
    let (mut spec, name) = (
        cx.spec().route_spec()?.clone(),
        cx.name(names::ROUTE_SUFFIX),
    );
    let mut live: HttpRoute = cx.live.child(Kind::HttpRoute, &name).unwrap_or_default();
    let mut annotations = StringMap::new();
    let pool = match (cx.spec().scheduler(), cx.spec().pool_ref()) {
        (None, _) => Kind::Service,
        (_, Some(_)) => Kind::InferencePool,
        _ if cx.view.serves(Kind::AlphaInferencePool) && !takes_v1(&live) => {
            Kind::AlphaInferencePool
        }
        _ => {
            annotations.insert(MIGRATED.0.to_owned(), MIGRATED.1.to_owned());
            Kind::InferencePool
        }
    };
    match_models(&mut spec, named, cx);
    for rule in spec.rules.iter_mut().flatten() {
        aim(rule, pool, cx);
        group.iter().for_each(|group| group.share(rule, cx));
        rule.timeouts.take_if(|_| {
            cx.has_preset_rules && cx.view.config::<Ingress>().disable_http_route_timeout
        });
    }
    let mut labels = cx.labels(Some(names::ROUTER));
    labels.extend(
        cx.spec()
            .group()
            .map(|group| (keys::GROUP_LABEL.to_owned(), group.to_owned())),
    );
    let child = Child::new(cx.metadata(&name, labels, annotations), spec.clone());
    live.metadata.name = name;
    live.metadata.namespace = cx.namespace().to_owned();
    live.spec = spec;
    Some((child, live))
}

/// Names what the Gateway API would refuse of the matches that come from a model's name and its
/// adapters.
pub(super) fn check(spec: &RouteSpec) -> Result<()> {
    let refuse = |message: String| Err(PlanFailure::new(Reason::ReconcileFailed, message));
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-/._~!$&'()*+,;=:@%".contains(c);
    for matches in spec.rules().iter().filter_map(|rule| rule.matches.as_ref()) {
        if matches.len() > MAX_MATCHES {
            return refuse(format!(
                "with each adapter's name, a rule of the route has {} matches, and may have \
                 {MAX_MATCHES}; in spec.annotations, set {} to \"regex\", or {} to \"false\" to \
                 route by path alone",
                matches.len(),
                keys::LORA_ROUTING,
                keys::MODEL_ROUTING
            ));
        }
        let paths = matches.iter().filter_map(|found| found.path.as_ref());
        let literal = paths.filter(|path| path.r#type.as_deref() != Some("RegularExpression"));
        let mut paths = literal.filter_map(|path| path.value.as_deref());
        if let Some(path) =
            paths.find(|path| path.len() > MAX_PATH || !path.chars().all(is_allowed))
        {
            return refuse(format!(
                "a route cannot have the path {path:.100}; if it holds model.name, keep that to \
                 what a URL may have"
            ));
        }
    }
    Ok(())
}

/// Presets name the service's own pool as the backend. This replaces it with the user's pool or, if
/// there is no scheduler, with the Service.
fn aim(rule: &mut Rule, kind: Kind, cx: &Context) {
    let is_own_pool = |target: &&mut BackendRef| {
        target.kind() == Kind::InferencePool.name() && target.name == cx.name(names::POOL_SUFFIX)
    };
    for target in rule
        .backend_refs
        .iter_mut()
        .flatten()
        .map(|backend| &mut backend.target)
        .filter(is_own_pool)
    {
        target.name = if kind == Kind::Service {
            cx.name(names::SERVICE_SUFFIX)
        } else {
            scheduler::pool_name(cx)
        };
        (target.group, target.kind) = (Some(kind.group().to_owned()), Some(kind.name().to_owned()));
    }
}

/// Where the cluster has both groups of pools, a route starts on the older, and moves for good once
/// a gateway refuses it.
fn takes_v1(live: &HttpRoute) -> bool {
    let uses = |kind: Kind| {
        live.spec
            .rules()
            .iter()
            .flat_map(Rule::targets)
            .any(|target| target.group.as_deref() == Some(kind.group()))
    };
    let attachments = live
        .spec
        .parents()
        .iter()
        .filter_map(|parent| live.attachment(parent));
    let reports = attachments.filter_map(|attachment| attachment.report("ResolvedRefs"));
    let rejections =
        Vec::from_iter(reports.map(|report| !report.is_true() && report.reason == "InvalidKind"));
    live.metadata
        .annotations
        .get(MIGRATED.0)
        .is_some_and(|value| value == MIGRATED.1)
        || (uses(Kind::InferencePool) && rejections.contains(&false))
        || (uses(Kind::AlphaInferencePool)
            && !rejections.is_empty()
            && !rejections.contains(&false))
}

/// Adds each adapter to the matches on the model's name, or removes those matches where they are
/// switched off.
fn match_models(spec: &mut RouteSpec, named: &Gateways, cx: &Context) {
    let ingress = cx.view.config::<Ingress>();
    let header = &ingress.model_based_routing_header_name;
    let says = |annotations: &StringMap, value: &str| {
        annotations
            .get(keys::MODEL_ROUTING)
            .is_some_and(|said| said == value)
    };
    let is_wanted = cx
        .spec()
        .workload
        .annotations
        .as_ref()
        .is_some_and(|annotations| says(annotations, "true"));
    let is_allowed = match ingress.model_based_routing_mode.as_str() {
        "forced" => true,
        "disabled" => false,
        _ => !named
            .values()
            .any(|gateway| says(&gateway.metadata.annotations, "false")),
    };
    if is_wanted && is_allowed {
        return adapters::widen(spec, cx);
    }
    spec.rules.get_or_insert_default().retain_mut(|rule| {
        let matches = rule.matches.get_or_insert_default();
        matches.retain(|original| !original.has_header(header));
        !matches.is_empty()
    });
}
