//! A request from another gateway.

use std::mem;
use std::sync::Arc;

use http::{Response, StatusCode};
use serde_json::json;

use super::Routed;
use crate::context::Context;
use crate::error::Error;
use crate::exchange;
use crate::lease::serve_lease;
use crate::peers::{Outstanding, PEER_HEADER, PeerMessage};
use crate::stages::Next;
use crate::stages::pick::own_permit;
use crate::state::Shared;

const LARGEST_NEWS: usize = 16 << 20;

pub(super) async fn route(shared: &Shared, context: &mut Context) -> Routed {
    let header = context.request.headers_mut().remove(PEER_HEADER);
    let message = header.and_then(|header| serde_json::from_slice(header.as_bytes()).ok());
    let unknown = || Error::BadRequest("this is no message that a gateway sends".to_owned());
    let reply = match message.ok_or_else(unknown)? {
        PeerMessage::Lease(name) => {
            let found = shared.table.read().destination(&name);
            let permit = own_permit(shared, &found.ok_or(Error::NoService)?);
            let (peers, request) = (
                Arc::clone(&shared.peers),
                mem::take(context.request.body_mut()),
            );
            let replies = serve_lease(permit, peers, context.caller.address, request);
            return Ok(Next::Respond(Response::new(replies)));
        }
        PeerMessage::CountOutstanding(name) => {
            let found = shared.table.read().destination(&name);
            json!(
                found.map_or_else(Outstanding::default, |destination| Outstanding {
                    loads: destination.pool().loads(),
                    has_queue: destination.pool().reading().waiting > 0,
                    is_owner: shared.peers.owner(destination.pool().id).is_none(),
                })
            )
        }
        PeerMessage::FindResponse(id) => json!(shared.responses.find(&id)),
        PeerMessage::ExchangeUsage => {
            let body = mem::take(context.request.body_mut());
            let news = serde_json::from_slice(&body.read(LARGEST_NEWS).await?);
            json!(exchange::reply(&shared.keys, news.map_err(|_| unknown())?))
        }
        PeerMessage::Ping => json!(null),
    };
    Ok(Next::Respond(salver_http::json(StatusCode::OK, &reply)))
}
