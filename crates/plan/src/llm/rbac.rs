//! The ServiceAccounts of a service's pods, and what they may do.

use k8s_openapi::api::core::v1::ServiceAccount;
use salver_api::Kind;
use serde_json::{Value, json};

use super::Context;
use super::names::{self, child_name};
use crate::inject::credentials;
use crate::{Child, Failure, Result};

const READ: [&str; 3] = ["get", "list", "watch"];
const POOLS: &str = "inference.networking.k8s.io";
const ALPHA_POOLS: &str = "inference.networking.x-k8s.io";

fn reading(groups: &[&str], resources: &[&str]) -> Value {
    json!({"apiGroups": groups, "resources": resources, "verbs": READ})
}

/// The routing sidecar forwards only to pods of its own pool.
pub(super) fn sidecar_rules() -> Vec<Value> {
    vec![
        reading(&[""], &["pods"]),
        reading(&[ALPHA_POOLS, POOLS], &["inferencepools"]),
    ]
}

/// What a scheduler may do, which includes all that a routing sidecar may.
pub fn granted_rules() -> Vec<Value> {
    let verbs = [&READ[..], &["create", "update", "patch", "delete"]].concat();
    vec![
        reading(&[""], &["pods"]),
        reading(
            &[POOLS, ALPHA_POOLS],
            &["inferencepools", "inferenceobjectives", "inferencemodels"],
        ),
        reading(
            &[ALPHA_POOLS],
            &["inferencemodelrewrites", "inferencepoolimports"],
        ),
        reading(
            &["llm-d.ai"],
            &["inferenceobjectives", "inferencemodelrewrites"],
        ),
        reading(&["discovery.k8s.io"], &["endpointslices"]),
        json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": verbs}),
    ]
}

pub(super) struct Account {
    pub name: String,
    /// Where the credentials for a download come from.
    pub object: ServiceAccount,
    /// Set if the service makes it.
    pub child: Option<Child>,
}

impl Account {
    /// The account that the user named, which must exist, or else `default`, which may not yet.
    pub fn existing(name: Option<&str>, cx: &Context) -> Result<Account> {
        let object = match (credentials::account(name, &cx.site())?, name) {
            (None, Some(name)) => {
                let message = format!(
                    "the ServiceAccount {name:?} does not exist in namespace {}",
                    cx.namespace()
                );
                return Err(Failure::new("ServiceAccountNotFound", message));
            }
            (found, _) => found.unwrap_or_default(),
        };
        Ok(Account {
            name: name.unwrap_or("default").to_owned(),
            object,
            child: None,
        })
    }

    /// The account that the user named, or else one called `own` with the Secrets of `like`. An
    /// account that the user chose also lends its annotations, which may hold a cloud identity.
    pub fn named_or_own(
        named: Option<&str>,
        own: String,
        part: Option<&str>,
        like: Option<&str>,
        cx: &Context,
    ) -> Result<Account> {
        if named.is_some_and(|named| named != own) {
            return Account::existing(named, cx);
        }
        let source = credentials::account(like, &cx.site())?.unwrap_or_default();
        let annotations = like.and(source.metadata.annotations).unwrap_or_default();
        let object = ServiceAccount {
            metadata: cx.metadata(&own, cx.labels(part), annotations),
            secrets: source.secrets,
            image_pull_secrets: source.image_pull_secrets,
            ..ServiceAccount::default()
        };
        let child =
            Child::with_fields(Kind::ServiceAccount, object.metadata.clone(), json!(object));
        Ok(Account {
            name: own,
            object,
            child: Some(child),
        })
    }

    /// A Role and its binding, whose names end in `STEM-role` and `STEM-rb`.
    pub fn grant(
        &self,
        rules: Vec<Value>,
        stem: &str,
        part: Option<&str>,
        cx: &Context,
    ) -> [Child; 2] {
        let (role, binding) = (
            cx.name(&format!("{stem}-role")),
            cx.name(&format!("{stem}-rb")),
        );
        [
            Child::new(Kind::Role, cx.plain(&role, part), "rules", rules),
            Child::with_fields(
                Kind::RoleBinding,
                cx.plain(&binding, part),
                self.binding("Role", &role, cx),
            ),
        ]
    }

    /// Lets a scheduler check the tokens of those who scrape its metrics.
    pub fn delegate_auth(&self, cx: &Context) -> Child {
        let (namespace, name, kind) = (cx.namespace(), cx.service.name(), Kind::ClusterRoleBinding);
        // `a-b/c` and `a/b-c` come to the same usual name, so whichever is second takes one with a
        // colon.
        let usual = cx.key(
            kind,
            &child_name(namespace, &format!("-{name}-epp-auth-rb")),
        );
        let distinct = cx.key(kind, &format!("{namespace}:{name}-epp-auth-rb"));
        let is_taken = || cx.view.get(&usual).is_some() && !cx.live.owns(&usual);
        let key = if cx.live.owns(&distinct) || is_taken() {
            &distinct
        } else {
            &usual
        };
        let mut metadata = cx.plain(&key.name, Some(names::SCHEDULER));
        metadata.namespace = None;
        Child::with_fields(
            kind,
            metadata,
            self.binding("ClusterRole", "system:auth-delegator", cx),
        )
    }

    fn binding(&self, kind: &str, role: &str, cx: &Context) -> Value {
        json!({
            "subjects": [{"kind": "ServiceAccount", "name": self.name, "namespace": cx.namespace()}],
            "roleRef": {"apiGroup": Kind::Role.group(), "kind": kind, "name": role},
        })
    }
}
