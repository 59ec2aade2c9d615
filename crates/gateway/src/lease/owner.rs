//! The owner's end of a lease: a permit that does as its holder says.

use std::net::IpAddr;
use std::sync::Arc;

use salver_http::Body;
use tokio::time::{Instant, interval_at};

use super::lines::{Reader, Writer};
use super::{FromHolder, FromOwner, HEARTBEAT};
use crate::peers::Peers;
use crate::pool::{Permit, Progress};

/// Takes the body of the holder's request, and gives that of the response.
pub(crate) fn serve_lease(
    mut permit: Permit,
    peers: Arc<Peers>,
    holder: IpAddr,
    request: Body,
) -> Body {
    let (mut messages, (replies, response)) = (Reader::new(request), Writer::new());
    tokio::spawn(async move {
        let mut beats = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        let mut has_response = false;
        loop {
            let assignment = tokio::select! {
                message = messages.next() => match message {
                    Some(FromHolder::Ask(hints)) => permit.ask(&hints).transpose(),
                    Some(FromHolder::Report(progress)) => {
                        has_response |= matches!(progress, Progress::Status(_));
                        permit.report(progress);
                        None
                    }
                    None => return,
                },
                assignment = permit.granted() => Some(assignment),
                _ = beats.tick() => {
                    // A gateway that is lost with its node closes no connection.
                    if !peers.includes(holder) {
                        return;
                    } else if !has_response {
                        let is_stalled = permit.is_stalled();
                        replies.send(if is_stalled { &FromOwner::Stalled } else { &FromOwner::Alive });
                    }
                    None
                }
            };
            match assignment {
                Some(Ok(grant)) => replies.send(&FromOwner::Granted {
                    member: grant.member.id,
                    pick: grant.pick,
                }),
                Some(Err(error)) => replies.send(&FromOwner::Denied(error)),
                None => {}
            }
        }
    });
    response
}
