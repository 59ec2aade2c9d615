//! What the gateways say about themselves, the routes and the pool.

use salver_api::condition::{self, Truth};
use salver_api::{Kind, Reason};

use super::Gateways;
use super::live::{self, HttpRoute, Metadata, Pool, Report};
use crate::core::conditions::Verdict;
use crate::core::{Key, PlanFailure, Result};
use crate::llm::{Context, scheduler, status};

fn verdict(reason: Reason, objection: Option<String>) -> Verdict {
    objection.map_or(Verdict::plain(Truth::True), |message| {
        Verdict::no(reason, message)
    })
}

/// A report on an older generation counts for as long as the condition was true. Otherwise each
/// edit of a route would make its service unready, the service's group would drop it, and that
/// would edit the other members' routes in turn.
fn objection(
    report: Option<&Report>,
    about: &Metadata,
    condition: &str,
    cx: &Context,
) -> Option<String> {
    let was_true = condition::find(&cx.previous.conditions, condition)
        .is_some_and(|old| old.status == Truth::True);
    match report {
        Some(report) if !report.is_true() => Some(format!(
            "{} is {}: {} {}",
            report.r#type, report.status, report.reason, report.message
        )),
        Some(report) if was_true || !report.is_older_than(about) => None,
        _ => Some("its controller has not reported yet".to_owned()),
    }
}

/// Only gateways that the user chose have a condition.
pub(super) fn gateways(gateways: &Gateways, cx: &Context) -> Option<Verdict> {
    let unready = gateways.iter().find_map(|(key, gateway)| {
        let programmed = gateway
            .status
            .conditions
            .iter()
            .find(|report| report.r#type == "Programmed");
        let cause = objection(programmed, &Metadata::default(), status::GATEWAYS, cx)?;
        Some(format!(
            "Gateway {}/{} is not ready: {cause}",
            key.namespace, key.name
        ))
    });
    let is_chosen = !cx.spec().gateway_refs().is_empty();
    is_chosen.then(|| verdict(Reason::GatewaysNotReady, unready))
}

pub(super) fn routes(routes: &[HttpRoute], cx: &Context) -> Option<Verdict> {
    let unready = routes.iter().find_map(|route| {
        let name = &route.metadata.name;
        let rejection = route.spec.parents().iter().find_map(|parent| {
            let report = |name| {
                route
                    .attachment(parent)
                    .and_then(|attachment| attachment.report(name))
            };
            let cause = ["Accepted", "ResolvedRefs"]
                .into_iter()
                .find_map(|name| objection(report(name), &route.metadata, status::ROUTES, cx))?;
            Some(format!(
                "HTTPRoute {name} is not ready at Gateway {}: {cause}",
                parent.name
            ))
        });
        rejection.or(route
            .spec
            .parents()
            .is_empty()
            .then(|| format!("HTTPRoute {name} has no parentRefs")))
    });
    (!routes.is_empty()).then(|| verdict(Reason::HttpRoutesNotReady, unready))
}

/// Every gateway of the routes must accept the pool, in either API group. With no route there is no
/// gateway, and so nothing to wait for.
pub(super) fn pool(gateways: &Gateways, cx: &Context) -> Result<Option<Verdict>> {
    if cx.spec().scheduler().is_none() {
        return Ok(None);
    }
    let (name, reason) = (scheduler::pool_name(cx), Reason::InferencePoolFetchError);
    let pools: Vec<Pool> = match cx.spec().pool_ref() {
        Some(_) => {
            let pool = cx.view.get(&cx.key(Kind::InferencePool, &name));
            vec![
                pool.ok_or_else(|| {
                    PlanFailure::new(reason, format!("InferencePool {name} does not exist"))
                })?
                .decode()?,
            ]
        }
        None => [Kind::InferencePool, Kind::AlphaInferencePool]
            .iter()
            .filter_map(|kind| cx.live.child(*kind, &name))
            .collect(),
    };
    let rejection = |pool: &Pool, gateway: &Key| {
        let mut attachments = pool.status.parents.iter();
        let Some(attachment) = attachments.find(|found| {
            live::gateway(&found.parent_ref, cx.namespace()).as_ref() == Some(gateway)
        }) else {
            return Some(Verdict::no(
                Reason::WaitingForGateway,
                format!("{gateway} has not accepted InferencePool {name}; does it support pools?"),
            ));
        };
        let cause = objection(
            attachment.report("Accepted"),
            &pool.metadata,
            status::POOL,
            cx,
        )?;
        Some(Verdict::no(
            Reason::InferencePoolNotReady,
            format!("InferencePool {name} is not ready at {gateway}: {cause}"),
        ))
    };
    let verdicts = pools.iter().map(|pool| {
        gateways
            .keys()
            .find_map(|gateway| rejection(pool, gateway))
            .unwrap_or(Verdict::plain(Truth::True))
    });
    let best = verdicts.reduce(|newer, older| if older.is_true() { older } else { newer });
    let absent = || Verdict::no(reason, format!("InferencePool {name} does not exist yet"));
    Ok(Some(best.unwrap_or_else(absent)))
}
