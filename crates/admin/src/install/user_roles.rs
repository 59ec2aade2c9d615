//! What Kubernetes' own roles `view`, `edit` and `admin` may do with Salver's kinds.

use salver_api::Kind;
use serde_json::{Value, json};

use super::permissions::{role, rule};

const READ: &[&str] = &["get", "list", "watch"];
const WRITE: &[&str] = &["create", "update", "patch", "delete", "deletecollection"];

/// Each of those roles includes the one before. None may write a status, which holds claims
/// against other tenants.
pub(super) fn user_roles() -> [Value; 3] {
    let all = Vec::from_iter(Kind::OURS.iter().copied().filter(|it| it.is_namespaced()));
    // A cache takes room on nodes that other namespaces use too.
    let (caches, others) = all.iter().partition(|it| Kind::OF_CACHES.contains(it));
    [
        ("view", all, READ),
        ("edit", others, WRITE),
        ("admin", caches, WRITE),
    ]
    .map(|(name, kinds, verbs)| {
        let of_group = |kinds: &[Kind]| {
            rule(
                kinds[0].group(),
                &Vec::from_iter(kinds.iter().map(|kind| kind.plural())),
                verbs,
            )
        };
        let rules = kinds
            .chunk_by(|a, b| a.group() == b.group())
            .map(of_group)
            .collect();
        let mut role = role("ClusterRole", &format!("salver-{name}"), "", rules);
        let label = format!("rbac.authorization.k8s.io/aggregate-to-{name}");
        role["metadata"]["labels"][label] = json!("true");
        role
    })
}
