//! Identify: who is calling, and which services exist for them.

use std::net::IpAddr;

use http::{Request, Uri, header};
use salver_http::{Body, add_forwarded_for, host};

use crate::context::Context;
use crate::error::{Error, quoted};
use crate::listener::{Listener, LocalListener};
use crate::peers::PEER_HEADER;
use crate::state::Shared;
use crate::table::Audience;

pub(crate) fn identify(
    shared: &Shared,
    listener: &Listener,
    context: &mut Context,
) -> Result<(), Error> {
    let Context {
        request, caller, ..
    } = context;
    (caller.audience, caller.is_outside) = match listener {
        Listener::Public => (Audience::Public, true),
        Listener::Internal | Listener::ServicePort(_) => (Audience::Internal, false),
        Listener::Local(local) => {
            reject_web_pages(local, request)?;
            // A browser on this machine may be running a page whose own name leads here.
            let is_inside = caller.address.is_loopback() && has_own_host(local, request);
            (Audience::Internal, !is_inside)
        }
        Listener::Peer if shared.peers.includes(caller.address) => {
            caller.is_peer = true;
            (Audience::Internal, false)
        }
        Listener::Peer => return Err(Error::Forbidden("this port is for other gateways".into())),
    };
    if !caller.is_peer {
        request.headers_mut().remove(PEER_HEADER);
        add_forwarded_for(request.headers_mut(), caller.address);
    }
    Ok(())
}

/// A browser lets any page send requests to localhost. It names the page in `Origin`, and in `Host`
/// too if the page's own name has been pointed at this machine (DNS rebinding).
fn reject_web_pages(listener: &LocalListener, request: &Request<Body>) -> Result<(), Error> {
    let forbidden = |header: &str, name: &str| {
        let name = quoted(name);
        Err(Error::Forbidden(format!(
            "the {header} {name} is not this machine; to allow it, give `salver serve` --allow-host {name}"
        )))
    };
    let host = host(request).unwrap_or("localhost");
    // Other machines call an exposed listener by names that it cannot know.
    if !listener.is_exposed && !has_own_host(listener, request) {
        return forbidden("Host", host);
    }
    for origin in request.headers().get_all(header::ORIGIN) {
        let origin = Uri::try_from(origin.as_bytes()).unwrap_or_default();
        let name = origin.host().unwrap_or("null");
        let is_own_page = address(name).is_some() && name == host;
        if !is_allowed(listener, name) && !is_own_page {
            return forbidden("Origin", name);
        }
    }
    Ok(())
}

fn has_own_host(listener: &LocalListener, request: &Request<Body>) -> bool {
    host(request).is_none_or(|host| is_allowed(listener, host) || address(host).is_some())
}

fn is_allowed(listener: &LocalListener, name: &str) -> bool {
    let mut allowed = listener.allowed_hosts.iter();
    is_this_machine(name) || allowed.any(|it| it == "*" || it.eq_ignore_ascii_case(name))
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

fn is_this_machine(host: &str) -> bool {
    let last_label = host.rsplit('.').next().unwrap_or(host);
    last_label.eq_ignore_ascii_case("localhost") || address(host).is_some_and(|it| it.is_loopback())
}
