//! Gateway API: an HTTPRoute for the service, one for each component, and one for its path on the
//! shared host.

use salver_api::Kind;
use salver_api::condition::{Condition, Truth};
use salver_api::config::Ingress;
use salver_api::inference_service::{CanaryStatus, NameRef, Role};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{EXPLAIN_PATTERN, NAME_HEADER, NAMESPACE_HEADER};
use crate::conditions::Verdict;
use crate::hosts::Hosts;
use crate::service::resolve::Workload;
use crate::service::{Context, build, names};
use crate::{Child, Key, Result};

const DEFAULT_TIMEOUT: i64 = 60;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    parent_refs: [Reference; 1],
    hostnames: Vec<String>,
    rules: Vec<Rule>,
}

#[skip_serializing_none]
#[derive(Serialize)]
struct Reference {
    group: &'static str,
    kind: &'static str,
    namespace: String,
    name: String,
    port: Option<i32>,
    weight: Option<i32>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    matches: Vec<Match>,
    filters: Vec<Filter>,
    backend_refs: Vec<Reference>,
    timeouts: Option<Timeouts>,
}

#[skip_serializing_none]
#[derive(Serialize)]
struct Match {
    path: PathMatch,
    headers: Option<[Header; 1]>,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "value")]
enum PathMatch {
    Exact(String),
    PathPrefix(String),
    RegularExpression(&'static str),
}

#[skip_serializing_none]
#[derive(Serialize)]
struct Header {
    r#type: Option<&'static str>,
    name: &'static str,
    value: String,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
enum Filter {
    RequestHeaderModifier {
        request_header_modifier: SetHeaders,
    },
    #[serde(rename = "URLRewrite")]
    UrlRewrite {
        url_rewrite: Rewrite,
    },
}

#[derive(Serialize)]
struct SetHeaders {
    set: [Header; 2],
}

#[derive(Serialize)]
struct Rewrite {
    path: PathRewrite,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
enum PathRewrite {
    ReplacePrefixMatch { replace_prefix_match: &'static str },
    ReplaceFullPath { replace_full_path: String },
}

#[derive(Serialize)]
struct Timeouts {
    request: String,
}

impl From<PathMatch> for Match {
    fn from(path: PathMatch) -> Match {
        Match {
            path,
            headers: None,
        }
    }
}

pub(super) fn build(
    cx: &Context,
    workloads: &[&Workload],
    canaries: &[CanaryStatus],
    available: &Hosts,
) -> Result<Vec<Child>> {
    let builder = Builder {
        cx,
        config: cx.view.config(),
        canaries,
    };
    let (service, config) = (&cx.service, builder.config);
    let mut routes = Vec::new();
    // A route with no host would match every one.
    let claimed = |name: &str, mut hosts: Vec<String>, rules| {
        hosts.retain(|host| available.claim(host));
        (!hosts.is_empty()).then(|| builder.route(name, hosts, rules))
    };
    for workload in workloads {
        // The predictor's host stays the same when a canary is promoted.
        let name = names::component(service.name(), workload.role, None);
        routes.extend(claimed(
            &name,
            vec![super::host(&name, &service.metadata, config)?],
            builder.catch_all(workload),
        ));
    }
    let explain = format!("/v1/models/{}:explain", service.name());
    let prefix = super::path(cx, config)?;
    let (mut by_host, mut by_path) = (Vec::new(), Vec::new());
    for workload in super::destinations(service)
        .filter_map(|role| workloads.iter().find(|workload| workload.role == role))
    {
        let prefix = prefix.as_deref().unwrap_or_default().trim_end_matches('/');
        let (path, rewrite) = if workload.role == Role::Explainer {
            // Gateways differ on whether a pattern beats a prefix, but an exact path always does.
            let matches = [
                PathMatch::Exact(explain.clone()),
                PathMatch::RegularExpression(EXPLAIN_PATTERN),
            ];
            by_host.push(builder.rule(matches.map(Match::from).into(), workload, 80));
            (
                PathMatch::Exact(format!("{prefix}{explain}")),
                PathRewrite::ReplaceFullPath {
                    replace_full_path: explain.clone(),
                },
            )
        } else {
            by_host.extend(builder.catch_all(workload));
            (
                PathMatch::PathPrefix(prefix.to_owned()),
                PathRewrite::ReplacePrefixMatch {
                    replace_prefix_match: "/",
                },
            )
        };
        let mut rule = builder.rule(vec![path.into()], workload, ports(workload).0);
        rule.filters.push(Filter::UrlRewrite {
            url_rewrite: Rewrite { path: rewrite },
        });
        by_path.push(rule);
    }
    let host = super::host(service.name(), &service.metadata, config)?;
    let hosts =
        super::with_additional_hosts(host, std::slice::from_ref(&config.ingress_domain), config);
    routes.extend(claimed(service.name(), hosts, by_host));
    if prefix.is_some() {
        // No service's name holds a dot, so this one cannot collide.
        routes.push(builder.route(
            &format!("{}.path", service.name()),
            vec![config.ingress_domain.clone()],
            by_path,
        ));
    }
    Ok(routes)
}

/// The port for HTTP, and the one for gRPC if that is another.
fn ports(workload: &Workload) -> (i32, Option<i32>) {
    let ports = build::ports(workload);
    let first = |is_grpc| {
        ports
            .iter()
            .find(|port| build::is_grpc(port) == is_grpc)
            .map(|port| port.port)
    };
    first(false).map_or((80, None), |http| (http, first(true)))
}

struct Builder<'a> {
    cx: &'a Context<'a>,
    config: &'a Ingress,
    canaries: &'a [CanaryStatus],
}

impl Builder<'_> {
    fn route(&self, name: &str, hostnames: Vec<String>, rules: Vec<Rule>) -> Child {
        let (cx, (namespace, gateway)) = (self.cx, self.config.gateway());
        let parent = Reference {
            group: Kind::HttpRoute.group(),
            kind: "Gateway",
            namespace: namespace.to_owned(),
            name: gateway.to_owned(),
            port: None,
            weight: None,
        };
        let metadata = cx.metadata(
            name,
            cx.allowed_labels(&Some(cx.inherited_labels())),
            cx.inherited_annotations(),
        );
        Child::new(
            Kind::HttpRoute,
            metadata,
            "spec",
            Spec {
                parent_refs: [parent],
                hostnames,
                rules,
            },
        )
    }

    fn catch_all(&self, workload: &Workload) -> Vec<Rule> {
        let (http, grpc) = ports(workload);
        let is_grpc = || Match {
            path: PathMatch::PathPrefix("/inference.GRPCInferenceService".to_owned()),
            headers: Some([Header {
                r#type: Some("RegularExpression"),
                name: "content-type",
                value: "^application/grpc.*".to_owned(),
            }]),
        };
        let rest = self.rule(
            vec![PathMatch::PathPrefix("/".to_owned()).into()],
            workload,
            http,
        );
        grpc.map(|port| self.rule(vec![is_grpc()], workload, port))
            .into_iter()
            .chain([rest])
            .collect()
    }

    fn rule(&self, matches: Vec<Match>, workload: &Workload, port: i32) -> Rule {
        let service = &self.cx.service;
        let header = |name, value: &str| Header {
            r#type: None,
            name,
            value: value.to_owned(),
        };
        let set = [
            header(NAME_HEADER, service.name()),
            header(NAMESPACE_HEADER, service.namespace()),
        ];
        let backend = |name, weight| Reference {
            group: "",
            kind: "Service",
            namespace: service.namespace().to_owned(),
            name,
            port: Some(port),
            weight,
        };
        let canaries = if workload.role == Role::Predictor {
            self.canaries
        } else {
            &[]
        };
        let ready = || canaries.iter().filter(|canary| canary.ready);
        let remainder = (!canaries.is_empty())
            .then(|| 100 - ready().map(|canary| canary.traffic_percent).sum::<i32>());
        let canary = |canary: &CanaryStatus| {
            backend(
                names::component(service.name(), Role::Predictor, Some(&canary.name)),
                Some(canary.traffic_percent),
            )
        };
        let seconds = workload.spec.timeout.unwrap_or(DEFAULT_TIMEOUT);
        Rule {
            matches,
            filters: vec![Filter::RequestHeaderModifier {
                request_header_modifier: SetHeaders { set },
            }],
            backend_refs: [backend(workload.name.clone(), remainder)]
                .into_iter()
                .chain(ready().map(canary))
                .collect(),
            timeouts: (!self.config.disable_http_route_timeout).then(|| Timeouts {
                request: duration(seconds),
            }),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Live {
    status: LiveStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LiveStatus {
    parents: Vec<Parent>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Parent {
    parent_ref: Option<NameRef>,
    conditions: Vec<Condition>,
}

/// Whether the gateway has taken each HTTPRoute among `routes`. An Ingress reports nothing to wait
/// for.
pub(super) fn verdict<'a>(cx: &Context, routes: impl Iterator<Item = &'a Key>) -> Verdict {
    let one = |route: &Key| {
        let config = cx.view.config::<Ingress>();
        let mut parents = cx
            .live
            .child::<Live>(Kind::HttpRoute, &route.name)
            .unwrap_or_default()
            .status
            .parents;
        // A Gateway that the route has left may never clear its entry.
        parents.retain(|parent| {
            parent
                .parent_ref
                .as_ref()
                .is_none_or(|gateway| gateway.name == config.gateway().1)
        });
        let mut conditions = parents.iter().flat_map(|parent| &parent.conditions);
        if let Some(refusal) = conditions
            .clone()
            .find(|condition| condition.status == Truth::False)
            .map(Verdict::from)
        {
            return Some(Verdict::no(
                refusal.reason,
                format!("the Gateway refuses {route}: {}", refusal.message),
            ));
        }
        let is_accepted = conditions
            .any(|condition| condition.r#type == "Accepted" && condition.status == Truth::True);
        let waiting = format!(
            "the Gateway {} has not yet accepted {route}",
            config.kserve_ingress_gateway
        );
        (!is_accepted).then(|| Verdict::no("ParentStatusNotAvailable", waiting))
    };
    Verdict::all(
        routes
            .filter(|route| route.kind == Kind::HttpRoute)
            .filter_map(one),
    )
}

/// The Gateway API takes at most five digits of a unit.
fn duration(seconds: i64) -> String {
    if seconds < 100_000 {
        format!("{seconds}s")
    } else {
        format!("{}h{}s", seconds / 3600, seconds % 3600)
    }
}
