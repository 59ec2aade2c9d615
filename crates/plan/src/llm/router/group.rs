//! Services that share the traffic for one model, by weight.

use std::collections::BTreeSet;

use salver_api::condition::{self, Truth};
use salver_api::llm::{Backend, BackendRef, Group, LlmService, Member, Rule, Status, published};
use salver_api::{Kind, Reason};

use super::live::HttpRoute;
use crate::core::conditions::Verdict;
use crate::core::{Event, Tag};
use crate::llm::names::{self, child_name};
use crate::llm::{Context, Outcome, scheduler, status};

pub(super) struct Members {
    /// Those that serve the same models as this service, itself included, in order of name.
    alike: Vec<Member>,
    /// The names of the others.
    unlike: Vec<String>,
}

/// The other services of the group that are not being deleted.
fn peers(cx: &Context) -> Vec<LlmService> {
    let tag = cx
        .spec()
        .group()
        .map(|group| Tag::Group(cx.namespace().to_owned(), group.to_owned()));
    let all = tag.into_iter().flat_map(|tag| cx.view.tagged(tag));
    all.filter(|peer| !peer.terminating && peer.key.name != cx.service.name())
        .filter_map(|peer| peer.typed().ok())
        .collect()
}

impl Members {
    pub fn of(cx: &Context) -> Option<Members> {
        cx.spec().group()?;
        let own_models = BTreeSet::from_iter(
            cx.service
                .model_names()
                .map(|name| published(cx.namespace(), name)),
        );
        let own_pool = cx.spec().scheduler().map(|_| scheduler::pool_name(cx));
        let mut members = Members {
            alike: vec![member(&cx.service, own_pool)],
            unlike: Vec::new(),
        };
        for peer in peers(cx) {
            let status = peer.status.clone().unwrap_or_default();
            // The spec of a peer is not merged, so it is its status that says what it serves.
            let served = status
                .addresses
                .iter()
                .flat_map(|address| &address.models)
                .map(|model| model.name.clone());
            let mut models = BTreeSet::from_iter(
                served.filter(|name| name.starts_with(&published(cx.namespace(), ""))),
            );
            if models.is_empty() {
                models.extend(
                    peer.model_names()
                        .map(|name| published(cx.namespace(), name)),
                );
            }
            let is_alike = match peer.is_stopped() {
                true => models.contains(&published(cx.namespace(), cx.service.model_name())),
                false if is_serving(&status) => models == own_models,
                false => continue,
            };
            if is_alike {
                let pool = status
                    .router
                    .and_then(|router| router.scheduler?.inference_pool)
                    .map(|pool| pool.name);
                members.alike.push(member(&peer, pool));
            } else {
                members.unlike.push(peer.name().to_owned());
            }
        }
        members.alike.sort_by(|a, b| a.name.cmp(&b.name));
        Some(members)
    }

    /// Spreads a rule over the members, unless it is for this service's own path or for a backend
    /// of the user's.
    pub fn share(&self, rule: &mut Rule, cx: &Context) {
        let own_path = format!("/{}/{}/", cx.namespace(), cx.service.name());
        let is_direct = rule
            .matches()
            .iter()
            .any(|found| format!("{}/", found.path()).starts_with(&own_path));
        let is_ours = |target: &BackendRef| match target.kind() {
            "Service" => target.name == cx.name(names::SERVICE_SUFFIX),
            kind => kind == Kind::InferencePool.name() && target.name == scheduler::pool_name(cx),
        };
        if !is_direct && rule.targets().any(is_ours) {
            let running = self.alike.iter().filter(|member| member.stopped.is_none());
            let backend = |member: &Member| {
                Some(Backend {
                    target: member.backend_ref.clone()?,
                    weight: Some(member.weight),
                    filters: None,
                })
            };
            rule.backend_refs = Some(running.filter_map(backend).collect());
        }
    }
}

fn member(service: &LlmService, pool: Option<String>) -> Member {
    let (kind, name) = match pool {
        Some(pool) => (Kind::InferencePool, pool),
        None => (
            Kind::Service,
            child_name(service.name(), names::SERVICE_SUFFIX),
        ),
    };
    let (group, kind) = (Some(kind.group().to_owned()), Some(kind.name().to_owned()));
    Member {
        name: service.name().to_owned(),
        weight: service
            .spec
            .route()
            .and_then(|route| route.weight)
            .unwrap_or(0),
        stopped: service.is_stopped().then_some(true),
        backend_ref: Some(BackendRef {
            group,
            kind,
            name,
            namespace: None,
            port: Some(names::PORT),
        }),
    }
}

fn is_serving(status: &Status) -> bool {
    let is_routed = condition::find(&status.conditions, status::ROUTER)
        .is_some_and(|router| router.status == Truth::True);
    status.workloads.as_ref().is_some_and(|all| {
        is_routed
            && all.primary.is_some()
            && [&all.primary, &all.prefill, &all.scheduler]
                .into_iter()
                .flatten()
                .all(|part| part.ready_replicas > Some(0))
    })
}

/// The group's conditions, and its part of the status.
pub(super) fn report(members: Option<Members>, cx: &Context) -> (Outcome, Option<Group>) {
    let unlike = members
        .as_ref()
        .map(|members| members.unlike.join(", "))
        .filter(|names| !names.is_empty());
    let degraded = unlike.map(|names| {
        Verdict::new(
            Truth::True,
            Reason::MemberDivergence,
            format!(
                "these members serve other models or adapters, and share no traffic with this \
                 one: {names}"
            ),
        )
    });
    let previous =
        condition::find(&cx.previous.conditions, status::GROUP_DEGRADED).map(Verdict::from);
    let news = degraded.as_ref().filter(|_| degraded != previous);
    let warning = news.map(|news| Event::warning(Reason::MemberDivergence, news.message.clone()));
    let is_ready = members.as_ref().map(|_| Verdict::plain(Truth::True));
    let outcome = Outcome::verdict(status::GROUP_DEGRADED, degraded)
        .and(Outcome::verdict(status::GROUP, is_ready))
        .with_event(warning);
    let group = cx.spec().group().zip(members).map(|(name, members)| Group {
        name: name.to_owned(),
        members: members.alike,
    });
    (outcome, group)
}

/// Set while a peer's route still sends requests to this service, which must outlast that.
pub(in crate::llm) fn awaited_peer(cx: &Context) -> Option<Outcome> {
    let own = [cx.name(names::POOL_SUFFIX), cx.name(names::SERVICE_SUFFIX)];
    let sends_here = |peer: &LlmService| {
        let route = cx.view.get(&cx.key(
            Kind::HttpRoute,
            &child_name(peer.name(), names::ROUTE_SUFFIX),
        ));
        let route: HttpRoute = route
            .and_then(|route| route.decode().ok())
            .unwrap_or_default();
        route
            .spec
            .rules()
            .iter()
            .flat_map(Rule::targets)
            .any(|target| own.contains(&target.name))
    };
    let peer = peers(cx).into_iter().find(sends_here)?;
    let message = format!(
        "waiting for the route of {} to drop this service",
        peer.name()
    );
    let waiting = Outcome::verdict(
        status::GROUP,
        Verdict::no(Reason::FinalizationPending, message),
    );
    Some(waiting.and(Outcome::clearing(&[status::GROUP_DEGRADED])))
}

/// Outside a group, two routes for one model's name shadow each other.
pub(super) fn collision(cx: &Context) -> Option<Event> {
    let is_rival = |other: &LlmService| {
        other.name() != cx.service.name()
            && (other.spec.group().is_none() || other.spec.group() != cx.spec().group())
    };
    cx.service
        .model_names()
        .filter(|_| cx.is_spec_new())
        .find_map(|model| {
            let tag = Tag::Model(cx.namespace().to_owned(), model.to_owned());
            let rival = cx
                .view
                .peek(&tag)
                .filter(|other| !other.terminating)
                .filter_map(|other| other.typed().ok())
                .find(is_rival)?;
            let message = format!(
                "{} also serves {model:?}, so requests by that name reach only one of the two; \
                 put both in a group, or call /{}/{}",
                rival.name(),
                cx.namespace(),
                cx.service.name()
            );
            Some(Event::warning(Reason::ModelNameCollision, message))
        })
}
