//! One pod of a pool, and the connections to it.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use http::HeaderValue;
use salver_http::{Upstream, tls};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use crate::spec::{Dialect, Pod, Version};

/// Long enough for one lost SYN.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// A pod, as the routing table has it.
pub(crate) struct KnownPod {
    pub spec: Pod,
    /// Cancelled when the pod no longer exists.
    pub gone: CancellationToken,
}

pub(crate) struct Member {
    /// The same in every gateway.
    pub id: u64,
    pub name: String,
    /// With its first port.
    pub address: SocketAddr,
    pub version: Arc<str>,
    /// The values of the headers that name its version, and that mark a copy for it.
    pub revision: Option<HeaderValue>,
    pub copy_mark: HeaderValue,
    /// When it got its first request that was compared.
    pub first_compared: OnceLock<Instant>,
    pub dialect: Option<Arc<Dialect>>,
    pub gone: CancellationToken,
    upstreams: Vec<Upstream>,
    /// These two change only under the pool's lock.
    load: AtomicU32,
    has_failed: AtomicBool,
}

/// A hash on which gateways agree, whichever release of Rust built them.
pub(crate) fn stable_hash(text: &str) -> u64 {
    let digest = Sha256::digest(text);
    digest[..8]
        .iter()
        .fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}

impl Member {
    pub(super) fn id_of(pod: &Pod, version: &Version) -> u64 {
        let (name, address) = (&pod.id.name, pod.address);
        stable_hash(&format!(
            "{} {name} {address} {:?}{}",
            version.name,
            version.ports,
            version.pin.as_deref().unwrap_or_default()
        ))
    }

    /// The version must have a port.
    pub(super) fn new(pod: &KnownPod, version: &Version) -> Self {
        let address = |port: u16| SocketAddr::new(pod.spec.address, port);
        let upstream = |port: &u16| {
            let plain = Upstream::at(address(*port)).with_connect_timeout(CONNECT_TIMEOUT);
            match &version.pin {
                Some(pin) => plain.with_tls(tls::pinned(pin)),
                None => plain,
            }
        };
        let revision = pod.spec.revision.as_ref().unwrap_or(&version.name);
        let uid = pod.spec.uid.as_ref().and_then(|uid| uid.try_into().ok());
        Self {
            revision: revision.try_into().ok(),
            copy_mark: uid.unwrap_or(HeaderValue::from_static("true")),
            first_compared: OnceLock::new(),
            id: Self::id_of(&pod.spec, version),
            name: pod.spec.id.name.clone(),
            address: address(version.ports[0]),
            version: version.name.as_str().into(),
            dialect: pod.spec.dialect.clone(),
            gone: pod.gone.clone(),
            upstreams: version.ports.iter().map(upstream).collect(),
            load: AtomicU32::new(0),
            has_failed: AtomicBool::new(false),
        }
    }

    /// A version that lacks the port gets the request on its first.
    pub fn upstream(&self, port: usize) -> &Upstream {
        self.upstreams.get(port).unwrap_or(&self.upstreams[0])
    }

    pub(super) fn load(&self) -> u32 {
        self.load.load(Relaxed)
    }

    pub(super) fn add_request(&self) {
        self.load.fetch_add(1, Relaxed);
    }

    pub(super) fn remove_request(&self) {
        self.load.fetch_sub(1, Relaxed);
    }

    /// Whether its last request got no response. If not, the next success needs no noting.
    pub(super) fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    pub(super) fn set_has_failed(&self, has_failed: bool) {
        self.has_failed.store(has_failed, Relaxed);
    }
}
