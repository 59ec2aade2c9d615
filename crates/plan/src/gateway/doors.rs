//! Gives each port of a Service that leads to the gateway a port of its own there.

use md5::{Digest, Md5};
use salver_api::gateway::{Component, DOOR_PORTS};

use super::Routing;
use crate::{Failure, Result, Tag};

const MOST_TRIES: usize = 1000;

impl Routing<'_> {
    /// A port keeps its door. A new one starts from a hash, so that a freed door is not soon given
    /// out again.
    pub(super) fn with_listener_ports(
        &self,
        mut component: Component,
        old: &Component,
        earlier: &[Component],
    ) -> Result<Component> {
        let earlier = earlier.iter().flat_map(|component| &component.ports);
        let mut own = Vec::from_iter(earlier.filter_map(|port| port.door));
        let kept_by_others = Vec::from_iter(self.previous.iter().flat_map(|route| route.doors()));
        for (index, port) in component.ports.iter_mut().enumerate() {
            let rivals = |door: u16| {
                self.view
                    .tagged(Tag::Door(door))
                    .into_iter()
                    .map(|other| other.key.clone())
                    .filter(|key| *key != self.owner)
            };
            // Two that chose one door at the same moment are both woken. The gateway opens it for
            // neither meanwhile.
            let kept = old
                .ports
                .get(index)
                .and_then(|old| old.door)
                .filter(|door| rivals(*door).all(|key| key > self.owner));
            let hash = Md5::digest(format!(
                "{}/{}/{}/{index}",
                self.owner.namespace, self.owner, component.name
            ));
            let start = u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]) as usize
                % DOOR_PORTS.len();
            let is_free = |door: &u16| {
                !own.contains(door)
                    && !kept_by_others.contains(door)
                    && rivals(*door).next().is_none()
            };
            let door = kept.or_else(|| {
                DOOR_PORTS
                    .cycle()
                    .skip(start)
                    .take(MOST_TRIES)
                    .find(is_free)
            });
            let full = || {
                Failure::new(
                    "GatewayFull",
                    format!("the gateway's {} ports are all in use", DOOR_PORTS.len()),
                )
            };
            port.door = Some(door.ok_or_else(full)?);
            own.extend(port.door);
        }
        Ok(component)
    }
}
