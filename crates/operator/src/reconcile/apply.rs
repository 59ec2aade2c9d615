//! The one routine that writes and prunes children.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::StatusCode;
use salver_api::Kind;
use salver_api::Reason;
use salver_cluster::ApiError;
use salver_cluster::cache::Fetched;
use salver_plan::{Child, Event, Object, Obstacle, Plan, PlanFailure};

use super::child::{Stop, apply, prune};
use crate::context::Operator;
use crate::error::TaskError;
use crate::memory::Contest;

#[derive(Default)]
pub(super) struct Written {
    pub changed: bool,
    /// The child at which writing stopped.
    pub obstacle: Option<Obstacle>,
    /// Of the children that another controller keeps changing, the one to look at again soonest.
    pub contest: Option<Contest>,
}

enum Step<'a> {
    Apply(&'a Child),
    Prune(&'a Arc<Object>),
}

pub(super) async fn write(
    operator: &Operator,
    owner: &Object,
    plan: &Plan,
    fetched: &mut Fetched,
) -> Result<Written, TaskError> {
    let mut stale = operator.cache.children(owner, fetched);
    stale.extend(operator.cache.orphans(&owner.key));
    stale.retain(|child| !plan.keeps(&child.key));
    let mut contests = Vec::new();
    let mut done = BTreeMap::<_, Vec<_>>::new();
    let mut outcome = Ok(None);
    for step in in_order(&plan.children, &stale) {
        // What one namespace rejects of a cache's children must not delay those of the others.
        let continues = matches!(&outcome, Ok(Some(Obstacle { key, .. }))
            if Kind::OF_CACHES.contains(&owner.key.kind) && key.kind.is_namespaced());
        // Each slice is written whatever became of the others.
        if !continues
            && !matches!(outcome, Ok(None))
            && !matches!(step, Step::Apply(child) if child.key.kind == Kind::EndpointSlice)
        {
            break;
        }
        let (key, verb, action) = match step {
            Step::Apply(child) => (
                &child.key,
                "write",
                apply(operator, owner, child, fetched, &mut contests).await,
            ),
            Step::Prune(old) => (&old.key, "delete", prune(operator, owner, old).await),
        };
        let failure = match action {
            Ok(action) => {
                action.into_iter().for_each(|action| {
                    done.entry(action)
                        .or_default()
                        .push(format!("{action} {key}"))
                });
                continue;
            }
            Err(Stop::Obstacle(failure)) => Ok(failure),
            Err(Stop::Error(TaskError::Api(error))) if is_verdict(&error) => Ok(PlanFailure::new(
                Reason::ReconcileFailed,
                format!("cannot {verb} {key}: {error}"),
            )),
            Err(Stop::Error(error)) => Err(error),
        };
        outcome = failure.map(|failure| {
            Some(Obstacle {
                key: key.clone(),
                failure,
            })
        });
    }
    // An event is a write too, so the children of one pass share one.
    done.iter().for_each(|(action, all)| {
        operator
            .events
            .record(owner, Event::normal(*action, all.join("; ")))
    });
    let contest = contests.into_iter().min_by_key(|contest| contest.wait);
    Ok(Written {
        changed: !done.is_empty(),
        obstacle: outcome?,
        contest,
    })
}

fn in_order<'a>(children: &'a [Child], stale: &'a [Arc<Object>]) -> Vec<Step<'a>> {
    // Two scalers must never drive one Deployment, so old ones go first. The rest go once nothing
    // points at them.
    let (scalers, others): (Vec<_>, Vec<_>) =
        stale.iter().rev().partition(|old| old.key.kind.is_scaler());
    let (slices, rest): (Vec<_>, Vec<_>) = children
        .iter()
        .partition(|it| it.key.kind == Kind::EndpointSlice);
    let first = slices
        .into_iter()
        .map(Step::Apply)
        .chain(scalers.into_iter().map(Step::Prune));
    Vec::from_iter(
        first
            .chain(rest.into_iter().map(Step::Apply))
            .chain(others.into_iter().map(Step::Prune)),
    )
}

/// Whether the server has judged the child itself, so that its owner's status should say so.
fn is_verdict(error: &ApiError) -> bool {
    let is_passing = |code| matches!(code, StatusCode::CONFLICT | StatusCode::TOO_MANY_REQUESTS);
    error.status().is_some_and(|code| !is_passing(code))
}
