//! The ServiceAccounts of a service's pods, and what they may do.

use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{PolicyRule, RoleRef, Subject};
use salver_api::{Kind, Reason};

use super::Context;
use super::names::{self, child_name};
use crate::core::resource::{Binding, Body};
use crate::core::{Child, PlanFailure, Result};
use crate::inject::credentials;

const READ: [&str; 3] = ["get", "list", "watch"];
const POOLS: &str = "inference.networking.k8s.io";
const ALPHA_POOLS: &str = "inference.networking.x-k8s.io";

fn rule(groups: &[&str], resources: &[&str], verbs: &[&str]) -> PolicyRule {
    let owned = |names: &[&str]| Vec::from_iter(names.iter().map(|name| (*name).to_owned()));
    PolicyRule {
        api_groups: Some(owned(groups)),
        resources: Some(owned(resources)),
        verbs: owned(verbs),
        ..PolicyRule::default()
    }
}

fn reading(groups: &[&str], resources: &[&str]) -> PolicyRule {
    rule(groups, resources, &READ)
}

/// The routing sidecar forwards only to pods of its own pool.
pub(super) fn sidecar_rules() -> Vec<PolicyRule> {
    vec![
        reading(&[""], &["pods"]),
        reading(&[ALPHA_POOLS, POOLS], &["inferencepools"]),
    ]
}

/// What a scheduler may do, which includes all that a routing sidecar may.
pub fn granted_rules() -> Vec<PolicyRule> {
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
        rule(&["coordination.k8s.io"], &["leases"], &verbs),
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
                return Err(PlanFailure::new(Reason::ServiceAccountNotFound, message));
            }
            (found, _) => found.unwrap_or_default(),
        };
        Ok(Account {
            name: name.unwrap_or("default").to_owned(),
            object,
            child: None,
        })
    }

    /// The account that the user named, or else one called `own` with the Secrets of `like`. If the
    /// user named `like`, its annotations are copied too, since they may carry a cloud identity.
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
        let body = Body::ServiceAccount {
            secrets: object.secrets.clone(),
            image_pull_secrets: object.image_pull_secrets.clone(),
        };
        let child = Child::new(object.metadata.clone(), body);
        Ok(Account {
            name: own,
            object,
            child: Some(child),
        })
    }

    /// A Role and its binding, whose names end in `STEM-role` and `STEM-rb`.
    pub fn grant(
        &self,
        rules: Vec<PolicyRule>,
        stem: &str,
        part: Option<&str>,
        cx: &Context,
    ) -> [Child; 2] {
        let (role, binding) = (
            cx.name(&format!("{stem}-role")),
            cx.name(&format!("{stem}-rb")),
        );
        [
            Child::new(cx.plain(&role, part), Body::Role { rules }),
            Child::new(
                cx.plain(&binding, part),
                Body::RoleBinding(self.binding("Role", &role, cx)),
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
        let binding = self.binding("ClusterRole", "system:auth-delegator", cx);
        Child::new(metadata, Body::ClusterRoleBinding(binding))
    }

    fn binding(&self, kind: &str, role: &str, cx: &Context) -> Binding {
        let subject = Subject {
            kind: Kind::ServiceAccount.name().to_owned(),
            name: self.name.clone(),
            namespace: Some(cx.namespace().to_owned()),
            api_group: None,
        };
        let role_ref = RoleRef {
            api_group: Kind::Role.group().to_owned(),
            kind: kind.to_owned(),
            name: role.to_owned(),
        };
        Binding {
            subjects: vec![subject],
            role_ref,
        }
    }
}
