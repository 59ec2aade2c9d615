//! What a gateway and the operator's scaler say to each other. The two are upgraded in turn, so
//! readers ignore fields that they do not know.

use std::collections::BTreeMap;

use salver_analysis::Evidence;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::spec::{ServiceId, Trial};

/// Where a gateway streams a [`Report`] a line: each second, and at once when a request finds no
/// pod.
pub const LOAD_PATH: &str = "/internal/load";
/// A POST below this, to a key of a [`Report`], succeeds if that component is idle. Its pods then
/// get no requests for a few seconds, so that they can be stopped. It needs the operator's token.
pub const PAUSE_PATH: &str = "/internal/hold/";

/// A GET gives the [`Unstored`](crate::ledger::Unstored) usage of all keys. It needs the same token.
pub const USAGE_PATH: &str = "/internal/usage";

/// A GET gives a [`Compared`] for each component that has several versions. It needs the token too.
pub const EVIDENCE_PATH: &str = "/internal/evidence";

/// All that one gateway has counted since a component's versions, shares or trial last changed.
#[derive(Serialize, Deserialize)]
pub struct Compared {
    pub service: ServiceId,
    pub component: String,
    /// Later counts with the same ID include these.
    pub id: u64,
    /// The name and the percent of each.
    pub versions: Vec<(String, u32)>,
    pub trial: Option<Trial>,
    pub evidence: Evidence,
}

/// By `NAMESPACE/SERVICE/COMPONENT`. What was idle since the last report is left out.
pub type Report = BTreeMap<String, Load>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Load {
    /// Requests that began since the last report.
    pub begun: u64,
    /// The seconds that requests spent since then.
    pub busy: f64,
    /// The pod-seconds that would have served them with full engines and no queue. Only engines
    /// that have metrics give one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pressure: Option<f64>,
}

/// What a gateway is told of the operator's token. It can be made public.
pub fn token_digest(token: &str) -> String {
    format!("{:x}", Sha256::digest(token))
}
