//! A request from another gateway.

use http::StatusCode;
use serde_json::json;

use super::Routed;
use crate::context::Context;
use crate::error::Error;
use crate::exchange;
use crate::peers::{Outstanding, PEER_HEADER, PeerMessage};
use crate::stages::Next;
use crate::state::Shared;

const LARGEST_NEWS: usize = 16 << 20;

pub(super) async fn route(shared: &Shared, context: &mut Context) -> Routed {
    let header = context.request.headers_mut().remove(PEER_HEADER);
    let message = header.and_then(|header| serde_json::from_slice(header.as_bytes()).ok());
    let unknown = || Error::BadRequest("this is no message that a gateway sends".to_owned());
    let reply = match message.ok_or_else(unknown)? {
        PeerMessage::Serve(placement) => {
            context.hints.member = placement.member;
            let found = shared.table.read().destination(&placement.destination);
            return found.map(Next::Continue).ok_or(Error::NoService);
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
            let body = std::mem::take(context.request.body_mut());
            let news = serde_json::from_slice(&body.read(LARGEST_NEWS).await?);
            json!(exchange::reply(&shared.keys, news.map_err(|_| unknown())?))
        }
        PeerMessage::Ping => json!(null),
    };
    Ok(Next::Respond(salver_http::json(StatusCode::OK, &reply)))
}
