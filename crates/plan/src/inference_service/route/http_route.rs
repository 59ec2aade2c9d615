//! Gateway API: an HTTPRoute for the service, one for each component, and one for its path on the
//! shared host.

use salver_api::condition::{Condition, Truth};
use salver_api::config::Ingress;
use salver_api::inference_service::{CanaryStatus, NameRef, Role};
use salver_api::llm::{
    self, Backend, BackendRef, Filter, Header, HeaderEdits, Match, PathEdit, PathMatch, Rewrite,
    RouteSpec, Rule, Timeouts, ValueMatch,
};
use salver_api::{Kind, Reason};
use serde::Deserialize;

use super::{EXPLAIN_PATTERN, NAME_HEADER, NAMESPACE_HEADER};
use crate::core::conditions::Verdict;
use crate::core::{Child, Key, Result};
use crate::hosts::{Hosts, public_host};
use crate::inference_service::{Context, names};
use crate::workload::{Workload, service};

const DEFAULT_TIMEOUT: i64 = 60;

pub(super) fn build(
    cx: &Context,
    serving: &[(Role, Workload)],
    canaries: &[CanaryStatus],
    available: &Hosts,
) -> Result<Vec<Child>> {
    let config = cx.view.config();
    let builder = Builder {
        cx,
        config,
        canaries,
    };
    let service = &cx.service;
    // A route with no host would match every one.
    let claimed = |name: &str, mut hosts: Vec<String>, rules| {
        hosts.retain(|host| available.claim(host));
        (!hosts.is_empty()).then(|| builder.route(name, hosts, rules))
    };
    let mut routes = Vec::new();
    for (role, workload) in serving {
        // The predictor's host stays the same when a canary is promoted.
        let name = names::component(service.name(), *role, None);
        let host = public_host(&name, &service.metadata, config)?;
        routes.extend(claimed(
            &name,
            vec![host],
            builder.catch_all(*role, workload),
        ));
    }

    let destinations = || {
        super::destinations(service)
            .filter_map(|wanted| serving.iter().find(|(role, _)| *role == wanted))
    };
    let prefix = super::path(cx, config)?;
    let host = public_host(service.name(), &service.metadata, config)?;
    let hosts =
        super::with_additional_hosts(host, std::slice::from_ref(&config.ingress_domain), config);
    let by_host = destinations().flat_map(|(role, workload)| builder.by_host(*role, workload));
    routes.extend(claimed(service.name(), hosts, by_host.collect()));
    if let Some(prefix) = prefix.as_deref().map(|prefix| prefix.trim_end_matches('/')) {
        let by_path =
            destinations().map(|(role, workload)| builder.by_path(prefix, *role, workload));
        // No service's name holds a dot, so this one cannot collide.
        let name = format!("{}.path", service.name());
        routes.push(builder.route(
            &name,
            vec![config.ingress_domain.clone()],
            by_path.collect(),
        ));
    }
    Ok(routes)
}

/// The port for HTTP, and the one for gRPC if that is another.
fn ports(workload: &Workload) -> (i32, Option<i32>) {
    let ports = service::ports(workload);
    let first = |is_grpc| {
        ports
            .iter()
            .find(|port| service::is_grpc(port) == is_grpc)
            .map(|port| port.port)
    };
    first(false).map_or((80, None), |http| (http, first(true)))
}

fn path_match(kind: &str, value: &str) -> Match {
    let path = PathMatch {
        r#type: Some(kind.to_owned()),
        value: Some(value.to_owned()),
    };
    Match {
        path: Some(path),
        ..Match::default()
    }
}

struct Builder<'a> {
    cx: &'a Context<'a>,
    config: &'a Ingress,
    canaries: &'a [CanaryStatus],
}

impl Builder<'_> {
    fn route(&self, name: &str, hostnames: Vec<String>, rules: Vec<Rule>) -> Child {
        let (namespace, gateway) = self.config.gateway();
        let parent = llm::Parent {
            group: Some(Kind::Gateway.group().to_owned()),
            kind: Some(Kind::Gateway.name().to_owned()),
            namespace: Some(namespace.to_owned()),
            name: gateway.to_owned(),
            ..llm::Parent::default()
        };
        let spec = RouteSpec {
            parent_refs: Some(vec![parent]),
            hostnames: Some(hostnames),
            rules: Some(rules),
            ..RouteSpec::default()
        };
        let owner = self.cx.owner();
        let labels = owner.allowed_labels(self.cx.inherited_labels());
        Child::new(
            owner.child_metadata(name, labels, self.cx.inherited_annotations()),
            spec,
        )
    }

    fn explain_path(&self) -> String {
        format!("/v1/models/{}:explain", self.cx.service.name())
    }

    fn by_host(&self, role: Role, workload: &Workload) -> Vec<Rule> {
        if role != Role::Explainer {
            return self.catch_all(role, workload);
        }
        // Gateways differ on whether a pattern beats a prefix, but an exact path always does.
        let matches = vec![
            path_match("Exact", &self.explain_path()),
            path_match("RegularExpression", EXPLAIN_PATTERN),
        ];
        vec![self.rule(matches, role, workload, 80)]
    }

    fn by_path(&self, prefix: &str, role: Role, workload: &Workload) -> Rule {
        let (found, rewrite) = if role == Role::Explainer {
            let path = self.explain_path();
            (
                path_match("Exact", &format!("{prefix}{path}")),
                PathEdit {
                    r#type: "ReplaceFullPath".to_owned(),
                    replace_full_path: Some(path),
                    ..PathEdit::default()
                },
            )
        } else {
            (
                path_match("PathPrefix", prefix),
                PathEdit {
                    r#type: "ReplacePrefixMatch".to_owned(),
                    replace_prefix_match: Some("/".to_owned()),
                    ..PathEdit::default()
                },
            )
        };
        let mut rule = self.rule(vec![found], role, workload, ports(workload).0);
        rule.filters.get_or_insert_default().push(Filter {
            r#type: "URLRewrite".to_owned(),
            url_rewrite: Some(Rewrite {
                hostname: None,
                path: Some(rewrite),
            }),
            ..Filter::default()
        });
        rule
    }

    fn catch_all(&self, role: Role, workload: &Workload) -> Vec<Rule> {
        let (http, grpc) = ports(workload);
        let is_grpc = || Match {
            headers: Some(vec![ValueMatch {
                r#type: Some("RegularExpression".to_owned()),
                name: "content-type".to_owned(),
                value: "^application/grpc.*".to_owned(),
            }]),
            ..path_match("PathPrefix", "/inference.GRPCInferenceService")
        };
        let grpc = grpc.map(|port| self.rule(vec![is_grpc()], role, workload, port));
        let rest = self.rule(vec![path_match("PathPrefix", "/")], role, workload, http);
        grpc.into_iter().chain([rest]).collect()
    }

    fn rule(&self, matches: Vec<Match>, role: Role, workload: &Workload, port: i32) -> Rule {
        let service = &self.cx.service;
        let header = |name: &str, value: &str| Header {
            name: name.to_owned(),
            value: value.to_owned(),
        };
        let set = vec![
            header(NAME_HEADER, service.name()),
            header(NAMESPACE_HEADER, service.namespace()),
        ];
        let filter = Filter {
            r#type: "RequestHeaderModifier".to_owned(),
            request_header_modifier: Some(HeaderEdits {
                set: Some(set),
                ..HeaderEdits::default()
            }),
            ..Filter::default()
        };
        let seconds = workload.settings.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let timeouts = Timeouts {
            request: Some(duration(seconds)),
            backend_request: None,
        };
        Rule {
            matches: Some(matches),
            filters: Some(vec![filter]),
            backend_refs: Some(self.backends(role, workload, port)),
            timeouts: (!self.config.disable_http_route_timeout).then_some(timeouts),
            ..Rule::default()
        }
    }

    /// The component's Service and, for the predictor, those of its ready canaries.
    fn backends(&self, role: Role, workload: &Workload, port: i32) -> Vec<Backend> {
        let service = &self.cx.service;
        let backend = |name, weight| Backend {
            target: BackendRef {
                group: Some(String::new()),
                kind: Some(Kind::Service.name().to_owned()),
                namespace: Some(service.namespace().to_owned()),
                name,
                port: Some(port),
            },
            weight,
            filters: None,
        };
        let canaries = if role == Role::Predictor {
            self.canaries
        } else {
            &[]
        };
        let ready = || canaries.iter().filter(|canary| canary.ready);
        let remainder = (!canaries.is_empty())
            .then(|| 100 - ready().map(|canary| canary.traffic_percent).sum::<i32>());
        let others = ready().map(|canary| {
            let name = names::component(service.name(), Role::Predictor, Some(&canary.name));
            backend(name, Some(canary.traffic_percent))
        });
        [backend(workload.name.clone(), remainder)]
            .into_iter()
            .chain(others)
            .collect()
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
        if let Some(rejection) = conditions
            .clone()
            .find(|condition| condition.status == Truth::False)
            .map(Verdict::from)
        {
            return Some(Verdict::with_text(
                Truth::False,
                rejection.reason,
                format!("the Gateway refuses {route}: {}", rejection.message),
            ));
        }
        let is_accepted = conditions
            .any(|condition| condition.r#type == "Accepted" && condition.status == Truth::True);
        let waiting = format!(
            "the Gateway {} has not yet accepted {route}",
            config.kserve_ingress_gateway
        );
        (!is_accepted).then(|| Verdict::no(Reason::ParentStatusNotAvailable, waiting))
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
