//! Identify: who is calling, and which services exist for them.

mod credential;
mod web_pages;

use std::sync::atomic::Ordering::Relaxed;

pub(super) use credential::{check_token, forged_headers, remove_credentials};
use salver_http::add_forwarded_for;

use crate::context::Context;
use crate::error::Error;
use crate::listener::Listener;
use crate::state::Shared;

pub(crate) fn identify(
    shared: &Shared,
    listener: &Listener,
    context: &mut Context,
) -> Result<(), Error> {
    if let Listener::Local(local) = listener {
        web_pages::reject(local, context)?;
    }
    let (request, caller) = (&mut context.request, &mut context.caller);
    let mut is_published = false;
    (caller.sees_internal, caller.is_outside) = match listener {
        Listener::Public => {
            is_published = true;
            (false, true)
        }
        Listener::Internal | Listener::ServicePort(_) => (true, false),
        Listener::Pass => {
            caller.pass = Some(credential::take_pass(&shared.keys, request.headers_mut())?);
            (true, true)
        }
        Listener::Local(local) => {
            (caller.is_trusted, is_published) = (local.is_inner, !local.is_inner);
            // A browser on this machine may be running a page whose own name leads here.
            let is_inside = caller.address.is_loopback() && web_pages::has_own_host(local, request);
            (true, !is_inside)
        }
        // It has a message for this gateway, and none of its requests reaches a model.
        Listener::Peer if shared.peers.includes(caller.address) => return Ok(()),
        Listener::Peer => return Err(Error::Forbidden("this port is for other gateways".into())),
    };
    caller.requires_auth = is_published && shared.requires_auth.load(Relaxed);
    let headers = request.headers_mut();
    add_forwarded_for(headers, caller.address);
    if !caller.is_trusted {
        caller.identity = credential::identify(&shared.keys, headers);
    }
    Ok(())
}
