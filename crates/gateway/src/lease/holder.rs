//! The end of a lease at the gateway that has the request.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Version, header};
use salver_http::Body;
use tokio::time::{sleep, timeout};

use super::lines::{Reader, Writer};
use super::{FromHolder, FromOwner, HEARTBEAT};
use crate::peers::{PEER_HEADER, Peer, PeerMessage, Peers};
use crate::pool::{Grant, Hints, PoolError, Progress};
use crate::table::Destination;

/// An owner that says nothing for so long is taken to be gone.
const SILENCE: Duration = HEARTBEAT.saturating_mul(3);
/// How often, and how many times, this gateway looks for a pod that only the owner knows yet.
const CATCHING_UP: (Duration, u32) = (Duration::from_millis(20), 50);

pub(crate) struct Lease {
    owner: Arc<Peer>,
    messages: Writer,
    call: Call,
}

enum Call {
    /// With the body of its request.
    Unsent(Body),
    Open(Reader),
    Ended,
}

impl Lease {
    pub fn new(owner: Arc<Peer>) -> Self {
        let (messages, body) = Writer::new();
        Self {
            owner,
            messages,
            call: Call::Unsent(body),
        }
    }

    /// `None` if the owner cannot help, and the request needs another permit.
    pub async fn acquire(
        &mut self,
        peers: &Arc<Peers>,
        destination: &Destination,
        hints: &Hints,
    ) -> Result<Option<Grant>, PoolError> {
        self.messages.send(&FromHolder::Ask(hints.clone()));
        let (member, pick) = loop {
            let reply = timeout(SILENCE, self.next(destination)).await;
            match reply.unwrap_or_else(|_| Err("it has gone silent".to_owned())) {
                Ok(Some(FromOwner::Granted { member, pick })) => break (member, pick),
                Ok(Some(FromOwner::Denied(error))) => return Err(error),
                Ok(Some(FromOwner::Stalled | FromOwner::Alive)) => {}
                Ok(None) => return Ok(None),
                Err(cause) => {
                    peers.set_unreachable(&self.owner, &cause);
                    return Ok(None);
                }
            }
        };
        for _ in 0..CATCHING_UP.1 {
            if let Some(member) = destination.pool().follow(member, hints.job.as_deref()) {
                return Ok(Some(Grant { member, pick }));
            }
            sleep(CATCHING_UP.0).await;
        }
        Ok(None)
    }

    /// `None` if the owner does not know the destination, or this gateway, yet.
    async fn next(&mut self, destination: &Destination) -> Result<Option<FromOwner>, String> {
        if let Call::Unsent(body) = &mut self.call {
            let message = PeerMessage::Lease(destination.name()).to_header();
            // As gRPC, a call may stream both ways for as long as it likes.
            let request = Request::post("/")
                .version(Version::HTTP_2)
                .header(header::CONTENT_TYPE, "application/grpc+json")
                .header(PEER_HEADER, message.ok_or("its name fits no header")?)
                .body(std::mem::take(body));
            let sent = self
                .owner
                .upstream
                .send(request.map_err(|it| it.to_string())?);
            let response = sent.await.map_err(|error| error.to_string())?;
            self.call = match response.headers().contains_key("grpc-status") {
                true => Call::Ended,
                false => Call::Open(Reader::new(response.into_body())),
            };
        }
        match &mut self.call {
            Call::Open(replies) => Ok(Some(replies.next().await.ok_or("it has hung up")?)),
            _ => Ok(None),
        }
    }

    pub fn report(&mut self, progress: Progress) {
        self.messages.send(&FromHolder::Report(progress));
    }

    pub async fn stalled(&mut self) {
        while let Call::Open(replies) = &mut self.call {
            match replies.next().await {
                Some(FromOwner::Stalled) => return,
                Some(_) => {}
                None => break,
            }
        }
        pending().await
    }
}

impl Drop for Lease {
    /// The owner ends its response once the request has ended. Only after that can the connection
    /// carry another lease.
    fn drop(&mut self) {
        if let Call::Open(mut replies) = std::mem::replace(&mut self.call, Call::Ended) {
            let ending = async move { while replies.next::<FromOwner>().await.is_some() {} };
            tokio::spawn(timeout(SILENCE, ending));
        }
    }
}
