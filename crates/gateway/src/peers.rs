//! The other gateways that serve the same table.
//!
//! Each component has one gateway that owns it, chosen by rendezvous hashing. The others ask that
//! one for a [lease](crate::lease) where they must agree, so there is no shared store.

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use http::{HeaderName, HeaderValue, Request};
use parking_lot::RwLock;
use salver_http::{Body, Upstream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use tracing::warn;

use crate::pool::stable_hash;
use crate::probe;
use crate::spec::Replica;
use crate::table::DestinationName;

/// Holds a [`PeerMessage`], as JSON.
pub(crate) const PEER_HEADER: HeaderName = HeaderName::from_static("x-salver-peer");

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const REDIAL: Duration = Duration::from_secs(1);

/// What one gateway asks of another.
#[derive(Serialize, Deserialize)]
pub(crate) enum PeerMessage {
    /// The two bodies carry a lease in this component's pool.
    Lease(DestinationName),
    /// Responds with [`Outstanding`].
    CountOutstanding(DestinationName),
    /// Responds with the [`Placement`] of an OpenAI response, or null.
    FindResponse(String),
    /// The body has what some keys have used. Responds with what it knows of the same keys.
    ExchangeUsage,
    Ping,
}

/// A component, and maybe one of its pods.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Placement {
    pub destination: DestinationName,
    pub member: Option<u64>,
}

/// A gateway's requests for one component.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Outstanding {
    /// Those at each pod, by its ID in the pool.
    pub loads: Vec<(u64, u32)>,
    pub has_queue: bool,
    /// It takes itself for the owner, and so may send more.
    pub is_owner: bool,
}

impl PeerMessage {
    pub fn to_header(&self) -> Option<HeaderValue> {
        HeaderValue::from_bytes(&serde_json::to_vec(self).ok()?).ok()
    }
}

#[derive(Default)]
pub(crate) struct Peers {
    all: RwLock<Vec<(Replica, Arc<Peer>)>>,
    /// Counts the changes that may move a component to another owner.
    generation: AtomicU64,
}

pub(crate) struct Peer {
    pub upstream: Upstream,
    address: SocketAddr,
    hash: u64,
    is_unreachable: AtomicBool,
}

impl Peers {
    /// A gateway that is not among `replicas` itself has no peers.
    pub fn replace(&self, replicas: &[Replica]) {
        let is_listed = replicas.iter().any(|replica| replica.is_this_one);
        let replicas = if is_listed { replicas } else { &[] };
        let mut all = self.all.write();
        if all.iter().map(|(replica, _)| replica).eq(replicas) {
            return;
        }
        let with_peer = |replica: &Replica| {
            let kept = all.iter().find(|(_, peer)| peer.address == replica.address);
            (
                *replica,
                kept.map_or_else(|| Peer::new(replica.address), |it| Arc::clone(&it.1)),
            )
        };
        *all = replicas.iter().map(with_peer).collect();
        self.generation.fetch_add(1, Relaxed);
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    /// This gateway included.
    pub fn count(&self) -> usize {
        self.all.read().len().max(1)
    }

    pub fn includes(&self, address: IpAddr) -> bool {
        self.all
            .read()
            .iter()
            .any(|(replica, _)| replica.address.ip() == address)
    }

    /// The owner of a pool, unless that is this gateway.
    pub fn owner(&self, pool_id: u64) -> Option<Arc<Peer>> {
        let all = self.all.read();
        let able = all
            .iter()
            .filter(|(it, peer)| it.is_ready && !peer.is_unreachable.load(Relaxed));
        let score = |peer: &Peer| (pool_id ^ peer.hash).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let (replica, peer) = able.max_by_key(|(_, peer)| score(peer))?;
        (!replica.is_this_one).then(|| Arc::clone(peer))
    }

    /// The replies of those that give one.
    pub async fn ask_all<T: DeserializeOwned>(&self, message: &PeerMessage) -> Vec<T> {
        let others = self.others();
        let replies = join_all(others.iter().map(|peer| peer.ask(message, Bytes::new()))).await;
        replies.into_iter().flatten().collect()
    }

    /// The same, for a message that has a body and is sent all the time. So one that gives no reply
    /// is passed over from then on, or it would delay each of them.
    pub async fn tell_all<T: DeserializeOwned>(
        self: &Arc<Self>,
        message: &PeerMessage,
        body: Bytes,
    ) -> Vec<T> {
        let tell = |peer: Arc<Peer>| {
            let body = body.clone();
            async move {
                let reply = peer.ask(message, body).await;
                if reply.is_none() {
                    self.set_unreachable(&peer, "it gave no reply");
                }
                reply
            }
        };
        let replies = join_all(self.others().into_iter().map(tell)).await;
        replies.into_iter().flatten().collect()
    }

    fn others(&self) -> Vec<Arc<Peer>> {
        let all = self.all.read();
        let others =
            (all.iter()).filter(|(it, peer)| !it.is_this_one && !peer.is_unreachable.load(Relaxed));
        others.map(|(_, peer)| Arc::clone(peer)).collect()
    }

    /// Passes over a peer until it responds again.
    pub fn set_unreachable(self: &Arc<Self>, peer: &Arc<Peer>, cause: &str) {
        if !peer.is_unreachable.swap(true, Relaxed) {
            let address = peer.address;
            // One that is starting or stopping does not listen.
            if self
                .all
                .read()
                .iter()
                .any(|(it, _)| it.address == address && it.is_ready)
            {
                warn!(%address, cause, "cannot reach a gateway, so a pod or a key may get more than its limit");
            }
            self.generation.fetch_add(1, Relaxed);
            tokio::spawn(Arc::clone(self).redial(Arc::downgrade(peer)));
        }
    }

    async fn redial(self: Arc<Self>, peer: Weak<Peer>) {
        loop {
            sleep(REDIAL).await;
            let Some(peer) = peer.upgrade() else { return };
            if peer
                .ask::<()>(&PeerMessage::Ping, Bytes::new())
                .await
                .is_some()
            {
                peer.is_unreachable.store(false, Relaxed);
                self.generation.fetch_add(1, Relaxed);
                return;
            }
        }
    }
}

impl Peer {
    fn new(address: SocketAddr) -> Arc<Self> {
        Arc::new(Self {
            upstream: Upstream::at(address).with_connect_timeout(CONNECT_TIMEOUT),
            address,
            hash: stable_hash(&address.to_string()),
            is_unreachable: AtomicBool::new(false),
        })
    }

    async fn ask<T: DeserializeOwned>(&self, message: &PeerMessage, body: Bytes) -> Option<T> {
        let request = Request::post("/").header(PEER_HEADER, message.to_header()?);
        let (status, body) = probe::send(&self.upstream, request, Body::whole(body)).await?;
        serde_json::from_slice(&body)
            .ok()
            .filter(|_| status.is_success())
    }
}
