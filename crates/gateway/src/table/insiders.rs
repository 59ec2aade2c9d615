//! The pods that call services with no credential, by their addresses.

use std::collections::HashMap;
use std::net::IpAddr;

use crate::spec::{Insider, PodId, ServiceId};

#[derive(Default)]
pub(crate) struct Insiders {
    pods: HashMap<PodId, Insider>,
    by_address: HashMap<IpAddr, PodId>,
}

impl Insiders {
    /// With `None`, the pod is removed.
    pub fn set(&mut self, pod: &PodId, insider: Option<Insider>) {
        for address in self
            .pods
            .remove(pod)
            .into_iter()
            .flat_map(|it| it.addresses)
        {
            // A newer pod may have been seen there first.
            if self.by_address.get(&address) == Some(pod) {
                self.by_address.remove(&address);
            }
        }
        if let Some(insider) = insider {
            let addresses = insider.addresses.iter();
            self.by_address
                .extend(addresses.map(|it| (*it, pod.clone())));
            self.pods.insert(pod.clone(), insider);
        }
    }

    pub(super) fn owner(&self, address: IpAddr) -> Option<&ServiceId> {
        Some(&self.pods.get(self.by_address.get(&address)?)?.owner)
    }

    pub(super) fn are_of_one_pod(&self, one: IpAddr, other: IpAddr) -> bool {
        self.by_address.get(&one) == self.by_address.get(&other)
    }
}
