//! Gives each host to one service. `fraud-eu` in `prod` and `fraud` in `eu-prod` have the same host
//! by default.
//!
//! A service has a host while its status names it. So a claim cannot be forged, and no edit takes a
//! host from another.

use std::cell::RefCell;
use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use salver_api::config::Ingress;
use salver_api::gateway::ServiceRoute;
use salver_api::inference_service::Status;
use salver_api::{Kind, Reason, keys};
use serde_json::json;

use crate::core::conditions::Verdict;
use crate::core::go_template::Data;
use crate::core::metadata::MetadataExt;
use crate::core::state::State;
use crate::core::tag::{KEPT_HOSTS, claimed_hosts};
use crate::core::{Key, Object, PlanFailure, Result, Tag, View, live, names};

/// The condition of a service that lacks one of its hosts.
pub const CONDITION: &str = "HostsAvailable";

/// Keeps the hosts of `previous` in a status that has lost its URL, as that of a stopped service
/// does.
pub(crate) fn keep(status: &mut Status, previous: &Status) {
    let had_any = previous.url.is_some()
        || previous
            .annotations
            .as_ref()
            .is_some_and(|all| all.contains_key(KEPT_HOSTS));
    let hosts = (status.url.is_none() && had_any).then(|| {
        let urls = previous
            .components
            .values()
            .flat_map(|it| &it.url)
            .chain(&previous.url);
        Vec::from_iter(claimed_hosts(urls, previous.annotations.as_ref())).join(" ")
    });
    let annotations = status.annotations.get_or_insert_default();
    annotations.remove(KEPT_HOSTS);
    annotations.extend(
        hosts
            .filter(|hosts| !hosts.is_empty())
            .map(|hosts| (KEPT_HOSTS.to_owned(), hosts)),
    );
    status.annotations.take_if(|all| all.is_empty());
}

pub(crate) struct Hosts<'a> {
    owner: Key,
    uid: String,
    yielded: BTreeMap<String, String>,
    /// The hosts that were asked for and not given, each with the service that has it, if that
    /// exists.
    lost: RefCell<BTreeMap<String, Option<Key>>>,
    view: &'a View<'a>,
}

impl<'a> Hosts<'a> {
    pub fn new(kind: Kind, metadata: &ObjectMeta, view: &'a View<'a>) -> Hosts<'a> {
        let (owner, uid) = (
            Key::of(kind, metadata),
            metadata.uid.clone().unwrap_or_default(),
        );
        Hosts {
            owner,
            uid,
            yielded: State::of(metadata).yielded_hosts,
            lost: RefCell::default(),
            view,
        }
    }

    /// Whether this service may have `host`.
    pub fn claim(&self, host: &str) -> bool {
        let claimants = self.view.tagged(Tag::Host(host.to_owned()));
        let first = match claimants.as_slice() {
            [only] => Some(only),
            several => several
                .iter()
                .min_by_key(|claimant| seniority(claimant, host)),
        };
        let holder = match first {
            Some(first) if first.key == self.owner => return true,
            Some(first) => Some(first.key.clone()),
            // This service has been restored, and the one that had the host may be yet to come.
            None if self.yielded.get(host).is_some_and(|uid| *uid != self.uid) => None,
            None => return true,
        };
        self.lost.borrow_mut().insert(host.to_owned(), holder);
        false
    }

    /// For [`State::yielded_hosts`].
    pub fn yielded(&self) -> BTreeMap<String, String> {
        let seen_by = |host, holder: &Option<Key>| {
            holder
                .as_ref()
                .map_or(self.yielded.get(host), |_| Some(&self.uid))
        };
        let lost = self.lost.borrow();
        lost.iter()
            .filter_map(|(host, holder)| Some((host.clone(), seen_by(host, holder)?.clone())))
            .collect()
    }

    /// Why this service lacks a host, if it does.
    pub fn verdict(&self) -> Option<Verdict> {
        let lost = self.lost.borrow();
        let (host, holder) = lost.iter().min_by_key(|(host, _)| host.len())?;
        let cause = match holder {
            Some(holder) => {
                format!(
                    "belongs to {} {}/{}, which had it first",
                    holder.kind, holder.namespace, holder.name
                )
            }
            None => format!(
                "was another service's at the time of the backup; to take it, remove {}",
                keys::STATE
            ),
        };
        Some(Verdict::no(
            Reason::HostTaken,
            format!("the host {host} {cause}"),
        ))
    }
}

/// Orders the services that claim one host, the winner first. That happens when they were planned
/// at the same moment, or came from KServe. A cluster-local service comes last, since it had no
/// route for the host.
fn seniority(claimant: &Object, host: &str) -> (bool, i64, i64, Key) {
    let live::Routed { metadata, status } = claimant.decode().unwrap_or_default();
    let created = metadata
        .creation_timestamp
        .as_ref()
        .map_or(0, |time| time.0.as_second());
    let route = ServiceRoute::of(status.annotations.as_ref()).unwrap_or_default();
    let claimed = route
        .components
        .iter()
        .find_map(|component| component.hosts.get(host).copied());
    let is_private = metadata.label(keys::VISIBILITY_LABEL) == Some("cluster-local");
    (
        is_private,
        claimed.unwrap_or(created),
        created,
        claimant.key.clone(),
    )
}

/// The public host of `name`, which is the service's own or a component's.
pub(crate) fn public_host(name: &str, service: &ObjectMeta, config: &Ingress) -> Result<String> {
    let data = Data::new(&json!({
        "Name": name,
        "Namespace": service.namespace,
        "IngressDomain": config.ingress_domain,
        "Labels": service.labels.clone().unwrap_or_default(),
        "Annotations": service.annotations.clone().unwrap_or_default(),
    }));
    let invalid = |cause| {
        PlanFailure::new(
            Reason::InvalidHost,
            format!("ingress.domainTemplate: {cause}"),
        )
    };
    let host = data.render(&config.domain_template).map_err(invalid)?;
    match host
        .split('.')
        .map(str::len)
        .find(|length| *length > names::MAX_LABEL)
    {
        Some(length) => {
            let message = format!(
                "the host {host} has a part of {length} characters, and DNS allows {}",
                names::MAX_LABEL
            );
            Err(PlanFailure::new(Reason::HostTooLong, message))
        }
        None if names::is_subdomain(&host) && host.contains('.') => Ok(host),
        None => Err(invalid(format!("{host:?} is not a host name"))),
    }
}
