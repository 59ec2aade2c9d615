//! The ports that each stand for one port of one Service.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderValue, Request, Response, StatusCode, Version, header};
use parking_lot::RwLock;
use salver_api::gateway::{Redirect, ServiceRoute};
use salver_proxy::wire::{self, Body, Peer, Server, Style};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::warn;

use crate::table::{Id, Target};
use crate::{Gateway, dispatch};

/// How long a door stays open after its Service has stopped leading to it, for those who have yet
/// to learn that.
const GRACE: Duration = Duration::from_secs(20);

/// Who claims a door, and for which component and port.
type Claims = BTreeMap<Id, (String, usize)>;

struct Door {
    claims: Arc<RwLock<Claims>>,
    /// Its last claim stands until it closes.
    given_up: Option<Instant>,
    /// `None` while it could not be opened.
    close: Option<CancellationToken>,
}

pub(crate) struct Doors {
    all: HashMap<u16, Door>,
    address: IpAddr,
    server: Server,
    servers: TaskTracker,
    stop: CancellationToken,
}

impl Doors {
    pub fn new(
        address: IpAddr,
        server: Server,
        servers: TaskTracker,
        stop: CancellationToken,
    ) -> Self {
        Self {
            all: HashMap::new(),
            address,
            server,
            servers,
            stop,
        }
    }

    pub fn update(
        &mut self,
        gateway: &Arc<Gateway>,
        id: &Id,
        old: Option<&ServiceRoute>,
        new: Option<&ServiceRoute>,
    ) {
        for number in old.into_iter().flat_map(ServiceRoute::listener_ports) {
            let Some(door) = self.all.get_mut(&number) else {
                continue;
            };
            let mut claims = door.claims.write();
            if claims.len() > 1 {
                drop(claims.remove(id))
            } else {
                door.given_up = Some(Instant::now())
            }
        }
        for component in new.into_iter().flat_map(|route| &route.components) {
            for (index, number) in component
                .ports
                .iter()
                .enumerate()
                .filter_map(|(index, port)| Some((index, port.listener_port?)))
            {
                let door = self.all.entry(number).or_insert(Door {
                    claims: Arc::default(),
                    given_up: None,
                    close: None,
                });
                let mut claims = door.claims.write();
                if door.given_up.take().is_some() {
                    claims.clear();
                }
                claims.insert(id.clone(), (component.name.clone(), index));
                drop(claims);
                self.open(gateway, number);
            }
        }
    }

    /// Closes the doors whose time is up, and tries again those that would not open.
    pub fn tidy(&mut self, gateway: &Arc<Gateway>) {
        let expired = self
            .all
            .extract_if(|_, door| door.given_up.is_some_and(|since| since.elapsed() >= GRACE));
        expired
            .filter_map(|(_, door)| door.close)
            .for_each(|close| close.cancel());
        let shut = Vec::from_iter(
            self.all
                .iter()
                .filter(|(_, door)| door.close.is_none())
                .map(|(number, _)| *number),
        );
        shut.into_iter()
            .for_each(|number| self.open(gateway, number));
    }

    fn open(&mut self, gateway: &Arc<Gateway>, number: u16) {
        let Some(door) = self
            .all
            .get_mut(&number)
            .filter(|door| door.close.is_none())
        else {
            return;
        };
        match wire::listen((self.address, number).into()) {
            Ok(listener) => {
                let (gateway, claims, close) = (
                    Arc::clone(gateway),
                    Arc::clone(&door.claims),
                    self.stop.child_token(),
                );
                door.close = Some(close.clone());
                self.servers
                    .spawn(self.server.serve(listener, close, move |request, peer| {
                        answer(
                            Arc::clone(&gateway),
                            find(&gateway, &claims.read()),
                            request,
                            peer,
                        )
                    }));
            }
            Err(error) => warn!(port = number, %error, "cannot open a service's port"),
        }
    }
}

/// A door that two claim leads to neither, until the operator has moved one of them.
fn find(gateway: &Gateway, claims: &Claims) -> Option<(Target, usize)> {
    let (id, (component, port)) = claims.first_key_value().filter(|_| claims.len() == 1)?;
    let service = Arc::clone(gateway.table.read().services.get(id)?);
    Some((
        Target {
            index: service.index_of(component)?,
            service,
        },
        *port,
    ))
}

async fn answer(
    gateway: Arc<Gateway>,
    found: Option<(Target, usize)>,
    request: Request<Body>,
    peer: Peer,
) -> Response<Body> {
    let path = found
        .as_ref()
        .and_then(|(target, _)| target.service.route.components[target.index].redirect);
    // A connection stays with the gateway for as long as it is open, wherever its Service now
    // leads.
    let must_leave =
        matches!(path, None | Some(Redirect::Leaving(_))) && request.version() < Version::HTTP_2;
    let mut response = match found {
        Some((target, port)) => {
            dispatch::forward(&gateway, &target, Some(port), request, peer).await
        }
        None => Style::of(&request).refuse(
            StatusCode::SERVICE_UNAVAILABLE,
            "this address leads to no service now",
        ),
    };
    if must_leave && response.status() != StatusCode::SWITCHING_PROTOCOLS {
        response
            .headers_mut()
            .insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
