//! Gives each port of a Service that leads to the gateway a port of its own there.

use md5::{Digest, Md5};
use salver_api::Reason;
use salver_api::gateway::{Component, LISTENER_PORTS, MESH_PORTS};

use super::Routing;
use crate::core::{PlanFailure, Result, Tag};

const MOST_TRIES: usize = 1000;

impl Routing<'_> {
    /// A port keeps its listener port. The search for a new one starts from a hash, so that a freed
    /// port is not soon given out again.
    pub(super) fn with_listener_ports(
        &self,
        mut component: Component,
        old: &Component,
        earlier: &[Component],
    ) -> Result<Component> {
        let earlier = earlier.iter().flat_map(|component| &component.ports);
        let mut own = Vec::from_iter(earlier.filter_map(|port| port.listener_port));
        let kept_by_others = Vec::from_iter(
            self.previous
                .iter()
                .flat_map(|route| route.listener_ports()),
        );
        for (index, port) in component.ports.iter_mut().enumerate() {
            let rivals = |number: u16| {
                self.view
                    .tagged(Tag::ListenerPort(number))
                    .into_iter()
                    .map(|other| other.key.clone())
                    .filter(|key| *key != self.owner)
            };
            // Two services that chose one port at the same moment are both planned again, and the
            // first by key keeps it. Meanwhile the gateway opens it for neither.
            let kept = old
                .ports
                .get(index)
                .and_then(|old| old.listener_port)
                .filter(|number| !MESH_PORTS.contains(number))
                .filter(|number| rivals(*number).all(|key| key > self.owner));
            let hash = Md5::digest(format!(
                "{}/{}/{}/{index}",
                self.owner.namespace, self.owner, component.name
            ));
            let start = u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]) as usize
                % LISTENER_PORTS.len();
            let is_free = |number: &u16| {
                !MESH_PORTS.contains(number)
                    && !own.contains(number)
                    && !kept_by_others.contains(number)
                    && rivals(*number).next().is_none()
            };
            let number = kept.or_else(|| {
                LISTENER_PORTS
                    .cycle()
                    .skip(start)
                    .take(MOST_TRIES)
                    .find(is_free)
            });
            let full = || {
                PlanFailure::new(
                    Reason::GatewayFull,
                    format!(
                        "the gateway's {} ports are all in use",
                        LISTENER_PORTS.len() - MESH_PORTS.len()
                    ),
                )
            };
            port.listener_port = Some(number.ok_or_else(full)?);
            own.extend(port.listener_port);
        }
        Ok(component)
    }
}
