//! Who has which name: hosts, paths and models.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::service::{Destination, ServiceEntry};
use crate::caller::Caller;

/// 2^32 over the golden ratio. Its multiples spread evenly, so a split is close after few requests.
const GOLDEN: u32 = 0x9e37_79b9;

pub(crate) enum Resolution {
    Found(Destination),
    /// Several namespaces have the plain name. These are the qualified ones that the caller may use.
    Ambiguous(Vec<String>),
    Unknown,
}

#[derive(Clone, Copy)]
enum NameKind {
    Host,
    Path,
    PlainModel,
    QualifiedModel,
}

struct Claim {
    since: i64,
    service: Arc<ServiceEntry>,
    component: usize,
}

impl Claim {
    fn namespace(&self) -> &str {
        &self.service.spec.id.namespace
    }
}

/// For each [`NameKind`]. The oldest claim comes first.
#[derive(Default)]
pub(crate) struct Names([HashMap<String, Vec<Claim>>; 4]);

/// Each name that a service claims, with when it first did and the component that the name means.
fn claimed_by(service: &ServiceEntry) -> Vec<(NameKind, String, i64, usize)> {
    let (spec, mut names) = (&service.spec, Vec::new());
    if spec.id.is_standby() {
        return names;
    }
    if !spec.components.is_empty() {
        names.push((NameKind::Path, format!("/{}", spec.id), spec.created, 0));
    }
    for (index, component) in spec.components.iter().enumerate() {
        let hosts = component.hosts.iter();
        names.extend(hosts.map(|(host, since)| (NameKind::Host, host.clone(), *since, index)));
    }
    for model in &spec.models {
        names.push((NameKind::PlainModel, model.name.clone(), model.since, 0));
        names.push((
            NameKind::QualifiedModel,
            model.qualified_name.clone(),
            model.since,
            0,
        ));
    }
    names
}

impl Names {
    pub(super) fn add(&mut self, service: &Arc<ServiceEntry>) {
        for (kind, name, since, component) in claimed_by(service) {
            let claims = self.0[kind as usize].entry(name).or_default();
            let order = (since, service.spec.created, &service.spec.id);
            let place = claims.partition_point(|other| {
                (
                    other.since,
                    other.service.spec.created,
                    &other.service.spec.id,
                ) <= order
            });
            let service = Arc::clone(service);
            claims.insert(
                place,
                Claim {
                    since,
                    service,
                    component,
                },
            );
        }
    }

    pub(super) fn remove(&mut self, service: &ServiceEntry) {
        for (kind, name, ..) in claimed_by(service) {
            super::prune(&mut self.0[kind as usize], &name, |claims| {
                claims.retain(|claim| claim.service.spec.id != service.spec.id);
                claims.is_empty()
            });
        }
    }

    fn claims(&self, kind: NameKind, name: &str) -> &[Claim] {
        self.0[kind as usize].get(name).map_or(&[], Vec::as_slice)
    }

    pub fn host(&self, caller: &Caller, host: &str) -> Option<Destination> {
        oldest(self.claims(NameKind::Host, host), caller)
    }

    /// `path` is `/NAMESPACE/NAME`.
    pub fn path(&self, caller: &Caller, path: &str) -> Option<Destination> {
        oldest(self.claims(NameKind::Path, path), caller)
    }

    /// The service for one request that names a model.
    pub fn model(&self, caller: &Caller, name: &str) -> Resolution {
        match self.claims_to_model(caller, name) {
            Ok(claims) => split(claims, caller).map_or(Resolution::Unknown, Resolution::Found),
            Err(claims) => {
                let mut seen = claims.iter().filter(|it| caller.sees(&it.service.spec));
                let usable = seen.clone().filter(|it| caller.may_use(&it.service.spec));
                let models = usable.filter_map(|claim| claim.service.model(name));
                let mut names = Vec::from_iter(models.map(|model| model.qualified_name.clone()));
                names.sort();
                names.dedup();
                match names.is_empty() {
                    // Any of them will say that it is not for this caller.
                    true => (seen.next().and_then(|claim| claim.service.entry()))
                        .map_or(Resolution::Unknown, Resolution::Found),
                    false => Resolution::Ambiguous(names),
                }
            }
        }
    }

    /// Whether a request for `name` goes to this namespace.
    pub fn leads_to(&self, caller: &Caller, name: &str, namespace: &str) -> bool {
        let claims = self.claims_to_model(caller, name).unwrap_or_default();
        claims
            .first()
            .is_some_and(|claim| claim.namespace() == namespace)
    }

    /// The services that have a model of this plain or qualified name.
    pub fn claimants(&self, name: &str) -> impl Iterator<Item = &Arc<ServiceEntry>> {
        let kinds = [NameKind::PlainModel, NameKind::QualifiedModel];
        let claims = kinds.map(|kind| self.claims(kind, name));
        claims.into_iter().flatten().map(|claim| &claim.service)
    }

    /// The claims of the one namespace that has the name, or else those of all that want it.
    ///
    /// Every claim counts, even that of a service that is stopped, internal or not served. Its
    /// callers mean their own model, and failing beats sending their prompts to another team's.
    /// Only a credential that is for one namespace's model says which is meant.
    fn claims_to_model(&self, caller: &Caller, name: &str) -> Result<&[Claim], &[Claim]> {
        // A plain name cannot pass for a qualified one, or it could stand for another's model.
        if name.starts_with("publishers/") {
            return Ok(self.claims(NameKind::QualifiedModel, name));
        }
        let claims = self.claims(NameKind::PlainModel, name);
        let models = claims
            .iter()
            .filter_map(|claim| Some((claim, claim.service.model(name)?)));
        let pinned_to = models
            .clone()
            .find_map(|(_, model)| model.pinned_to.as_deref());
        let may_use_pinned = (claims.iter())
            .any(|it| Some(it.namespace()) == pinned_to && caller.may_use(&it.service.spec));
        let granted = (claims.iter()).filter(|it| caller.is_granted(&it.service.spec));
        let granted = only_namespace(granted).filter(|_| !may_use_pinned);
        let namespace = granted
            .or(pinned_to)
            .or_else(|| only_namespace(claims.iter()));
        let namespace = namespace.ok_or(claims)?;
        let mut owners = models.filter(|(it, _)| it.namespace() == namespace);
        let qualified = owners.next().map_or("", |(_, model)| &model.qualified_name);
        Ok(self.claims(NameKind::QualifiedModel, qualified))
    }
}

fn only_namespace<'a>(mut claims: impl Iterator<Item = &'a Claim>) -> Option<&'a str> {
    let first = claims.next()?.namespace();
    claims.all(|it| it.namespace() == first).then_some(first)
}

/// A name is its first claimant's namespace's, and there goes to the oldest service that runs.
fn oldest_claim(claims: &[Claim]) -> Option<&Claim> {
    let first = claims.first()?;
    let mut own = claims
        .iter()
        .filter(|claim| claim.namespace() == first.namespace());
    own.find(|claim| !claim.service.is_stopped())
        .or(Some(first))
}

fn oldest(claims: &[Claim], caller: &Caller) -> Option<Destination> {
    let claim = oldest_claim(claims).filter(|claim| caller.sees(&claim.service.spec))?;
    claim.service.at(claim.component)
}

/// The oldest claim's service or, if that is in a group, one of the group's healthy members by
/// weight. This is the split that their HTTPRoutes make.
fn split(claims: &[Claim], caller: &Caller) -> Option<Destination> {
    let first = &oldest_claim(claims)?.service;
    let Some(group) = &first.spec.group else {
        return oldest(claims, caller);
    };
    let members = claims.iter().filter_map(|Claim { service, .. }| {
        let own = service
            .spec
            .group
            .as_ref()
            .filter(|own| own.name == group.name)?;
        caller
            .sees(&service.spec)
            .then_some((service, u64::from(own.weight)))
    });
    let has_usable = members.clone().any(|(it, _)| caller.may_use(&it.spec));
    let members = members.filter(|(it, _)| !has_usable || caller.may_use(&it.spec));
    let healthy = Vec::from_iter(members.clone().filter(|(service, _)| service.is_healthy()));
    let total: u64 = healthy.iter().map(|(_, weight)| weight).sum();
    let fraction = first.turn.fetch_add(1, Relaxed).wrapping_mul(GOLDEN);
    let (point, mut end) = (((u128::from(fraction) * u128::from(total)) >> 32) as u64, 0);
    let drawn = healthy.into_iter().find(|(_, weight)| {
        end += weight;
        point < end
    });
    // With none to draw, the one that should have served says why it cannot.
    let (service, _) = drawn.or_else(|| members.rev().max_by_key(|(_, weight)| *weight))?;
    service.entry()
}
