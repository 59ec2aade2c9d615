//! Keeps web pages from calling a port of this machine.

use std::net::IpAddr;

use http::{Request, Uri, header};
use salver_http::{Body, host};

use crate::context::{Context, Page};
use crate::error::{Error, quoted};
use crate::listener::LocalListener;

/// A browser lets any page send requests to localhost. It names the page in `Origin`, and in `Host`
/// too if the page's own name has been pointed at this machine (DNS rebinding).
pub(super) fn reject(listener: &LocalListener, context: &Context) -> Result<(), Error> {
    let request = &context.request;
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
    if matches!(context.page, Page::Allowed(_)) {
        return Ok(());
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

pub(super) fn has_own_host(listener: &LocalListener, request: &Request<Body>) -> bool {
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
