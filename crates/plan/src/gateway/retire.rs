//! Keeps the pods that a promotion or a rollback leaves behind, for as long as requests may still
//! go to them.

use salver_api::Kind;
use salver_api::gateway::{Component, ServiceRoute};

use super::Routing;
use super::redirect::{OVERLAP, has_pods};
use crate::core::{Key, LiveChildren, names};

impl Routing<'_> {
    /// Lists the versions that `component` no longer has as retiring. A `candidate` is left out,
    /// since only the gateway connects to it. A former stable version stays until the service
    /// `is_rolled_out`.
    pub fn with_retiring(
        &self,
        mut component: Component,
        candidate: &str,
        is_rolled_out: impl Fn() -> bool,
        live: &LiveChildren,
    ) -> Component {
        let Some(old) = self.previous(&component.name).filter(|_| self.is_enabled) else {
            return component;
        };
        let is_lost = |pods: &&String| {
            *pods != candidate
                && component
                    .versions
                    .iter()
                    .all(|version| version.pods != **pods)
                && live
                    .children(Kind::Deployment)
                    .any(|child| names::app(&child.key.name) == **pods)
        };
        let lost = Vec::from_iter(
            old.versions
                .iter()
                .map(|it| &it.pods)
                .chain(old.retiring.keys())
                .filter(is_lost),
        );
        // A renamed predictor takes over only once it has a ready pod.
        let former = old
            .versions
            .first()
            .filter(|former| lost.contains(&&former.pods));
        let stand_in = former
            .filter(|former| has_pods(live, former) && !has_pods(live, &component.versions[0]));
        for pods in lost {
            let since = match old.retiring.get(pods) {
                Some(since) => {
                    since.or((is_rolled_out() && stand_in.is_none()).then_some(self.now))
                }
                None => former
                    .is_none_or(|former| former.pods != *pods)
                    .then_some(self.now),
            };
            if since.is_none_or(|since| self.now < since + OVERLAP) {
                component.retiring.insert(pods.clone(), since);
            }
        }
        if let Some(former) = stand_in {
            component.versions[0].pods.clone_from(&former.pods);
            component.versions[0].ports.clone_from(&former.ports);
        }
        component
    }
}

/// The objects of the versions that are retiring.
pub(crate) fn retiring_objects(route: &ServiceRoute, live: &LiveChildren) -> Vec<Key> {
    let retiring = Vec::from_iter(route.components.iter().flat_map(|it| it.retiring.keys()));
    let is_retiring = |key: &&Key| match key.kind {
        Kind::EndpointSlice => !retiring.is_empty(),
        _ => retiring.contains(&&names::app(&key.name)),
    };
    let kinds = [Kind::Deployment, Kind::Service, Kind::EndpointSlice];
    let children = kinds.into_iter().flat_map(|kind| live.children(kind));
    children
        .map(|child| &child.key)
        .filter(is_retiring)
        .cloned()
        .collect()
}
